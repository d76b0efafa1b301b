"""Directions, in degrees or radians."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import PositiveFloat

from lab.tables.space.marginal import Marginal
from lab.tables.space.parts.base import BasePart, Breach, Column, Paths, tied, walk
from lab.tables.stack import Stack


class Angle(BasePart, frozen=True):
    """A direction, which wraps from `low` + `period` back to `low` and is a multiple of `tick`.

    The coordinate is the angle on from `cut`, its rarest direction. If it has none and `moves`
    slowly round the circle, it is the shortest turn from the row before. With `ends_high`, north
    is written 360 and never 0.
    """

    kind: Literal["angle"] = "angle"
    low: float
    period: PositiveFloat
    cut: float
    tick: PositiveFloat | None = None
    moves: bool = False
    ends_high: bool = False

    @property
    def summed(self) -> tuple[bool, ...]:
        return (self.moves,)

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        column, half = stack.values[:, self.channel], self.period / 2
        if self.moves:
            return [tied((stack.changes(column) + half) % self.period - half)]
        return [tied((column - self.cut) % self.period)]

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        if not self.moves:
            return Marginal.constant(0)
        return Marginal.fit(self.low + self.period * np.linspace(0, 1, 400))

    def first_coordinate(self, given: Mapping[int, float]) -> float | None:
        if self.moves or self.channel not in given:
            return None
        return float(np.float32((given[self.channel] - self.cut) % self.period))

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        angle = coordinates[0] + self.cut
        if self.moves:
            angle = walk(coordinates[0], origin, log=False, pinned=paths.pinned)
        if self.tick:  # rounding after the wrap could reach a full turn
            angle = (((angle - self.low) % self.period + self.low) / self.tick).round() * self.tick
        turn = np.round(angle - self.low, 9) % self.period
        turn[turn == 0] = self.period * self.ends_high
        paths.values[..., self.channel] = self.low + turn

    def apart(self, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        return (known - drawn + self.period / 2) % self.period - self.period / 2

    def fill(self, values: np.ndarray, drawn: np.ndarray, stack: Stack) -> None:
        super().fill(values, drawn, stack)
        values[:, self.channel] = (values[:, self.channel] - self.low) % self.period + self.low

    def describe(self, names: Sequence[str]) -> str:
        text = f"an angle that wraps at {self.low + self.period:.4g}"
        return f"{text}, as its turns" if self.moves else text

    def scored(self, names: Sequence[str], stack: Stack, short: bool) -> list[Column]:
        return [Column(names[self.channel], "level", self.model_copy(update={"moves": False}))]

    def breaches(self, raw: np.ndarray, real: np.ndarray, names: Sequence[str]) -> Iterator[Breach]:
        outside = np.abs((raw[..., self.channel] - self.low) / self.period - 0.5) > 0.501
        yield Breach(f"have a “{names[self.channel]}” past a full turn", outside)
