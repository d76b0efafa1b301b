"""Times written as numbers: 20240131, Unix time, spreadsheet day numbers, or a plain count."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lab.tables.options import ReadOptions
from lab.tables.reading import vocabulary as names
from lab.tables.reading.dates import duration
from lab.tables.reading.numbers import is_numeric, read_numbers
from lab.tables.reading.sheet import TEXT, Sheet, as_text, spread
from lab.tables.reading.vocabulary import is_called

PACKED = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
UNIX_UNITS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}


def column_numbers(sheet: Sheet, name: str, options: ReadOptions) -> pd.Series:
    columns = [name]
    if as_text(spread(sheet.cells[name])).str.contains(",").any():  # the neighbours settle a comma
        columns = [c for c in sheet.cells if c == name or is_numeric(sheet.cells[c], options)]
    values = read_numbers(replace(sheet, notes=[]), columns, options)[name]
    return pd.Series(values, index=sheet.cells.index)


def decode_stamps(numbers: pd.Series, name: str) -> tuple[pd.Series, str] | None:
    """Stamps and the name of their encoding, if the numbers fit one. Gaps give NaT."""
    low, high = numbers.min(), numbers.max()
    dated = is_called(name, f"(.* )?({names.DATE})( .*)?")
    yearly = dated or is_called(name, f"{names.PARTS['year']}|period")
    for digits, spelling in (({4: "%Y"} if yearly else {}) | PACKED).items():
        years = low / 10 ** (digits - 4), high / 10 ** (digits - 4)
        # Ten digits may also be Unix seconds, which reach 19... only in the year 2030.
        earliest, share = (1900, 1.0) if digits == 10 else (1500, 0.8)
        if min(years) >= earliest and max(years) < 2300 and (numbers.dropna() % 1 == 0).all():
            codes, distinct = pd.factorize(numbers.astype("Int64"), use_na_sentinel=False)
            stamps = pd.to_datetime(distinct.astype(TEXT), format=spelling, errors="coerce")
            if stamps[distinct.notna()].notna().mean() >= share:
                return pd.Series(stamps[codes], index=numbers.index), "YYYYMMDDhhmmss"[:digits]
    for unit, scale in UNIX_UNITS.items():  # ending from 1989 to 2103, so no two units overlap
        if 6e8 <= high / scale < 4.2e9 and low / scale >= (-3e9 if dated else 1e8):
            since = duration(numbers // scale) + duration(numbers % scale / scale)
            return pd.Timestamp(0) + pd.Series(since, numbers.index), f"Unix {unit}, in UTC"
    # Under another name than "date", 45000 may be a count of milliseconds.
    recent = 36_526 <= low <= high < 51_000 and numbers.diff().abs().median() <= 1
    if (dated and 3000 <= low <= high < 80_000) or (recent and is_called(name, "time(stamp)?")):
        days = pd.Series(duration(numbers * 86_400), numbers.index).dt.round("100ms")
        return pd.Timestamp("1899-12-30") + days, "spreadsheet day numbers"
    return None


def is_numeric_time(sheet: Sheet, name: str, options: ReadOptions) -> bool:
    """A name is not enough: "time" may be a duration, and must then stay a channel."""
    named = name == "t" or is_called(name, names.TIME_LIKE)
    unnamed = name == sheet.cells.columns[0] and (sheet.headerless or name == "column 1")
    if not (named or unnamed) or not is_numeric(sheet.cells[name], options):
        return False
    numbers = column_numbers(sheet, name, options).dropna()
    if numbers.empty or is_called(name, f"{names.DATE}|timestamp|step"):
        return not numbers.empty
    moves = np.diff(numbers)[np.diff(numbers) != 0]
    ordered = len(moves) > 0 and max((moves > 0).mean(), (moves < 0).mean()) >= 0.9
    if not named:
        return ordered and decode_stamps(numbers, name) is not None
    if is_called(name, names.CYCLIC) and not numbers.is_unique:
        labelled = any(is_called(c, f"{names.SERIES}|{names.IDENTIFIER}") for c in sheet.cells)
        if not labelled:
            return False  # a feature such as the hour of the day
    if ordered or (is_called(name, names.TIME) and decode_stamps(numbers, name)):
        return True
    counts = numbers.value_counts().sort_index()  # shuffled rows still fill an even grid
    gaps = np.diff(counts.index)
    return bool(len(gaps) > 0 and counts.nunique() == 1 and np.allclose(gaps, gaps[0]))


def seconds_of_day(numbers: pd.Series, name: str) -> pd.Series:
    """From 1530, 153000, a share of a day, or a count of hours, minutes or seconds."""
    for part, seconds in ("minute", 60), ("second", 1):
        if is_called(name, names.PARTS[part]):
            return numbers * seconds
    if numbers.max() <= 24:
        return (numbers * (86_400 if numbers.max() < 1 else 3600)).round(1)
    packed = numbers * 100 if numbers.max() <= 2400 else numbers
    hour, minute, second = packed // 10_000, packed // 100 % 100, packed % 100
    return (3600 * hour + 60 * minute + second).where((hour <= 24) & (minute < 60) & (second < 60))
