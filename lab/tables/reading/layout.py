"""One sheet as a table: its times, its series and their channels, in time order."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lab.tables.options import ReadOptions, option
from lab.tables.reading.channels import (
    days_off,
    leave_out,
    read_channels,
    read_labels,
    repeats_time,
)
from lab.tables.reading.dates import Times, duration
from lab.tables.reading.names import PARTS, SERIES, distinct, is_called
from lab.tables.reading.reshaping import (
    names_channels,
    split_tickers,
    spread_channels,
    stack_months,
)
from lab.tables.reading.series import find_series, series_names
from lab.tables.reading.sheet import Sheet
from lab.tables.reading.times import find_counter, find_times
from lab.tables.table import Series, Table

Parts = list[tuple[str, np.ndarray, np.ndarray]]  # name, positions in the sheet, values


def sheet_table(sheet: Sheet, options: ReadOptions) -> Table:
    if options.time_column is None:
        sheet = stack_months(sheet, options)
    time_columns, times = find_times(sheet, options)
    free = [name for name in sheet.cells if name not in time_columns]
    by = sheet.find(options.channel_column, "channel_column")[:1]
    keys = find_series(sheet, free, times, options, by)
    names = series_names(sheet, keys, times) if keys else None
    free = [name for name in free if name not in keys]
    if names is not None and times is None and options.time_column is None and not sheet.is_array:
        time_columns = find_counter(sheet, free, names.codes, options)
        _, times = find_times(sheet, replace(options, time_column=time_columns))
        free = [name for name in free if name not in time_columns]
    if options.channel_column is None and options.series_column is None:
        by = [name for name in keys if names_channels(sheet, name, free, options)][:1]
    if by and times is not None:
        others = [name for name in keys if name not in by]
        wide = spread_channels(sheet, by[0], others, time_columns, times, options)
        settled = replace(options, time_column=time_columns, channel_column="none")
        table = sheet_table(wide, replace(settled, series_column=others or options.series_column))
        return _with_guess(table, others, options)
    if by and options.channel_column:
        raise sheet.error(f"{option('channel_column')} needs times. Set {option('time_column')}.")
    table = _table(sheet, free, times, names, options)
    time_name = _time_name(sheet, time_columns, table.channels)
    table = replace(table, time_column=time_name, series_column=" ".join(keys) or None)
    return _with_guess(table, keys, options)


def _with_guess(table: Table, keys: list[str], options: ReadOptions) -> Table:
    """Note the series columns that neither the user nor their own names gave away."""
    guessed = [name for name in keys if not is_called(name, SERIES)]
    if not guessed or options.series_column is not None:
        return table
    note = (
        f"Each value of {' and '.join(guessed)} was read as a series of its own. "
        f"If that is wrong, set {option('series_column')}."
    )
    return replace(table, notes=tuple(dict.fromkeys((note, *table.notes))))


def _table(
    sheet: Sheet,
    free: list[str],
    times: Times | None,
    names: pd.Categorical | None,
    options: ReadOptions,
) -> Table:
    """Read the `free` columns as channels and labels, and deal the rows out to their series."""
    may_be_wide = names is None and options.series_column is None
    tickers = split_tickers(free) if may_be_wide else {}
    if tickers and options.columns:
        options = _bars_asked_for(sheet, tickers, options)
    labels = read_labels(sheet, free, options)
    columns = read_channels(sheet, [name for name in free if name not in labels], options)
    if times is not None and not options.columns:
        copies = [name for name in columns if repeats_time(sheet, name, columns[name], times)]
        if len(copies) < len(columns):
            leave_out(sheet, copies, "the time again")
            columns = {name: values for name, values in columns.items() if name not in copies}
    if may_be_wide and not tickers:  # a column that was left out may have hidden the pattern
        tickers = split_tickers(list(columns))
    channels, parts = _wide(columns, tickers) if tickers else _long(sheet, columns, names)
    if times is not None and (off := days_off(sheet, columns, times, options)).any():
        parts = [(name, rows[~off[rows]], values[~off[rows]]) for name, rows, values in parts]
    empty = {name for name, _, values in parts if np.isnan(values).all()}
    leave_out(sheet, sorted(empty), "series without values")
    stamps, offsets = (None, None) if times is None else (times.values.to_numpy(), times.offsets)
    series = [_ordered(sheet, *part, stamps, offsets) for part in parts if part[0] not in empty]
    if labels:
        codes = np.column_stack([column.codes for column in labels.values()]).astype(np.int64)
        series = [replace(one, labels=codes[one.source_rows]) for one in series]
    if sheet.reshaped:
        series = [replace(one, source_rows=None) for one in series]
    levels = {name: tuple(column.categories) for name, column in labels.items()}
    notes = tuple(dict.fromkeys(sheet.notes))
    return Table(
        tuple(series), tuple(channels), notes=notes, labels=levels, sentinels=sheet.sentinels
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


def _long(
    sheet: Sheet, columns: dict[str, np.ndarray], names: pd.Categorical | None
) -> tuple[list[str], Parts]:
    values = np.column_stack(list(columns.values()))
    if names is None:
        return list(columns), [(sheet.name, np.arange(len(values)), values)]
    order = np.argsort(names.codes, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(names.codes))[:-1])
    named = sorted(zip(names.categories, groups, strict=True), key=lambda pair: _natural(pair[0]))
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


def _time_name(sheet: Sheet, time_columns: list[str], channels: tuple[str, ...]) -> str | None:
    if not time_columns:
        return None
    name = time_columns[0]
    unnamed = sheet.headerless or name in ("column 1", "Unnamed: 0")
    if unnamed or (len(time_columns) > 1 and is_called(name, PARTS["year"])):
        return distinct([*channels, "time"])[-1]
    return name


def _ordered(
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
