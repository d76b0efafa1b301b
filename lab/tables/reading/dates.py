"""Dates and times as people write them: 2024-01-31, 31.01.24 18:00, 2024Q1, 20240131."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lab.tables.options import ReadOptions
from lab.tables.reading.names import DATE, PARTS, TIME_LIKE, TIME_OF_DAY, is_called
from lab.tables.reading.shapes import Shapes
from lab.tables.reading.sheet import TEXT, Sheet, as_text, matches, plain_floats, spread

# English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAMES = (
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février fevrier febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
)
# Each name, whole or cut to three or four letters, to the English that strptime knows.
MONTHS = {
    name[:length]: names[:3]
    for names in _MONTH_NAMES
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"
}
FORMATS = ["%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"]
FORMATS += ["%Y %m", "%m %Y", "%b %Y", "%Y %b", "%b %y", "%G w %V %u"]
ORDERS = {
    "day first": ["%d %m %Y", "%d %m %y"],
    "month first": ["%m %d %Y", "%m %d %y"],
    "year first": ["%y %m %d"],
}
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
    r"(?P<time>\d\d?:\d\d(?::\d\d?(?:[.,]\d+)?)?) ?(?P<half>[AaPp]\.?[Mm]\.?)?"
    r" ?(?P<zone>[A-Z]{1,4})? ?(?P<offset>[-+][01]?\d:?(?:[0-5]\d)?)?"
    r"(?: [A-Z]{3,4}| ?\[(?P<place>.*)\]| ?[(\[].*)?"
)
DOTTED_CLOCK = r"(\d\d?)\.(\d\d)\.(\d\d)"
# Hours east of UTC. Summer time, such as EDT or CEST, is an hour more.
_STANDARD = {"AKST": -9, "PST": -8, "MST": -7, "CST": -6, "EST": -5, "AST": -4, "NST": -3.5}
_STANDARD |= {"UTC": 0, "Z": 0, "GMT": 0, "WET": 0, "CET": 1, "MEZ": 1, "MET": 1, "EET": 2}
_STANDARD |= {"JST": 9, "ACST": 9.5, "AEST": 10, "NZST": 12}
ZONE_HOURS = {"BST": 1, "WEST": 1, "CEST": 2, "MESZ": 2, "MEST": 2, "EEST": 3} | _STANDARD
ZONE_HOURS |= {name[:-2] + "DT": hours + 1 for name, hours in _STANDARD.items() if "ST" in name}

PACKED = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
UNIX_UNITS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}


@dataclass(frozen=True)
class Times:
    """Numbers or local stamps, perhaps with `offsets` from UTC in seconds and a named `zone`."""

    values: pd.Series
    offsets: np.ndarray | None = None
    zone: str | None = None

    @cached_property
    def instants(self) -> np.ndarray:
        """The values in UTC, so that an hour which the clocks repeat is not taken for one time."""
        values = self.values.to_numpy()
        return values if self.offsets is None else values - duration(self.offsets)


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
    if column.dtype.kind == "M":
        stamps = pd.Series(pd.DatetimeIndex(pa.array(column).to_pandas()), column.index)
        if stamps.dt.tz is None:
            return Times(stamps)
        local = stamps.dt.tz_localize(None)
        offsets = (local - stamps.dt.tz_convert(None)).dt.total_seconds().to_numpy()
        return Times(local, offsets, _known_zone(pa.array(stamps[:1]).type.tz))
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
    day, rest = Shapes(text).cut_at(r"(?:[T_]|,? (?:at |- )?)\d\d?:\d\d")
    clock = _clock(rest.str.lstrip("T_, at-").replace("", "0:00"))
    days = _read_days(sheet, day, options)
    return replace(clock, values=days + duration(clock.values.where(clock.values <= 86_400)))


def _known_zone(name: str) -> str | None:
    return name if name in available_timezones() else None


def _clock(text: pd.Series) -> Times:
    """Seconds from midnight, and offsets from UTC. Each distinct spelling is parsed once."""
    codes, spellings = pd.factorize(text)
    found = pc.extract_regex(pa.array(spellings.astype(TEXT)), f"^{CLOCK}$")
    time, half, zone, offset, place = (
        pd.Series(part, dtype=TEXT).fillna("") for part in found.flatten()
    )
    time = time.str.replace(",", ".").str.replace(r"^(\d+:\d+)$", r"\1:00", regex=True)
    time = time.mask(time.str.contains(r":[6-9]\d"))  # pandas would carry 75 minutes over
    seconds = pd.to_timedelta(time, errors="coerce").dt.total_seconds()
    seconds = seconds.mask(half != "", seconds % 43_200 + 43_200 * half.str.match("[Pp]"))
    shifts = {one: pd.Timestamp(f"2000-01-01 00:00{one}").utcoffset() for one in offset.unique()}
    offsets = pd.to_timedelta(offset.map(shifts)).dt.total_seconds()
    if set(zone) not in ({"CST"}, {"AST"}):  # without their summers, these are also Asian
        offsets = offsets.fillna(3600 * zone.map(ZONE_HOURS).astype(float))
    values = pd.Series(seconds.to_numpy(float)[codes], text.index)
    if offsets.isna().all():
        return Times(values)
    nearest = pd.Series(offsets.to_numpy(float)[codes]).ffill().bfill()  # for a bare midnight
    name = _known_zone(place[0]) if place[0] and place.nunique() == 1 else None
    return Times(values, nearest.to_numpy(), name)


def _read_days(sheet: Sheet, text: pd.Series, options: ReadOptions) -> pd.Series:
    """Midnight of each day, or NaT. Each distinct spelling is parsed once."""
    codes, spellings = pd.factorize(text)
    plain = pd.Series([_normalised(spelling) for spelling in spellings], dtype=object)
    days = _parse(plain, FORMATS)
    if days.isna().any():
        rest = plain[days.isna()]
        readings = {order: _parse(rest, formats) for order, formats in ORDERS.items()}
        if any(reading.notna().any() for reading in readings.values()):
            example = spellings[rest.index[0]]
            orders = _plausible_orders(readings, example, options)
            if any(not readings[order].equals(readings[orders[0]]) for order in orders):
                differs = readings[orders[0]] != readings[orders[1]]
                at = int((codes == differs.idxmax()).argmax())
                raise sheet.error(
                    f"{text.iloc[at]!r} in column {text.name!r} may have the day or the month "
                    "first. Set --day-first or --month-first (day_first=True or False in Python).",
                    text.index[at],
                )
            sheet.notes.append(f"Dates such as {example} were read {orders[0]}.")
            days = days.fillna(readings[orders[0]])
    return pd.Series(days.to_numpy()[codes], index=text.index)


def _normalised(spelling: str) -> str:
    """Numbers and English month names between single spaces."""
    text = re.sub(r"(?<=\d)(st|nd|rd|th|er)\b|\bde\b|\bof\b|[年月日년월일]", " ", spelling.lower())
    text = re.sub(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "", text)
    text = " ".join(re.findall(r"\d+|[^\W\d_]+|\?", text))
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)
    text = re.sub(r"^(\d{4}) m (\d+)$", r"\1 \2", text)
    text = re.sub(r"^(\d{4} w \d+)$", r"\1 1", text)
    text = re.sub(r"^(?:q ([1-4])|([1-4]) q) (\d\d|\d{4})$", r"\3 q \1\2", text)
    if quarter := re.fullmatch(r"(\d\d|\d{4}) q ([1-4])", text):
        return f"{_MONTH_NAMES[3 * int(quarter[2]) - 3][:3]} {quarter[1]}"
    return re.sub(r"[^\W\d]{3,}", lambda word: MONTHS.get(word[0], word[0]), text)


def _parse(plain: pd.Series, formats: list[str]) -> pd.Series:
    days = pd.Series(pd.NaT, index=plain.index, dtype="datetime64[us]")
    for spelling in formats:
        if days.notna().all():
            break
        found = pd.to_datetime(plain[days.isna()], format=spelling, errors="coerce")
        if "%y" in spelling:  # strptime takes 50 for 2050
            found = found.mask(found.dt.year >= 2045, found - pd.DateOffset(years=100))
        days = days.fillna(found.dt.as_unit("us"))
    return days


def _plausible_orders(
    readings: dict[str, pd.Series], example: str, options: ReadOptions
) -> list[str]:
    """The orders that explain the most dates; of those, the sorted and evenly spaced."""
    if options.day_first is not None:
        return ["day first" if options.day_first else "month first"]
    most = max(reading.count() for reading in readings.values())
    orders = [order for order, reading in readings.items() if reading.count() == most]
    if "." in example and "day first" in orders and "month first" in orders:
        orders.remove("month first")  # no country writes the month first between points
    if most >= 10:
        in_order = [order for order in orders if _is_sorted(readings[order])]
        spans = {order: readings[order].max() - readings[order].min() for order in orders}
        if not in_order and "year first" in spans and 3 * spans["year first"] < max(spans.values()):
            return ["year first"]  # days taken for years would stretch over three decades
        orders = in_order or orders
        unevenness = {order: _unevenness(readings[order]) for order in orders}
        if (least := min(unevenness.values())) <= 7:
            orders = [order for order in orders if unevenness[order] <= max(4, 1.5 * least)]
    return [order for order in orders if order != "year first"] or orders


def _is_sorted(days: pd.Series) -> bool:
    return days.dropna().is_monotonic_increasing or days.dropna().is_monotonic_decreasing


def _unevenness(days: pd.Series) -> float:
    """The longest gap over the usual one: about 4 for trading days, 1 for months."""
    gaps = np.diff(np.unique(days.dropna().to_numpy())).astype(float)
    return float(gaps.max() / np.median(gaps)) if len(gaps) else 1.0


def decode_stamps(numbers: pd.Series, name: str) -> tuple[pd.Series, str] | None:
    """Stamps and the name of their encoding, if the numbers fit one. Gaps give NaT."""
    low, high = numbers.min(), numbers.max()
    dated = is_called(name, f"(.* )?({DATE})( .*)?")
    yearly = dated or is_called(name, f"{PARTS['year']}|period")
    for digits, spelling in (({4: "%Y"} if yearly else {}) | PACKED).items():
        years = low / 10 ** (digits - 4), high / 10 ** (digits - 4)
        # Ten digits may also be Unix seconds, which reach 19... only in the year 2030.
        earliest, share = (1900, 1.0) if digits == 10 else (1500, 0.8)
        if min(years) >= earliest and max(years) < 2300 and (numbers.dropna() % 1 == 0).all():
            codes, distinct = pd.factorize(numbers.astype("Int64"), use_na_sentinel=False)
            stamps = pd.to_datetime(distinct.astype(TEXT), format=spelling, errors="coerce")
            if stamps[distinct.notna()].notna().mean() >= share:
                return pd.Series(stamps[codes], index=numbers.index), "YYYYMMDDhhmmss"[:digits]
    if dated and 100_000 <= high < 1e6:  # 991231, and then 103 for the third day of 2000
        digits = numbers.round().astype("Int64").astype(TEXT).str.zfill(6)
        days = _parse(digits, ["%y%m%d"])
        if days.count() == numbers.count():
            return days, "YYMMDD"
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
