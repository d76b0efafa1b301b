"""What a model is asked to draw, and the table that comes of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lab.errors import InputError
from lab.tables.calendar import DAY, Calendar
from lab.tables.holidays import is_holiday
from lab.tables.known import BeyondError, known_places
from lab.tables.space import ModelSpace
from lab.tables.table import Table
from lab.tables.zones import local_times

FURTHEST_KNOWN = 2500  # steps, beyond which paths grow to a known row only if asked to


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
    notes: tuple[str, ...] = ()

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
    known: Table | None = None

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
    def together(self) -> int:
        """How many neighbouring series are one system. A history of a joint model may hold several
        systems, each with the same series in the same order, and they are drawn independently."""
        return len(set(self.series)) if self.system else 1

    @property
    def member(self) -> np.ndarray:
        """For each path, which of its draw's series it is."""
        return np.tile(np.arange(len(self.series) or 1), self.n)

    def reaching_known(self) -> "Request":
        """This request, with paths that end at the last known row."""
        request = self
        while self.known:
            try:
                steps = request.known_rows()[1] % request.length
                return replace(self, length=int(steps.max()) + 1)
            except BeyondError:
                if request.length > FURTHEST_KNOWN:
                    raise
                request = replace(self, length=4 * request.length)
        return self

    def known_rows(self) -> tuple[pd.Index, np.ndarray]:
        """The stamps of each series' new rows in turn, and the place there of each known row."""
        history, known, system = self.history, self.known, self.system
        if history is not None:
            timeline = self._times_after(history)
        elif isinstance(self.start_time, str) and self.start_time == "any":
            raise InputError('`known` has dates, so `start_time` cannot be "any".')
        else:
            timeline = self.space.calendar.following(self.length, self.start_time)
            timeline = timeline[np.tile(range(self.length), len(system) or 1)]
        return timeline, known_places(known, history, timeline, system) if known else np.arange(0)

    def timeline(
        self, rng: np.random.Generator, *, days: float = 0, lead: int = 0
    ) -> tuple[pd.Index, np.ndarray]:
        """Stamps, and the place among them of each path's first row.

        `days` is the longest cycle that the model follows, over which "any" spreads the beginnings.
        Without a history, the first `lead` times are for the rows that run before a path begins.
        """
        calendar, length = self.space.calendar, self.length
        if self.history is not None:
            return self._times_after(self.history), length * self.member
        anywhere = isinstance(self.start_time, str) and self.start_time == "any"
        start = None if anywhere else self.start_time
        if not days:
            timeline = calendar.following(length, start)
            return timeline[:1].repeat(lead).append(timeline), np.full(len(self.member), lead)
        step = calendar.step / DAY if calendar.unit == "time" else 31 * calendar.step
        cycle = int(np.ceil(round(days / step, 6))) if anywhere else 0
        timeline = calendar.following(length + cycle, start, lead)
        times = local_times(timeline[lead:])
        choices = max(1, np.sum(times < times[0] + pd.Timedelta(days=days))) if anywhere else 1
        offsets = lead + rng.integers(min(choices, cycle + 1), size=self.n)
        return timeline, offsets.repeat(len(self.series) or 1)

    def skipped(self, times: np.ndarray) -> np.ndarray | None:
        """The ticks that a market's holidays take out before each of the (paths, T) `times`."""
        calendar, history, before = self.space.calendar, self.history, times[:, 0]
        if not calendar.market:
            return None
        if history is not None and history.has_times:
            before = history.local_times[np.cumsum(history.lengths) - 1][self.member]
        return calendar.skipped(np.column_stack([before, times])).clip(0).astype(int)

    def answer(
        self, values: np.ndarray, times: pd.Index, labels: Mapping[str, np.ndarray]
    ) -> Sample:
        """The sample with these rows, and with the series that were asked for."""
        column = self.history and self.history.series_column
        return Sample(values, times, labels, column or "series", self.series)

    def _times_after(self, history: Table) -> pd.Index:
        """The stamps after each series, end to end. A system's follow the last of them all."""
        calendar, length, start_time = self.space.calendar, self.length, self.start_time
        lasts = [series.times[-1] for series in history.series if series.times is not None]
        if lasts:
            if start_time is not None:
                raise InputError(
                    "Paths go on from the history's last time, so leave out `start_time`."
                )
            calendar = _calendar_after(calendar, history, isinstance(lasts[0], pd.Timestamp))
        elif start_time is not None:
            timeline = calendar.following(length, start_time)
            return timeline[np.tile(range(length), len(history.series))]
        elif calendar.is_dated:
            raise InputError(
                "The model's samples have dates, but the history has no time column. Add one, or "
                "give the first date to draw as `start_time`."
            )
        else:
            lasts = list(history.lengths - 1)
        systems = np.arange(len(lasts)) // self.together
        lasts = list(pd.Series(lasts).groupby(systems).transform("max"))
        following = {}
        for last in set(lasts):
            times = calendar.ticks(length + 1, last)
            following[last] = times[times > last][:length].to_numpy()
        times = pd.Index(np.concatenate([following[last] for last in lasts]))
        return history.zone.onward().stamps(times) if history.zone else times


def _calendar_after(calendar: Calendar, history: Table, has_dates: bool) -> Calendar:
    """The model's calendar if the history's times suit it, or else the history's own."""
    is_dated, own = calendar.is_dated, history.calendar
    if own.unit != "row" and not is_dated and (has_dates or calendar.unit == "row"):
        return own
    if is_dated != has_dates:
        ours, theirs = ("dates", "numbers") if is_dated else ("numbers", "dates")
        raise InputError(f"The model's times are {ours}, but the history's are {theirs}.")
    if history.rows > 4 * len(history.series) and not 0.6 < own.pace / calendar.pace < 1.6:
        raise InputError(
            f"The model learnt from rows {calendar.describe()}, but the history's are "
            f"{own.describe()}."
        )
    if calendar.market and is_holiday(calendar.market, history.times).any():
        return calendar.with_market_of(history.times)
    return calendar
