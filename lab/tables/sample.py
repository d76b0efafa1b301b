"""What a model is asked to draw, and the table that comes of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lab.errors import InputError
from lab.tables.space import ModelSpace
from lab.tables.table import Table
from lab.tables.timelines import new_timeline, times_after


@dataclass(frozen=True)
class Sample:
    """(paths, T, channels) `values`, with their rows' (paths, T) `labels` and flat `times`.

    With `series`, each run of len(series) paths is one draw of all those series.
    """

    values: np.ndarray
    times: pd.Index
    labels: Mapping[str, np.ndarray]
    series_column: str = "series"
    series: tuple[str, ...] = ()

    def frame(self, space: ModelSpace) -> pd.DataFrame:
        """The long table: the path, the series if there are any, the time, channels and labels."""
        count, length, _ = self.values.shape
        frame = space.frame(self.values, times=self.times)
        for name, labels in self.labels.items():
            frame[name] = np.broadcast_to(labels, (count, length)).ravel()
        if self.series:
            path, member = np.divmod(np.arange(count).repeat(length), len(self.series))
            frame.isetitem(0, path)
            name = self.series_column + "_" * (self.series_column in frame)
            frame.insert(1, name, pd.Index(self.series).take(member))
        return frame


@dataclass(frozen=True)
class Request:
    """The arguments of `Model.sample`, checked. `start` goes by the numbers of channels.

    `system` names the series of a joint model.
    """

    space: ModelSpace
    n: int
    length: int
    history: Table | None
    given: Mapping[str, Any] | None
    start: Mapping[int, float]
    start_time: Any
    system: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.history is not None and (self.start or self.given):
            raise InputError(
                "A history sets where paths begin and what they are, so "
                f"`{'start' if self.start else 'given'}` cannot be used with it."
            )

    @property
    def series(self) -> tuple[str, ...]:
        """The series that each of the `n` draws holds, or nothing if it is one nameless series."""
        if self.history is not None and (self.system or len(self.history.series) > 1):
            return tuple(series.name for series in self.history.series)
        return self.system

    @property
    def member(self) -> np.ndarray:
        """For each path, which of its draw's series it is."""
        return np.tile(np.arange(len(self.series) or 1), self.n)

    def timeline(
        self, rng: np.random.Generator, *, days: float = 0, lead: int = 0
    ) -> tuple[pd.Index, np.ndarray]:
        """Stamps, and the place among them of each path's first row, as from `new_timeline`."""
        calendar, length, first = self.space.calendar, self.length, self.start_time
        if self.history is None:
            times, offsets = new_timeline(
                calendar, length, first, self.n, rng, days=days, lead=lead
            )
            return times, offsets.repeat(len(self.series) or 1)
        times = times_after(calendar, self.history, length, first, joint=bool(self.system))
        return times, length * self.member

    def answer(
        self, values: np.ndarray, times: pd.Index, labels: Mapping[str, np.ndarray]
    ) -> Sample:
        """The sample with these rows, and with the series that were asked for."""
        column = self.history and self.history.series_column
        return Sample(values, times, labels, column or "series", self.series)
