"""Meters and counters."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from lab.tables.space.marginal import Marginal
from lab.tables.space.parts.base import BasePart, Column, Paths, tied, walk
from lab.tables.space.parts.track import Track
from lab.tables.space.rounding import significant
from lab.tables.stack import Stack


class RunningTotal(BasePart, frozen=True):
    """A channel that never falls, or with `sign` -1 never rises, such as a meter's reading.

    The coordinate is the size of each step. None is needed if the steps are the channel `steps`,
    or if they all equal `step`, as a counter's do.
    """

    kind: Literal["running_total"] = "running_total"
    sign: Literal[1, -1] = 1
    steps: int | None = None
    step: float | None = None
    non_negative: bool = False

    wanders: ClassVar = True
    is_walk: ClassVar = False

    @property
    def needs(self) -> tuple[int, ...]:
        return () if self.steps is None else (self.steps,)

    @property
    def summed(self) -> tuple[bool, ...]:
        return (True,) if self.steps is None and self.step is None else ()

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        sizes = self.sign * stack.changes(stack.values[:, self.channel])
        return [tied(np.where(sizes < 0, np.nan, sizes))] * len(self.summed)  # a reset is no step

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        """A history goes on from the next round number past its end, so as not to turn back."""
        if short:
            return super().origin_law(stack, short)
        column = stack.values[:, self.channel]
        end = np.nanquantile(stack.per_series(column, "last"), [0.3, 0.7]).mean()
        if self.step is not None:
            return Marginal.constant(end)
        unit = self.sign * 10 ** np.ceil(np.log10(np.nanmean(np.abs(stack.changes(column)))))
        return Marginal.constant(significant((end // unit + 1) * unit, 12))

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        if self.steps is not None:
            steps = paths.values[..., self.steps]
        elif self.step is not None:
            steps = np.full(paths.values.shape[:2], self.step)
        else:
            steps = self.sign * np.maximum(coordinates[0], 0)
        total = walk(steps, origin, log=False, pinned=paths.pinned)
        paths.values[..., self.channel] = np.maximum(total, 0) if self.non_negative else total

    def fill(self, values: np.ndarray, drawn: np.ndarray, stack: Stack) -> None:
        """Share out what the total gained across a gap in proportion to the drawn steps."""
        real = values[:, self.channel]
        if self.steps is not None:
            steps, drawn = values[:, self.steps], drawn.copy()
            _make_up_gains(steps, np.isnan(stack.values[:, self.steps]), real, stack)
            # A series without any reading keeps its drawn start.
            start = stack.per_series(drawn[:, self.channel] - steps, "first")[stack.series]
            drawn[:, self.channel] = start + pd.Series(steps).groupby(stack.series).cumsum()
        own = drawn[:, self.channel] + self.sign * 1e-9 * stack.step  # no two rows are equal
        ends = pd.DataFrame({"real": real, "own": own + 0 * real}).groupby(stack.series)
        (low, left), (high, right) = ends.ffill().to_numpy().T, ends.bfill().to_numpy().T
        is_inside = np.isnan(real) & np.isfinite(left + right) & (left != right)
        between = low + (high - low) * (own - left) / np.where(is_inside, right - left, 1)
        real[is_inside] = between[is_inside]
        super().fill(values, drawn, stack)

    def describe(self, names: Sequence[str]) -> str:
        if self.steps is not None:
            return f"the running total of {names[self.steps]}"
        if self.step is not None:
            return f"a counter, in steps of {self.step:g}"
        return f"a running total, as steps that never go {'down' if self.sign > 0 else 'up'}"

    def scored(self, names: Sequence[str], stack: Stack, short: bool) -> list[Column]:
        changes = Track(channel=self.channel, moves=True)
        return changes.scored(names, stack, short) if self.summed else []


def _make_up_gains(
    steps: np.ndarray, is_drawn: np.ndarray, total: np.ndarray, stack: Stack
) -> None:
    """Move the drawn `steps`, so that those between two readings of `total` add up to its gain."""
    is_read = np.isfinite(total)
    begins = np.roll(is_read, 1) | (stack.step == 0)
    run = np.cumsum(begins) - 1
    firsts = np.flatnonzero(begins)
    lasts = np.append(firsts[1:], len(run)) - 1
    owed = total[lasts] - total[firsts - 1] - np.bincount(run, steps * ~is_drawn)
    is_known = np.isfinite(owed) & (np.bincount(run, ~stack.follows) == 0)
    if (steps >= 0).all():
        is_known &= owed > -1e-6  # else the total was reset
        weights = (steps + 1e-9) * is_drawn
        moved = np.maximum(owed, 0)[run] * weights / np.bincount(run, weights).clip(1e-300)[run]
    else:
        misses = owed - np.bincount(run, steps * is_drawn)
        moved = steps + (misses / np.bincount(run, is_drawn).clip(1))[run]
    np.copyto(steps, moved, where=is_drawn & is_known[run])
