"""The two-sample test for tables, whose windows are not independent of their neighbours."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lab.devices import Device
from lab.errors import InputError
from lab.paths.histories import steps_grow_with_level
from lab.paths.two_sample import BLOCKS, MIN_WINDOWS, Maps, TwoSampleResult, two_sample_test
from lab.scores.view import View
from lab.tables.space.analysis import Analysis
from lab.tables.space.parts import Column, Track
from lab.tables.table import Series, Table
from lab.tables.windows import Windows, default_window


@dataclass(frozen=True)
class TableTest:
    """The test's result, and what was tested: `columns`, in windows permuted in `blocks`."""

    result: TwoSampleResult
    columns: tuple[str, ...]
    window: int
    blocks: int | None
    notes: tuple[str, ...]


def compare_tables(
    a: Table,
    b: Table,
    window: int | None = None,
    *,
    seed: int | None = 0,
    permutations: int = 999,
    maps: Maps = "random",
    n_maps: int = 6,
    order: int = 5,
    steps: int = 50,
    device: Device | None = None,
) -> TableTest:
    """Test whether windows of `a` and of `b` have one law. Swapping them gives the same answer.

    Channels are matched by name, and one that wanders is tested by its returns or differences.
    Windows are disjoint and, unless each is a path of its own, are permuted in long blocks of
    time. The keywords are those of `two_sample_test`.
    """
    # Random draws depend on the order of the tables, so their contents decide it.
    sides = sorted({"A": a, "B": b}.items(), key=lambda side: _contents(side[1]))
    tables = [table for _, table in sides]
    channels = tuple(name for name in tables[0].channels if name in tables[1].channels)
    if not channels:
        raise InputError(
            f"A and B share no channel. A has {', '.join(a.channels)}; "
            f"B has {', '.join(b.channels)}."
        )
    window = default_window(a, b) if window is None else window
    (x, x_notes), (y, y_notes) = (
        _disjoint_windows(table, name, channels, window) for name, table in sides
    )
    notes = x_notes + y_notes
    for name, other in (("A", b), ("B", a)):
        if extra := [channel for channel in other.channels if channel not in channels]:
            notes.append(f"Not tested, since {name} lacks them: {', '.join(extra)}.")

    separate = all(t.short and len(w) <= len(t.series) for t, w in zip(tables, (x, y), strict=True))
    # With as many blocks on each side, the level holds even if one side's vary more.
    blocks = None if separate else min(len(x), len(y), BLOCKS.get(maps, 0))
    view = _common_view(_pooled(tables, channels), x, y)
    result = two_sample_test(
        view(x),
        view(y),
        seed,
        permutations=permutations,
        maps=maps,
        blocks=blocks,
        n_maps=n_maps,
        order=order,
        steps=steps,
        device=device,
    )
    if sides[0][0] == "B":
        result = replace(result, sizes=result.sizes[::-1])
    if result.blocks and not blocks:
        notes.append("The paths are overlapping windows, so only disjoint ones were tested.")
    columns = tuple(column.name for column in view.columns)
    return TableTest(result, columns, window, result.blocks, tuple(notes))


def _contents(table: Table) -> tuple[bytes, tuple[str, ...]]:
    return table.stack.values.tobytes(), table.channels


def _pooled(tables: list[Table], channels: tuple[str, ...]) -> Table:
    """The series of both tables in one. Short paths are left out beside a long history."""
    histories = [table for table in tables if not table.short]
    # Without times, series of one length would be taken for separate short paths.
    series = (
        Series("", values, pd.RangeIndex(len(values)) if histories else None)
        for table in histories or tables
        for values in table.stack.split(table.stack_of(channels).values)
    )
    return Table(tuple(series), channels)


def _common_view(pooled: Table, x: np.ndarray, y: np.ndarray) -> View:
    """One view for the windows `x` and `y` of both tables, which shows every channel."""
    analysis, names = Analysis(pooled), pooled.channels
    walks = {channel for part in analysis.parts if part.wanders for channel in part.channels}
    columns: list[Column] = []
    for part in analysis.parts:
        # A model may derive a channel from the others, but two tables can differ in just that one.
        if not part.scored(names, analysis.stack, pooled.short):
            part = Track(channel=part.channel, moves=part.base in walks)
        # A model prefers returns when in doubt. Here the wrong choice would be a false alarm.
        if part.wanders and not pooled.short:
            log = steps_grow_with_level(x[..., part.channel], y[..., part.channel])
            part = part.model_copy(update={"log": log})
        columns += part.scored(names, analysis.stack, pooled.short)
    return View(names, analysis.parts, tuple(columns))


def _disjoint_windows(
    table: Table, name: str, channels: tuple[str, ...], length: int
) -> tuple[np.ndarray, list[str]]:
    """Windows in an order that keeps dependent ones together, and notes on those left out."""
    try:
        stack = table.stack_of(channels)
        windows = Windows.cut([stack.values], table, length, at_least=1)
    except InputError as error:
        raise InputError(f"In {name}: {error}") from error
    starts = windows.disjoint()
    if len(starts) < MIN_WINDOWS:
        raise InputError(
            f"{name} has {len(starts)} separate window(s) of {length} steps, and the test needs "
            f"{MIN_WINDOWS}: {MIN_WINDOWS * length} complete rows. Use a shorter window."
        )
    if not table.short:  # histories side by side, such as tickers, move together
        times = [one.times for one in table.series if one.times is not None]
        clock = np.concatenate(times) if len(times) == len(table.series) else stack.step
        starts = starts[np.argsort(clock[starts], kind="stable")]
    return windows.take(starts), [f"In {name}: {note}" for note in windows.notes]
