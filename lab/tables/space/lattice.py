"""The values of an instrument that reads in steps, after a scaling or a curve has moved them."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, model_validator

from lab.tables.space.stored import Ascending, Stored, require
from lab.tables.space.support import Support

_NEIGHBOURS = 9  # gaps between marks, whose median is the local step


class Lattice(Stored, frozen=True):
    """The `marks` are values that recur. Mark i stands for the point `anchor` + `ticks[i]` * `step`
    of an even grid. Values between the marks are moved in proportion, and those beyond them keep
    the outermost step.
    """

    marks: Ascending
    ticks: Ascending
    anchor: float
    step: PositiveFloat

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        require(len(self.marks) == len(self.ticks) > 1, "each mark needs a tick")
        return self

    @classmethod
    def fit(cls, support: Support) -> Self | None:
        """The lattice of a column whose values mostly recur, at gaps that change only slowly."""
        step, anchor = support.grid()
        is_mark = support.piles
        if step:
            is_mark &= _is_whole((support.distinct - anchor) / step)
        marks, gaps = support.distinct[is_mark], np.diff(support.distinct[is_mark])
        if len(gaps) < 2 * _NEIGHBOURS or support.counts[is_mark].sum() < support.counts.sum() / 2:
            return None
        local = step or pd.Series(gaps).rolling(_NEIGHBOURS, 1, center=True).median().to_numpy()
        if np.mean(_is_whole(gaps / local)) < 0.8:
            return None
        ticks = np.append(0, (gaps / local).round().clip(min=1).cumsum())
        origin = np.abs(marks).argmin()  # it stays where it is, so that signs do
        return cls(
            marks=marks.tolist(),
            ticks=(ticks - ticks[origin]).tolist(),
            anchor=marks[origin],
            step=step or np.median(local),
        )

    def evened(self, x: np.ndarray) -> np.ndarray:
        return self.anchor + self.step * _along(x, self.marks, self.ticks)

    def restored(self, x: np.ndarray) -> np.ndarray:
        """The inverse of `evened`. The point of a mark gives exactly that mark."""
        return _along(((x - self.anchor) / self.step).round(4), self.ticks, self.marks)

    def within(self, low: float | None, high: float | None) -> tuple[float | None, float | None]:
        """The outermost points of the grid whose values lie within these limits."""

        def inward(limit: float, sign: int) -> float:
            tick = _along(np.array(limit), self.marks, self.ticks)
            return self.anchor + self.step * sign * float(np.ceil(sign * tick - 1e-3))

        return None if low is None else inward(low, 1), None if high is None else inward(high, -1)


def _along(x: np.ndarray, xs: Sequence[float], ys: Sequence[float]) -> np.ndarray:
    """The broken line through these points, which goes straight on at both ends."""
    first, last = (np.diff(ys) / np.diff(xs))[[0, -1]]
    beyond = x - np.clip(x, xs[0], xs[-1])
    return np.interp(x, xs, ys) + beyond * np.where(beyond < 0, first, last)


def _is_whole(numbers: np.ndarray) -> np.ndarray:
    return np.abs(numbers - numbers.round()) < 0.1
