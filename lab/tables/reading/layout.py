"""One sheet as a table: times, series and channels."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lab.tables.options import ReadOptions
from lab.tables.reading.channels import leave_out, read_channels, read_labels
from lab.tables.reading.dates import Times, decode_stamps
from lab.tables.reading.names import PARTS, TIME_LIKE, distinct, is_called
from lab.tables.reading.series import find_series, ordered_series, split_tickers
from lab.tables.reading.sheet import Sheet
from lab.tables.reading.times import find_times
from lab.tables.table import Table

Parts = list[tuple[str, np.ndarray, np.ndarray]]  # name, positions in the sheet, values


def sheet_table(sheet: Sheet, options: ReadOptions) -> Table:
    time_columns, times = find_times(sheet, options)
    free = [name for name in sheet.cells if name not in time_columns]
    series_columns, labels = find_series(sheet, free, times, options)
    free = [name for name in free if name not in series_columns]
    may_be_wide = labels is None and options.series_column is None
    tickers = split_tickers(free) if may_be_wide else {}
    if tickers and options.columns:
        options = _bars_asked_for(sheet, tickers, options)
    categories = read_labels(sheet, free, options)
    columns = read_channels(sheet, [name for name in free if name not in categories], options)
    if times is not None and not options.columns:
        copies = [
            name for name, values in columns.items() if _repeats_time(sheet, name, values, times)
        ]
        if len(copies) < len(columns):
            leave_out(sheet, copies, "the time again")
            columns = {name: values for name, values in columns.items() if name not in copies}
    if may_be_wide and not tickers:  # a column that was left out may have hidden the pattern
        tickers = split_tickers(list(columns))
    channels, parts = _wide(columns, tickers) if tickers else _long(sheet, columns, labels)
    empty = {name for name, _, values in parts if np.isnan(values).all()}
    leave_out(sheet, sorted(empty), "series without values")
    stamps, offsets = (None, None) if times is None else (times.values.to_numpy(), times.offsets)
    series = [ordered_series(sheet, *p, stamps, offsets) for p in parts if p[0] not in empty]
    if categories:
        codes = np.column_stack([column.codes for column in categories.values()]).astype(np.int64)
        series = [replace(one, labels=codes[one.source_rows]) for one in series]
    return Table(
        tuple(series),
        tuple(channels),
        _time_name(sheet, time_columns, channels),
        " ".join(series_columns) or None,
        tuple(dict.fromkeys(sheet.notes)),
        {name: tuple(column.categories) for name, column in categories.items()},
    )


def _bars_asked_for(
    sheet: Sheet, tickers: dict[str, dict[str, str]], options: ReadOptions
) -> ReadOptions:
    """In a wide file, "Close" stands for every ticker's close."""
    fields = list({field: None for bars in tickers.values() for field in bars})
    choices = replace(sheet, cells=pd.DataFrame(columns=[*fields, *sheet.cells.columns]))
    columns = [
        column
        for name in choices.find(options.columns, "columns")
        for column in [bars[name] for bars in tickers.values() if name in bars] or [name]
    ]
    return replace(options, columns=columns)


def _repeats_time(sheet: Sheet, name: str, values: np.ndarray, times: Times) -> bool:
    """Whether a column only repeats the time: its year, say, or the stamp of each bar's end."""
    if times.values.dtype.kind != "M":
        return False
    for part, pattern in PARTS.items():
        if is_called(name, pattern):
            return bool((getattr(times.values.dt, part) == values).all())
    if not (sheet.headerless or is_called(name, TIME_LIKE)):
        return False
    decoded = decode_stamps(pd.Series(values, index=times.values.index), name)
    return decoded is not None and bool(((decoded[0] - times.values).dt.days.abs() <= 31).all())


def _long(
    sheet: Sheet, columns: dict[str, np.ndarray], labels: pd.Categorical | None
) -> tuple[list[str], Parts]:
    values = np.column_stack(list(columns.values()))
    if labels is None:
        return list(columns), [(sheet.name, np.arange(len(values)), values)]
    order = np.argsort(labels.codes, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(labels.codes))[:-1])
    named = sorted(zip(labels.categories, groups, strict=True), key=lambda pair: _natural(pair[0]))
    return list(columns), [(name, rows, values[rows]) for name, rows in named]


def _wide(
    columns: dict[str, np.ndarray], tickers: dict[str, dict[str, str]]
) -> tuple[list[str], Parts]:
    """A ticker has no row where all its cells are empty, just as in a long file."""
    read = [(field, column) for bars in tickers.values() for field, column in bars.items()]
    channels = list(dict.fromkeys(field for field, column in read if column in columns))
    absent = np.full_like(next(iter(columns.values())), np.nan)
    parts = []
    for ticker in sorted(tickers, key=_natural):
        bars = tickers[ticker]
        values = np.column_stack([columns.get(bars.get(name, ""), absent) for name in channels])
        rows = np.flatnonzero(~np.isnan(values).all(axis=1))
        parts.append((ticker, rows, values[rows]))
    return channels, parts


def _natural(name: str) -> tuple[int, str]:
    """Series come in the same order however the rows were sorted, with 2 before 10."""
    return (len(name) if name.isdecimal() else 10**9), name


def _time_name(sheet: Sheet, time_columns: list[str], channels: list[str]) -> str | None:
    if not time_columns:
        return None
    name = time_columns[0]
    unnamed = sheet.headerless or name in ("column 1", "Unnamed: 0")
    if unnamed or (len(time_columns) > 1 and is_called(name, PARTS["year"])):
        return distinct([*channels, "time"])[-1]
    return name
