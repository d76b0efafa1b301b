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
from lab.tables.reading.dates import Times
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
from lab.tables.reading.zoning import on_one_clock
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
    series = [_ordered(sheet, *part, times) for part in parts if part[0] not in empty]
    if labels:
        codes = np.column_stack([column.codes for column in labels.values()]).astype(np.int64)
        series = [replace(one, labels=codes[one.source_rows]) for one in series]
    levels = {name: tuple(column.categories) for name, column in labels.items()}
    notes = tuple(dict.fromkeys(sheet.notes))
    table = Table(
        tuple(series), tuple(channels), notes=notes, labels=levels, sentinels=sheet.sentinels
    )
    if series and times is not None and times.offsets is not None:
        local = times.values.to_numpy()[table.source_rows]
        table = on_one_clock(table, pd.Index(local), pd.Index(table.times), times.zone)
    if sheet.reshaped:
        table = replace(table, series=tuple(replace(one, source_rows=None) for one in table.series))
    return table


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
    sheet: Sheet, name: str, rows: np.ndarray, values: np.ndarray, times: Times | None
) -> Series:
    """`rows` are the series' positions in the sheet, which `times` covers. Stamps go to UTC."""
    if times is None:
        return Series(name, values, source_rows=rows)
    instants = times.instants[rows]
    if (instants[1:] > instants[:-1]).all():
        return Series(name, values, pd.Index(instants), source_rows=rows)
    if (instants[1:] < instants[:-1]).any():
        sheet.notes.append("Rows were put in time order.")
    order = np.argsort(instants, kind="stable")
    instants, values, rows = instants[order], values[order], rows[order]
    again = np.flatnonzero(instants[1:] == instants[:-1]) + 1
    first, second = values[again - 1], values[again]
    differs = ((first != second) & ~(np.isnan(first) & np.isnan(second))).any(axis=1)
    if differs.any():
        at = again[differs.argmax()]
        one, other = sheet.cells.index[rows[[at - 1, at]]]
        when = str(times.values.iloc[rows[at]]).removesuffix(" 00:00:00")
        advice = f"Remove one. If they belong to different series, set {option('series_column')}"
        if times.offsets is None and _is_clock_change(pd.Index(instants), again[differs]):
            advice = (
                "That hour comes twice at the autumn clock change, when daylight saving time ends. "
                "Write the times in UTC or with their offsets (in pandas, `tz_localize` with "
                'ambiguous="infer" adds them)'
            )
        whose = "" if name == sheet.name else f" for the series {name!r}"
        raise sheet.error(
            f"{sheet.row_word}s {one} and {other} give different values{whose} at {when}. "
            f"{advice}; to take the rows as they come, set {option('time_column', 'none')}."
        )
    if len(again):
        sheet.notes.append("Rows that repeat another row exactly were dropped.")
    kept = np.delete(np.arange(len(rows)), again)
    return Series(name, values[kept], pd.Index(instants[kept]), source_rows=rows[kept])


def _is_clock_change(times: pd.Index, again: np.ndarray) -> bool:
    """Whether the first repeats fill at most an hour of a night, in either hemisphere's autumn."""
    if not isinstance(times, pd.DatetimeIndex) or times.is_normalized:
        return False
    first = times[again[0]]
    last = times[again][times[again] < first + pd.Timedelta(days=100)].max()
    is_night = first.hour in (23, 0, 1, 2, 3) and first.month in (2, 3, 4, 9, 10, 11)
    return is_night and last - first <= pd.Timedelta(hours=1)
