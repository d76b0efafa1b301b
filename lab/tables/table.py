"""A user's data once read: one or more series over the same numeric channels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Series:
    """One series, oldest row first.

    `values` is (rows, channels) float64, with NaN for a missing cell. `times` is strictly
    increasing: a DatetimeIndex without a zone, a numeric Index, or None if the data had no time.
    """

    name: str
    values: np.ndarray
    times: pd.Index | None = None


@dataclass(frozen=True)
class Table:
    """Series over common channels. `notes` tell the user how the source was understood."""

    series: tuple[Series, ...]
    channels: tuple[str, ...]
    time_column: str | None = None
    series_column: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def rows(self) -> int:
        return sum(len(series.values) for series in self.series)
