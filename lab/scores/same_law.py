"""The two-sample test for tables, whose windows are not independent of their neighbours."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from lab.devices import Device
from lab.errors import InputError
from lab.paths.backends import Backend
from lab.paths.histories import steps_grow_with_level, wanders
from lab.paths.two_sample import BLOCKS, MIN_WINDOWS, Maps, TwoSampleResult, two_sample_test
from lab.scores.samples import named_windows
from lab.scores.view import View
from lab.tables.space.analysis import Analysis
from lab.tables.space.parts import Track
from lab.tables.table import Series, Table
from lab.tables.windows import default_window


@dataclass(frozen=True)
class TableTest:
    """The test's result, and what was tested: `columns`, in windows permuted in `blocks`."""

    result: TwoSampleResult
    columns: tuple[str, ...]
    window: int
    blocks: int | None
    notes: tuple[str, ...]


class _Side(NamedTuple):
    """A table's disjoint windows, with dependent ones together, and the series of each."""

    table: Table
    windows: np.ndarray
    series: np.ndarray
    notes: list[str]

    def by_series(self) -> list[np.ndarray]:
        return [self.windows[self.series == number] for number in np.unique(self.series)]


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
    backend: Backend = "auto",
) -> TableTest:
    """Test whether windows of `a` and of `b` have one law. Swapping them gives the same answer.

    Channels are matched by name, and one that wanders is tested by its returns or differences.
    Windows are disjoint and, unless each is a path of its own, are permuted in long blocks of time.

    Parameters
    ----------
    a, b : Table
        Tables from `lab.tables.reading.read_table`. Each needs four disjoint windows.
    window : int, optional
        The steps in a window. By default 20, but short series of one length are taken whole.
    seed, permutations, maps, n_maps, order, steps, device, backend
        As for `lab.two_sample_test`.

    Returns
    -------
    TableTest
        Its `result` is that of `lab.two_sample_test`. Its `columns`, `window`, `blocks` and `notes`
        say what was tested.

    Examples
    --------
    >>> from lab.scores.same_law import compare_tables
    >>> from lab.tables.reading import read_table
    >>> a, b = np.random.default_rng(0).normal(size=(2, 400))
    >>> test = compare_tables(read_table(a), read_table(5 * b), permutations=99)
    >>> test.window, test.result.pvalue < 0.05
    (20, True)
    """
    # Random draws depend on the order of the tables, so their contents decide it.
    sides = sorted({"A": a, "B": b}.items(), key=lambda side: _contents(side[1]))
    channels = tuple(name for name in sides[0][1].channels if name in sides[1][1].channels)
    if not channels:
        raise InputError(
            f"A and B share no channel. A has {', '.join(a.channels)}; "
            f"B has {', '.join(b.channels)}."
        )
    window = default_window(a, b) if window is None else window
    x, y = (_disjoint_windows(table, name, channels, window) for name, table in sides)
    notes = x.notes + y.notes
    for name, other in (("A", b), ("B", a)):
        if extra := [channel for channel in other.channels if channel not in channels]:
            notes.append(f"Not tested, since {name} lacks them: {', '.join(extra)}.")

    separate = all(
        side.table.short and len(side.windows) <= len(side.table.series) for side in (x, y)
    )
    # With as many blocks on each side, the level holds even if one side's vary more.
    blocks = None if separate else min(len(x.windows), len(y.windows), BLOCKS.get(maps, 0))
    view = _common_view(x, y, channels)
    test = partial(
        two_sample_test,
        seed=seed,
        permutations=permutations,
        maps=maps,
        n_maps=n_maps,
        order=order,
        steps=steps,
        device=device,
        backend=backend,
    )
    result = test(view(x.windows), view(y.windows), blocks=blocks)
    if cohorts := _cohorts(x, y, view):
        notes.append(
            "A and B hold different series, which may differ by chance. So they were also compared "
            "as whole series, and the larger p-value counts."
        )
        larger = max(result, test(*cohorts), key=lambda found: found.pvalue)
        result = replace(larger, sizes=result.sizes, blocks=blocks)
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


def _common_view(x: _Side, y: _Side, channels: tuple[str, ...]) -> View:
    """One view for the windows of both tables, which shows every channel."""
    analysis = Analysis(_pooled([x.table, y.table], channels))
    parts = list(dict.fromkeys(column.part for column in analysis.columns))
    # A model may derive a channel from the others, but two tables can differ in just that one.
    shown = {channel for part in parts for channel in part.channels}
    parts += [Track(channel=channel) for channel in range(len(channels)) if channel not in shown]
    histories = [one for side in (x, y) if not side.table.short for one in side.by_series()]
    if histories:
        votes, weights = list(map(wanders, histories)), list(map(len, histories))
        slow = np.average(votes, axis=0, weights=weights) >= 0.5
        for index, part in enumerate(parts):
            # Blocks of a level that is slow to forget its past would not be independent.
            if part.is_level and slow[part.channel]:
                part = Track(channel=part.channel, moves=True)
            # A model prefers returns when in doubt. Here the wrong choice is a false alarm.
            if part.wanders:
                log = steps_grow_with_level(*(side.windows[..., part.channel] for side in (x, y)))
                parts[index] = part.model_copy(update={"log": log})
    columns = (c for part in parts for c in part.scored(channels, analysis.stack, not histories))
    return View(channels, analysis.parts, tuple(columns))


def _cohorts(x: _Side, y: _Side, view: View) -> list[np.ndarray]:
    """Each series as one long path, if the tables hold several histories and share none of them."""
    names = [{series.name for series in side.table.series} for side in (x, y)]
    if x.table.short or y.table.short or names[0] & names[1]:
        return []
    groups = x.by_series(), y.by_series()
    # A common length that most series reach; shorter ones are left out.
    count = min(sorted(map(len, group))[len(group) // 4] for group in groups)
    paths = [
        [np.vstack([*view(one[:count])]) for one in group if len(one) >= count] for group in groups
    ]
    return list(map(np.stack, paths)) if min(map(len, paths)) >= MIN_WINDOWS else []


def _disjoint_windows(table: Table, name: str, channels: tuple[str, ...], length: int) -> _Side:
    windows = named_windows(table, name, channels, length)
    starts = windows.disjoint()
    if len(starts) < MIN_WINDOWS:
        raise InputError(
            f"{name} has {len(starts)} separate window(s) of {length} steps, and the test needs "
            f"{MIN_WINDOWS}: {MIN_WINDOWS * length} complete rows. Use a shorter window."
        )
    if not table.short:  # histories side by side, such as tickers, move together
        starts = starts[np.argsort(table.times[starts], kind="stable")]
    return _Side(table, windows.take(starts), table.stack.series[starts], list(windows.notes))
