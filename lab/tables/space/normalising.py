"""A step to model space that turns each coordinate into normal scores."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, Self

import numpy as np

from lab.tables.space.analysis import Analysis
from lab.tables.space.coordinates import CoordinateMap
from lab.tables.space.marginal import Marginal
from lab.tables.space.stored import Share, Stored
from lab.tables.stack import Stack, finite


class Coordinate(Stored, frozen=True):
    """One coordinate of part number `part`. `memory` is its scores' lag-one autocorrelation."""

    part: int
    law: Marginal
    memory: Share


class Normalising(CoordinateMap, frozen=True):
    """Each coordinate that varies is one model channel, with a standard normal marginal."""

    kind: Literal["auto"] = "auto"
    coordinates: tuple[Coordinate, ...]

    @classmethod
    def fit(cls, analysis: Analysis) -> Self:
        stack, plain = analysis.stack, CoordinateMap.of(analysis)
        columns = zip(plain.owners, plain.training_coordinates(stack), strict=True)
        coordinates = tuple(_coordinate(owner, column, stack) for owner, column in columns)
        return cls(**dict(plain), coordinates=coordinates)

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
        return self.to_values(self.from_model_space(z), beginning, rng)

    def from_model_space(self, z: np.ndarray) -> list[np.ndarray]:
        pairs = zip(self.coordinates, self._scores(z), strict=True)
        return [coordinate.law.from_scores(scores) for coordinate, scores in pairs]

    def _scores(self, z: np.ndarray) -> list[np.ndarray]:
        """A view of `z` for each coordinate, or zeros for a constant one that it leaves out."""
        channels = dict(zip(self.order, np.moveaxis(z, -1, 0), strict=True))
        return [channels.get(c, np.zeros(z.shape[:2])) for c in range(len(self.coordinates))]


def _coordinate(part: int, column: np.ndarray, stack: Stack) -> Coordinate:
    law = Marginal.fit(column, stack.series)
    scores = np.interp(column, law.values, law.scores).clip(-3, 3)
    changes = finite(stack.changes(scores))
    varies = len(changes) > 0 and np.nanvar(scores) > 1e-12
    memory = 1 - np.mean(changes**2) / (2 * np.nanvar(scores)) if varies else 0.0
    return Coordinate(part=part, law=law, memory=float(np.clip(memory, 0, 1)))
