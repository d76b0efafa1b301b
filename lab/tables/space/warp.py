"""A smooth map of one coordinate to model space, with the grid and the bounds of its values."""

from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from lab.tables.space.lattice import Lattice
from lab.tables.space.rounding import significant
from lab.tables.space.rules import Bound
from lab.tables.space.stored import Ascending, Stored, require
from lab.tables.space.support import LEAST_PILE, Support
from lab.tables.stack import Stack, finite

CELL = 1e-4  # in model space, values that are closer than this are the same value
_LINEAR = 100  # a scale of so many standard deviations makes the map a straight line
_LIKELY = 3.0  # the log odds in favour of a logarithm, which is the third choice of warp
_MOST_PAIRS = 20_000


class Warp(Stored, frozen=True):
    """y = (asinh((x - centre) / scale) - shift) / spread, which is a line for a large `scale` and
    a logarithm for a small one. Unlike normal scores, it puts no kinks into a level's steps.

    Values lie between `low` and `high`, where those are given. With a `step`, they lie on a grid
    through `centre`, and have `places` decimals. `atom` is a value that recurs far more often than
    its neighbours. With `levels`, which are a few irregular values, x is the position among them.
    With a `lattice`, x is the value on its even grid.
    """

    low: float | None = None
    high: float | None = None
    centre: float = 0.0
    scale: PositiveFloat = 1.0
    shift: float = 0.0
    spread: PositiveFloat = 1.0
    step: NonNegativeFloat = 0.0
    places: NonNegativeInt | None = None
    atom: float | None = None
    levels: Ascending = ()
    lattice: Lattice | None = None

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        require(self.bounds[0] <= self.bounds[1], "its limits are crossed")
        is_numbered = (self.low, self.high) == (0, len(self.levels) - 1)
        require(is_numbered or not self.levels, "its limits do not number its levels")
        return self

    @classmethod
    def fit(
        cls,
        column: np.ndarray,
        stack: Stack,
        is_walk: bool,
        bound: Bound | None = None,
        is_held: np.ndarray | bool = False,
    ) -> Self:
        """The map under which `column` is easiest to predict. The steps of a walk stay linear.

        It keeps the column's sign, the values at which it piles up, and the table's `bound` on it.
        Rows that a gate holds need no predicting.
        """
        support = Support.of(column, stack.series)
        distinct, counts = support.distinct, support.counts
        if len(distinct) == 1:
            return cls(low=distinct[0], high=distinct[0])
        (step, anchor), levels = support.grid(), np.empty(0)
        low, high = support.walls()
        if bound:
            low, high = (b if a is None else a for a, b in ((low, bound.low), (high, bound.high)))
        places = _usual_places(distinct, counts, step)
        if lattice := Lattice.fit(support) if places is None and not is_walk else None:
            if low is None and distinct[0] >= 0:
                low = lattice.marks[0] / 100 * (distinct[0] > 0)
            low, high = lattice.within(low, 0.0 if high is None and distinct[-1] <= 0 else high)
            column, distinct = lattice.evened(column), lattice.evened(distinct)
            step, anchor = lattice.step, lattice.anchor
        is_count = step and len(distinct) > 3 and high is None  # it may take values not yet seen
        if support.is_discrete and support.shared.all() and not (is_walk or is_count):
            levels, distinct, step, anchor = distinct, np.arange(len(distinct)), 1.0, 0.0
            column, places = np.interp(column, levels, distinct), 0
        values = finite(column := np.where(is_held, np.nan, column))
        size = significant(np.ptp(np.quantile(values, [0.05, 0.95])) / 3.3 or values.std(), 2)

        def on_grid(value: float) -> float:
            if not step:
                return value
            return significant(anchor + step * round((value - anchor) / step), 12)

        # What is stored is rounded to about a tenth of the spread, to reveal no real value.
        digits = 1 - int(np.floor(np.log10(size)))
        middle = on_grid(round(np.median(values), digits - 1))
        choices = [(middle, _LINEAR * size)]
        if not is_walk and not len(levels):
            choices.append((middle, 4 * size))
            if distinct[0] >= 0 and middle < 10 * size:
                least = _least_scale(column, stack.series)
                small = np.quantile(values[values > 0], 0.01)
                # Among series of very different sizes, the smallest need the logarithm too.
                finest = min(0.01 * size, 10 ** np.floor(np.log10(small)))
                coarser = (f * size for f in (0.03, 0.1, 0.3, 1, 3))
                scales = (max(scale, step) for scale in (finest, *coarser))
                choices += [(on_grid(0), scale) for scale in scales if scale >= least]
        excess = counts - (np.convolve(counts, [0.5, 0, 0.5])[1:-1] if step else 0)
        least = np.maximum(0.4 * counts, max(LEAST_PILE, 0.003 * len(values)))
        # Rounded values recur by chance, where they are dense.
        repeats = np.convolve(np.pad(counts - 1, 3), [1, 1, 1, 0, 1, 1, 1], "valid") / 6
        is_atom = support.shared & (excess > least + (0 if step else repeats + 5 * repeats**0.5))
        atom = distinct[np.argmax(excess * is_atom)] if is_atom.any() else None
        centre, scale = _most_predictable(choices, column, stack.previous(column), atom)

        if low is None and distinct[0] >= 0:
            low = step * (distinct[0] >= step) or significant(distinct[0] / 1000, 1)
        high = 0.0 if high is None and distinct[-1] <= 0 else high
        low, high = (
            distinct[[0, -1]] if len(levels) else (end and on_grid(end) for end in (low, high))
        )
        warped = finite(without_glitches(np.arcsinh((values - centre) / scale), is_walk))
        return cls(
            low=low,
            high=high,
            centre=centre,
            scale=scale,
            shift=significant(warped.mean(), 4),
            spread=significant(warped.std(), 3),
            step=step,
            places=places,
            atom=atom,
            levels=tuple(levels.tolist()),
            lattice=lattice,
        )

    @property
    def is_constant(self) -> bool:
        return self.bounds[0] == self.bounds[1]

    @property
    def is_switch(self) -> bool:
        return len(self.levels) == 2

    @property
    def bounds(self) -> np.ndarray:
        """`low` and `high`, with infinity for an open end."""
        ends = np.array([self.low, self.high], float)
        return np.where(np.isnan(ends), [-np.inf, np.inf], ends)

    @property
    def limits(self) -> np.ndarray:
        """The least and the greatest value of the coordinate."""
        if self.lattice:
            return self.lattice.restored(self.bounds)
        return np.array(self.levels)[[0, -1]] if self.levels else self.bounds

    def warp(self, x: np.ndarray | float) -> np.ndarray:
        """The formula alone, without the grid or the levels."""
        return (np.arcsinh((x - self.centre) / self.scale) - self.shift) / self.spread

    def encode(self, column: np.ndarray) -> np.ndarray:
        if self.levels:
            column = np.interp(column, self.levels, np.arange(len(self.levels)))
        return self.warp(self._snapped(self.lattice.evened(column) if self.lattice else column))

    def decode(self, y: np.ndarray) -> np.ndarray:
        column = self._snapped(self.centre + self.scale * np.sinh(y * self.spread + self.shift))
        for exact in (value for value in (self.low, self.high, self.atom) if value is not None):
            column[np.abs(y - self.warp(exact)) < CELL / 2] = exact
        if self.levels:
            return np.interp(column.round(), np.arange(len(self.levels)), self.levels)
        if self.lattice:
            return self.lattice.restored(column)
        return column if self.places is None else column.round(self.places)

    def _snapped(self, column: np.ndarray) -> np.ndarray:
        if not self.step:
            return column
        return self.centre + self.step * np.round((column - self.centre) / self.step)


