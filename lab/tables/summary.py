"""Shows how a table was read: in a few lines, or as data."""

from datetime import timezone
from typing import Any

import numpy as np
import pandas as pd

from lab.tables.reading.sheet import some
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
    lines += [f"Label {name}: {some(levels)}" for name, levels in table.labels.items()]
    missing = sum(np.isnan(series.values).sum(axis=0) for series in table.series)
    counts = zip(table.channels, np.atleast_1d(missing), strict=True)
    if holes := [f"{count:,} in {name}" for name, count in counts if count]:
        lines.append(f"Missing cells: {some(holes)}")
    return lines + list(table.notes)


def summarize(table: Table) -> dict[str, Any]:
    """What `lab inspect --json` prints.

    A channel's `first` and `last` are its first and last values that are not missing, with the
    series laid end to end.
    """
    start, end = _span(table)
    values = np.concatenate([series.values for series in table.series])
    return {
        "rows": table.rows,
        "series": len(table.series),
        "start": start,
        "end": end,
        "channels": dict(zip(table.channels, map(_figures, values.T), strict=True)),
        "labels": {name: list(levels) for name, levels in table.labels.items()},
        "clock": None if start is None else table.calendar.describe(),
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
    figures = [*present[[0, -1]].tolist(), float(present.mean())]
    return dict(zip(("first", "last", "mean"), figures, strict=True))


def _span(table: Table) -> tuple[Any, Any]:
    """The earliest and latest time: ISO dates, with the time of day if there is one, or numbers."""
    times = [series.times for series in table.series if series.times is not None]
    if not times:
        return None, None
    start, end = min(index[0] for index in times), max(index[-1] for index in times)
    if not isinstance(start, pd.Timestamp):
        return start.item(), end.item()
    if pd.Index(table.local_times).is_normalized:
        return start.date().isoformat(), end.date().isoformat()
    if table.zone is None:
        return start.isoformat(), end.isoformat()
    instants = table.zone.instants(pd.Index([start, end]))
    ends = zip(table.zone.local_at(instants), instants, strict=True)
    start, end = (local.tz_localize(timezone(local - utc)).isoformat() for local, utc in ends)
    return start, end
