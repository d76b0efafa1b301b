"""What a user knows of the rows after a history: a plan, a forecast or a scenario."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lab.errors import InputError, some
from lab.tables.reading import Expected, ReadOptions, read_table
from lab.tables.reading.sources import open_sheets
from lab.tables.space.coordinates import CoordinateMap
from lab.tables.stack import Stack
from lab.tables.table import Table
from lab.tables.zones import local_times

SPELLING = ("day_first", "decimal", "separator", "encoding")  # the reading options that apply
_PRESENT = "is present"  # a column of ones, since reading drops rows and series without a number


def read_known(
    source: Any, history: Table | None, expected: Expected, reading: Mapping[str, Any]
) -> Table:
    """`source` as a table with the history's time and series columns. Nothing is guessed."""
    spelling = {key: reading.get(key) for key in SPELLING}
    options = ReadOptions(**spelling, absent="none", missing="none", channel_column="none")
    sheet = next(open_sheets(source, options))
    keys = (history or expected).series_column or "series"
    sheet.expect(replace(expected, series_column=keys))
    series = [keys] if keys in sheet.cells else [k for k in keys.split() if k in sheet.cells]
    own = [name for name in sheet.cells if name in (*expected.channels, *expected.labels)]
    others = [name for name in sheet.cells if name not in (*own, *series)]
    usual = str(history and history.time_column).casefold()
    time = [name for name in others if name.casefold() == usual] or others[:1]
    if strange := [name for name in others if name not in time]:
        raise InputError(
            f"`known` has the column {strange[0]!r}, but the model's are "
            f"{some([*expected.channels, *expected.labels], 20)}."
        )
    if not (time and own):
        raise InputError("`known` needs a column of times, and one of the model's columns.")
    own = [name for name in own if sheet.cells[name].replace("", None).notna().any()]
    sheet.cells[_PRESENT] = 1.0
    options = replace(
        options, time_column=time, series_column=series or "none", columns=[*own, _PRESENT]
    )
    table = read_table(sheet, options, expected)
    for name in own:
        if (name in table.labels) != (name in expected.labels):
            kind = "categories" if name in expected.labels else "numbers"
            raise InputError(f"In `known`, {name!r} must hold {kind}, as it does in the data.")
    return table


def known_places(
    known: Table, history: Table | None, timeline: pd.Index, system: Sequence[str] = ()
) -> np.ndarray:
    """The place of each known row in `timeline`, which has the new rows of each series in turn.

    Those are the history's series, or else a joint model's `system`, or else one without a name.
    """
    names = [series.name for series in history.series] if history else [*system] or [""]
    column = history.series_column if history else system
    member = pd.Index(names).get_indexer([series.name for series in known.series])
    if len(names) > 1 and not known.series_column:
        which = f"the column {column!r}" if isinstance(column, str) else "a column of their names"
        raise InputError(f"Each path has several series, so `known` needs {which}.")
    if len(names) == 1 and not (known.series_column and column):
        if len(member) > 1:
            raise InputError("`known` has several series, but each path has only one.")
        member = np.zeros_like(member)
    if (member < 0).any():
        raise InputError(
            f"`known` has the series {known.series[member.argmin()].name!r}, but those drawn "
            f"are {some(names, 20)}."
        )
    stamps, length = known.stamps, len(timeline) // len(names)
    if (stamps.dtype.kind == "M") != (timeline.dtype.kind == "M"):
        raise InputError(f"The times of `known` must be like the sample's, such as {timeline[0]}.")
    if stamps.dtype.kind == "M" and not (stamps.tz and timeline.tz):
        stamps, timeline = pd.Index(local_times(stamps)), pd.Index(local_times(timeline))
    places = []
    for series, own in zip(member, known.stack.split(np.arange(known.rows)), strict=True):
        times, wanted = timeline[series * length :][:length], stamps[own]
        if wanted[0] < times[0] and wanted[0] < times[0] - (times[-1] - times[0]) / length / 2:
            raise InputError(
                f"`known` has a row at {_written(wanted[0])}, but the "
                f"{'rows after the history' if history else 'paths'} begin at {_written(times[0])}."
            )
        if wanted[-1] > times[-1]:
            raise BeyondError(
                f"`known` has a row at {_written(wanted[-1])}, but paths of {length:,} steps end "
                f"at {_written(times[-1])}. Ask for a greater length."
            )
        found = times.searchsorted(wanted)
        if (is_off := times[found] != wanted).any():
            raise InputError(
                f"`known` has a row at {_written(wanted[is_off][0])}, which is not on the model's "
                f"clock. The next time that is, is {_written(times[found][is_off][0])}."
            )
        places.append(series * length + found)
    return np.concatenate(places)


class BeyondError(InputError):
    """A known row comes after the last that is drawn."""


def known_cells(
    known: Table, channels: tuple[str, ...], levels: Mapping[str, tuple[str, ...]]
) -> tuple[np.ndarray, np.ndarray]:
    """The (rows, channels) values and (rows, labels) codes, with NaN and -1 for unknown cells."""
    for name, own in known.labels.items():
        if name not in levels:
            raise InputError(f"{name!r} is constant in each series, so the history settles it.")
        if strange := [level for level in own if level not in levels[name]]:
            raise InputError(
                f"`known` has {strange[0]!r} in {name!r}, whose levels are {some(levels[name])}."
            )
    values = pd.DataFrame(known.stack.values, columns=known.channels).reindex(columns=channels)
    codes = known.codes(known.stack.labels, levels)
    return values.to_numpy(), np.full((known.rows, len(levels)), -1) if codes is None else codes


def check_known(space: CoordinateMap, stack: Stack, new: np.ndarray, timeline: pd.Index) -> None:
    """Refuse a cell in the `new` rows of `stack`, at these times, that no path could have."""
    for fault, is_broken in space.faults(stack):
        if (found := is_broken[new]).any():
            raise InputError(
                f"`known` is impossible at {_written(timeline[found.argmax()])}: {fault}."
            )


def _written(time: Any) -> str:
    return str(time).removesuffix(" 00:00:00")
