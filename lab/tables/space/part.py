"""A part of the step to model space. It turns some channels into coordinates, and back.

A part's `origins` give, for every row, the one number that a window beginning there needs beside
its coordinates: the price it moves from, or its series' usual volume. With `pinned`, a moving
channel's origin is its value in the window's first row, and otherwise in the row before.
"""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel
from scipy.signal import lfilter

from lab.tables.stack import Stack, log_if

_MAX_LOG_MOVE = 40.0  # no path, however long, overflows


@dataclass(frozen=True)
class Paths:
    """Paths being decoded. Parts fill `values`, (n, T, channels), in turn."""

    values: np.ndarray
    first_step: np.ndarray
    pinned: bool
    rng: np.random.Generator


def walk(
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


class BasePart(BaseModel, frozen=True):
    channel: int

    @property
    def channels(self) -> tuple[int, ...]:
        return (self.channel,)

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        return stack.values[:, self.channel]

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        return []
