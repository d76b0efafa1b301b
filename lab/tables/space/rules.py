"""The rules that a table always keeps: bounds, grids, orderings, sums and running totals.

The report counts the rows of a sample that break them, and the model keeps them.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    model_validator,
)

from lab.tables.space.rounding import PRECISION, float_error
from lab.tables.space.stored import Share, Stored, require
from lab.tables.stack import Stack


class BaseRule(Stored, frozen=True):
    """A rule about `channel`. An honest sample may break it in a share `slack` of its rows, since
    a finite history cannot tell "never" from "rarely"."""

    channel: NonNegativeInt
    slack: Share = 0.0

    @property
    def channels(self) -> tuple[int, ...]:
        return (self.channel,)

    @property
    def is_news(self) -> bool:
        """Whether a user should be told, because it is not obvious and no part says it."""
        return False

    def describe(self, names: Sequence[str]) -> str:
        """A clause that is true of the data."""
        raise NotImplementedError

    def broken(self, stack: Stack) -> np.ndarray:
        """For each row, whether it breaks the rule. A missing cell breaks none."""
        raise NotImplementedError

    def enforce(self, values: np.ndarray, channel: int, tick: float | None) -> None:
        """Move one channel of (n, T, channels) `values`, by whole ticks, to where the rule holds.

        The channels not yet restored are NaN. Rules that a part keeps by itself do nothing.
        """


class Grid(BaseRule, frozen=True):
    """x is a multiple of `step`."""

    kind: Literal["grid"] = "grid"
    step: PositiveFloat

    @property
    def is_news(self) -> bool:
        return self.step != 1

    def describe(self, names: Sequence[str]) -> str:
        what = "a whole number" if self.step == 1 else f"a multiple of {self.step:.10g}"
        return f"{names[self.channel]} is {what}"

    def broken(self, stack: Stack) -> np.ndarray:
        ticks = stack.values[:, self.channel] / self.step
        return np.abs(ticks - ticks.round()) > 0.01 + float_error(ticks)


class Bound(BaseRule, frozen=True):
    """low <= x <= high. Either end may be open."""

    kind: Literal["bound"] = "bound"
    low: float | None = None
    high: float | None = None

    is_news: ClassVar = True

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        ends = [end for end in (self.low, self.high) if end is not None]
        require(bool(ends) and ends == sorted(ends), "its limits are missing or crossed")
        return self

    def describe(self, names: Sequence[str]) -> str:
        name = names[self.channel]
        if self.high is None:
            return f"{name} is never {f'below {self.low:g}' if self.low else 'negative'}"
        if self.low is None:
            return f"{name} never exceeds {self.high:g}"
        return f"{name} stays between {self.low:g} and {self.high:g}"

    def broken(self, stack: Stack) -> np.ndarray:
        column = stack.values[:, self.channel]
        return np.abs(column - np.clip(column, self.low, self.high)) > float_error(column)

    def enforce(self, values: np.ndarray, channel: int, tick: float | None) -> None:
        values[..., channel] = np.clip(values[..., channel], self.low, self.high)


class Order(BaseRule, frozen=True):
    """x <= the channel `upper`."""

    kind: Literal["order"] = "order"
    upper: int

    is_news: ClassVar = True

    @property
    def channels(self) -> tuple[int, ...]:
        return (self.channel, self.upper)

    def describe(self, names: Sequence[str]) -> str:
        return f"{names[self.channel]} never exceeds {names[self.upper]}"

    def broken(self, stack: Stack) -> np.ndarray:
        lower, upper = stack.values[:, self.channels].T
        return lower - upper > float_error(upper)

    def enforce(self, values: np.ndarray, channel: int, tick: float | None) -> None:
        sign, other = (1, self.channel) if channel == self.upper else (-1, self.upper)
        limit = sign * values[..., other]
        limit = np.ceil(limit / tick - PRECISION) * tick if tick else limit
        values[..., channel] = sign * np.fmax(sign * values[..., channel], limit)


class Sum(BaseRule, frozen=True):
    """x = constant + the channels `added` - those `subtracted`, within a rounding `tolerance`."""

    kind: Literal["sum"] = "sum"
    added: tuple[int, ...]
    subtracted: tuple[int, ...] = ()
    constant: float = 0.0
    tolerance: NonNegativeFloat = 0.0

    @property
    def channels(self) -> tuple[int, ...]:
        return (self.channel, *self.added, *self.subtracted)

    def solved_for(self, channel: int) -> "Sum":
        """The same equation, with this channel alone on its left."""
        own, other, sign = (self.channel, *self.subtracted), self.added, 1
        if channel in other:
            own, other, sign = other, own, -1
        rest = tuple(sorted(set(own) - {channel}))
        fields = {"added": tuple(sorted(other)), "subtracted": rest, "channel": channel}
        return self.model_copy(update={**fields, "constant": sign * self.constant + 0.0})

    def total(self, values: np.ndarray) -> np.ndarray:
        """The right side, from (..., channels) values."""
        added, subtracted = (values[..., list(s)].sum(-1) for s in (self.added, self.subtracted))
        return self.constant + added - subtracted

    def formula(self, names: Sequence[str]) -> str:
        terms = [f"+ {names[c]}" for c in self.added]
        if self.constant or not terms:
            terms.append(f"{'-' if self.constant < 0 else '+'} {abs(self.constant):.10g}")
        return " ".join(terms + [f"- {names[c]}" for c in self.subtracted]).removeprefix("+ ")

    def describe(self, names: Sequence[str]) -> str:
        return f"{names[self.channel]} = {self.formula(names)}"

    def broken(self, stack: Stack) -> np.ndarray:
        error = np.abs(stack.values[:, self.channel] - self.total(stack.values))
        return error > self.tolerance + float_error(stack.values[:, self.channels]).sum(1)


class Monotone(BaseRule, frozen=True):
    """x never falls, or if `sign` is -1, never rises."""

    kind: Literal["monotone"] = "monotone"
    sign: Literal[1, -1] = 1

    def describe(self, names: Sequence[str]) -> str:
        return f"{names[self.channel]} never {'falls' if self.sign > 0 else 'rises'}"

    def broken(self, stack: Stack) -> np.ndarray:
        return self.sign * stack.changes(stack.values[:, self.channel]) < 0


class Accumulates(BaseRule, frozen=True):
    """x[t] - x[t-1] is the channel `steps`, within a rounding `tolerance`."""

    kind: Literal["accumulates"] = "accumulates"
    steps: int
    tolerance: NonNegativeFloat = 0.0

    @property
    def channels(self) -> tuple[int, ...]:
        return (self.channel, self.steps)

    def describe(self, names: Sequence[str]) -> str:
        return f"{names[self.channel]} is the running total of {names[self.steps]}"

    def broken(self, stack: Stack) -> np.ndarray:
        total, steps = stack.values[:, self.channels].T
        return np.abs(stack.changes(total) - steps) > self.tolerance + float_error(total)


Rule = Annotated[Grid | Bound | Order | Sum | Monotone | Accumulates, Field(discriminator="kind")]
