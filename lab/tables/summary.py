"""Shows how a table was read: in a few lines, or as data."""

from datetime import timezone
from typing import Any

import numpy as np
import pandas as pd

from lab.errors import some
from lab.tables.table import Table


def describe(table: Table) -> list[str]:
    """The lines that `lab inspect` and `lab fit` print."""
    named_by = f", from column {table.series_column}" if table.series_column else ""
    names = some(series.name for series in table.series)
    start, end = _span(table)
    lines = [
        f"{table.rows:,} rows in {len(table.series):,} series{named_by}: {names}",
        "Time: no column, so rows are taken in their order"
        if start is None
        else f"Time: {table.time_column}, from {start} to {end}",
        f"Channels: {some(table.channels, 20)}",
    ]
    lines += [f"Zone: {table.zone.tz}"] if table.zone else []
    lines += [f"Holidays: {table.holidays}"] if table.holidays else []
    lines += [f"Label {name}: {some(levels)}" for name, levels in table.labels.items()]
    counts = zip(table.channels, np.isnan(table.stack.values).sum(axis=0), strict=True)
    if holes := [f"{count:,} in {name}" for name, count in counts if count]:
        lines.append(f"Missing cells: {some(holes)}")
    return lines + list(table.notes)


def summarize(table: Table) -> dict[str, Any]:
    """What `lab inspect --json` prints.

    A channel's `first` and `last` are its first and last values that are not missing, with the
    series laid end to end.
    """
    start, end = _span(table)
    calendar = table.calendar.with_market_of(table.times)
    return {
        "rows": table.rows,
        "series": len(table.series),
        "start": start,
        "end": end,
        "channels": dict(zip(table.channels, map(_figures, table.stack.values.T), strict=True)),
        "labels": {name: list(levels) for name, levels in table.labels.items()},
        "clock": None if start is None else calendar.describe(),
        "holidays": table.holidays,
        "zone": table.zone and str(table.zone.tz),
        "time_column": table.time_column,
        "series_column": table.series_column,
        "series_names": [series.name for series in table.series],
        "notes": list(table.notes),
    }


def _figures(values: np.ndarray) -> dict[str, float]:
    present = values[~np.isnan(values)]
    if not len(present):
        return {}
    return {"first": float(present[0]), "last": float(present[-1]), "mean": float(present.mean())}


def _span(table: Table) -> tuple[Any, ...]:
    """The earliest and latest time: ISO dates, with the time of day if there is one, or numbers."""
    if not table.has_times:
        return None, None
    rows = [table.times.argmin(), table.times.argmax()]
    ends = pd.Index(table.local_times[rows])
    if not isinstance(ends, pd.DatetimeIndex):
        return tuple(ends)
    if pd.Index(table.local_times).is_normalized:
        return tuple(end.date().isoformat() for end in ends)
    if table.zone:
        offsets = ends - table.zone.instants(pd.Index(table.times[rows]))
        ends = map(pd.Timestamp.tz_localize, ends, map(timezone, offsets))
    return tuple(end.isoformat() for end in ends)
