"""The values that a column takes: which of them a model may keep, their bounds and their grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lab.tables.space.rounding import decimals, significant
from lab.tables.table import LONGEST_SHORT_SERIES

MIN_HOLDERS = 5  # a value that fewer series hold is private to them
LEAST_PILE = 4  # rows
_MOST_CATEGORIES = 12
_STRAY_ROWS = 0.05  # a share of the table


def is_small_whole(values: np.ndarray) -> np.ndarray:
    """Anyone could guess a small whole number, so it gives nothing away."""
    return np.isin(values, np.arange(-10, 11))


@dataclass(frozen=True)
class Support:
    """A column's `distinct` values in order, with the `counts` of rows and the numbers of series
    (`holders`) that have each.

    A value is `shared`, so that a model may keep it, if five series hold it, or all of them.
    Strays, such as the row of a mistyped name, need not: they are short series that together make
    up under 5% of the rows.
    """

    distinct: np.ndarray
    counts: np.ndarray
    holders: np.ndarray
    shared: np.ndarray

    @classmethod
    def of(cls, column: np.ndarray, series: np.ndarray | None = None) -> Self:
        """`series` numbers each row's series, and does not decrease. By default there is one."""
        series = np.zeros(len(column), int) if series is None else series
        lengths = np.bincount(series)
        by_length = np.argsort(lengths, kind="stable")
        is_main = (lengths[by_length].cumsum() >= _STRAY_ROWS * len(series))[by_length.argsort()]
        is_main |= lengths > LONGEST_SHORT_SERIES

        order = np.argsort(column, kind="stable")
        order = order[np.isfinite(column[order])]
        values, owners = column[order], series[order]
        is_new = np.diff(values, prepend=-np.inf) > 0
        value, is_first = np.cumsum(is_new) - 1, is_new | (np.diff(owners, prepend=-1) != 0)
        holders = np.bincount(value[is_first])
        by_all = np.bincount(value, is_first & is_main[owners]) == is_main.sum()
        return cls(values[is_new], np.bincount(value), holders, by_all | (holders >= MIN_HOLDERS))

    @property
    def is_discrete(self) -> bool:
        """Whether the values are so few that they are categories."""
        return len(self.distinct) <= min(_MOST_CATEGORIES, self.counts.sum() // 5)

    @property
    def piles(self) -> np.ndarray:
        """Whether each value is shared and recurs. At either end, that is a floor or a ceiling."""
        return self.shared & (self.counts >= LEAST_PILE)

    def natural_bounds(self, reached: float = 0.8) -> tuple[float, float]:
        """The limits that the values respect: those of their sign, or those of a share or a
        percentage if they have `reached` so much of it."""
        least, most = self.distinct[[0, -1]]
        lower, upper = 0.0 if least >= 0 else -np.inf, 0.0 if most <= 0 else np.inf
        for bottom, top in ((-1.0, 1.0), (0.0, 100.0)):
            if least >= bottom and reached * top <= max(most, 0) <= top:
                return max(lower, bottom), min(upper, top)
        return lower, upper

    def walls(self) -> tuple[float | None, float | None]:
        """The floor and the ceiling, if any: frequent values with at most a few strays beyond."""
        counts, total, up_to = self.counts, self.counts.sum(), np.cumsum(self.counts)
        is_frequent = self.piles & (counts >= 0.002 * total)
        # Beyond a value that most rows have, such as no rain, rare values are events, not strays.
        allowed = np.minimum(0.2 * counts, 0.003 * total * (counts < 0.5 * total))
        # A wall holds what would have lain beyond it, so it outnumbers the value next inside.
        floors = self.distinct[
            is_frequent & (up_to - counts <= allowed) & (counts > np.roll(counts, -1))
        ]
        ceilings = self.distinct[
            is_frequent & (total - up_to <= allowed) & (counts > 2 * np.roll(counts, 1))
        ]
        return min(floors, default=None), max(ceilings, default=None)

    def tick(self) -> float | None:
        """The greatest number of which every value is a multiple, if they have fixed decimals."""
        if (places := decimals(self.distinct)) is None:
            return None
        return np.gcd.reduce(np.round(self.distinct * 10**places).astype(np.int64)) / 10**places

    def grid(self) -> tuple[float, float]:
        """The step and one point of the coarsest grid that nine values in ten lie on, or zeros.

        The step need not be round: a sensor's is often a fraction, printed to two decimals.
        """
        distinct, counts, mode = self.distinct, self.counts, self.counts.argmax()
        weights = counts * (distinct != distinct[mode])  # any grid passes through the mode
        if len(distinct) < 3 or weights[weights > 1].sum() < 0.5 * weights.sum():
            return 0.0, 0.0
        for most in (40, 200, len(distinct)):
            common = np.sort(distinct[np.argsort(-counts, kind="stable")[:most]])
            step, anchor = np.quantile(np.diff(common), 0.3, method="lower"), distinct[mode]
            for reach in (4, 32, 256, 4096):  # each fit is accurate enough to number more points
                ticks = np.round((distinct - anchor) / step)
                misses = np.abs(distinct - anchor - ticks * step)
                near = (np.abs(ticks) <= reach) & (misses < step / 10)
                if np.unique(ticks[near]).size > 1:
                    step, anchor = np.polyfit(ticks[near], distinct[near], 1, w=counts[near] ** 0.5)
            if np.isclose(step, significant(step, 2), rtol=1e-4, atol=0):
                step, anchor = significant(step, 2), distinct[mode]
            ticks = (distinct - anchor) / step
            if weights[np.abs(ticks - ticks.round()) < 0.05].sum() > 0.9 * weights.sum():
                return float(step), float(step * round(anchor / step % 1, 3))
        return 0.0, 0.0
