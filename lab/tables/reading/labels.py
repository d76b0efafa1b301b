"""Which series each row belongs to, in a long table."""

import unicodedata

import numpy as np
import pandas as pd

from lab.tables.reading.dates import Times
from lab.tables.reading.names import clean_label
from lab.tables.reading.numbers import is_numeric
from lab.tables.reading.options import ReadOptions, option
from lab.tables.reading.sheet import TEXT, Sheet
from lab.tables.reading.vocabulary import IDENTIFIER, SERIES, is_called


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
    """A column with a telling name, then whichever labels explain why times repeat."""
    cells, rows = sheet.cells, len(sheet.cells)
    codes = {}
    for name in free:
        numeric = is_numeric(cells[name], options)
        if not numeric or name in sheet.index_columns or is_called(name, f"{SERIES}|{IDENTIFIER}"):
            code, labels = pd.factorize(cells[name].astype(TEXT).fillna(""))
            whole = not numeric or not labels.str.contains(r"[.,]\d*[1-9]").any()
            if whole and any(labels) and (len(labels) < rows or sheet.is_array):
                codes[name] = code
    named = [name for name in codes if is_called(name, SERIES)]
    if times is None:
        return [name for name in named if _is_label(cells[name], codes[name], options)][:1]
    keys = [times.values] + ([] if times.offsets is None else [times.offsets])
    chosen: list[str] = []
    repeats = _repeats(keys)
    while codes and repeats:
        left = {name: _repeats([*keys, code]) for name, code in codes.items()}
        best = min(left, key=lambda name: (name not in named, left[name], codes[name].max()))
        if best not in named and repeats < rows / 10:
            break  # a few repeats are a fault in the data, not further series
        code = codes.pop(best)
        if left[best] < repeats:
            chosen.append(best)
            keys.append(code)
            repeats = left[best]
    if repeats >= rows / 10:
        chosen = [name for name in chosen if name in named]
    return (
        chosen
        or [name for name in named if not is_numeric(cells[name], options)][:1]
        or [
            name for name in named if _is_label(cells[name], pd.factorize(cells[name])[0], options)
        ][:1]
    )


def _is_label(column: pd.Series, codes: np.ndarray, options: ReadOptions) -> bool:
    """Numbers under "stock" or "sensor" may be readings. As labels they come in blocks."""
    in_blocks = np.count_nonzero(np.diff(codes)) == codes.max()
    sure = is_called(str(column.name), ".* (id|code|no|number)|path")
    return sure or not is_numeric(column, options) or (in_blocks and codes.max() < len(codes) / 5)
