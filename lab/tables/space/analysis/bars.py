"""Finding price bars and volumes among a table's channels."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from lab.tables.reading.names import words
from lab.tables.space.parts.bars import valid_bars
from lab.tables.stack import Stack, finite

_WORDS = {
    "open": "open opening first o eröffnung erster ouverture apertura abertura 开盘 开盘价",
    "high": "high highest max h hoch haut máximo máxima massimo 最高 最高价",
    "low": "low lowest min l tief bas mínimo mínima minimo 最低 最低价",
    "close": "close closing c last settle schluss schlusskurs clôture dernier cierre último "
    "fechamento chiusura 收盘 收盘价",
    "volume": "volume vol volumen volumeto volumefrom tickvol turnover umsatz 成交量",
}
_ROLES = {word: role for role, text in _WORDS.items() for word in text.split()}
_FILLERS = {"price", "px", "prc", "trade"}
_ORDER = ("open", "high", "low", "close")


def _role(name: str) -> tuple[str | None, tuple[str, ...]]:
    """The role that a name suggests, and its other words: "BidOpen" gives ("open", ("bid",))."""
    own = words(name).split()
    named = sorted((word for word in own if word in _ROLES), key=len)
    if not named:
        return ("price" if "price" in own else None), tuple(w for w in own if w not in _FILLERS)
    role = _ROLES[named[-1]]
    return role, tuple(w for w in own if w not in _FILLERS and _ROLES.get(w) != role)


def is_volume(name: str) -> bool:
    """Whether the name is that of a traded amount. "Vol" alone is as often a volatility."""
    return _role(name)[0] == "volume"


def find_bars(names: Sequence[str], stack: Stack) -> list[list[int]]:
    """The open, high, low and close of each set of channels that is named as bars and mostly is.

    Where names say nothing, four neighbouring channels count if they behave as bars throughout.
    """
    groups: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for index, name in enumerate(names):
        role, others = _role(name)
        if role:
            groups[others].setdefault(role, index)
    named = []
    for roles in groups.values():
        if "price" in roles:
            roles.setdefault("close", roles["price"])
        if all(role in roles for role in _ORDER):
            named.append([roles[role] for role in _ORDER])
    if named:
        return [run for run in named if _share_valid(stack.values[:, run]) >= 0.75]
    runs = (list(range(first, first + 4)) for first in range(len(names) - 3))
    return [run for run in runs if _behave_as_bars(stack.values[:, run], stack)][:1]


def _share_valid(prices: np.ndarray) -> float:
    prices = prices[np.isfinite(prices).all(axis=1)]
    return valid_bars(prices).mean() if len(prices) >= 3 else 0.0


def _behave_as_bars(prices: np.ndarray, stack: Stack) -> bool:
    """Whether four channels are one path's first, highest, lowest and last values in each step.

    Being in order is not enough, as any four channels of different sizes are.
    """
    open_, high, low, close = prices.T
    gaps = open_ - stack.previous(close)
    if len(finite(gaps + high + low + close)) < 20 or _share_valid(prices) < 0.99:
        return False
    upper, lower = high - np.maximum(open_, close), np.minimum(open_, close) - low
    gap, body = np.nanquantile(np.abs([gaps, close - open_]), 0.75, axis=1)
    # A path often turns back near where it opened or closed, which leaves a short wick.
    has_short_wicks = np.nanquantile([upper, lower], 0.25, axis=1).max() < 0.5 * body
    moves = np.sign([stack.changes(column) for column in (high, low, open_ + close)])
    move_together = np.nanmean(moves[:2] * moves[2], axis=1).min() > 0.25
    return bool(gap < 0.85 * body and has_short_wicks and move_together)
