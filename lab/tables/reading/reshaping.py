"""Layouts other than one row for each time and one column for each channel."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from lab.errors import some
from lab.tables.options import ReadOptions, option
from lab.tables.reading.channels import leave_out
from lab.tables.reading.dates import MONTHS, Times
from lab.tables.reading.names import (
    BAR_FIELDS,
    ENTITY,
    IDENTIFIER,
    PARAMETER,
    PARTS,
    SERIES,
    SURELY_SERIES,
    VALUE,
    clean_label,
    distinct,
    is_called,
    words,
)
from lab.tables.reading.numbers import is_numeric, read_numbers, rough_numbers
from lab.tables.reading.sheet import Sheet, as_text, check_shape

GAP = r"[\s._:|/-]+"
FIELD = f"(?i:{BAR_FIELDS})"
_ENGLISH = list(dict.fromkeys(MONTHS.values()))
# The month, from 0, that a column's name stands for.
MONTH_COLUMNS = {name: _ENGLISH.index(month) for name, month in MONTHS.items()}
MONTH_COLUMNS |= {
    f.format(at + 1): at for at in range(12) for f in ("{}", "{:02}", "m{}", "m{:02}")
}
QUARTER_COLUMNS = {f.format(at + 1): 3 * at for at in range(4) for f in ("q{}", "qtr{}")}


def stack_months(sheet: Sheet, options: ReadOptions) -> Sheet:
    """With years down and months or quarters across, give each month a row. Else change nothing."""
    cells = sheet.cells
    for known, count in (MONTH_COLUMNS, 12), (QUARTER_COLUMNS, 4):
        across = {name: known[words(name)] for name in cells if words(name) in known}
        if len(across) == len(set(across.values())) == count:
            break
    else:
        return sheet
    others = [name for name in cells if name not in across]
    named = [name for name in others if is_called(name, f"(.* )?({PARTS['year']})")]
    year = next(iter(named or others), None)
    if year is None or not as_text(cells[year]).str.fullmatch(r"[12]\d{3}(\.0)?").all():
        return sheet
    ids = f"{SERIES}|{IDENTIFIER}"
    kept = [
        n for n in others if n != year and (is_called(n, ids) or not is_numeric(cells[n], options))
    ]
    months = np.array(list(across.values()))
    if (np.diff(months) % 12 == 12 // count).all():  # a year may run from October to September
        months = np.unwrap(months, period=12)
    dates = (12 * (rough_numbers(cells[year])[:, None] - 1970) + months).astype(np.int64).ravel()
    values = np.column_stack(list(read_numbers(sheet, list(across), options).values())).ravel()
    time, value = distinct([*kept, "date", "value"])[-2:]
    stacked = cells[kept].iloc[np.arange(len(cells)).repeat(count)]
    stacked = stacked.assign(**{time: dates.astype("M8[M]").astype("M8[us]"), value: values})
    sheet.notes.append(
        f"Years run down and {'months' if count == 12 else 'quarters'} across, so they were "
        f"read as one channel. For one row a year, set {option('time_column', year)}."
    )
    leave_out(sheet, [name for name in others if name not in (year, *kept)], "one value a year")
    filled = ~np.isnan(values)  # the first and the last year may be incomplete
    stacked = stacked.iloc[filled.argmax() : len(filled) - filled[::-1].argmax()]
    return replace(sheet, cells=stacked, index_columns=[], reshaped=True)


def names_channels(sheet: Sheet, key: str, free: list[str], options: ReadOptions) -> bool:
    """Whether `key`, which tells rows of one time apart, names quantities rather than series.

    It does if it is called so, or if a lone "value" column changes its unit or its size with it.
    """
    cells = sheet.cells
    numeric = [name for name in free if name != "column 1" and is_numeric(cells[name], options)]
    value = next((name for name in numeric if is_called(name, VALUE)), None)
    if is_called(key, PARAMETER):
        return value is not None or len(numeric) == 1
    if value is None or is_called(key, f"{SURELY_SERIES}|{IDENTIFIER}|{ENTITY}"):
        return False
    levels = as_text(cells[key].drop_duplicates())
    if levels.str.replace(r"\d+", "", regex=True).nunique() < 2:
        return False  # s1 and s2 are things of one kind
    if units := [name for name in free if is_called(name, "units?( of measure)?|uom|einheit")]:
        by_key = cells.groupby(key)[units[0]].nunique()
        return bool(by_key.max() == 1 < cells[units[0]].nunique())
    if len(levels) > 12 or len(numeric) > 1:
        return False
    sizes = pd.Series(np.abs(rough_numbers(cells[value]))).groupby(cells[key].to_numpy()).mean()
    return bool(sizes.max() > 10 * sizes.min())


def spread_channels(
    sheet: Sheet,
    by: str,
    keys: list[str],
    time_columns: list[str],
    times: Times,
    options: ReadOptions,
) -> Sheet:
    """Give each name in column `by` a column of its own, with one row for each series and time."""
    cells = sheet.cells
    row = cells.groupby([times.instants, *keys], sort=False, dropna=False).ngroup().to_numpy()
    channel, spellings = pd.factorize(as_text(cells[by]))
    first = np.unique(row, return_index=True)[1]
    free = [name for name in cells if name not in (by, *keys, *time_columns)]
    numeric = [name for name in free if is_numeric(cells[name], options)]
    valued = [name for name in numeric if is_called(name, VALUE)]
    text = {name: pd.factorize(cells[name])[0] for name in free if name not in valued}
    # A column that is the same for all the channels of a row, such as a latitude, stays as it is.
    shared = [n for n in text if len(first) < len(row) and (text[n] == text[n][first][row]).all()]
    valued = valued or [name for name in numeric if name not in shared] or numeric
    shared = [name for name in shared if name not in valued]
    check_shape(len(first), len(spellings) * len(valued), sheet.source)
    wide = cells[[name for name in cells if name in (*keys, *time_columns, *shared)]].iloc[first]
    spread = {}
    for name, values in read_numbers(sheet, valued, options).items():
        grid = np.full((len(first), len(spellings)), np.nan)
        given = ~np.isnan(values)
        grid[row[given], channel[given]] = values[given]
        if (clash := given & (grid[row, channel] != values)).any():
            at = clash.argmax()
            raise sheet.error(
                f"{spellings[channel[at]]!r} has a second, different value at this time. "
                f"Remove one, or set {option('series_column')} or {option('channel_column')}.",
                cells.index[at],
            )
        for spelling, column in zip(spellings, grid.T, strict=True):
            title = clean_label(spelling if len(valued) == 1 else f"{spelling} {name}")
            spread[title or name] = column
    titles = distinct([*wide, *spread])[wide.shape[1] :]
    sheet.notes.append(
        f"Each value of {by} was read as a channel: {some(titles)}. "
        f"To read them as series, set {option('channel_column', 'none')}."
    )
    leave_out(sheet, [name for name in free if name not in (*valued, *shared)], f"depends on {by}")
    channels = pd.DataFrame(dict(zip(titles, spread.values(), strict=True)), wide.index)
    return replace(sheet, cells=pd.concat([wide, channels], axis=1), reshaped=True)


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
