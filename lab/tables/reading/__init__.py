"""Reads a user's table as people really save it.

A source becomes a `Sheet` of cells under named columns (`sources`, `header`). Its columns are
then sorted into `times`, `series` and `channels` by `layout`, and several sheets are combined.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lab.errors import InputError, some
from lab.tables.calendar import DAY, Calendar
from lab.tables.holidays import checked_code
from lab.tables.options import Names, ReadKeywords, ReadOptions, option
from lab.tables.reading.absent import checked_for_absences, with_absent_rows
from lab.tables.reading.layout import sheet_table
from lab.tables.reading.names import PERSONAL_KEY, distinct, is_called
from lab.tables.reading.sheet import Expected, Sheet
from lab.tables.reading.sources import open_sheets
from lab.tables.reading.zoning import in_zone_of, on_one_clock
from lab.tables.table import Table

__all__ = ["Expected", "ReadKeywords", "ReadOptions", "read_table"]


def read_table(
    source: Any, options: ReadOptions | None = None, expected: Expected | None = None
) -> Table:
    """Read a user's data, and find its times, its series and its channels.

    Parameters
    ----------
    source : str, Path, DataFrame, Series, array, list or Table
        A file, a folder, a frame, an array (T,), (T, d) or (B, T, d), or a list of these. A `Table`
        is already read, so only the options `columns`, `absent` and `holidays` apply.
    options : ReadOptions, optional
        Settles what the data leaves ambiguous.
    expected : Expected, optional
        What a model's training data showed. Its columns keep their roles, however few the rows, and
        times take the zone and the meaning of absent rows that its calendar has.

    Returns
    -------
    Table
        Its `series` each have a `name`, `times` and (rows, channels) `values`, with NaN for a
        missing cell. It also has the names of the `channels`, and `notes` on how it was read.

    Raises
    ------
    InputError
        If the data cannot be read, or could be read in two ways. The message says what to do.

    Examples
    --------
    >>> from lab.tables.reading import read_table
    >>> table = read_table(pd.DataFrame({"day": ["2024-01-01", "2024-01-02"], "sales": [3, 5]}))
    >>> table.time_column, table.channels, table.rows
    ('day', ('sales',), 2)
    """
    options, expected = options or ReadOptions(), expected or Expected()
    if isinstance(source, Table):
        table = _select(source, options.columns) if options.columns else source
    else:
        table = _read(source, options, expected)
    known = expected.calendar
    table = with_absent_rows(in_zone_of(known, table) if known else table, options.absent, known)
    if options.holidays:
        table = _with_holidays(table, checked_code(options.holidays), known)
    # If a model learnt from uneven rows as they came, it takes a history in the same way.
    is_settled = isinstance(source, Table) or options.absent or (known and known.tolerance)
    return table if is_settled else checked_for_absences(table)


def _with_holidays(table: Table, code: str, known: Calendar | None) -> Table:
    clock = known or table.calendar
    if not clock.is_dated or clock.pace > DAY:
        found = f"come {clock.describe()}" if clock.is_dated else "have no dates"
        raise InputError(f"{option('holidays')} needs daily or finer rows, but these {found}.")
    if known and known.holidays != code:
        raise InputError(f"The model was not fitted with {option('holidays', code)}. Leave it out.")
    return replace(table, holidays=code)


def _read(source: Any, options: ReadOptions, expected: Expected) -> Table:
    sources, tables = [], []
    for sheet in open_sheets(source, options):
        sheet.expect(expected)
        sources.append(sheet.source)
        tables.append(sheet_table(sheet, options))
    table = _combine(sources, tables)
    is_settled = options.columns or sheet.is_array or expected.channels
    return table if is_settled else _without_identifiers(table)


def _without_identifiers(table: Table) -> Table:
    """Leave out a number that only identifies each series, such as an account number."""
    if len(table.series) < 2:
        return table
    keys = [name for at, name in enumerate(table.channels) if _identifies(table, at)]
    if not 0 < len(keys) < len(table.channels):
        return table
    table = _with_columns(table, [n for n in table.channels if n not in keys], table.labels)
    return replace(table, notes=(*table.notes, f"Left out (identifier): {some(keys, 20)}."))


def _identifies(table: Table, channel: int) -> bool:
    own = np.array([one.values[0, channel] for one in table.series])
    if (own % 1 != 0).any() or len(set(own)) < len(own):
        return False
    digits = {len(f"{value:.0f}") for value in own}
    telling = is_called(table.channels[channel], PERSONAL_KEY) or max(digits) == min(digits) >= 7
    columns = (one.values[:, channel] for one in table.series)
    return telling and all(np.nanmin(column) == np.nanmax(column) for column in columns)


def _select(table: Table, columns: Names) -> Table:
    known = [table.time_column, table.series_column, *table.channels, *table.labels]
    sheet = Sheet(pd.DataFrame(columns=[name for name in known if name]), "the table", "")
    asked = sheet.find(columns, "columns")
    if not (channels := [name for name in asked if name in table.channels]):
        raise sheet.error(f"{option('columns')} names none of {some(table.channels, 20)}.")
    return _with_columns(table, channels, {n: table.labels[n] for n in asked if n in table.labels})


def _with_columns(table: Table, channels: list[str], labels: dict[str, tuple[str, ...]]) -> Table:
    positions = np.array([_position(table, name) for name in channels])
    series = [
        replace(one, values=one.values[:, positions], labels=table.codes(one.labels, labels))
        for one in table.series
    ]
    return replace(table, series=tuple(series), channels=tuple(channels), labels=labels)


def _combine(sources: list[str], tables: list[Table]) -> Table:
    """Keep the channels that all files share, matched by name in any order and letter case."""
    if len(tables) == 1:
        return tables[0]
    samples = [name for name, t in zip(sources, tables, strict=True) if t.series_column == "path"]
    if 0 < len(samples) < len(tables):
        raise InputError(
            f"{samples[0]} has a `path` column, so it looks like a synthetic sample among real "
            "files. Move it elsewhere, or name the real files one by one."
        )
    shared = list(tables[0].channels)
    for source, table in zip(sources, tables, strict=True):
        if _timing(table) != _timing(tables[0]):
            raise InputError(
                f"{sources[0]} has {_timing(tables[0])}, but {source} has {_timing(table)}. "
                f"To take the rows of both as they come, set {option('time_column', 'none')}."
            )
        if not (shared := [name for name in shared if _position(table, name) is not None]):
            raise InputError(
                f"{source} shares no channel with the files before it: it has "
                f"{some(table.channels)}, and {sources[0]} has {some(tables[0].channels)}."
            )
    labels = {
        name: tuple(sorted({level for table in tables for level in table.labels[name]}))
        for name in tables[0].labels
        if all(name in table.labels for table in tables)
    }
    series = [one for table in tables for one in _with_columns(table, shared, labels).series]
    kept = {name.casefold() for name in [*shared, *labels]}
    partial = [n for t in tables for n in [*t.channels, *t.labels] if n.casefold() not in kept]
    notes = []
    for note in dict.fromkeys(note for table in tables for note in table.notes):
        where = [source for source, t in zip(sources, tables, strict=True) if note in t.notes]
        notes.append(note if len(where) == len(tables) else f"{some(where, 3)}: {note}")
    if partial:
        notes.append(f"Left out (not in every file): {some(dict.fromkeys(partial), 20)}.")
    names = distinct([one.name for one in series])
    series = [replace(one, name=name) for one, name in zip(series, names, strict=True)]
    sentinels = {name: codes for table in tables for name, codes in table.sentinels.items()}
    table = replace(
        tables[0],
        series=tuple(series),
        channels=tuple(shared),
        notes=tuple(notes),
        labels=labels,
        sentinels=sentinels,
        zone=None,
    )
    zoned = [(one.zone, pd.Index(one.times)) for one in tables if one.zone]
    if len(zoned) < len(tables):
        return table
    local = pd.Index(np.concatenate([one.local_times for one in tables]))
    instants = pd.Index(np.concatenate([zone.instants(times) for zone, times in zoned]))
    zones = {zone.name.key if zone.name else None for zone, _ in zoned}
    return on_one_clock(table, local, instants, zones.pop() if len(zones) == 1 else None)


def _position(table: Table, name: str) -> int | None:
    if name in table.channels:
        return table.channels.index(name)
    folded = [channel.casefold() for channel in table.channels]
    return folded.index(name.casefold()) if name.casefold() in folded else None


def _timing(table: Table) -> str:
    if not table.has_times:
        return "no times"
    return "dates" if table.times.dtype.kind == "M" else "numbered steps"
