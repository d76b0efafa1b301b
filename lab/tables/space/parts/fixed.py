"""Constants, such as a patient's age."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from lab.tables.space.marginal import Marginal
from lab.tables.space.parts.base import BasePart, Breach, Column, Paths
from lab.tables.space.parts.track import Track
from lab.tables.space.support import Support
from lab.tables.stack import Stack


class Fixed(BasePart, frozen=True):
    """A channel that never changes within a series."""

    kind: Literal["fixed"] = "fixed"

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        return Marginal.of_constants(stack.per_series(stack.values[:, self.channel], "first"))

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        paths.values[..., self.channel] = origin[:, None]

    def describe(self, names: Sequence[str]) -> str:
        return "constant within a series"

    def scored(self, names: Sequence[str], stack: Stack, short: bool) -> list[Column]:
        # Private values must not come back, so a sample is not expected to match them.
        support = Support.of(stack.values[:, self.channel], stack.series)
        is_scored = len(support.distinct) > 1 and support.shared.all()
        return [Column(names[self.channel], "level", Track(channel=self.channel))] * int(is_scored)

    def breaches(self, raw: np.ndarray, real: np.ndarray, names: Sequence[str]) -> Iterator[Breach]:
        own, constants = raw[..., self.channel], real[..., self.channel]
        usual = own[:, :1] if np.ptp(constants) else constants.min()
        changed = ~np.isclose(own, usual, rtol=1e-6, atol=0)
        yield Breach(f"change the constant “{names[self.channel]}”", changed)
