"""Which columns tell the time, and the time of each row."""

import numpy as np
import pandas as pd

from lab.tables.reading import vocabulary as names
from lab.tables.reading.dates import (
    Times,
    decode_stamps,
    duration,
    looks_clocked,
    looks_dated,
    read_stamps,
)
from lab.tables.reading.numbers import is_numeric, read_numbers
from lab.tables.reading.options import ReadOptions, option
from lab.tables.reading.sheet import Sheet, as_text, spread
from lab.tables.reading.vocabulary import is_called


def find_times(sheet: Sheet, options: ReadOptions) -> tuple[list[str], Times | None]:
    """The columns that were used, and each row's time."""
    if options.time_column is not None:
        columns = sheet.find(options.time_column, "time_column")
    else:
        columns = [] if sheet.is_array else _choose(sheet, options)
    if not columns:
        return [], None
    if len(columns) > 1 and is_called(columns[0], names.PARTS["year"]):
        times = _from_parts(sheet, columns, options)
    else:
        times = _from_column(sheet, columns[0], options)
        for name in columns[1:]:
            if times.values.dtype.kind != "M":
                raise sheet.error(f"{columns[0]!r} holds no dates to join {name!r} to.")
            clock = _time_of_day(sheet, name, options)
            times = Times(times.values + duration(clock.values), clock.offsets)
    if times.values.isna().any():
        row = times.values.isna().idxmax()
        cell = " ".join(as_text(sheet.cells.loc[row, columns])).strip()
        raise sheet.error(
            f"{repr(cell) if cell else 'the empty cell'} in column {columns[0]!r} is not a date or "
            f"time like the others. Correct it, or set {option('time_column')}.",
            row,
        )
    if len(columns) > 1:
        sheet.notes.append(f"Times were joined from {', '.join(columns)}.")
    elif times.values.dtype.kind == "f" and _kind(sheet.cells[columns[0]]) == "clock":
        midnights = (times.values.diff() < -0.75 * 86_400).cumsum()
        times = Times(times.values + 86_400 * midnights)
        sheet.notes.append(f"{columns[0]} has no dates, so it is counted in seconds.")
    return columns, times


def _kind(column: pd.Series) -> str | None:
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return "clock" if column.dtype.kind == "m" else "date"
    if column.dtype.kind in "biufc":
        return None
    text = as_text(spread(column))
    text = text[text != ""]
    if looks_clocked(text).sum() * 2 > len(text):
        return "clock"
    return "date" if looks_dated(text).sum() * 2 > len(text) else None


def _choose(sheet: Sheet, options: ReadOptions) -> list[str]:
    cells = sheet.cells
    if list(cells.columns[:1]) == ["path"] and cells.shape[1] > 2:  # as `lab sample` writes it
        if _kind(cells.iloc[:, 1]) or _is_numeric_time(sheet, cells.columns[1], options):
            return [cells.columns[1]]
    kinds = {name: _kind(cells[name]) for name in cells}
    parts = {
        part: name
        for part, pattern in names.PARTS.items()
        for name in cells
        if kinds[name] is None and is_called(name, pattern)
    }
    clocks = [name for name in cells if kinds[name] == "clock"]
    dates = [name for name in cells if kinds[name] == "date"]
    if not dates and "year" in parts and {"month", "quarter"} & set(parts):
        chain = ["year", "month" if "month" in parts else "quarter"]
        for part in "day", "hour", "minute", "second":
            if part not in parts:
                break
            chain.append(part)
        return [parts[part] for part in chain] + (clocks[:1] if chain[-1] == "day" else [])
    numeric = [n for n in cells if not kinds[n] and _is_numeric_time(sheet, n, options)]
    candidates = dates or [n for n in numeric if _decoded(sheet, n, options)] or clocks or numeric
    if not candidates:
        return _named_but_unreadable(sheet, options)
    best = max(candidates, key=lambda name: (is_called(name, names.TIME), cells[name].nunique()))
    if is_called(candidates[0], "date|datum") and not dates:
        best = candidates[0]
    of_day = clocks or [name for name in cells if not kinds[name] and is_called(name, "time")]
    of_day = of_day or [parts[part] for part in ("hour", "minute") if {"hour", part} <= set(parts)]
    of_day = [name for name in of_day[: 1 if clocks else 2] if name != best]
    if of_day and (clocks or cells[best].duplicated().any() or cells[of_day[0]].nunique() == 1):
        stamps = _from_column(_quiet(sheet), best, options).values.dropna()
        if stamps.dtype.kind == "M" and (stamps == stamps.dt.normalize()).all():
            return [best, *of_day]
    return [best]


def _quiet(sheet: Sheet) -> Sheet:
    return Sheet(sheet.cells, sheet.source, sheet.name, sheet.row_word, sheet.separator)


