"""Puts one series' rows in time order, one row for each time."""

import numpy as np
import pandas as pd

from lab.tables.options import option
from lab.tables.reading.dates import duration
from lab.tables.reading.sheet import Sheet
from lab.tables.table import Series


def ordered_series(
    sheet: Sheet,
    name: str,
    rows: np.ndarray,
    values: np.ndarray,
    times: np.ndarray | None,
    offsets: np.ndarray | None,
) -> Series:
    """`rows` are the series' positions in the sheet; `times` and `offsets` cover the sheet."""
    if times is None:
        return Series(name, values, source_rows=rows)
    times = times[rows]
    if offsets is not None and np.ptp(offsets[rows]):
        times = _across_clock_changes(sheet, times, offsets[rows])
    if (times[1:] > times[:-1]).all():
        return Series(name, values, pd.Index(times), source_rows=rows)
    if (times[1:] < times[:-1]).any():
        sheet.notes.append("Rows were put in time order.")
    order = np.argsort(times, kind="stable")
    times, values, rows = times[order], values[order], rows[order]
    again = np.flatnonzero(times[1:] == times[:-1]) + 1
    first, second = values[again - 1], values[again]
    differs = ((first != second) & ~(np.isnan(first) & np.isnan(second))).any(axis=1)
    if differs.any():
        at = again[differs.argmax()]
        one, other = sheet.cells.index[rows[[at - 1, at]]]
        when = str(pd.Index(times)[at]).removesuffix(" 00:00:00")
        raise sheet.error(
            f"{sheet.row_word}s {one} and {other} give different values for {name!r} at {when}. "
            f"Remove one. If they belong to different series, set {option('series_column')}; "
            f"to take the rows as they come, set {option('time_column', 'none')}."
        )
    if len(again):
        sheet.notes.append("Rows that repeat another row exactly were dropped.")
    kept = np.delete(np.arange(len(rows)), again)
    return Series(name, values[kept], pd.Index(times[kept]), source_rows=rows[kept])


def _across_clock_changes(sheet: Sheet, wall: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Keep local time, unless rows run through a change and would show a false hole or repeat."""
    instants = wall - duration(offsets)
    order = np.argsort(instants, kind="stable")
    changes = np.diff(offsets[order]) != 0
    steps, wall_steps = np.diff(instants[order]), np.diff(wall[order])
    paused = steps[changes] >= np.timedelta64(12, "h")
    if (paused | (wall_steps[changes] == np.median(wall_steps))).all():
        return wall
    sheet.notes.append("The clock changes within the data, so all times keep its commonest offset.")
    return instants + duration(pd.Series(offsets).mode().to_numpy()[:1])
