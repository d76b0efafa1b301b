"""The channels that have a level of their own, and which of those are prices."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lab.tables.space.analysis.kinds import is_named_price
from lab.tables.space.parts import Part
from lab.tables.stack import Stack

_PRICE_RANGE = 1.3  # a positive walk that stays within a smaller ratio is taken for a measurement
# A ticker's quote, such as "aapl_close" or "Bid_IBM", but not "close_calls" or "days_to_close".
_QUOTE = r"(?i:(adj.?)?(close|bid|ask))"
_TICKER_QUOTE = re.compile(rf"\^?[A-Za-z\d]+[\W_]{_QUOTE}|{_QUOTE}[\W_][A-Z]+")


class Channel(NamedTuple):
    """A channel whose level is a matter of its own, unlike a volume or a multiple of another.

    A price may start anywhere. One that is not named so is only a guess from how it moves.
    """

    name: str
    column: int
    wanders: bool
    log: bool
    is_constant: bool
    is_price: bool
    is_named_price: bool


def channels_with_levels(
    names: Sequence[str], parts: Sequence[Part], stack: Stack
) -> Iterator[Channel]:
    by_column = {part.channel: part for part in parts}
    for column, part in by_column.items():
        leader = part
        while leader.base in by_column:
            leader = by_column[leader.base]
        values, name = stack.values[:, column], names[column]
        least, most, is_constant = np.nanmin(values), np.nanmax(values), part.kind == "fixed"
        is_linear = leader.is_level or (leader.wanders and leader.kind != "angle")
        has_level = is_linear if part.summed else is_constant
        if not has_level or least == most or (leader is not part and leader.log):
            continue
        log = part.wanders and part.log
        is_quote = part.kind == "bars" or bool(_TICKER_QUOTE.fullmatch(name))
        is_named = leader.is_walk and (is_quote or is_named_price(name))
        is_price = is_named or (leader.is_walk and log and most > _PRICE_RANGE * least)
        yield Channel(name, column, leader.wanders, log, is_constant, is_price, is_named)
