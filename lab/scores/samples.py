"""A real and a synthetic source, cut into the disjoint windows that every score compares."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lab.errors import InputError
from lab.scores.baselines import SIMPLE_BASELINES
from lab.scores.view import View
from lab.tables.reading import Expected, ReadOptions, read_table
from lab.tables.reading.sources import is_unnamed
from lab.tables.space.analysis import Analysis
from lab.tables.table import Series, Table
from lab.tables.windows import Windows, default_window

MAX_WINDOWS = 2000
_SHORTEST_WINDOW = 4
SYNTHETIC, REAL = "synthetic", "real against real"
Pairs = dict[str, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Side:
    """One table's windows: `every` one that may be used, and the disjoint ones at `starts`.

    Those are `raw`, (B, T, channels) in the data's units, and `viewed`.
    """

    table: Table
    every: Windows
    starts: np.ndarray
    raw: np.ndarray
    viewed: np.ndarray

    @classmethod
    def of(cls, table: Table, every: Windows, view: View, rng: np.random.Generator) -> Self:
        starts = every.disjoint()
        if len(starts) > MAX_WINDOWS:
            starts = np.sort(rng.choice(starts, MAX_WINDOWS, replace=False))
        raw = every.take(starts)
        return cls(table, every, starts, raw, view(raw))

    @classmethod
    def cut(
        cls, table: Table, role: str, view: View, window: int, rng: np.random.Generator
    ) -> Self:
        """`role` names the table in errors and notes."""
        every = named_windows(table, f"the {role} data", view.channels, window)
        return cls.of(table, every, view, rng)

    def __len__(self) -> int:
        return len(self.starts)


@dataclass(frozen=True)
class Samples:
    """Real and synthetic windows, in the view that suits the real data."""

    analysis: Analysis
    view: View
    real: Side
    synthetic: Side
    notes: list[str]

    @classmethod
    def of(
        cls,
        real: Table,
        synthetic: Table,
        window: int | None,
        rng: np.random.Generator,
        kinds: Mapping[str, str] | None = None,
    ) -> Self:
        left_out = {
            "the real data lacks them": [c for c in synthetic.channels if c not in real.channels],
            "the sample leaves them out": _withheld(real, synthetic),
            "most of their cells are empty": _sparse(real),
        }
        notes = [
            f"Not scored, as {why}: {', '.join(names)}." for why, names in left_out.items() if names
        ]
        dropped = set().union(*left_out.values())
        channels = tuple(name for name in real.channels if name not in dropped)
        real, synthetic = with_channels(real, channels), with_channels(synthetic, channels)
        window = default_window(real, synthetic) if window is None else window
        if window < _SHORTEST_WINDOW:
            raise InputError(
                f"Scoring needs windows of at least {_SHORTEST_WINDOW} steps, not {window}."
            )
        analysis = Analysis(real, kinds)
        view = View.fit(analysis)
        x, y = (
            Side.cut(real, "real", view, window, rng),
            Side.cut(synthetic, "synthetic", view, window, rng),
        )
        return cls(analysis, view, x, y, [*notes, *x.every.notes, *y.every.notes])

    @property
    def window(self) -> int:
        return self.real.every.length

    def pairs(self, rng: np.random.Generator) -> Pairs:
        """Real windows beside each rival: the sample, other real windows, the simple baselines."""
        real, first_half = self.real.viewed, rng.permutation(len(self.real)) % 2 == 0
        pairs = {
            SYNTHETIC: (real, self.synthetic.viewed),
            REAL: (real[first_half], real[~first_half]),
        }
        for name, generate in SIMPLE_BASELINES.items():
            pairs[name] = (real, self.view.centred(generate(real, len(self.synthetic), rng)))
        return pairs


def read_both(real: Any, synthetic: Any, options: ReadOptions | None = None) -> tuple[Table, Table]:
    """Both sources as tables, with `options` applied to the real one."""
    first = read_table(real, options)
    second = read_like(synthetic, first)
    return _named_like(first, real, second), second


def read_like(source: Any, other: Table, options: ReadOptions | None = None) -> Table:
    table = read_table(source, options, Expected(calendar=other.calendar))
    return _named_like(table, source, other)


def _named_like(table: Table, source: Any, other: Table) -> Table:
    """An array has no names, so its channels take those of the `other` table, in order."""
    if is_unnamed(source) and len(table.channels) == len(other.channels):
        return replace(table, channels=other.channels)
    return table


def _withheld(real: Table, synthetic: Table) -> list[str]:
    """Channels that the sample may lack: an identifier or other constant, or the time again."""
    absent = [name for name in real.channels if name not in synthetic.channels]
    if not absent or len(absent) == len(real.channels):
        return []
    needless = {part.channel for part in Analysis(real).parts if part.kind in ("fixed", "dated")}
    return [name for name in absent if real.channels.index(name) in needless]


def _sparse(real: Table) -> list[str]:
    """Channels whose gaps would leave the others no windows, as a weekly one in a daily table."""
    known = np.isfinite(real.stack.values)
    runs_on = np.mean(known[1:] & known[:-1], axis=0) if real.rows > 1 else known[0]
    is_sparse = (runs_on < 0.2 * runs_on.max()) & known.any(axis=0)
    return [name for name, sparse in zip(real.channels, is_sparse, strict=True) if sparse]


def with_channels(table: Table, channels: tuple[str, ...]) -> Table:
    """The table without any other channel, whose gaps would cost windows."""
    kept = [index for index, name in enumerate(table.channels) if name in channels]
    if len(kept) == len(table.channels) or len(kept) < len(channels):
        return table
    series = tuple(replace(one, values=one.values[:, kept]) for one in table.series)
    return replace(table, series=series, channels=tuple(table.channels[index] for index in kept))


def raw_windows(table: Table, channels: tuple[str, ...], length: int) -> Windows:
    """Every window of these channels, in the data's units."""
    return Windows.cut([table.stack_of(channels).values], table, length, at_least=1)


def named_windows(table: Table, name: str, channels: tuple[str, ...], length: int) -> Windows:
    """`raw_windows`, whose errors and notes say that they are of the table `name`."""
    try:
        windows = raw_windows(table, channels, length)
    except InputError as error:
        raise InputError(f"In {name}: {error}") from error
    return replace(windows, notes=tuple(f"In {name}: {note}" for note in windows.notes))


def windows_table(windows: np.ndarray, channels: tuple[str, ...]) -> Table:
    return Table(tuple(Series(str(i), window) for i, window in enumerate(windows)), channels)
