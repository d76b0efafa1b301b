"""Copies and multiples of another channel, such as an adjusted close."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from lab.tables.space.marginal import Marginal
from lab.tables.space.parts.base import BasePart, Breach, Paths, walk
from lab.tables.space.stored import Ascending, Share
from lab.tables.stack import Stack, log_if


class Multiple(BasePart, frozen=True):
    """A multiple of the channel `base`. It needs no coordinate.

    The factor may jump now and then, as an adjusted close does at a dividend. The jumps of its
    logarithm are drawn at the observed `rate`, and it stays within `limits`.
    """

    kind: Literal["multiple"] = "multiple"
    base: int
    limits: Ascending = Field(min_length=2, max_length=2)
    rate: Share = 0.0
    jumps: Marginal | None = None

    def level(self, stack: Stack) -> np.ndarray:
        own, base = stack.values[:, self.channel], stack.values[:, self.base]
        return np.divide(own, base, out=np.full(len(own), self.limits[0]), where=base != 0)

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        if self.limits[0] == self.limits[1]:
            return Marginal.constant(self.limits[0])
        if short:
            return super().origin_law(stack, short)
        factors = np.exp(log_if(True, self.level(stack)).round(3))
        return Marginal.fit(factors, stack.series)

    def origin_for(self, value: float, name: str, base: np.ndarray | None) -> np.ndarray | float:
        return value if base is None else value / base

    def base_for(self, value: np.ndarray, origin: np.ndarray) -> np.ndarray:
        return value / np.where(origin, origin, 1)

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        base, factor = paths.values[..., self.base], origin[:, None]
        if self.jumps is not None:
            sizes = self.jumps.from_scores(paths.rng.standard_normal(base.shape))
            steps = sizes * (paths.rng.random(base.shape) < self.rate)
            lowest, highest = np.minimum(factor, self.limits[0]), np.maximum(factor, self.limits[1])
            factor = np.clip(walk(steps, origin, log=True, pinned=True), lowest, highest)
        paths.values[..., self.channel] = base * factor

    def restore_unmodelled(self, values: np.ndarray, stack: Stack, rows: np.ndarray) -> None:
        values[..., self.channel] = values[..., self.base] * self.level(stack)[rows]

    def describe(self, names: Sequence[str]) -> str:
        if self.limits == (1, 1):
            return f"a copy of {names[self.base]}"
        return f"a {'rarely changing' if self.jumps else 'fixed'} multiple of {names[self.base]}"

    def describe_origin(self, origin: float) -> str:
        return ""

    def breaches(self, raw: np.ndarray, real: np.ndarray, names: Sequence[str]) -> Iterator[Breach]:
        factor = self.level(Stack.of_windows(raw)).reshape(raw.shape[:2])
        jumps = np.abs(np.diff(factor, prepend=factor[:, :1])) > 1e-3 * np.abs(factor)
        strays = (factor / self.limits[0] < 0.5) | (factor / self.limits[1] > 2)
        fault = f"break the tie of “{names[self.channel]}” to “{names[self.base]}”"
        yield Breach(fault, jumps | strays, 0.1)
