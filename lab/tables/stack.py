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

    def take(self, rows: np.ndarray) -> Self:
        """These rows, in their order. Each keeps its series and its step."""
        follows = self.follows[rows] & (np.diff(rows, prepend=-2) == 1)
        labels = None if self.labels is None else self.labels[rows]
        return type(self)(self.values[rows], self.series[rows], self.step[rows], follows, labels)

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


def bridged(column: np.ndarray, stack: Stack) -> np.ndarray:
    """`column` with a straight line across each gap, and a constant past the ends of a series."""
    index = np.arange(len(column))
    groups = pd.DataFrame({"row": index + 0 * column, "value": column}).groupby(stack.series)
    before, after = groups.ffill(), groups.bfill()
    (left, earlier), (right, later) = before.fillna(after).values.T, after.fillna(before).values.T
    return np.nan_to_num(earlier + (later - earlier) * (index - left) / (right - left).clip(1))


def finite(array: np.ndarray) -> np.ndarray:
    return array[np.isfinite(array)]


def log_if(take_log: bool, array: np.ndarray) -> np.ndarray:
    """The logarithm, with NaN for what has none, or else `array` itself."""
    return np.log(np.where(array > 0, array, np.nan)) if take_log else array
