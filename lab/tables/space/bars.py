"""Price bars: their coordinates, and finding them and volumes among a table's channels."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import numpy as np

from lab.tables.space.part import BasePart, Paths, walk
from lab.tables.stack import Stack, log_if

_WORDS = {
    "open": "open opening first o eröffnung erster ouverture apertura abertura 开盘 开盘价",
    "high": "high highest max h hoch haut máximo máxima massimo 最高 最高价",
    "low": "low lowest min l tief bas mínimo mínima minimo 最低 最低价",
    "close": "close closing c last settle schluss schlusskurs clôture dernier cierre último "
    "fechamento chiusura 收盘 收盘价",
    "volume": "volume vol volumen volumeto volumefrom tickvol turnover umsatz 成交量",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
_FILLERS = {"price", "px", "prc", "trade"}
_ORDER = ("open", "high", "low", "close")


class Bars(BasePart, frozen=True):
    """Price bars, whose `channel` is the close, as the gap from the last close, the body and the
    two wicks. Any coordinates with non-negative wicks make a valid bar."""

    kind: Literal["bars"] = "bars"
    open: int
    high: int
    low: int
    log: bool

    @property
    def channels(self) -> tuple[int, ...]:
        return (self.open, self.high, self.low, self.channel)

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        if pinned:
            return stack.values[:, self.open]
        return stack.previous(stack.values[:, self.channel])

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        open_, high, low, close = log_if(self.log, stack.values[:, self.channels]).T
        upper, lower = high - np.maximum(open_, close), np.minimum(open_, close) - low
        gap = open_ - stack.previous(close)
        return [gap, close - open_, np.maximum(upper, 0), np.maximum(lower, 0)]

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        gap, body, upper, lower = coordinates
        steps = np.stack([gap, body], axis=-1).reshape(len(gap), -1)
        prices = walk(steps, origin, log=self.log, pinned=paths.pinned)
        open_, close = prices[:, 0::2], prices[:, 1::2]
        top, bottom = np.maximum(open_, close), np.minimum(open_, close)
        high = top * np.exp(upper) if self.log else top + upper
        low = bottom * np.exp(-lower) if self.log else bottom - lower
        paths.values[..., self.channels] = np.stack([open_, high, low, close], axis=-1)

    def describe(self, names: Sequence[str]) -> str:
        return f"price bars, as gap, body and wicks{' in logs' if self.log else ''}; always valid"


def _role(name: str) -> tuple[str | None, tuple[str, ...]]:
    """The role that a name suggests, and its other words: "BidOpen" gives ("open", ("bid",))."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    named = sorted((word for word in words if word in _ROLES), key=len)
    if not named:
        return ("price" if "price" in words else None), tuple(w for w in words if w not in _FILLERS)
    role = _ROLES[named[-1]]
    return role, tuple(w for w in words if w not in _FILLERS and _ROLES.get(w) != role)


def is_volume(name: str) -> bool:
    """Whether the name is that of a traded amount. "Vol" alone is as often a volatility."""
    return _role(name)[0] == "volume"


def valid_bars(prices: np.ndarray) -> np.ndarray:
    """Whether each (..., 4) open, high, low and close is a possible bar."""
    open_, high, low, close = np.moveaxis(prices, -1, 0)
    return (low <= np.minimum(open_, close)) & (np.maximum(open_, close) <= high)


def find_bars(names: Sequence[str], values: np.ndarray) -> list[Bars]:
    """Each set of four channels that are named as bars and mostly are bars.

    Where names say nothing, four neighbouring channels count if they behave as bars throughout.
    """
    groups: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for index, name in enumerate(names):
        role, others = _role(name)
        if role:
            groups[others].setdefault(role, index)
    found = []
    for roles in groups.values():
        if "price" in roles:
            roles.setdefault("close", roles["price"])
        if all(role in roles for role in _ORDER):
            found.append(_as_bars([roles[role] for role in _ORDER], values, named=True))
    if not found:
        runs = (list(range(first, first + 4)) for first in range(len(names) - 3))
        found = [next(filter(None, (_as_bars(run, values, named=False) for run in runs)), None)]
    return [bars for bars in found if bars]


def _as_bars(columns: list[int], values: np.ndarray, *, named: bool) -> Bars | None:
    prices = values[:, columns]
    prices = prices[np.isfinite(prices).all(axis=1)]
    if len(prices) < 3 or valid_bars(prices).mean() < (0.75 if named else 0.99):
        return None
    open_, high, low, close = prices.T
    if not named:
        gap, extent = np.median(np.abs(open_[1:] - close[:-1])), np.median(high - low)
        if gap >= 0.75 * np.median(np.abs(close - open_)) + 0.05 * extent:
            return None
    # A stray zero marks a missing price. Negative prices, as of yields, rule out logarithms.
    log = bool(low.min() >= 0 and np.mean(low == 0) < 0.02)
    return Bars(open=columns[0], high=columns[1], low=columns[2], channel=columns[3], log=log)
