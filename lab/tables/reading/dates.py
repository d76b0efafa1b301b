"""Time stamps from text, from typed columns and from numbers that encode them."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lab.tables.reading.days import MONTHS, read_days
from lab.tables.reading.options import ReadOptions
from lab.tables.reading.sheet import TEXT, Sheet, as_text

_MONTH = rf"(?:{'|'.join(MONTHS.values())})[a-zéû]*\.?"
DAY = (
    r"(?i)'?(?:[a-z]{3,9}\.?,? )?(?:\d{1,4}(?:-\d\d?-|/\d\d?/|\. ?\d\d?\. ?)\d\d?(?:\d\d)?"
    r"|\d{4}(?:[-/]|-?m|[ -]?w| ?[年년] ?)\d\d?|\d\d?[-/]\d{4}|\d{8}[t ]\d\d:?\d\d(?:\d\d)?"
    r"|\d{4}[ :-]?q[1-4]|(?:q[1-4]|[1-4]q)[ /'-]*\d\d(?:\d\d)?"
    rf"|(?:\d{{1,4}}(?:st|nd|rd|th|er)?[ ./-]*(?:de )?)?{_MONTH}[ ,/'-]*(?:de )?\d+|\d{{4}}[ -]?{_MONTH})"
    r"(?:\D.*)?"
)
CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d?(?:[.,]\d+)?))?"
    r" ?(?P<half>[AaPp]\.?[Mm]\.?)? ?(?P<zone>[A-Z]{1,4})?"
    r" ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: [A-Z]{3,4})?"
)
STAMP = rf"^(?P<day>.*?)(?:(?:^|[T_]|,? (?:at |- )?){CLOCK}(?P<year> \d{{4}})?)?$"
SUMMER_ZONES = r"[A-Z]{1,2}DT|[CEWM]EST|BST|MESZ"


class Times(NamedTuple):
    """Wall-clock stamps or plain numbers, and each stamp's offset from UTC in seconds."""

    values: pd.Series
    offsets: np.ndarray | None = None


def looks_dated(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(f"(?i:{DAY.removeprefix('(?i)')})") | looks_clocked(text)


def looks_clocked(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(CLOCK)


def read_stamps(sheet: Sheet, name: str, column: pd.Series, options: ReadOptions) -> Times:
    """Stamps, NaT where a cell is none. Clock times without a day give seconds from midnight."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return Times(column.dt.to_timestamp())
    if column.dtype.kind == "m":
        return Times(column.dt.total_seconds())
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        wall = column.dt.tz_localize(None)
        return Times(wall, (wall - column.dt.tz_convert(None)).dt.total_seconds().to_numpy())
    if column.dtype == np.dtype(column.dtype.str if column.dtype.kind == "M" else "M8[us]"):
        return Times(column)
    text = as_text(column)
    with suppress(pa.ArrowInvalid):  # plain ISO stamps need none of the work below
        stamps = pc.cast(pa.array(text), pa.timestamp("us"))
        return Times(pd.Series(np.asarray(stamps), index=text.index))
    text = text.str.replace(r"^(\d{8})[T ](\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4", regex=True)
    parts = pc.extract_regex(pa.array(text.str.replace("\n", " ", regex=False)), STAMP)

    def part(key: str) -> pd.Series:
        return pd.Series(pd.array(pc.struct_field(parts, key), dtype=TEXT), index=text.index)

    def number(key: str) -> np.ndarray:
        codes, digits = pd.factorize(part(key))
        return np.array([float(cell.replace(",", ".") or 0) for cell in digits])[codes]

    hour, half = number("hour"), part("half").str.lower().str[:1]
    hour = np.where(half.isin(["a", "p"]), hour % 12 + 12 * half.isin(["p"]), hour)
    seconds = 3600 * hour + 60 * number("minute") + number("second")
    seconds[(number("minute") > 59) | (number("second") >= 61)] = np.nan
    if (part("day") == "").all():
        return Times(pd.Series(seconds, index=text.index).mask(text == ""))
    seconds[hour > 24] = np.nan
    offsets = (3600 * number("hours") + 60 * number("minutes")) * (1 - 2 * part("sign").isin(["-"]))
    offsets += 3600 * part("zone").str.fullmatch(f"(?:{SUMMER_ZONES})").to_numpy(bool)
    days = read_days(sheet, name, part("day") + part("year"), options)
    return Times(days + duration(seconds), offsets.to_numpy())


def duration(seconds: np.ndarray) -> np.ndarray:
    return np.round(np.asarray(seconds, float) * 1e6).astype("timedelta64[us]")


def decode_stamps(numbers: pd.Series, *, serial: bool) -> tuple[pd.Series, str] | None:
    """Stamps and the name of their encoding, if the numbers fit one. Gaps give NaT."""
    low, high = numbers.min(), numbers.max()
    whole = (numbers.dropna() % 1 == 0).all()
    for digits, spelling in (6, "%Y%m"), (8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S"):
        if whole and 1700 <= low / 10 ** (digits - 4) <= high / 10 ** (digits - 4) < 2200:
            text = numbers.astype("Int64").astype(TEXT)
            stamps = pd.to_datetime(text, format=spelling, errors="coerce")
            if stamps.count() >= 0.9 * numbers.count():
                return stamps, "YYYYMMDDhhmmss"[:digits]
    for unit, scale in ("seconds", 1), ("milliseconds", 1e3), ("µs", 1e6), ("ns", 1e9):
        if 1e8 <= high / scale < 4.2e9 and low / scale >= (-3e9 if serial else 1e8):
            return pd.Timestamp(0) + pd.Series(
                duration(numbers / scale), numbers.index
            ), f"Unix {unit}, in UTC"
    if serial and 3000 <= low <= high < 80_000:
        since = pd.Series(duration(numbers * 86_400), numbers.index).dt.round("10ms")
        return pd.Timestamp("1899-12-30") + since, "spreadsheet day numbers"
    return None
