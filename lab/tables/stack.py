"""All the series of a table in one array, so that many short ones cost no more than one long."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Stack:
    """`values` is (rows, channels). For each row, `series` numbers its series, `step` counts from
    that series' first row, and `follows` says whether the row above is its predecessor in time.
    `labels` holds the (rows, label columns) codes of `Series.labels`, if the table has any."""

    values: np.ndarray
    series: np.ndarray
    step: np.ndarray
    follows: np.ndarray
    labels: np.ndarray | None = None

    @classmethod
    def of_windows(cls, windows: np.ndarray) -> Self:
        """(B, T, channels) windows, each as a series of its own."""
        count, length, _ = windows.shape
        series, step = np.divmod(np.arange(count * length), length)
        return cls(windows.reshape(count * length, -1), series, step, step > 0)

    @property
    def lengths(self) -> np.ndarray:
        return np.bincount(self.series)

    def previous(self, column: np.ndarray) -> np.ndarray:
        """Each row's predecessor in `column`, or NaN."""
        return np.where(self.follows, np.roll(column, 1), np.nan)

    def changes(self, column: np.ndarray) -> np.ndarray:
        return column - self.previous(column)

    def per_series(self, array: np.ndarray, statistic: str) -> np.ndarray:
        """A pandas statistic, such as "mean", of each series' rows in `array`, skipping NaN."""
        groups = (pd.Series if array.ndim == 1 else pd.DataFrame)(array).groupby(self.series)
        return groups.agg(statistic).to_numpy()

    def split(self, array: np.ndarray) -> list[np.ndarray]:
        return np.split(array, np.cumsum(self.lengths)[:-1])


def bridged(column: np.ndarray, stack: Stack, memory: float = 1.0) -> np.ndarray:
    """`column`, with each NaN replaced by its expectation given the values on either side.

    That is for a first-order autoregression about zero with the coefficient `memory`. At 1 it is
    a straight line across a gap, and a constant past the end of a series.
    """
    index, rate = np.arange(len(column)), -np.log(min(memory, 1 - 1e-9))
    known = pd.DataFrame({"row": index + 0 * column, "value": column})
    groups = known.groupby(stack.series)
    (left, earlier), (right, later) = groups.ffill().to_numpy().T, groups.bfill().to_numpy().T
    back, on = (np.nan_to_num(rate * rows, nan=np.inf) for rows in (index - left, right - index))
    weighted = np.nan_to_num(earlier) * np.exp(-back) * np.expm1(-2 * on)
    weighted += np.nan_to_num(later) * np.exp(-on) * np.expm1(-2 * back)
    return np.divide(
        weighted, np.expm1(-2 * (back + on)), out=column.astype(float), where=np.isnan(column)
    )


def finite(array: np.ndarray) -> np.ndarray:
    return array[np.isfinite(array)]


def log_if(take_log: bool, array: np.ndarray) -> np.ndarray:
    """The logarithm, with NaN for what has none, or else `array` itself."""
    return np.log(np.where(array > 0, array, np.nan)) if take_log else array
