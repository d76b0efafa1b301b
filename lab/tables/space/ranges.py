"""The plain steps to model space: the paper's scaling to [0, 1], and none at all."""

from collections.abc import Mapping
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from lab.errors import InputError
from lab.tables.stack import Stack


class Ranges(BaseModel, frozen=True):
    """z = (x - low) / span. `lows` and `spans` are (ranges, channels).

    With `per_series`, each series is scaled over its own history, and each sampled path takes
    the range of one series at random.
    """

    kind: Literal["minmax", "none"]
    lows: tuple[tuple[float, ...], ...]
    spans: tuple[tuple[float, ...], ...]
    per_series: bool = False

    @classmethod
    def identity(cls, channels: int) -> Self:
        return cls(kind="none", lows=((0.0,) * channels,), spans=((1.0,) * channels,))

    @classmethod
    def fit(cls, stack: Stack, short: bool) -> Self:
        lows, spans = _own_ranges(stack)
        complete = np.isfinite(spans).all(axis=1) & spans.any(axis=1)
        per_series = not short and bool(complete.sum() > 1)
        if per_series:
            lows, spans = lows[complete], spans[complete]
        else:
            lows = np.nanmin(stack.values, axis=0, keepdims=True)
            spans = np.nanmax(stack.values, axis=0, keepdims=True) - lows
        return cls(kind="minmax", lows=lows.tolist(), spans=spans.tolist(), per_series=per_series)

    @property
    def width(self) -> int:
        return len(self.lows[0])

    @property
    def changes(self) -> list[int]:
        return []

    def describe(self) -> list[str]:
        if self.kind == "none":
            return ["Channels are modelled as they are."]
        extent = "each series' history" if self.per_series else "all the data"
        return [f"Each channel is scaled to [0, 1] over {extent}."]

    def encode(self, stack: Stack, rng: np.random.Generator) -> np.ndarray:
        lows, spans = self._for_rows(stack, np.arange(len(stack.values)))
        return ((stack.values - lows) / np.where(spans == 0, 1, spans)).astype(np.float32)

    def decode(
        self, z: np.ndarray, rng: np.random.Generator, start: Mapping[int, float]
    ) -> np.ndarray:
        if start:
            raise InputError(f'Starting values need the scaling "auto", not "{self.kind}".')
        drawn = rng.integers(len(self.lows), size=(len(z), 1))
        return np.array(self.lows)[drawn] + np.array(self.spans)[drawn] * z

    def restore(self, z: np.ndarray, stack: Stack, starts: np.ndarray) -> np.ndarray:
        lows, spans = self._for_rows(stack, starts)
        return lows[:, None] + spans[:, None] * z

    def _for_rows(self, stack: Stack, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.per_series:
            return np.array(self.lows), np.array(self.spans)
        lows, spans = _own_ranges(stack)
        return lows[stack.series[rows]], spans[stack.series[rows]]


def _own_ranges(stack: Stack) -> tuple[np.ndarray, np.ndarray]:
    lows = stack.per_series(stack.values, "min")
    return lows, stack.per_series(stack.values, "max") - lows
