"""Splits the rows of a sheet into series, and puts each in time order."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from lab.tables.options import ReadOptions, option
from lab.tables.reading.dates import Times, duration
from lab.tables.reading.names import (
    BAR_FIELDS,
    IDENTIFIER,
    SERIES,
    SURELY_SERIES,
    clean_label,
    is_called,
)
from lab.tables.reading.numbers import is_numeric
from lab.tables.reading.sheet import TEXT, Sheet, as_text, plain_floats, spread
from lab.tables.table import Series

GAP = r"[\s._:|/-]+"
FIELD = f"(?i:{BAR_FIELDS})"


def find_series(
    sheet: Sheet, free: list[str], times: Times | None, options: ReadOptions
) -> tuple[list[str], pd.Categorical | None]:
    """The columns among `free` that name the series, and each row's label."""
    if options.series_column is not None:
        columns = sheet.find(options.series_column, "series_column")
    else:
        columns = _choose(sheet, free, times, options)
    if not columns:
        return [], None
    labels = _ids(sheet, columns[0])
    for name in columns[1:]:
        labels = labels + " " + _ids(sheet, name)
    codes, spellings = pd.factorize(labels)
    titles = [clean_label(spelling) for spelling in spellings]
    # "ibm" among rows of "IBM" is the same series, unless the two overlap in time.
    usual: dict[str, str] = {}
    for at in np.argsort(-np.bincount(codes), kind="stable"):
        usual.setdefault(_folded(titles[at]), titles[at])
    if len(usual) < len(set(titles)) and times is not None:
        merged = [usual[_folded(title)] for title in titles]
        if _repeats([times.values, np.array(merged)[codes]]) == _repeats([times.values, codes]):
            sheet.notes.append(f"Spellings of one name in {columns[0]} were taken as one series.")
            titles = merged
    title_codes, distinct = pd.factorize(pd.Series(titles))
    return columns, pd.Categorical.from_codes(title_codes[codes], distinct)


def _folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def _ids(sheet: Sheet, name: str) -> pd.Series:
    labels = sheet.cells[name].astype(TEXT).fillna("").str.strip()
    blank = labels == ""
    if blank.mean() > 0.5 and not blank.iloc[0]:  # merged cells, or a name only where it changes
        sheet.notes.append(f"Empty cells in {name} were given the name above them.")
        return labels.mask(blank).ffill()
    if blank.any():
        raise sheet.error(
            f"column {name!r} names each row's series, but is empty here. Fill it in, or set "
            f"{option('series_column')}.",
            blank.idxmax(),
        )
    return labels


def _repeats(keys: list) -> int:
    return int(pd.DataFrame(dict(enumerate(map(np.asarray, keys)))).duplicated().sum())


def _choose(sheet: Sheet, free: list[str], times: Times | None, options: ReadOptions) -> list[str]:
    """Whichever labels explain why times repeat, or else a column with a telling name."""
    codes = _candidates(sheet, free, options)
    named = [name for name in codes if is_called(name, SERIES)]
    if times is not None and codes and (chosen := _explain_repeats(times, dict(codes), named)):
        return chosen
    return [name for name in named if _is_label(sheet.cells[name], codes[name], options)][:1]


def _candidates(sheet: Sheet, free: list[str], options: ReadOptions) -> dict[str, np.ndarray]:
    """The columns that could be labels, each as integer codes."""
    codes = {}
    for name in free:
        column = sheet.cells[name]
        numeric = is_numeric(column, options)
        likely = name in sheet.index_columns or is_called(name, f"{SERIES}|{IDENTIFIER}")
        if likely or not numeric or _are_tenors(spread(column)):
            code, labels = pd.factorize(column.astype(TEXT).fillna(""))
            fractional = numeric and labels.str.contains(r"[.,]\d*[1-9]").any()
            recurs = len(labels) < len(column) or (name == "path" and numeric)
            if recurs and any(labels) and not fractional:
                codes[name] = code
    return codes


def _are_tenors(cells: pd.Series) -> bool:
    """Labels such as 3M and 10Y, which could pass for numbers."""
    if is_numeric_dtype(cells) or plain_floats(cells) is not None:
        return False
    return bool(as_text(cells).str.fullmatch(r"\d+ ?[A-Za-z]+").all())


def _explain_repeats(times: Times, codes: dict[str, np.ndarray], named: list[str]) -> list[str]:
    keys = [times.values] + ([] if times.offsets is None else [times.offsets])
    repeats, many = _repeats(keys), len(times.values) / 10
    chosen = []
    while codes and repeats:
        left = {name: _repeats([*keys, code]) for name, code in codes.items()}
        # Among equals take the fewest labels, since a free-text column tells any rows apart.
        best = min(left, key=lambda name: (name not in named, left[name], codes[name].max()))
        if best not in named and repeats < many:
            break  # a few repeats are a fault in the data, not further series
        code = codes.pop(best)
        if left[best] < repeats:
            chosen.append(best)
            keys.append(code)
            repeats = left[best]
    return chosen if repeats < many else [name for name in chosen if name in named]


def _is_label(column: pd.Series, codes: np.ndarray, options: ReadOptions) -> bool:
    """Numbers under "stock" or "sensor" may be readings. As labels they come in long blocks."""
    in_blocks = np.count_nonzero(np.diff(codes)) == codes.max() < len(codes) / 5
    sure = is_called(str(column.name), SURELY_SERIES)
    return bool(sure or in_blocks or not is_numeric(column, options))


def split_tickers(names: list[str]) -> dict[str, dict[str, str]]:
    """{ticker: {channel: column}} if every column belongs to some ticker's bars, else {}."""
    plain = [re.sub(r"^\('(.*)', '(.*)'\)$", r"\1 \2", name) for name in names]
    for layout in (
        rf"(?P<ticker>{{ticker}}){GAP}(?P<field>{{field}})",
        rf"(?P<field>{{field}}){GAP}(?P<ticker>{{ticker}})",
    ):
        bar = re.compile(layout.format(ticker=".+?", field=FIELD))
        fields = Counter(match["ticker"] for name in plain if (match := bar.fullmatch(name)))
        tickers = sorted((ticker for ticker in fields if fields[ticker] > 1), key=len, reverse=True)
        # Alone, "Open Price" and "Close Price" are plain names, not a ticker called Price.
        if not tickers or (len(tickers) == 1 and not _is_ticker(tickers[0])):
            continue
        column = re.compile(layout.format(ticker="|".join(map(re.escape, tickers)), field=".+?"))
        matches = [match for name in plain if (match := column.fullmatch(name))]
        if len(matches) == len(names):
            groups: dict[str, dict[str, str]] = {}
            for name, match in zip(names, matches, strict=True):
                groups.setdefault(match["ticker"], {})[match["field"]] = name
            return groups
    return {}


def _is_ticker(word: str) -> bool:
    return word == word.upper() and word not in ("PRICE", "PX", "ADJ", "BID", "ASK")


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
