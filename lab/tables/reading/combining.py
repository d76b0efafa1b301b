"""Several files as the series of one table."""

from dataclasses import replace

import numpy as np

from lab.errors import InputError
from lab.tables.options import option
from lab.tables.reading.names import distinct
from lab.tables.reading.sheet import some
from lab.tables.table import Table


def combine(sources: list[str], tables: list[Table]) -> Table:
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
    series, notes, partial = [], [], []
    for table in tables:
        positions = np.array([_position(table, name) for name in shared])
        series += [
            replace(one, values=one.values[:, positions], labels=table.codes(one.labels, labels))
            for one in table.series
        ]
        partial += [name for name in table.labels if name not in labels]
        partial += [name for at, name in enumerate(table.channels) if at not in positions]
    for note in dict.fromkeys(note for table in tables for note in table.notes):
        where = [source for source, t in zip(sources, tables, strict=True) if note in t.notes]
        notes.append(note if len(where) == len(tables) else f"{some(where, 3)}: {note}")
    if partial:
        notes.append(f"Left out (not in every file): {some(dict.fromkeys(partial), 20)}.")
    names = distinct([one.name for one in series])
    series = [replace(one, name=name) for one, name in zip(series, names, strict=True)]
    return replace(
        tables[0], series=tuple(series), channels=tuple(shared), notes=tuple(notes), labels=labels
    )


def _position(table: Table, name: str) -> int | None:
    if name in table.channels:
        return table.channels.index(name)
    folded = [channel.casefold() for channel in table.channels]
    return folded.index(name.casefold()) if name.casefold() in folded else None


def _timing(table: Table) -> str:
    times = table.series[0].times
    if times is None:
        return "no times"
    return "dates" if times.dtype.kind == "M" else "numbered steps"
