"""A table seen whole, for what no window shows, with the uncertainty that one history leaves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lab.scores.samples import Side
from lab.scores.view import View
from lab.tables.space.analysis.behaviour import effective_size
from lab.tables.space.analysis.levels import Channel
from lab.tables.stack import Stack, log_if
from lab.tables.table import Table

BLOCKS = 12
_MOST_ROWS = 40_000  # at which a mean is taken


@dataclass(eq=False)
class TableRows:
    """The rows of the real data or of a sample.

    Each row belongs to a `path`, which is one independent draw: real histories side by side make
    a single path. Means are taken over the `picked` rows, or those of them that are `in_season`.
    """

    table: Table
    view: View
    in_season: np.ndarray | None = None

    @cached_property
    def stack(self) -> Stack:
        return self.table.stack_of(self.view.channels)

    @cached_property
    def dates(self) -> pd.DatetimeIndex | None:
        times = self.table.local_times
        return pd.DatetimeIndex(times) if times.dtype.kind == "M" else None

    @cached_property
    def names(self) -> list[str]:
        """Each series' own name, without the number of its path."""
        names = [one.name for one in self.table.series]
        return [name.partition(" ")[2] for name in names] if self.table.is_sample else names

    @cached_property
    def path(self) -> np.ndarray:
        if self.table.is_sample:
            numbers = np.array([one.name.partition(" ")[0] for one in self.table.series])
            return pd.factorize(numbers)[0][self.stack.series]
        return self.stack.series * self.table.short

    @cached_property
    def moment(self) -> np.ndarray:
        """Numbers the distinct pairs of path and time, in order."""
        ticks = pd.factorize(self.table.times, sort=True)[0]
        return pd.factorize(self.path * (ticks.max() + 1) + ticks, sort=True)[0]

    @property
    def span(self) -> int:
        """The steps of all paths together. Series that share a clock count once."""
        return int(self.moment.max()) + 1

    @cached_property
    def has_many_paths(self) -> bool:
        return bool(self.path.max() >= BLOCKS)

    @cached_property
    def blocks(self) -> np.ndarray:
        """Each row's block of time, or its group of paths. Blocks are nearly independent."""
        order = self.path if self.has_many_paths else self.moment
        return order * BLOCKS // (order.max() + 1)

    @cached_property
    def picked(self) -> np.ndarray:
        count = len(self.stack.values)
        return np.sort(np.random.default_rng(0).choice(count, min(count, _MOST_ROWS), False))

    @cached_property
    def run(self) -> np.ndarray:
        """Numbers the stretches of rows that have no hole in time."""
        return np.cumsum(~self.stack.follows)

    def describe(self) -> str:
        """The table's size in words."""
        count, paths = len(self.table.series), int(self.path.max()) + 1
        parts = f"{count:,} series"
        if self.table.is_sample:
            parts = f"{paths:,} path{'s' * (paths > 1)}"
            parts += f" of {len(set(self.names)):,} series" * (count > paths)
        return f"{self.table.rows:,} rows in {parts}"

    def level(self, channel: Channel) -> np.ndarray:
        return log_if(channel.log, self.stack.values[:, channel.column].clip(-1e30, 1e30))

    def changes(self, channel: Channel) -> np.ndarray:
        return self.stack.changes(self.level(channel))

    def later(self, values: np.ndarray, lags: np.ndarray) -> np.ndarray:
        """(picked, lags): `values` so many steps after each picked row, or NaN."""
        rows = self.picked[:, None] + lags
        inside = rows.clip(max=len(values) - 1)
        reached = (rows == inside) & (self.run[inside] == self.run[self.picked, None])
        return np.where(reached, values[inside], np.nan)

    def mean(
        self, values: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """sum(values) / sum(weights) down the (picked, m) columns, and its standard error.

        NaN is skipped. The error is the larger of those between blocks of time and between series.
        """
        known = np.isfinite(values)
        top = np.where(known, values, 0.0)
        bottom = np.where(known, 1.0 if weights is None else weights, 0.0)
        residuals = (top - bottom * top.sum(axis=0) / bottom.sum(axis=0)) / bottom.sum(axis=0)
        groupings, series = [self.blocks], self.stack.series
        if series.max() >= 4 and not self.path.any():
            groupings.append(series % (2 * BLOCKS))
        variance = np.zeros(values.shape[1])
        for grouping in groupings:
            member = grouping[self.picked] == np.arange(2 * BLOCKS)[:, None]
            count = np.count_nonzero(member @ bottom, axis=0)
            sums = member @ residuals
            squares = np.sum(sums**2, axis=0)
            if grouping is self.blocks and not self.has_many_paths:  # slow data outlasts a block
                memory = np.clip(np.sum(sums[1:] * sums[:-1], axis=0) / (squares + 1e-300), 0, 0.8)
                squares *= (1 + memory) / (1 - memory)
            variance = np.maximum(variance, squares * count / (count - 1))
        kept = np.ones(len(top), bool) if self.in_season is None else self.in_season[self.picked]
        return top[kept].sum(axis=0) / bottom[kept].sum(axis=0), np.sqrt(variance / kept.mean())

    def independent_rows(self, values: np.ndarray) -> float:
        """The number of independent values that a quantity's rows are worth.

        A history that is worth few also understates its own memory, hence the 2 taken off.
        """
        error = self.mean(values[self.picked, None])[1][0]
        by_blocks = np.nan_to_num(np.nanvar(values) / error**2, nan=np.inf)
        return max(min(effective_size(values, self.stack) - 2, by_blocks), 1)

    def in_order(self, side: Side) -> np.ndarray:
        """The viewed windows, so ordered that those which depend on each other are neighbours: by
        series if these are many or differ in level, and otherwise by time."""
        windows, starts = side.viewed, side.starts
        by_series, by_time = np.arange(len(starts)), np.argsort(self.moment[starts], kind="stable")
        if len(self.table.series) ** 2 >= len(starts) or len(starts) < BLOCKS:
            return windows
        means = windows[..., self.view.where("level", "walk")].mean(axis=1)
        means = means / (means.std(axis=0) + 1e-300)

        def between(order: np.ndarray) -> float:
            blocks = np.array_split(means[order], BLOCKS)
            return float(np.var([block.mean(axis=0) for block in blocks], axis=0).sum())

        return windows[max(by_time, by_series, key=between)]
