"""The plain steps to model space: the paper's scaling to [0, 1], and none at all."""

from collections.abc import Mapping
from typing import Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, model_validator

from lab.errors import InputError
from lab.tables.space.stored import Stored, require
from lab.tables.space.support import MIN_HOLDERS, Support
from lab.tables.stack import Stack


class Ranges(Stored, frozen=True):
    """z = (x - low) / span. `lows` and `spans` are (ranges, channels).

    With `per_series`, each series is scaled over its own history, and each sampled path takes
    one of the stored ranges at random. These are averages over groups of similar series.
    """

    kind: Literal["minmax", "none"]
    lows: tuple[tuple[float, ...], ...]
    spans: tuple[tuple[NonNegativeFloat, ...], ...]
    per_series: bool = False

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        require(np.shape(self.lows) == np.shape(self.spans), "its lows and spans do not pair up")
        return self

    @classmethod
    def identity(cls, channels: int) -> Self:
        return cls(kind="none", lows=((0.0,) * channels,), spans=((1.0,) * channels,))

    @classmethod
    def fit(cls, stack: Stack, short: bool) -> Self:
        lows, spans = _own_ranges(stack)
        complete = np.isfinite(spans).all(axis=1) & spans.any(axis=1)
        per_series = not short and bool(complete.sum() > 1)
        if per_series:
            lows, spans = _group_means(lows[complete], spans[complete])
        else:
            ranges = np.array([_range(column, stack) for column in stack.values.T])
            lows, spans = ranges[None, :, 0], np.diff(ranges).T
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
        self, z: np.ndarray, rng: np.random.Generator, start: Mapping[int, float], times: np.ndarray
    ) -> np.ndarray:
        if start:
            raise InputError(f'Starting values need the scaling "auto", not "{self.kind}".')
        drawn = rng.integers(len(self.lows), size=(len(z), 1))
        return np.array(self.lows)[drawn] + np.array(self.spans)[drawn] * z

    def decode_after(
        self,
        z: np.ndarray,
        rng: np.random.Generator,
        stack: Stack,
        series: np.ndarray,
        times: np.ndarray,
    ) -> np.ndarray:
        return self.restore(z, stack, np.flatnonzero(stack.step == 0)[series])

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


def _group_means(lows: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean range of each group of at least five series of about the same size."""
    by_size = np.argsort(spans.argsort(axis=0).argsort(axis=0).sum(axis=1))
    groups = np.array_split(by_size, max(1, len(by_size) // MIN_HOLDERS))
    # With equal weights, the mean of evenly spaced values would be one of them.
    weights = np.random.default_rng(0).uniform(1, 2, len(by_size))
    means = [np.average([lows[g], spans[g]], axis=1, weights=weights[g]) for g in groups]
    return np.array(means)[:, 0], np.array(means)[:, 1]


def _range(column: np.ndarray, stack: Stack) -> tuple[float, float]:
    """The least and greatest value, each widened to a round number unless it recurs widely."""
    support = Support.of(column, stack.series)
    is_public = support.piles | (support.distinct == 0)
    least, most = support.distinct[[0, -1]]
    unit = 10 ** np.floor(np.log10(most - least or abs(most) or 1) - 1)
    return (
        least if is_public[0] else unit * (np.ceil(least / unit - 1e-6) - 1),
        most if is_public[-1] else unit * (np.floor(most / unit + 1e-6) + 1),
    )
