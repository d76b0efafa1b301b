"""Open, high, low and close."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from lab.tables.space.parts.base import BasePart, Breach, Column, Paths, walk
from lab.tables.space.rounding import decimals
from lab.tables.space.stored import Share
from lab.tables.stack import Stack, log_if


def valid_bars(prices: np.ndarray) -> np.ndarray:
    """Whether each (..., 4) open, high, low and close is a possible bar."""
    open_, high, low, close = np.moveaxis(prices, -1, 0)
    return (low <= np.minimum(open_, close)) & (np.maximum(open_, close) <= high)


class Bars(BasePart, frozen=True):
    """Price bars, whose `channel` is the close, as the gap from the last close, the body and the
    two wicks. Any coordinates with non-negative wicks make a valid bar.

    The close of a volatility index returns to a `centre` (in logs if `log`). Its body is then net
    of -`pull` * (last close - `centre`).
    """

    kind: Literal["bars"] = "bars"
    open: int
    high: int
    low: int
    pull: Share = 0.0
    centre: float = 0.0

    summed: ClassVar = (True, True, False, False)

    @property
    def channels(self) -> tuple[int, ...]:
        return (self.open, self.high, self.low, self.channel)

    @property
    def drawn(self) -> tuple[int, ...]:
        return (self.open, self.channel, self.high, self.low)

    def unit(self, stack: Stack, channel: int) -> np.ndarray:
        return super().unit(stack, channel) * (-1 if channel == self.low else 1)

    def next_origins(self, stack: Stack) -> np.ndarray:
        """The close, or in a series that has none, the middle of the other prices."""
        closes = stack.values[:, self.channel].copy()
        lacks = stack.per_series(closes, "count")[stack.series] == 0
        closes[lacks] = pd.DataFrame(stack.values[lacks][:, self.channels]).median(axis=1)
        return closes

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        return stack.values[:, self.open] if pinned else super().origins(stack, pinned)

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        open_, high, low, close = log_if(self.log, stack.values[:, self.channels]).T
        upper, lower = high - np.maximum(open_, close), np.minimum(open_, close) - low
        gap = open_ - stack.previous(close)
        body = close - open_
        if self.pull:
            body += self.pull * (stack.previous(close) - self.centre)
        return [gap, body, np.maximum(upper, 0), np.maximum(lower, 0)]

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        gap, body, upper, lower = coordinates
        if self.pull:
            first = log_if(self.log, origin) - self.centre
            away = walk(gap + body, first, log=False, pinned=False, pull=self.pull)
            body = np.diff(away, prepend=first[:, None]) - gap
        steps = np.stack([gap, body], axis=-1).reshape(len(gap), -1)
        prices = walk(steps, origin, log=self.log, pinned=paths.pinned)
        open_, close = prices[:, 0::2], prices[:, 1::2]
        top, bottom = np.maximum(open_, close), np.minimum(open_, close)
        high = top * np.exp(upper) if self.log else top + upper
        low = bottom * np.exp(-lower) if self.log else bottom - lower
        paths.values[..., self.channels] = np.stack([open_, high, low, close], axis=-1)

    def fill(self, values: np.ndarray, drawn: np.ndarray, stack: Stack) -> None:
        """Keep each bar valid, by moving only the prices that were missing."""
        real = values[:, self.channels]
        super().fill(values, drawn, stack)
        prices = values[:, self.channels]
        ends = np.fmax(np.fmin(prices[:, [0, 3]], real[:, [1]]), real[:, [2]])
        prices[:, [0, 3]] = np.where(np.isnan(real[:, [0, 3]]), ends, real[:, [0, 3]])
        others = np.column_stack([prices[:, [0, 3]], real[:, 1:3]])
        prices[:, 1] = np.fmax(prices[:, 1], np.nanmax(others, axis=1))
        prices[:, 2] = np.fmin(prices[:, 2], np.nanmin(others, axis=1))
        values[:, self.channels] = np.where(np.isnan(real), prices, real)

    def faults(self, stack: Stack, names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        yield from super().faults(stack, names)
        prices = stack.values[:, self.channels]
        is_outside = (prices > prices[:, [1]]) | (prices < prices[:, [2]])
        yield f"a bar lies between {names[self.low]} and {names[self.high]}", is_outside.sum(1) > 0

    def rounding(self, stack: Stack) -> tuple[int | None, bool]:
        # Rounding all four prices alike keeps a bar valid.
        return decimals(stack.values[:, self.channels]), self.log

    def repaired_rows(self, stack: Stack) -> int:
        prices = stack.values[:, self.channels]
        return int(np.sum(~valid_bars(prices) & np.isfinite(prices).all(axis=1)))

    def describe(self, names: Sequence[str]) -> str:
        text = f"price bars, as gap, body and wicks{' in logs' if self.log else ''}; always valid"
        centre = np.exp(self.centre) if self.log else self.centre
        return f"{text}, and returning to about {centre:.3g}" if self.pull else text

    def scored(self, names: Sequence[str], stack: Stack, short: bool) -> list[Column]:
        owner = "" if names[self.channel].lower() == "close" else f" ({names[self.channel]})"
        plain = self.model_copy(update={"pull": 0.0})
        return [
            Column(shape + owner, "return" if self.summed[position] else "wick", plain, position)
            for position, shape in enumerate(("gap", "body", "upper wick", "lower wick"))
        ]

    def breaches(self, raw: np.ndarray, real: np.ndarray, names: Sequence[str]) -> Iterator[Breach]:
        prices = raw[..., self.channels]
        impossible = ~valid_bars(prices) | (self.log & (prices.min(axis=-1) <= 0))
        yield Breach("are impossible price bars", impossible)
