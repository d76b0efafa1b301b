"""Finds the columns that tell the time, and reads each row's time from them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lab.tables.options import ReadOptions, option
from lab.tables.reading.dates import Times, decode_stamps, duration, read_stamps, stamp_kind
from lab.tables.reading.names import (
    CALENDAR,
    CYCLIC,
    DATE,
    IDENTIFIER,
    PARTS,
    SERIES,
    TIME,
    TIME_LIKE,
    TIME_OF_DAY,
    is_called,
)
from lab.tables.reading.numbers import is_numeric, read_numbers, rough_numbers
from lab.tables.reading.sheet import Sheet, as_text, spread


def find_times(sheet: Sheet, options: ReadOptions) -> tuple[list[str], Times | None]:
    """The columns that were used, and each row's time."""
    columns = sheet.find(options.time_column, "time_column")
    if options.time_column is None and not sheet.is_array:
        columns = choose_time_columns(sheet, options)
    if not columns:
        return [], None
    if len(columns) > 1 and is_called(columns[0], PARTS["year"]):
        times, clocks = _from_parts(sheet, columns[:3], options), columns[3:]
    else:
        times, clocks = _from_column(sheet, columns[0], options), columns[1:]
    is_dated = times.values.dtype.kind == "M"
    if clocks and not (is_dated and pd.Index(times.values.dropna()).is_normalized):
        columns, clocks = columns[:1], []
    for name in clocks:
        clock = _time_of_day(sheet, name, options)
        zoned = times if clock.offsets is None else clock
        times = replace(zoned, values=times.values + duration(clock.values))
    if times.values.isna().any():
        row = times.values.isna().idxmax()
        cell = " ".join(as_text(sheet.cells.loc[row, columns])).strip()
        raise sheet.error(
            f"{repr(cell) if cell else 'an empty cell'} in column {', '.join(columns)!r} cannot be "
            f"read as a date or time. Correct it, or set {option('time_column')}.",
            row,
        )
    if len(columns) > 1:
        sheet.notes.append(f"Times were joined from {', '.join(columns)}.")
    return columns, times


def _is_text(sheet: Sheet, name: str, options: ReadOptions) -> bool:
    return bool(stamp_kind(sheet.cells[name])) or not is_numeric(sheet.cells[name], options)


def _from_column(sheet: Sheet, name: str, options: ReadOptions) -> Times:
    if _is_text(sheet, name, options):
        times = read_stamps(sheet, sheet.cells[name], options)
        if times.values.dtype.kind == "M":
            return times
        sheet.notes.append(f"{name} has no dates, so it is counted in seconds.")
        steps, day = times.values.diff(), 86_400
        midnights = (steps < -0.75 * day).cumsum() - (steps > 0.75 * day).cumsum()
        running = times.values + day * (midnights - midnights.min())  # a log may pass midnight
        ordered = running.is_monotonic_increasing or running.is_monotonic_decreasing
        return Times(running if ordered else times.values)
    numbers = column_numbers(sheet, name, options)
    if decoded := decode_stamps(numbers, name):
        sheet.notes.append(f"{name} was read as {decoded[1]}.")
        return Times(decoded[0])
    return Times(numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers)


def _time_of_day(sheet: Sheet, name: str, options: ReadOptions) -> Times:
    if not _is_text(sheet, name, options):
        return Times(seconds_of_day(column_numbers(sheet, name, options), name))
    clock = read_stamps(sheet, sheet.cells[name], options)
    if clock.values.dtype.kind == "M":
        raise sheet.error(f"column {name!r} holds no times of day to join to the dates.")
    return clock


def _from_parts(sheet: Sheet, columns: list[str], options: ReadOptions) -> Times:
    day, *finer = (as_text(sheet.cells[name]).str.removesuffix(".0") for name in columns)
    if is_called(columns[1], PARTS["quarter"]):
        finer[0] = "q" + finer[0].str.lstrip("Qq")
    for text in finer:
        day = day + " " + text.replace("", "?")
    return read_stamps(sheet, day.rename(columns[0]), options)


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
        best = max(dates, key=lambda name: (is_called(name, TIME), cells[name].nunique()))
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
    if cells.duplicated(["path", second]).any():  # the names of series, of which some are numbers
        return False
    times = column_numbers(sheet, second, options).to_numpy().reshape(paths, -1)
    return bool((times == times[0]).all() and (np.diff(times[0]) > 0).all())


def _calendar_parts(sheet: Sheet, columns: list[str]) -> list[str]:
    """Year and month, then day, hour, minute and second as far as they go; or year and quarter."""
    for sequence in ("year", "month", "day", "hour", "minute", "second"), ("year", "quarter"):
        parts: list[str] = []
        for part in sequence:
            found = [c for c in columns if c not in parts and is_called(c, PARTS[part])]
            if not found or (part == "hour" and _is_heart_rate(sheet, found[0])):
                break
            parts.append(found[0])
        if len(parts) > 1 and as_text(spread(sheet.cells[parts[0]])).str.match(r"\d{4}").any():
            has_max = any(is_called(name, "max") for name in columns)
            if len(parts) == 5 and is_called(parts[4], "min") and has_max:
                parts.pop()  # the minimum, not the minute
            return parts
    return []


