"""What the scores look at: returns where the data wanders, levels where it does not.

The view is chosen from the real data alone, and shows nothing that a sample is free to choose:
neither the price that a path starts from nor the usual volume of its series.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lab.tables.space.analysis import Analysis
from lab.tables.space.parts import Part
from lab.tables.space.parts.base import Column, Kind
from lab.tables.stack import Stack
from lab.tables.table import Table

_VOLUME_FLOOR = 1e-3


@dataclass(frozen=True)
class View:
    """Maps (B, T, channels) windows in the data's units to (B, T or T - 1, columns)."""

    channels: tuple[str, ...]
    parts: tuple[Part, ...]
    columns: tuple[Column, ...]

    @classmethod
    def fit(cls, real: Table | Analysis) -> Self:
        analysis = real if isinstance(real, Analysis) else Analysis(real)
        return cls(analysis.table.channels, analysis.parts, analysis.columns)

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        count, length, _ = windows.shape
        stack = Stack.of_windows(windows)
        with np.errstate(all="ignore"):  # a poor sample may hold anything
            columns = [column.part.coordinates(stack)[column.position] for column in self.columns]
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
    def prices(self) -> list[int]:
        """The first column of everything that wanders."""
        return [at for at in self.where("return", "walk") if self.columns[at].position == 0]

    @property
    def price_names(self) -> list[str]:
        """The channels that `price_returns` are of."""
        return [self.channels[self.columns[index].part.channel] for index in self.prices]

    def price_returns(self, viewed: np.ndarray) -> np.ndarray:
        """(B, T', prices): the close-to-close change of everything that wanders."""
        steady, returns = self.steady(viewed), []
        for index in self.prices:  # a bar's gap has its body beside it
            count = max(1, sum(self.columns[index].part.summed))
            returns.append(steady[..., index : index + count].sum(axis=-1))
        return np.stack(returns, axis=-1) if returns else steady[..., :0]