def _usual_places(distinct: np.ndarray, counts: np.ndarray, step: float) -> int | None:
    """The fewest decimals that resolve the grid, and spell nine values in ten."""
    for places in range(9 if step else 0):
        is_spelt = distinct == distinct.round(places)
        if 10.0**-places <= 1.001 * step and counts[is_spelt].sum() > 0.9 * counts.sum():
            return places
    return None


def _least_scale(column: np.ndarray, series: np.ndarray) -> float:
    """The least scale of a logarithm under which zeros that recur are no enormous errors.

    It is that of the lower third of the other values: their size if zeros are common, and else
    their spread, so that rare closures leave the effects on open days in proportion.
    Large series that have no zeros do not raise it, or their effects would swamp the small ones.
    """

    def scale(values: np.ndarray) -> float:
        if not 0.002 < (zeros := np.mean(values == 0)) < 1:
            return np.inf if zeros == 1 else 0.0
        low, third = np.quantile(values[values > 0], [0.05, 1 / 3])
        return third - low * max(0, 1 - 3 * zeros)

    pooled = scale(finite(column))
    return pooled and min(pooled, scale(finite(column[np.isin(series, series[column == 0])])))


def _most_predictable(
    choices: list[tuple[float, float]], column: np.ndarray, before: np.ndarray, atom: float | None
) -> tuple[float, float]:
    """The centre and scale under which a Gaussian AR(1) gives the column the most likelihood."""
    pairs = np.stack([before, column])[:, np.isfinite(column) & (column != atom)]
    pairs = pairs[:, :: pairs.shape[1] // _MOST_PAIRS + 1]
    if len(choices) == 1 or pairs.shape[1] < 10:
        return choices[0]
    pairs = np.nan_to_num(pairs, nan=np.median(pairs[1]))
    pairs = pairs.clip(*np.quantile(pairs[1], [0.001, 0.999]))

    def cost(choice: tuple[float, float]) -> float:
        centre, scale = choice
        (earlier, shared), (_, now) = np.cov(np.arcsinh((pairs - centre) / scale))
        unexplained = max(now - shared**2 / (earlier or 1), 1e-9 * now, 1e-300)
        return np.log(unexplained) / 2 + np.log(np.hypot(pairs[1] - centre, scale)).mean()

    # Filters can undo a logarithm, but not take one, so it wins if it is nearly as likely.
    costs = np.array([cost(choice) for choice in choices])
    costs[2:3] -= _LIKELY / pairs.shape[1]
    return choices[costs.argmin()]


def without_glitches(column: np.ndarray, is_walk: bool) -> np.ndarray:
    """A level's `column` for training, without the values that lie far from all the others."""
    least, most = np.nanquantile(column, [0.0005, 0.9995])
    if is_walk or least == most:
        return column
    return np.where(np.abs(column - column.clip(least, most)) > most - least, np.nan, column)