def _is_heart_rate(sheet: Sheet, name: str) -> bool:
    """Whether a column such as "hr" holds numbers that are neither hours nor clocks like 1530."""
    numbers = pd.Series(rough_numbers(sheet.cells[name]))
    return bool(numbers.median() > 24 and numbers.max() < 300)


def _numeric_clock(sheet: Sheet, date: str, columns: list[str], options: ReadOptions) -> list[str]:
    """Columns such as 1530, or hour and minute, if they are what tells a day's rows apart."""
    for patterns in [TIME_OF_DAY], [PARTS["hour"], "minute"]:
        found = [c for pattern in patterns for c in columns if c != date and is_called(c, pattern)]
        if (
            found
            and is_called(found[0], patterns[0])
            and is_numeric(sheet.cells[found[0]], options)
            and not (is_called(found[0], PARTS["hour"]) and _is_heart_rate(sheet, found[0]))
        ):
            clock = column_numbers(sheet, found[0], options)
            repeats = pd.DataFrame({"day": sheet.cells[date], "clock": clock}).duplicated().sum()
            refines = repeats < sheet.cells[date].duplicated().sum()
            if (refines and (clock % 1 == 0).all() | (clock < 1).all()) or (clock == 0).all():
                return found
    return []


def _unreadable(sheet: Sheet, columns: list[str], options: ReadOptions) -> list[str]:
    """A "Date" column that cannot be read must be an error: the rows may be newest first."""
    named = [name for name in columns if is_called(name, f"{DATE}|timestamp|time")]
    return [name for name in named if not is_numeric(sheet.cells[name], options)]


def column_numbers(sheet: Sheet, name: str, options: ReadOptions) -> pd.Series:
    columns = [name]
    if as_text(spread(sheet.cells[name])).str.contains(",").any():  # the neighbours settle a comma
        columns = [c for c in sheet.cells if c == name or is_numeric(sheet.cells[c], options)]
    values = read_numbers(replace(sheet, notes=[]), columns, options)[name]
    return pd.Series(values, index=sheet.cells.index)


def is_numeric_time(sheet: Sheet, name: str, options: ReadOptions) -> bool:
    """A name is not enough: "time" may be a duration, and must then stay a channel."""
    named = name == "t" or is_called(name, TIME_LIKE)
    unnamed = name == sheet.cells.columns[0] and (sheet.headerless or name == "column 1")
    if not (named or unnamed) or not is_numeric(sheet.cells[name], options):
        return False
    numbers = column_numbers(sheet, name, options).dropna()
    if numbers.empty or is_called(name, f"{DATE}|timestamp|step"):
        return not numbers.empty
    moves = np.diff(numbers)[np.diff(numbers) != 0]
    ordered = len(moves) > 0 and max((moves > 0).mean(), (moves < 0).mean()) >= 0.9
    if not named:
        return ordered and decode_stamps(numbers, name) is not None
    cyclic = is_called(name, CYCLIC) and not numbers.is_unique
    if cyclic and not any(_may_name_series(sheet, name, other, options) for other in sheet.cells):
        return False  # a feature such as the hour of the day
    if ordered or (is_called(name, TIME) and decode_stamps(numbers, name)):
        return True
    counts = numbers.value_counts().sort_index()  # shuffled rows still fill an even grid
    gaps = np.diff(counts.index)
    return bool(len(gaps) > 0 and counts.nunique() == 1 and np.allclose(gaps, gaps[0]))


def _may_name_series(sheet: Sheet, name: str, other: str, options: ReadOptions) -> bool:
    """Whether `other` may name series, in each of which the column `name` tells the time."""
    column = sheet.cells[other]
    if is_called(other, f"{SERIES}|{IDENTIFIER}"):
        return True
    if is_numeric(column, options) or is_called(other, CALENDAR):
        return False
    return column.nunique() * 3 <= len(column) and not sheet.cells.duplicated([name, other]).any()


def find_counter(
    sheet: Sheet, free: list[str], series: np.ndarray, options: ReadOptions
) -> list[str]:
    """A column that counts the steps of each series, such as an engine's cycle, starting afresh."""
    order = np.argsort(series, kind="stable")
    within = np.diff(series[order]) == 0
    for name in free:
        if is_numeric(sheet.cells[name], options) and within.any():
            steps = np.diff(rough_numbers(sheet.cells[name])[order])
            regular = np.allclose(steps[within], steps[within][0]) or is_called(name, TIME_LIKE)
            if regular and (steps[within] > 0).all() and (steps[~within] < 0).any():
                sheet.notes.append(
                    f"{name} counts the steps of each series, so it was read as the time. "
                    f"If that is wrong, set {option('time_column')}."
                )
                return [name]
    return []


def seconds_of_day(numbers: pd.Series, name: str) -> pd.Series:
    """From 1530, 153000, a share of a day, or a count of hours, minutes or seconds."""
    for part, seconds in ("minute", 60), ("second", 1):
        if is_called(name, PARTS[part]):
            return numbers * seconds
    if numbers.max() <= 24:
        return (numbers * (86_400 if numbers.max() < 1 else 3600)).round(1)
    packed = numbers * 100 if numbers.max() <= 2400 else numbers
    hour, minute, second = packed // 10_000, packed // 100 % 100, packed % 100
    return (3600 * hour + 60 * minute + second).where((hour <= 24) & (minute < 60) & (second < 60))
