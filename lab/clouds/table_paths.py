"""A table's series as paths, and the coordinates in which they move without breaking its rules."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import scipy
import torch

from lab.clouds.cloud import check_range
from lab.clouds.distances import squared_distances
from lab.errors import InputError
from lab.files import PathLike
from lab.tables.options import ReadOptions, option
from lab.tables.points import Points, possible_labels, with_signed_numbers
from lab.tables.reading import read_table
from lab.tables.reading.rewriting import in_own_columns
from lab.tables.space import ModelSpace
from lab.tables.space.analysis import Analysis
from lab.tables.table import Table
from lab.tables.windows import Windows

_MATCHED_AT_ONCE = 1000  # paths; the work of a matching grows as their cube


@dataclass(frozen=True, eq=False)
class TablePaths:
    """The series in the file `name`. `rows` are those of `table`, in the file's own columns."""

    name: str
    table: Table
    rows: pd.DataFrame
    options: ReadOptions

    @classmethod
    def read(cls, path: PathLike, options: ReadOptions | None = None) -> Self:
        options = options or ReadOptions()
        table = read_table(path, options)
        rows = table.frame()
        if table.source_rows is not None:
            order = table.source_rows.argsort()
            own = in_own_columns(rows.iloc[order].reset_index(drop=True), table, path, options)
            if own is not None:
                rows = with_signed_numbers(own).set_axis(order).sort_index()
        if not table.has_times and "step" not in rows:
            rows.insert(rows.columns.get_loc(table.channels[0]), "step", table.stack.step)
        return cls(Path(path).name, table, rows, options)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.table.channels

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis(self.table)

    @cached_property
    def dated(self) -> list[int]:
        """The channels that restate the time, such as a month's number. They never move."""
        return [part.channel for part in self.analysis.parts if part.kind == "dated"]

    @cached_property
    def space(self) -> ModelSpace:
        """Normal scores of returns, gaps and the like. Constants and straight lines have none."""
        with suppress(InputError):
            if (space := ModelSpace.fit(self.analysis)).width:
                return space
        return ModelSpace.fit(self.analysis, "none")

    def cut(self, window: int) -> Points:
        """The (n, T, d) windows that share no row, with their n T rows."""
        table = self.table
        windows = Windows.cut([series.values for series in table.series], table, window, at_least=1)
        values = windows.take(starts := windows.disjoint())
        check_range(f"The values of {self.name}", values)
        moved = {
            n: windows.rows[:, at] for at, n in enumerate(self.columns) if at not in self.dated
        }
        notes = (*table.notes, *windows.notes, *possible_labels(moved, self.options))
        rows = self.rows.iloc[(starts[:, None] + np.arange(window)).ravel()].copy()
        if len(rows) < table.rows or len(starts) > len(table.series):
            notes += (
                f"{len(rows):,} of {table.rows:,} rows were cut into {len(starts):,} paths of "
                f"{window} steps. {option('window')} sets another length.",
            )
            counter = "window" if "path" in rows else "path"
            rows.insert(0, counter, np.arange(len(rows)) // window, allow_duplicates=True)
        return Points(values, table.channels, notes, rows, self.name)


class ModelCoordinates:
    """The model space of the table `home`, with its changes summed and each channel of unit spread.

    The path kernel reads increments, so it is the running sum of returns that shows it returns.
    `cut` has the windows of each table, the source's first, whose channel k is `order[k]` of
    `home`. `encoded` has the same windows as (n, T, width) coordinates.
    """

    def __init__(self, home: TablePaths, cut: dict[TablePaths, Points], order: list[int]) -> None:
        self.home, self.cut, self.order = home, cut, order
        summed = {paths: self._summed(paths) for paths in cut}
        spread = summed[home].std((0, 1))
        self.spread = np.where(spread > 0, spread, 1)
        self.encoded = {paths: z / self.spread for paths, z in summed.items()}

    def decode(self, particles: np.ndarray, *, matched: bool) -> np.ndarray:
        """(n, T, channels) in the data's units and the source's order.

        Returns do not say where a price begins. So each path begins as a window of `home` does:
        the one to which it is `matched` by optimal transport, or else the one in its own place.
        """
        home, changes, z = self.home, self.home.space.changes, particles * self.spread
        z[..., changes] = np.diff(z[..., changes], axis=1, prepend=0)
        starts = self._rows(home)[:, 0]
        starts = starts[_matches(particles, self.encoded[home])] if matched else starts
        values = home.space.restore(z, home.table, np.resize(starts, len(z)))[..., self.order]
        if len(self.cut) == 1:
            return values
        source = next(iter(self.cut.values())).values
        return np.where(np.isin(self.order, home.dated), np.resize(source, values.shape), values)

    def _summed(self, paths: TablePaths) -> np.ndarray:
        table, space = paths.table, self.home.space
        if paths is not self.home:
            table = replace(table, channels=tuple(space.channels[at] for at in self.order))
        z = np.concatenate(space.encode(table, np.random.default_rng(0)), dtype=float)
        z = np.where(np.isnan(z), 0, z)[self._rows(paths)]  # a first row has the median change
        z[..., space.changes] = z[..., space.changes].cumsum(1)
        return z

    def _rows(self, paths: TablePaths) -> np.ndarray:
        windows = self.cut[paths]
        return windows.rows.index.to_numpy().reshape(windows.values.shape[:2])


def _matches(paths: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of `paths`, its partner among `others` under optimal transport."""
    x, y = (torch.from_numpy(one).flatten(1) for one in (paths, others))
    costs = (squared_distances(part, y) for part in x.split(min(len(y), _MATCHED_AT_ONCE)))
    return np.concatenate([scipy.optimize.linear_sum_assignment(cost)[1] for cost in costs])
