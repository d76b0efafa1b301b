"""The parts that carry a single channel into model space."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from lab.tables.space.bars import Bars
from lab.tables.space.marginal import Marginal
from lab.tables.space.part import BasePart, Paths, walk
from lab.tables.stack import Stack, log_if


class Fixed(BasePart, frozen=True):
    """A channel that never changes within a series."""

    kind: Literal["fixed"] = "fixed"

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        paths.values[..., self.channel] = origin[:, None]

    def describe(self, names: Sequence[str]) -> str:
        return "constant within a series"


class Track(BasePart, frozen=True):
    """A channel x, or with a `base` channel b its spread x - b, in logs if `log`.

    The coordinate is that level itself. If it `moves`, it is the change that the line
    `trend` * step - `pull` * (previous level) leaves unexplained.
    """

    kind: Literal["track"] = "track"
    moves: bool = False
    log: bool = False
    base: int | None = None
    non_negative: bool = False
    pull: float = 0.0
    trend: float = 0.0
    last_step: int = 0

    def level(self, stack: Stack) -> np.ndarray:
        own = stack.values[:, self.channel]
        if self.base is None:
            return own
        base = stack.values[:, self.base]
        return own / np.where(base > 0, base, np.nan) if self.log else own - base

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        level = self.level(stack)
        return stack.previous(level) if self.moves and not pinned else level

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        if not self.moves:
            return [self.level(stack)]
        level = log_if(self.log, self.level(stack))
        expected = self._drift(stack.step) - self.pull * stack.previous(level)
        # Through float32, equal changes that differ only by rounding become ties.
        return [(stack.changes(level) - expected).astype(np.float32).astype(np.float64)]

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        (level,) = coordinates
        if self.moves:
            steps = level + self._drift(paths.first_step[:, None] + np.arange(level.shape[1]))
            level = walk(steps, origin, log=self.log, pinned=paths.pinned, pull=self.pull)
        if self.base is not None:
            base = paths.values[..., self.base]
            level = level * base if self.log else level + base
        paths.values[..., self.channel] = np.abs(level) if self.non_negative else level

    def describe(self, names: Sequence[str]) -> str:
        if self.base is not None:
            relation = f"{'ratio to' if self.log else 'distance from'} {names[self.base]}"
            return f"changes in its {relation}" if self.moves else f"its {relation}"
        if not self.moves:
            return "levels"
        text = "log returns" if self.log else "differences"
        return f"{text}, net of their drift" if self.pull or self.trend else text

    def _drift(self, step: np.ndarray) -> np.ndarray:
        return self.trend * np.minimum(step, self.last_step)


class Volume(BasePart, frozen=True):
    """A traded amount, as a multiple of its series' geometric mean."""

    kind: Literal["volume"] = "volume"

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        means = stack.per_series(log_if(True, stack.values[:, self.channel]), "mean")
        return np.exp(np.nan_to_num(means))[stack.series]

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        return [stack.values[:, self.channel] / self.origins(stack, pinned=False)]

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        paths.values[..., self.channel] = coordinates[0] * origin[:, None]

    def describe(self, names: Sequence[str]) -> str:
        return "volume, relative to its series' usual level"


class Multiple(BasePart, frozen=True):
    """A multiple of the channel `base`. It needs no coordinate.

    The factor may jump now and then, as an adjusted close does at a dividend. The jumps of its
    logarithm are drawn at the observed `rate`, and it stays within the observed `limits`.
    """

    kind: Literal["multiple"] = "multiple"
    base: int
    limits: tuple[float, float]
    rate: float = 0.0
    jumps: Marginal | None = None

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        own, base = stack.values[:, self.channel], stack.values[:, self.base]
        return np.divide(own, base, out=np.full(len(own), self.limits[0]), where=base != 0)

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        base, factor = paths.values[..., self.base], origin[:, None]
        if self.jumps is not None:
            sizes = self.jumps.from_scores(paths.rng.standard_normal(base.shape))
            steps = sizes * (paths.rng.random(base.shape) < self.rate)
            lowest, highest = np.minimum(factor, self.limits[0]), np.maximum(factor, self.limits[1])
            factor = np.clip(walk(steps, origin, log=True, pinned=True), lowest, highest)
        paths.values[..., self.channel] = base * factor

    def describe(self, names: Sequence[str]) -> str:
        if self.limits == (1, 1):
            return f"a copy of {names[self.base]}"
        return f"a {'rarely changing' if self.jumps else 'fixed'} multiple of {names[self.base]}"


Part = Annotated[Fixed | Track | Volume | Multiple | Bars, Field(discriminator="kind")]
