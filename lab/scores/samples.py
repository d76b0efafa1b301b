"""A real and a synthetic source, cut into the disjoint windows that every score compares."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Self

import numpy as np

from lab.errors import InputError
from lab.scores.baselines import BASELINES
from lab.scores.view import View
from lab.tables.reading import ReadOptions, read_table
from lab.tables.space.analysis import Analysis
from lab.tables.table import Series, Table
from lab.tables.windows import Windows, default_window

MAX_WINDOWS = 2000
_SHORTEST_WINDOW = 4
SYNTHETIC, REAL = "synthetic", "real against real"
Pairs = dict[str, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Samples:
    """`real` and `synthetic` are (B, T, columns) in the `view`; the rest is in the data's units."""

    view: View
    real: np.ndarray
    synthetic: np.ndarray
    real_raw: np.ndarray
    synthetic_raw: np.ndarray
    real_table: Table
    synthetic_table: Table
    real_starts: np.ndarray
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
        extra = ", ".join(name for name in synthetic.channels if name not in real.channels)
        notes = [f"Not scored, as the real data lacks them: {extra}."] if extra else []
        if withheld := _withheld(real, synthetic):
            notes.append(f"Not scored, as the sample leaves them out: {', '.join(withheld)}.")
            kept = [index for index, name in enumerate(real.channels) if name not in withheld]
            series = tuple(replace(one, values=one.values[:, kept]) for one in real.series)
            real = replace(real, series=series, channels=tuple(real.channels[i] for i in kept))
        window = default_window(real, synthetic) if window is None else window
        if window < _SHORTEST_WINDOW:
            raise InputError(
                f"Scoring needs windows of at least {_SHORTEST_WINDOW} steps, not {window}."
            )
        raws, firsts = [], []
        for name, table in (("real", real), ("synthetic", synthetic)):
            try:
                cut = raw_windows(table, real.channels, window)
            except InputError as error:
                raise InputError(f"In the {name} data: {error}") from error
            starts = cut.disjoint()
            if len(starts) > MAX_WINDOWS:
                starts = np.sort(rng.choice(starts, MAX_WINDOWS, replace=False))
            firsts.append(starts)
            raws.append(cut.take(starts))
            notes += [f"In the {name} data: {note}" for note in cut.notes]
        view, (x, y) = View.fit(Analysis(real, kinds)), raws
        return cls(view, view(x), view(y), x, y, real, synthetic, firsts[0], notes)

    def pairs(self, rng: np.random.Generator) -> Pairs:
        """Real windows beside each rival: the sample, other real windows, and the baselines."""
        first_half = rng.permutation(len(self.real)) % 2 == 0
        pairs = {
            SYNTHETIC: (self.real, self.synthetic),
            REAL: (self.real[first_half], self.real[~first_half]),
        }
        for name, generate in BASELINES.items():
            made = generate(self.real, len(self.synthetic), rng)
            pairs[name] = (self.real, self.view.centred(made))
        return pairs


def read_both(real: Any, synthetic: Any, options: ReadOptions | None = None) -> tuple[Table, Table]:
    """Both sources as tables, with `options` applied to the real one.

    An array has no names, so its channels take those of the other source, in order.
    """
    tables = [read_table(real, options), read_table(synthetic)]
    for index, source in ((1, synthetic), (0, real)):
        names = tables[1 - index].channels
        is_file = isinstance(source, str | PathLike)
        is_array = str(source).endswith(".npy") if is_file else hasattr(source, "__dlpack__")
        if is_array and len(tables[index].channels) == len(names):
            tables[index] = replace(tables[index], channels=names)
    return tables[0], tables[1]


def _withheld(real: Table, synthetic: Table) -> list[str]:
    """Channels that the sample may lack: like an identifier, they are constant in each series."""
    stack, absent = real.stack, [name for name in real.channels if name not in synthetic.channels]
    if not absent or len(absent) == len(real.channels):
        return []
    most = stack.per_series(stack.values, "nunique").max(axis=0)
    return [name for name in absent if most[real.channels.index(name)] <= 1]


def raw_windows(table: Table, channels: tuple[str, ...], length: int) -> Windows:
    """Every window of these channels, in the data's units."""
    return Windows.cut([table.stack_of(channels).values], table, length, at_least=1)


def windows_table(windows: np.ndarray, channels: tuple[str, ...]) -> Table:
    return Table(tuple(Series(str(i), window) for i, window in enumerate(windows)), channels)