def _named_but_unreadable(sheet: Sheet, options: ReadOptions) -> list[str]:
    """A "Date" column that cannot be read is an error: the rows may well be newest first."""
    return [
        name
        for name in sheet.cells
        if is_called(name, "date|datetime|timestamp|time")
        and not is_numeric(sheet.cells[name], options)
    ][:1]


def _numbers(sheet: Sheet, name: str, options: ReadOptions) -> pd.Series:
    others = [n for n in sheet.cells if n != name and is_numeric(sheet.cells[n].head(50), options)]
    if options.decimal or not as_text(spread(sheet.cells[name])).str.contains(",").any():
        others = []  # only a comma needs the neighbours' evidence
    values = read_numbers(_quiet(sheet), [name, *others], options)[name]
    return pd.Series(values, index=sheet.cells.index)


def _decoded(sheet: Sheet, name: str, options: ReadOptions) -> tuple[pd.Series, str] | None:
    numbers = _numbers(sheet, name, options)
    yearly = is_called(name, f"{names.PARTS['year']}|{names.DATE}|period")
    if yearly and numbers.dropna().isin(range(1000, 2300)).all():
        return pd.to_datetime(numbers, format="%Y"), "years"
    return decode_stamps(numbers, serial=is_called(name, f"(.* )?({names.DATE})( .*)?"))


def _is_numeric_time(sheet: Sheet, name: str, options: ReadOptions) -> bool:
    """A name is not enough: "time" may be a duration, and must then stay a channel."""
    named = name == "t" or is_called(name, names.TIME_LIKE)
    unnamed = name == sheet.cells.columns[0] and (sheet.headerless or name == "column 1")
    if not (named or unnamed) or not is_numeric(sheet.cells[name], options):
        return False
    numbers = _numbers(sheet, name, options).dropna()
    steps = np.diff(numbers)
    moves = steps[steps != 0]
    ordered = len(moves) > 0 and max((moves > 0).mean(), (moves < 0).mean()) >= 0.9
    if numbers.empty or not named:
        return ordered and _decoded(sheet, name, options) is not None
    if is_called(name, "date|datetime|timestamp|step"):
        return True
    counts = numbers.value_counts().sort_index()
    gaps = np.diff(counts.index)
    gridded = len(gaps) > 0 and counts.nunique() == 1 and np.allclose(gaps, gaps[0])
    decoded = is_called(name, names.TIME) and _decoded(sheet, name, options) is not None
    return bool(ordered or gridded or decoded)


def _from_column(sheet: Sheet, name: str, options: ReadOptions) -> Times:
    column = sheet.cells[name]
    if _kind(column) or not is_numeric(column, options):
        return read_stamps(sheet, name, column, options)
    if decoded := _decoded(sheet, name, options):
        sheet.notes.append(f"{name} was read as {decoded[1]}.")
        return Times(decoded[0])
    numbers = _numbers(sheet, name, options)
    return Times(numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers)


def _time_of_day(sheet: Sheet, name: str, options: ReadOptions) -> Times:
    """Seconds from midnight, from 15:30, 1530, 153000, or a count of hours or minutes."""
    if _kind(sheet.cells[name]) or not is_numeric(sheet.cells[name], options):
        clock = read_stamps(sheet, name, sheet.cells[name], options)
        if clock.values.dtype.kind == "M":
            raise sheet.error(f"column {name!r} holds no times of day to join to the dates.")
        return clock
    numbers = _numbers(sheet, name, options)
    for part, seconds in ("minute", 60), ("second", 1):
        if is_called(name, names.PARTS[part]):
            return Times(numbers * seconds)
    if numbers.max() <= 24:
        is_fraction = numbers.max() < 1  # a spreadsheet's share of a day
        return Times((numbers * (86_400 if is_fraction else 3600)).round(2))
    packed = numbers * 100 if numbers.max() <= 2400 else numbers
    hour, minute, second = packed // 10_000, packed // 100 % 100, packed % 100
    return Times((3600 * hour + 60 * minute + second).where((minute < 60) & (second < 60)))


def _from_parts(sheet: Sheet, columns: list[str], options: ReadOptions) -> Times:
    quarterly = is_called(columns[1], names.PARTS["quarter"])
    texts = [as_text(sheet.cells[n]).str.replace(r"\.0$", "", regex=True) for n in columns[:3]]
    if quarterly:
        texts[1] = "q" + texts[1].str.lstrip("Qq")
    day = texts[0]
    for text in texts[1:]:
        day = day + " " + text
    stamps = read_stamps(sheet, columns[0], day, options).values
    for name in columns[3:]:
        stamps = stamps + duration(_time_of_day(sheet, name, options).values)
    return Times(stamps)
