"""Puts all the series of a table on one clock, whatever offsets their stamps were written with."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lab.tables.calendar import DAY, Calendar
from lab.tables.table import Table
from lab.tables.zones import Zone


def on_one_clock(table: Table, local: pd.Index, instants: pd.Index, name: str | None) -> Table:
    """`table` in one zone, given the `local` times and the `instants` of its rows, end to end."""
    zone = Zone.fit(local, instants, np.repeat(np.arange(len(table.series)), table.lengths), name)
    # Daily bars are of their dates, wherever their midnights fall. Some clocks skip a midnight.
    days, offsets = local.normalize(), local - instants
    skipped = np.diff(offsets, prepend=offsets[:1]).clip(min=np.timedelta64(0))
    if ((local == days) | (local == days + skipped)).all():
        return _with_times(table, zone, days)
    own, local = local, zone.local_at(instants)
    if (own - days).nunique() == 1 and (own != local).any():  # as are closes at 16:00 in each place
        return _with_times(table, zone, own)
    calendar = _with_times(table, zone, local).calendar
    tick = pd.Timedelta(microseconds=max(1, min(calendar.step, DAY)))
    by_local, by_instant = ((t - t.floor(tick)).nunique() for t in (local, instants))
    if calendar.unit != "time" or by_local != by_instant:
        steady = calendar.unit == "time" and by_instant < by_local
    else:  # both keep the beat, so it depends on whether rows run when clocks are changed
        is_awake = not calendar.sessions or ((local.day_of_week == 6) & (local.hour == 2)).any()
        steady = calendar.step < DAY and is_awake
    zone = zone.for_rows(instants, steady=steady)
    return _with_times(table, zone, zone.times_at(instants))


def in_zone_of(calendar: Calendar, table: Table) -> Table:
    """`table` on the clock of another one, such as a model's training data."""
    if calendar.zone is None or table.times.dtype.kind != "M":
        return table
    if table.zone is None and calendar.zone.steady:
        note = f"The times have no zone, so they were taken to be in {calendar.zone.tz}."
        table = replace(table, notes=(*table.notes, note))
    # A sample keeps one offset throughout, even at dates when the data had another.
    end = pd.Timestamp.min if table.is_sample else calendar.last_instant
    return _with_times(table, *calendar.zone.adopt(pd.Index(table.times), table.zone, end))


def without_zone(table: Table) -> Table:
    """`table` as version 0.2.0 read it, so that its paused runs go on: rows that run through a
    clock change keep their series' commonest offset."""
    if not (table.zone and table.zone.steady):
        return replace(table, zone=None) if table.zone else table
    instants = table.zone.instants(pd.Index(table.times))
    offsets = pd.Series(table.local_times - instants).groupby(table.stack.series)
    return _with_times(table, None, instants + offsets.transform(lambda own: own.mode()[0]).array)


def _with_times(table: Table, zone: Zone | None, times: pd.Index) -> Table:
    series = (
        replace(one, times=times[end - len(one.values) : end])
        for one, end in zip(table.series, table.lengths.cumsum(), strict=True)
    )
    return replace(table, series=tuple(series), zone=zone)
