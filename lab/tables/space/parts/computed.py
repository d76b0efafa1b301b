"""Channels that a formula gives: sums, changes and functions of the time."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from lab.tables.space.clock import TimeFunction
from lab.tables.space.marginal import Marginal
from lab.tables.space.parts.base import BasePart, Paths
from lab.tables.space.rounding import decimals
from lab.tables.space.rules import Sum
from lab.tables.stack import Stack


class Computed(BasePart, frozen=True):
    """A channel that follows exactly from others or from the time, and so has no coordinate."""

    has_origin: ClassVar = False

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        return Marginal.constant(0)

    def rounding(self, stack: Stack) -> tuple[int | None, bool]:
        return decimals(stack.values[:, self.channel]), False


class Total(Computed, frozen=True):
    """The left side of a sum. If it is a `remainder`, the terms subtracted give way at zero."""

    kind: Literal["total"] = "total"
    rule: Sum
    remainder: bool = False

    @property
    def needs(self) -> tuple[int, ...]:
        return self.rule.channels[1:]

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        values = paths.values
        for channel in self.rule.subtracted if self.remainder else ():
            deficit = np.maximum(-self.rule.total(values), 0)
            values[..., channel] -= np.minimum(deficit, values[..., channel])
        total = self.rule.total(values)
        values[..., self.channel] = np.maximum(total, 0) if self.remainder else total

    def describe(self, names: Sequence[str]) -> str:
        return f"computed as {self.rule.formula(names)}"


class Change(Computed, frozen=True):
    """The change in the channel `of` since the row before. Its origin is that row's value."""

    kind: Literal["change"] = "change"
    of: int

    @property
    def needs(self) -> tuple[int, ...]:
        return (self.of,)

    def level(self, stack: Stack) -> np.ndarray:
        return stack.values[:, self.of] - stack.values[:, self.channel]

    def next_origins(self, stack: Stack) -> np.ndarray:
        return stack.values[:, self.of]

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        changes = np.diff(paths.values[..., self.of], prepend=origin[:, None])
        is_new = paths.first_step == 0  # no row comes before, so the first change is a later one's
        changes[is_new, 0] = changes[is_new, -1] if changes.shape[1] > 1 else 0
        paths.values[..., self.channel] = changes

    def describe(self, names: Sequence[str]) -> str:
        return f"computed as the change in {names[self.of]}"


class Dated(Computed, frozen=True):
    """A channel that restates the time."""

    kind: Literal["dated"] = "dated"
    function: TimeFunction

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        paths.values[..., self.channel] = 0 if paths.times is None else self.function(paths.times)

    def restore_unmodelled(self, values: np.ndarray, stack: Stack, rows: np.ndarray) -> None:
        values[..., self.channel] = stack.values[rows, self.channel]

    def describe(self, names: Sequence[str]) -> str:
        return self.function.describe()
