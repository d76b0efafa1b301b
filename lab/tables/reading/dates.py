"""Time stamps from text and from typed columns."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lab.tables.options import ReadOptions
from lab.tables.reading.days import MONTHS, read_days
from lab.tables.reading.sheet import TEXT, Sheet, as_text, matches, plain_floats, spread
from lab.tables.reading.vocabulary import TIME_LIKE, TIME_OF_DAY, is_called

_MONTH = rf"(?:{'|'.join(MONTHS)})\.?"
_MIDDLE = r"(?:-\d\d?-|/\d\d?/|\. ?\d\d?\. ?)"
_DAYS = (
    rf"\d{{4}}{_MIDDLE}\d\d?|\d\d?{_MIDDLE}\d\d(?:\d\d)?",  # 2024-01-31, 31.01.24
    r"\d{4}(?:[-/]|-?m|[ -]?w| ?[年년] ?)\d\d?|\d\d?[-/]\d{4}",  # 2024-01, 2024M01, 2024-W05
    r"\d{4}[ :-]?q[1-4]|(?:q[1-4]|[1-4]q)[ /'-]*\d\d(?:\d\d)?",  # 2024Q1, Q1 2024
    rf"(?:\d{{1,4}}(?:st|nd|rd|th|er)?[ ./-]*(?:de )?)?{_MONTH}(?:[ ,/'-]+(?:de )?|\d)\d+",
    rf"\d{{4}}[ -]?{_MONTH}",
    r"\d{8}[t ]\d\d:?\d\d(?:\d\d)?",  # 20240131 153000
)
DAY = rf"(?i:'?(?:[a-z]{{2,9}}\.?,? )?(?:{'|'.join(_DAYS)})(?:\D.*)?)"
CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d?(?:[.,]\d+)?))?"
    r" ?(?P<half>[AaPp]\.?[Mm]\.?)? ?(?P<zone>[A-Z]{1,4})?"
    r" ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: [A-Z]{3,4}| ?[(\[].*)?"
)
DOTTED_CLOCK = r"(\d\d?)\.(\d\d)\.(\d\d)"
SUMMER_ZONES = r"(?:[A-Z]{1,2}DT|[CEWM]EST|BST|MESZ)"


class Times(NamedTuple):
    """Wall-clock stamps or plain numbers, and each stamp's offset from UTC in seconds."""

    values: pd.Series
    offsets: np.ndarray | None = None


def duration(seconds: np.ndarray | pd.Series) -> np.ndarray:
    return np.round(np.asarray(seconds, float) * 1e6).astype("timedelta64[us]")


def looks_dated(text: pd.Series) -> pd.Series:
    return matches(text, f"{DAY}|{CLOCK}")


def stamp_kind(column: pd.Series) -> str | None:
    """Whether most cells are a "date", with or without a time of day, or only a "clock" time."""
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return "clock" if column.dtype.kind == "m" else "date"
    name, cells = str(column.name), spread(column)
    if column.dtype.kind in "biufc" or not (
        is_called(name, TIME_LIKE) or plain_floats(cells) is None
    ):
        return None
    text = as_text(cells)
    if (text := text[text != ""]).empty:
        return None
    # Between points, 18.00.00 and 01.2024 are times only under a name that says so.
    dotted = is_called(name, TIME_OF_DAY) and text.str.fullmatch(DOTTED_CLOCK).all()
    if matches(text, CLOCK).mean() > 0.5 or (
        dotted and text.str.contains(".00", regex=False).any()
    ):
        return "clock"
    monthly = is_called(name, TIME_LIKE) and text.str.fullmatch(r"[01]\d\.(?:19|20)\d\d").all()
    return "date" if monthly or looks_dated(text).mean() > 0.5 else None


def read_stamps(sheet: Sheet, column: pd.Series, options: ReadOptions) -> Times:
    """Stamps, NaT where a cell is none. Clock times without a day give seconds from midnight."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return Times(column.dt.to_timestamp())
    if column.dtype.kind == "m":
        return Times(column.dt.total_seconds())
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        wall = column.dt.tz_localize(None)
        return Times(wall, (wall - column.dt.tz_convert(None)).dt.total_seconds().to_numpy())
    if pd.api.types.is_datetime64_dtype(column.dtype) and isinstance(column.dtype, np.dtype):
        return Times(column)
    text = as_text(column)
    with suppress(pa.ArrowInvalid):  # plain ISO stamps need no taking apart
        pc.cast(pa.array(spread(text)), pa.timestamp("us"))
        return Times(pd.Series(np.asarray(pc.cast(pa.array(text), pa.timestamp("us"))), text.index))
    if stamp_kind(column) == "clock":
        return _clock(text.str.replace(f"^{DOTTED_CLOCK}$", r"\1:\2:\3", regex=True))
    if spread(text).str.match(r"\d{8}[T ]\d{6}").any():
        text = text.str.replace(r"^(\d{8})[T ](\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4", regex=True)
    if spread(text).str.contains(r":.* \d{4}$").any():  # Mon Nov 5 10:00:00 2012
        text = text.str.replace(r"^(.*?)( \d\d?:\d\d.*)( \d{4})$", r"\1\3\2", regex=True)
    day = text.str.replace(r"(?:[T_]|,? (?:at |- )?)\d\d?:\d\d.*", "", regex=True)
    clock = _clock(_after(text, day))
    days = read_days(sheet, day, options)
    return Times(days + duration(clock.values.where(clock.values <= 86_400)), clock.offsets)


def _after(text: pd.Series, day: pd.Series) -> pd.Series:
    """What follows the day in each cell, or midnight if nothing does."""
    lengths = day.str.len()
    rest = pd.concat([cells.str.slice(length) for length, cells in text.groupby(lengths)])
    return rest.reindex(text.index).str.lstrip("T_, at-").replace("", "0:00")


def _clock(text: pd.Series) -> Times:
    """Seconds from midnight, and offsets. Each distinct spelling is parsed once."""
    codes, spellings = pd.factorize(text)
    parts = pc.extract_regex(pa.array(spellings.astype(TEXT)), f"^{CLOCK}$")

    def part(key: str) -> pd.Series:
        return pd.Series(pd.array(pc.struct_field(parts, key), dtype=TEXT))

    def number(key: str) -> np.ndarray:
        digits = part(key).str.replace(",", ".", regex=False).replace("", "0")
        return np.asarray(pc.cast(pa.array(digits), pa.float64()))

    hour, minute, second = number("hour"), number("minute"), number("second")
    half = part("half").str.lower().str[:1]
    hour = np.where(half.isin(["a", "p"]), hour % 12 + 12 * half.isin(["p"]), hour)
    seconds = np.where((minute < 60) & (second < 61), 3600 * hour + 60 * minute + second, np.nan)
    sign = np.where(part("sign").isin(["-"]), -1, 1)
    offsets = sign * (3600 * number("hours") + 60 * number("minutes"))
    summer = part("zone").fillna("").str.fullmatch(SUMMER_ZONES) & part("sign").isin([""])
    offsets += 3600 * summer.to_numpy(bool)
    return Times(pd.Series(seconds[codes], index=text.index), offsets[codes])
