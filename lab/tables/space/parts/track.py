"""Ordinary channels: a level or a walk, alone or as a spread from another channel."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt

from lab.errors import InputError
from lab.tables.space.marginal import Marginal
from lab.tables.space.parts.base import BasePart, Column, Paths, tied, walk
from lab.tables.space.stored import Share
from lab.tables.stack import Stack, log_if


class Track(BasePart, frozen=True):
    """A channel x, or with a `base` channel b its spread x - b, in logs if `log`.

    The coordinate is that level itself. If it `moves`, it is the change that the line
    `trend` * step - `pull` * (previous level) leaves unexplained. With a `power` p, x^p / p takes
    the place of x or its log, so that steps shrink less as the level falls, as a yield's do.
    """

    kind: Literal["track"] = "track"
    moves: bool = False
    non_negative: bool = False
    power: Share = 0.0
    pull: Share = 0.0
    trend: float = 0.0
    last_step: NonNegativeInt = 0

    @property
    def summed(self) -> tuple[bool, ...]:
        return (self.moves,)

    @property
    def has_origin(self) -> bool:
        return self.moves or self.base is None

    @property
    def is_level(self) -> bool:
        return not self.moves and self.base is None

    def level(self, stack: Stack) -> np.ndarray:
        own = stack.values[:, self.channel]
        if self.base is None:
            return own
        base = stack.values[:, self.base]
        return own / np.where(base > 0, base, np.nan) if self.log else own - base

    def unit(self, stack: Stack, channel: int) -> np.ndarray:
        unit, level = super().unit(stack, channel), self.level(stack)
        return unit / np.abs(level) ** (self.power if self.moves else self.log)

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        return super().origin_law(stack, short) if self.moves else Marginal.constant(0)

    def origin_for(self, value: float, name: str, base: np.ndarray | None) -> np.ndarray | float:
        origin = super().origin_for(value, name, base)
        if self.non_negative and value < 0:
            raise InputError(f"The starting value of {name!r} cannot be negative.")
        return origin

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        if not self.moves:
            return [self.level(stack)]
        own, power = self.level(stack), self.power
        level = own.clip(min=0) ** power / power if power else log_if(self.log, own)
        expected = self._drift(stack.step) - self.pull * stack.previous(level)
        return [tied(stack.changes(level) - expected)]

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        (level,) = coordinates
        if self.moves:
            steps = level + self._drift(paths.first_step[:, None] + np.arange(level.shape[1]))
            if power := self.power:
                level = walk(
                    power * steps, origin.clip(min=0) ** power, log=False, pinned=paths.pinned
                )
                level = np.abs(level) ** (1 / power)
            else:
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
        if self.power:
            return f"changes in its power {self.power:g}"
        text = "log returns" if self.log else "differences"
        return f"{text}, net of their drift" if self.pull or self.trend else text

    def scored(self, names: Sequence[str], stack: Stack, short: bool) -> list[Column]:
        name = names[self.channel]
        if self.base is not None:
            name = f"{name} {'/' if self.log else '−'} {names[self.base]}"
        if not self.moves:
            return [Column(name, "level", self)]
        if short:
            return [Column(name, "walk", self.model_copy(update={"moves": False}))]
        return [
            Column(
                f"{name} {'return' if self.log and not self.power else 'change'}", "return", self
            )
        ]

    def _drift(self, step: np.ndarray) -> np.ndarray:
        return self.trend * np.minimum(step, self.last_step)
