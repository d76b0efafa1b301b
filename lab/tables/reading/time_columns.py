"""Which columns tell the time, when the user has not said."""

import numpy as np
import pandas as pd

from lab.tables.options import ReadOptions
from lab.tables.reading import vocabulary as names
from lab.tables.reading.dates import stamp_kind
from lab.tables.reading.numbers import is_numeric
from lab.tables.reading.numeric_times import column_numbers, decode_stamps, is_numeric_time
from lab.tables.reading.sheet import Sheet, as_text, spread
from lab.tables.reading.vocabulary import is_called


def choose_time_columns(sheet: Sheet, options: ReadOptions) -> list[str]:
    """One column, a date and a time of day, or a year and its finer parts. Maybe none."""
    cells = sheet.cells
    if _is_sample(sheet, options):
        return [cells.columns[1]]
    kinds = {name: stamp_kind(cells[name]) for name in cells}
    dates = [name for name in cells if kinds[name] == "date"]
    clocks = [name for name in cells if kinds[name] == "clock"]
    others = [name for name in cells if kinds[name] is None]
    if not dates and (parts := _calendar_parts(sheet, others)):
        return parts + (clocks[:1] if len(parts) == 3 else [])
    if not dates:
        numeric = [name for name in others if is_numeric_time(sheet, name, options)]
        dates = [n for n in numeric if decode_stamps(spread(column_numbers(sheet, n, options)), n)]
        if not dates:
            return (clocks or numeric or _unreadable(sheet, others, options))[:1]
    best = dates[0]
    if len(dates) > 1:  # "date" before "updated", then the one that tells the most rows apart
        best = max(dates, key=lambda name: (is_called(name, names.TIME), cells[name].nunique()))
    return [best, *(clocks[:1] or _numeric_clock(sheet, best, others, options))]


def _is_sample(sheet: Sheet, options: ReadOptions) -> bool:
    """`lab sample` writes `path`, then the times that all paths share, under any name."""
    cells = sheet.cells
    if cells.columns[0] != "path" or cells.shape[1] < 3:
        return False
    second, paths = cells.columns[1], cells["path"].nunique()
    if not paths or len(cells) % paths:
        return False
    if stamp_kind(cells[second]) == "date":
        return cells[second].nunique() == len(cells) // paths
    if not is_numeric(cells[second], options):
        return False
    times = column_numbers(sheet, second, options).to_numpy().reshape(paths, -1)
    return bool((times == times[0]).all() and (np.diff(times[0]) > 0).all())


def _calendar_parts(sheet: Sheet, columns: list[str]) -> list[str]:
    """Year and month, then day, hour, minute and second as far as they go; or year and quarter."""
    for sequence in ("year", "month", "day", "hour", "minute", "second"), ("year", "quarter"):
        parts: list[str] = []
        for part in sequence:
            found = [c for c in columns if c not in parts and is_called(c, names.PARTS[part])]
            if not found:
                break
            parts.append(found[0])
        if len(parts) > 1 and as_text(spread(sheet.cells[parts[0]])).str.match(r"\d{4}").any():
            if len(parts) == 5 and is_called(parts[4], "min") and _has_max(columns):
                parts.pop()  # the minimum, not the minute
            return parts
    return []


def _has_max(columns: list[str]) -> bool:
    return any(is_called(name, "max") for name in columns)


def _numeric_clock(sheet: Sheet, date: str, columns: list[str], options: ReadOptions) -> list[str]:
    """Columns such as 1530, or hour and minute, if they are what tells a day's rows apart."""
    for patterns in [names.TIME_OF_DAY], [names.PARTS["hour"], "minute"]:
        found = [c for pattern in patterns for c in columns if c != date and is_called(c, pattern)]
        if (
            found
            and is_called(found[0], patterns[0])
            and is_numeric(sheet.cells[found[0]], options)
        ):
            clock = column_numbers(sheet, found[0], options)
            repeats = pd.DataFrame({"day": sheet.cells[date], "clock": clock}).duplicated().sum()
            refines = repeats < sheet.cells[date].duplicated().sum()
            if (refines and (clock % 1 == 0).all() | (clock < 1).all()) or (clock == 0).all():
                return found
    return []


def _unreadable(sheet: Sheet, columns: list[str], options: ReadOptions) -> list[str]:
    """A "Date" column that cannot be read must be an error: the rows may be newest first."""
    named = [name for name in columns if is_called(name, f"{names.DATE}|timestamp|time")]
    return [name for name in named if not is_numeric(sheet.cells[name], options)]
