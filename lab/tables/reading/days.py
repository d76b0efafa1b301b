"""Calendar days from their spellings: 2024-01-31, 31.01.24, Jan 31st 2024, 2024Q1, 2024-W05."""

import re

import numpy as np
import pandas as pd

from lab.tables.options import ReadOptions
from lab.tables.reading.sheet import Sheet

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


def read_days(sheet: Sheet, text: pd.Series, options: ReadOptions) -> pd.Series:
    """Midnight of each day, or NaT. Each distinct spelling is parsed once."""
    codes, spellings = pd.factorize(text)
    plain = pd.Series([_plain(spelling) for spelling in spellings], dtype=object)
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


def _plain(spelling: str) -> str:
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
