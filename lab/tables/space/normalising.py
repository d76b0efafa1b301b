"""A step to model space that turns each coordinate into normal scores."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, model_validator

from lab.tables.space.analysis import Analysis
from lab.tables.space.coordinates import CoordinateMap
from lab.tables.space.marginal import Marginal
from lab.tables.space.rounding import significant
from lab.tables.space.seasons import Seasons
from lab.tables.space.stored import Share, Stored, require
from lab.tables.stack import Stack, finite

LEAST_CANCELLED = 0.002  # the share of rows in which two steps must cancel, to count


class Coordinate(Stored, frozen=True):
    """One coordinate of part number `part`. `memory` is its scores' lag-one autocorrelation.

    It is drawn as minus the coordinate before it whenever their sum is within `cancels` of 0, as
    a bar's body undoes its gap on a day when the price is unchanged.
    """

    part: int
    law: Marginal
    memory: Share
    cancels: NonNegativeFloat = 0.0


class Normalising(CoordinateMap, frozen=True):
    """Each coordinate that varies is one model channel, with a standard normal marginal.

    `seasons` are the calendar's effects on those channels' means, if a model has asked for them.
    """

    kind: Literal["auto"] = "auto"
    coordinates: tuple[Coordinate, ...]
    seasons: Seasons = Seasons()

    @classmethod
    def fit(cls, analysis: Analysis, seasons: bool = False) -> Self:
        stack, plain = analysis.stack, CoordinateMap.of(analysis)
        columns, owners, summed = plain.training_coordinates(stack), plain.owners, plain.summed
        coordinates = [_coordinate(*pair, stack) for pair in zip(owners, columns, strict=True)]
        for c in range(1, len(columns)):
            is_rounded = plain.places[plain.parts[owners[c]].channel] is not None  # so they can tie
            if summed[c] and owners[c] == owners[c - 1] and not is_rounded:
                reach = _cancelling_reach(columns[c - 1], columns[c])
                coordinates[c] = coordinates[c].model_copy(update={"cancels": reach})
        draft = cls(**dict(plain), coordinates=tuple(coordinates))
        if not (seasons and analysis.table.calendar.is_dated):
            return draft
        rows = draft.encode(stack, np.random.default_rng(0))
        cycles = tuple(cycle for cycle in Seasons.fit(analysis.table, rows).cycles if cycle.effects)
        means = tuple(cycle.model_copy(update={"spreads": ()}) for cycle in cycles)
        return draft.model_copy(update={"seasons": Seasons(cycles=means)})

    @model_validator(mode="after")
    def _has_its_seasons_channels(self) -> Self:
        followers = (channel for cycle in self.seasons.cycles for channel in cycle.means)
        require(max(followers, default=0) < self.width, "a cycle names a channel that it lacks")
        return self

    def describe(self) -> list[str]:
        names = [self.names[self.parts[self.owners[c]].channel] for c in self.order]
        return [*super().describe(), *self.seasons.describe(names)]

    @property
    def order(self) -> list[int]:
        """The coordinate of each model channel. If none varies, the first stands in."""
        return [i for i, c in enumerate(self.coordinates) if not c.law.is_constant] or [0]

    def encode(self, stack: Stack, rng: np.random.Generator) -> np.ndarray:
        columns = self.to_coordinates(stack)
        firsts = np.flatnonzero((stack.step == 0) & np.roll(stack.follows, -1))
        donors = firsts + rng.integers(1, stack.lengths[stack.series[firsts]])
        for index, column in enumerate(columns if self.short else ()):
            # A first row has no change, and decoding ignores it. It borrows a later row's, so
            # that a series of T rows still makes a window of T.
            needy = np.isnan(column[firsts]) & np.isfinite(stack.values[firsts]).all(axis=1)
            columns[index] = column.copy()
            columns[index][firsts[needy]] = column[donors[needy]]
        order = self.order
        scores = [self.coordinates[c].law.to_scores(columns[c], rng) for c in order]
        encoded = np.stack(scores, axis=1, dtype=np.float32)
        encoded[np.isnan(np.delete(columns, order, axis=0)).any(axis=0)] = np.nan
        return encoded

    def decode(
        self, z: np.ndarray, rng: np.random.Generator, start: Mapping[int, float], times: np.ndarray
    ) -> np.ndarray:
        beginning, z = replace(self.draw_start(len(z), rng, start), times=times), z.copy()
        for index, first in self.first_coordinates(start).items():
            coordinate, scores = self.coordinates[index], self._scores(z)[index]
            self.check_start(index, first, coordinate.law.values[0], coordinate.law.values[-1])
            # Conditioning a Gaussian autoregression on its first value shifts it just so.
            wanted = coordinate.law.to_scores(np.full(len(z), first), rng)
            scores += np.outer(wanted - scores[:, 0], coordinate.memory ** np.arange(z.shape[1]))
        columns = self.from_model_space(z)
        for (before, column), own in zip(pairwise(columns), self.coordinates[1:], strict=True):
            np.copyto(column, -before, where=np.abs(before + column) < own.cancels)
        return self.to_values(columns, beginning, rng)

    def from_model_space(self, z: np.ndarray) -> list[np.ndarray]:
        pairs = zip(self.coordinates, self._scores(z), strict=True)
        return [coordinate.law.from_scores(scores) for coordinate, scores in pairs]

    def _scores(self, z: np.ndarray) -> list[np.ndarray]:
        """A view of `z` for each coordinate, or zeros for a constant one that it leaves out."""
        channels = dict(zip(self.order, np.moveaxis(z, -1, 0), strict=True))
        return [channels.get(c, np.zeros(z.shape[:2])) for c in range(len(self.coordinates))]


def _cancelling_reach(first: np.ndarray, second: np.ndarray) -> float:
    """The distance from 0 within which a smooth law has as many sums as are exactly 0."""
    sums = finite(np.abs(first + second))
    share = np.mean(sums <= 1e-9 * sums.mean()) if len(sums) else 0
    if not LEAST_CANCELLED < share < 0.25:
        return 0.0
    return significant(np.quantile(sums, 4 * share) / 4, 2)


def _coordinate(part: int, column: np.ndarray, stack: Stack) -> Coordinate:
    law = Marginal.fit(column, stack.series)
    scores = np.interp(column, law.values, law.scores).clip(-3, 3)
    changes = finite(stack.changes(scores))
    varies = len(changes) > 0 and np.nanvar(scores) > 1e-12
    memory = 1 - np.mean(changes**2) / (2 * np.nanvar(scores)) if varies else 0.0
    return Coordinate(part=part, law=law, memory=float(np.clip(memory, 0, 1)))
