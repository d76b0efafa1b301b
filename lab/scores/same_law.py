"""The two-sample test for tables, whose windows are not independent of their neighbours."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lab.errors import InputError
from lab.paths.two_sample import Maps, TwoSampleResult, two_sample_test
from lab.scores.view import View
from lab.tables.table import Table
from lab.tables.windows import Windows, default_window

MIN_WINDOWS = 4
# Few blocks are long ones, and so nearly independent. Eight a side still make 6,435 splits.
_BLOCKS = {"random": 8, "optimised": 12}


@dataclass(frozen=True)
class TableTest:
    """The test's result, and what was tested: `columns`, in windows permuted in `blocks`."""

    result: TwoSampleResult
    columns: tuple[str, ...]
    window: int
    blocks: int | None
    notes: tuple[str, ...]


def compare_tables(
    a: Table, b: Table, window: int | None = None, *, maps: Maps = "random", **options: Any
) -> TableTest:
    """Test whether windows of `a` and of `b` have one law. `options` go to `two_sample_test`.

    Channels are viewed as the scores view them, so a price is tested by its returns. Windows are
    disjoint and, unless each is a path of its own, are permuted in long blocks of time.
    """
    window = default_window(a, b) if window is None else window
    (first, a_notes), (second, b_notes) = (
        _disjoint_windows(table, name, a.channels, window) for table, name in ((a, "A"), (b, "B"))
    )
    notes = a_notes + b_notes
    if extra := [name for name in b.channels if name not in a.channels]:
        notes.append(f"Not tested, since A lacks them: {', '.join(extra)}.")
    separate = all(
        table.short and len(windows) <= len(table.series)
        for table, windows in ((a, first), (b, second))
    )
    # With as many blocks on each side, the level holds even if one side's vary more.
    blocks = None if separate else min(len(first), len(second), _BLOCKS.get(maps, 0))

    view = View.fit(a)
    # The view leaves out what is constant in A, which B need not match.
    unmatched = np.flatnonzero(
        (np.ptp(first, axis=(0, 1)) == 0) & ~np.isclose(second, first[0, 0], atol=0).all((0, 1))
    )
    samples = []
    for windows in (first, second):
        viewed = view(windows)
        samples.append(np.concatenate([viewed, windows[:, -viewed.shape[1] :, unmatched]], axis=2))
    result = two_sample_test(samples[0], samples[1], maps=maps, blocks=blocks, **options)
    columns = (*(column.name for column in view.columns), *(a.channels[i] for i in unmatched))
    return TableTest(result, columns, window, blocks, tuple(notes))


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
