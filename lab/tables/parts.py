"""The parts of the step to model space. Each turns some channels into coordinates, and back.

A part's `origins` give, for every row, the one number that a window beginning there needs beside
its coordinates: the price it moves from, or its series' usual volume. With `pinned`, a moving
channel's origin is its value in the window's first row, and otherwise in the row before.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field
from scipy.signal import lfilter

from lab.tables.marginal import Marginal
from lab.tables.stack import Stack, log_if

_MAX_LOG_MOVE = 40.0  # no path, however long, overflows


@dataclass(frozen=True)
class Paths:
    """Paths being decoded. Parts fill `values`, (n, T, channels), in turn."""

    values: np.ndarray
    first_step: np.ndarray
    pinned: bool
    rng: np.random.Generator


def _walk(
    steps: np.ndarray, origin: np.ndarray, *, log: bool, pinned: bool, pull: float = 0.0
) -> np.ndarray:
    """Solve x[t] = (1 - pull) x[t-1] + steps[t] from `origin`, in logs if asked."""
    steps, start = steps.copy(), log_if(log, origin)[:, None]
    steps -= pull * start
    if pinned:
        steps[:, 0] = 0
    moved = lfilter([1.0], [1.0, pull - 1.0], steps, axis=1)
    if log:
        return origin[:, None] * np.exp(np.clip(moved, -_MAX_LOG_MOVE, _MAX_LOG_MOVE))
    return start + moved


class _Part(BaseModel, frozen=True):
    channel: int

    @property
    def channels(self) -> tuple[int, ...]:
        return (self.channel,)

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        return stack.values[:, self.channel]

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        return []


class Fixed(_Part, frozen=True):
    """A channel that never changes within a series."""

    kind: Literal["fixed"] = "fixed"

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        paths.values[..., self.channel] = origin[:, None]

    def describe(self, names: Sequence[str]) -> str:
        return "constant within a series"


class Track(_Part, frozen=True):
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
            level = _walk(steps, origin, log=self.log, pinned=paths.pinned, pull=self.pull)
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


class Volume(_Part, frozen=True):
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


class Multiple(_Part, frozen=True):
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
            factor = np.clip(_walk(steps, origin, log=True, pinned=True), lowest, highest)
        paths.values[..., self.channel] = base * factor

    def describe(self, names: Sequence[str]) -> str:
        if self.limits == (1, 1):
            return f"a copy of {names[self.base]}"
        return f"a {'rarely changing' if self.jumps else 'fixed'} multiple of {names[self.base]}"


class Bars(_Part, frozen=True):
    """Price bars, whose `channel` is the close, as the gap from the last close, the body and the
    two wicks. Any coordinates with non-negative wicks make a valid bar."""

    kind: Literal["bars"] = "bars"
    open: int
    high: int
    low: int
    log: bool

    @property
    def channels(self) -> tuple[int, ...]:
        return (self.open, self.high, self.low, self.channel)

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        if pinned:
            return stack.values[:, self.open]
        return stack.previous(stack.values[:, self.channel])

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        open_, high, low, close = log_if(self.log, stack.values[:, self.channels]).T
        upper, lower = high - np.maximum(open_, close), np.minimum(open_, close) - low
        gap = open_ - stack.previous(close)
        return [gap, close - open_, np.maximum(upper, 0), np.maximum(lower, 0)]

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        gap, body, upper, lower = coordinates
        steps = np.stack([gap, body], axis=-1).reshape(len(gap), -1)
        prices = _walk(steps, origin, log=self.log, pinned=paths.pinned)
        open_, close = prices[:, 0::2], prices[:, 1::2]
        top, bottom = np.maximum(open_, close), np.minimum(open_, close)
        high = top * np.exp(upper) if self.log else top + upper
        low = bottom * np.exp(-lower) if self.log else bottom - lower
        paths.values[..., self.channels] = np.stack([open_, high, low, close], axis=-1)

    def describe(self, names: Sequence[str]) -> str:
        return f"price bars, as gap, body and wicks{' in logs' if self.log else ''}; always valid"


Part = Annotated[Fixed | Track | Volume | Multiple | Bars, Field(discriminator="kind")]
