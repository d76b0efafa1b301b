"""Which series each row belongs to, in a long table."""

import unicodedata

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from lab.tables.options import ReadOptions, option
from lab.tables.reading.dates import Times
from lab.tables.reading.names import clean_label
from lab.tables.reading.numbers import is_numeric
from lab.tables.reading.sheet import TEXT, Sheet, as_text, plain_floats, spread
from lab.tables.reading.vocabulary import IDENTIFIER, SERIES, SURELY_SERIES, is_called


def find_labels(
    sheet: Sheet, free: list[str], times: Times | None, options: ReadOptions
) -> tuple[list[str], pd.Categorical | None]:
    """The columns among `free` that name the series, and each row's label."""
    if options.series_column is not None:
        columns = sheet.find(options.series_column, "series_column")
    else:
        columns = _choose(sheet, free, times, options)
    if not columns:
        return [], None
    labels = _labels(sheet, columns[0])
    for name in columns[1:]:
        labels = labels + " " + _labels(sheet, name)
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


def _labels(sheet: Sheet, name: str) -> pd.Series:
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
