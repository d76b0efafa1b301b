"""The times of sampled rows: for new paths, and for paths that go on from a history."""

from typing import Any

import numpy as np
import pandas as pd

from lab.errors import InputError
from lab.tables.calendar import DAY, Calendar
from lab.tables.table import Table
from lab.tables.zones import local_times


def is_any_time(start_time: Any) -> bool:
    return isinstance(start_time, str) and start_time == "any"


def new_timeline(
    calendar: Calendar,
    length: int,
    start_time: Any,
    n: int,
    rng: np.random.Generator,
    *,
    days: float = 0,
    lead: int = 0,
) -> tuple[pd.Index, np.ndarray]:
    """Consecutive stamps, and the place among them where each of `n` draws begins.

    `days` is the longest cycle that the model follows, over which "any" spreads the beginnings.
    The first `lead` times are for the rows that a path runs before it begins.
    """
    anywhere = is_any_time(start_time)
    start = None if anywhere else start_time
    if not days:
        timeline = calendar.following(length, start)
        return timeline[:1].repeat(lead).append(timeline), np.full(n, lead)
    step = calendar.step / DAY if calendar.unit == "time" else 31 * calendar.step
    cycle = int(np.ceil(round(days / step, 6))) if anywhere else 0
    timeline = calendar.following(length + cycle, start, lead)
    times = local_times(timeline[lead:])
    choices = max(1, np.sum(times < times[0] + pd.Timedelta(days=days))) if anywhere else 1
    return timeline, lead + rng.integers(min(choices, cycle + 1), size=n)


def times_after(
    calendar: Calendar, history: Table, length: int, start_time: Any, *, joint: bool
) -> pd.Index:
    """The stamps after each series, end to end. Those of a system follow the last of them all."""
    lasts = [series.times[-1] for series in history.series if series.times is not None]
    if lasts:
        if start_time is not None:
            raise InputError("Paths go on from the history's last time, so leave out `start_time`.")
        calendar = _calendar_after(calendar, history, isinstance(lasts[0], pd.Timestamp))
    elif start_time is not None:
        return calendar.following(length, start_time)[np.tile(range(length), len(history.series))]
    elif calendar.is_dated:
        raise InputError(
            "The model's samples have dates, but the history has no time column. Add one, or "
            "give the first date to draw as `start_time`."
        )
    else:
        lasts = list(history.lengths - 1)
    if joint:
        lasts = [max(lasts)] * len(lasts)
    following = {}
    for last in set(lasts):
        times = calendar.ticks(length + 1, last)
        following[last] = times[times > last][:length]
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
    return calendar
