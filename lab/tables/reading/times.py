"""The time of each row, from one column or joined from several."""

import numpy as np

from lab.tables.options import ReadOptions, option
from lab.tables.reading.dates import Times, duration, read_stamps, stamp_kind
from lab.tables.reading.numbers import is_numeric
from lab.tables.reading.numeric_times import column_numbers, decode_stamps, seconds_of_day
from lab.tables.reading.sheet import Sheet, as_text
from lab.tables.reading.time_columns import choose_time_columns
from lab.tables.reading.vocabulary import PARTS, is_called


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
    if clocks and (times.values.dtype.kind != "M" or _has_time_of_day(times)):
        columns, clocks = columns[:1], []
    for name in clocks:
        clock = _time_of_day(sheet, name, options)
        times = Times(times.values + duration(clock.values), clock.offsets)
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


def _has_time_of_day(times: Times) -> bool:
    stamps = times.values.dropna()
    return bool((stamps != stamps.dt.normalize()).any())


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
