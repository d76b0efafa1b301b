"""Traded amounts."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from lab.tables.space.marginal import Marginal
from lab.tables.space.parts.base import BasePart, Column, Paths
from lab.tables.space.rounding import significant
from lab.tables.stack import Stack, log_if


class Volume(BasePart, frozen=True):
    """A traded amount, as a multiple of its series' geometric mean."""

    kind: Literal["volume"] = "volume"

    summed: ClassVar = (False,)
    scales: ClassVar = True

    def level(self, stack: Stack) -> np.ndarray:
        column = stack.values[:, self.channel]
        means = stack.per_series(log_if(True, column), "mean")
        is_known = stack.per_series(column, "count") > 0
        return np.where(is_known, np.exp(np.nan_to_num(means)), np.nan)[stack.series]

    def unit(self, stack: Stack, channel: int) -> np.ndarray:
        return self.level(stack)

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        law = super().origin_law(stack, short)
        return law if short else Marginal.constant(significant(law.values[0], 2))

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        return [stack.values[:, self.channel] / self.level(stack)]

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        paths.values[..., self.channel] = coordinates[0] * origin[:, None]

    def describe(self, names: Sequence[str]) -> str:
        return "volume, relative to its series' usual level"

    def scored(self, names: Sequence[str], stack: Stack, short: bool) -> list[Column]:
        return [Column(f"log {names[self.channel]}", "volume", self)]
