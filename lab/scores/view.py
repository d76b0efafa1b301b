"""What the scores look at: returns where the data wanders, levels where it does not.

The view is chosen from the real data alone, and shows nothing that a sample is free to choose:
neither the price that a path starts from nor the usual volume of its series.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from lab.errors import InputError
from lab.tables.space.analysis import choose_parts
from lab.tables.space.bars import Bars
from lab.tables.space.parts import Fixed, Multiple, Part, Track, Volume
from lab.tables.stack import Stack
from lab.tables.table import Table

# A "walk" wanders, but its level counts too: short series must begin where the real ones do.
Kind = Literal["return", "wick", "volume", "level", "walk"]
_VOLUME_FLOOR = 1e-3


@dataclass(frozen=True)
class Column:
    """One scored channel: coordinate number `index` of `part`."""

    name: str
    kind: Kind
    part: Part
    index: int = 0


@dataclass(frozen=True)
class View:
    """Maps (B, T, channels) windows in the data's units to (B, T or T - 1, columns)."""

    channels: tuple[str, ...]
    parts: tuple[Part, ...]
    columns: tuple[Column, ...]

    @classmethod
    def fit(cls, real: Table) -> Self:
        stack, short = real.stack_of(real.channels), real.short
        parts = choose_parts(stack, real.channels, short)
        columns = [column for part in parts for column in _columns(part, real, stack, short)]
        if not columns:
            raise InputError(
                "Every channel of the real data is constant: there is nothing to score."
            )
        return cls(real.channels, tuple(parts), tuple(columns))

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        count, length, _ = windows.shape
        series, step = np.divmod(np.arange(count * length), length)
        stack = Stack(windows.reshape(count * length, -1), series, step, step > 0)
        with np.errstate(all="ignore"):  # a poor sample may hold anything
            columns = [column.part.coordinates(stack)[column.index] for column in self.columns]
        viewed = np.stack(columns, axis=-1).reshape(count, length, -1)
        viewed = np.nan_to_num(viewed[:, 1:] if self.where("return") else viewed).clip(-1e30, 1e30)
        volumes = self.where("volume")
        viewed[..., volumes] = np.log(np.maximum(viewed[..., volumes], _VOLUME_FLOOR))
        return self.centred(viewed)

    def centred(self, viewed: np.ndarray) -> np.ndarray:
        """`viewed`, with each log volume taken about its own window's mean."""
        viewed, volumes = viewed.copy(), self.where("volume")
        viewed[..., volumes] -= viewed[..., volumes].mean(axis=1, keepdims=True)
        return viewed

    def where(self, *kinds: Kind) -> list[int]:
        return [index for index, column in enumerate(self.columns) if column.kind in kinds]

    def steady(self, viewed: np.ndarray) -> np.ndarray:
        """`viewed`, with each walk replaced by its changes."""
        if not (walks := self.where("walk")):
            return viewed
        steady = viewed[:, 1:].copy()
        steady[..., walks] = np.diff(viewed[..., walks], axis=1)
        return steady

    @property
    def price_names(self) -> list[str]:
        """The channels that `price_returns` are of."""
        moving = (self.columns[index] for index in self.where("return", "walk"))
        return [self.channels[column.part.channel] for column in moving if column.index == 0]

    def price_returns(self, viewed: np.ndarray) -> np.ndarray:
        """(B, T', prices): the close-to-close change of everything that wanders."""
        steady, returns = self.steady(viewed), []
        for index in self.where("return", "walk"):
            if not isinstance(self.columns[index].part, Bars):
                returns.append(steady[..., index])
            elif self.columns[index].index == 0:  # the gap, with the body beside it
                returns.append(steady[..., index] + steady[..., index + 1])
        return np.stack(returns, axis=-1) if returns else steady[..., :0]


def _columns(part: Part, real: Table, stack: Stack, short: bool) -> list[Column]:
    name, plain = real.channels[part.channel], Track(channel=part.channel)
    if isinstance(part, Bars):
        shapes: dict[str, Kind] = {
            "gap": "return",
            "body": "return",
            "upper wick": "wick",
            "lower wick": "wick",
        }
        owner = "" if name.lower() == "close" else f" ({name})"
        return [Column(key + owner, shapes[key], part, index) for index, key in enumerate(shapes)]
    if isinstance(part, Volume):
        return [Column(f"log {name}", "volume", part)]
    if isinstance(part, Multiple):
        return []
    if isinstance(part, Fixed):
        values = stack.values[:, part.channel]
        return [Column(name, "level", plain)] if np.nanmin(values) < np.nanmax(values) else []
    if part.base is not None:
        name = f"{name} {'/' if part.log else '−'} {real.channels[part.base]}"
    if not part.moves:
        return [Column(name, "level", part)]
    if short:
        return [Column(name, "walk", part.model_copy(update={"moves": False}))]
    return [Column(f"{name} {'return' if part.log else 'change'}", "return", part)]
