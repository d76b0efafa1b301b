"""Channels that keep to one side of another, as a dew point does of the temperature."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np

from lab.tables.space.marginal import Marginal
from lab.tables.space.parts.base import BasePart, Column, Paths, tied
from lab.tables.space.parts.track import Track
from lab.tables.space.rounding import significant
from lab.tables.stack import Stack


class Gap(BasePart, frozen=True):
    """A channel that stays above the channel `base`, or with `sign` -1 below it.

    The coordinate is the distance between them, so any value that is not negative keeps the order.
    """

    kind: Literal["gap"] = "gap"
    base: int
    sign: Literal[1, -1]

    has_origin: ClassVar = False
    summed: ClassVar = (False,)

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        own, base = stack.values[:, self.channel], stack.values[:, self.base]
        return [tied(np.maximum(self.sign * (own - base), 0))]

    def unit(self, stack: Stack, channel: int) -> np.ndarray:
        return np.full(len(stack.values), float(self.sign))

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        """No origin is needed. The usual gap places the base, if only this channel is given."""
        return Marginal.constant(significant(np.nanmean(self.coordinates(stack)), 2))

    def first_coordinate(self, given: Mapping[int, float]) -> float | None:
        if self.channel not in given:
            return None
        return float(np.float32(self.sign * (given[self.channel] - given[self.base])))

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        gap = np.maximum(coordinates[0], 0)
        paths.values[..., self.channel] = paths.values[..., self.base] + self.sign * gap

    def describe(self, names: Sequence[str]) -> str:
        return f"its distance {'above' if self.sign > 0 else 'below'} {names[self.base]}"

    def describe_origin(self, origin: float) -> str:
        return ""

    def scored(self, names: Sequence[str], stack: Stack, short: bool) -> list[Column]:
        return Track(channel=self.channel).scored(names, stack, short)
