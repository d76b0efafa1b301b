"""The default step to model space: parts chosen from the data, then normal scores."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from lab.errors import InputError
from lab.tables.space.analysis import choose_parts
from lab.tables.space.bars import Bars, valid_bars
from lab.tables.space.behaviour import decimals
from lab.tables.space.marginal import Marginal
from lab.tables.space.origins import Origins, with_given
from lab.tables.space.part import Paths
from lab.tables.space.parts import Multiple, Part, Track
from lab.tables.stack import Stack, finite


class Coordinate(BaseModel, frozen=True):
    """One coordinate of part number `part`. `memory` is its scores' lag-one autocorrelation."""

    part: int
    law: Marginal
    memory: float


class Normalising(BaseModel, frozen=True):
    """Each coordinate that varies is one model channel, with a standard normal marginal."""

    kind: Literal["auto"] = "auto"
    names: tuple[str, ...]
    short: bool
    parts: tuple[Part, ...]
    coordinates: tuple[Coordinate, ...]
    origins: Origins
    places: tuple[int | None, ...]
    positive: tuple[bool, ...]
    repaired_bars: int

    @classmethod
    def fit(
        cls, stack: Stack, names: Sequence[str], short: bool, kinds: Mapping[str, str] | None
    ) -> Self:
        parts = choose_parts(stack, names, short, kinds)
        coordinates = [
            _coordinate(index, column, stack, names[part.channel])
            for index, part in enumerate(parts)
            for column in part.coordinates(stack)
        ]
        if all(coordinate.law.is_constant for coordinate in coordinates):
            raise InputError(
                "Every channel is constant or a straight line: there is nothing to learn."
            )
        places = [decimals(column) for column in stack.values.T]
        positive = np.nanmin(stack.values, axis=0) > 0
        repaired = 0
        for bars in (part for part in parts if isinstance(part, Bars)):
            prices = stack.values[:, bars.channels]
            repaired += np.sum(~valid_bars(prices) & np.isfinite(prices).all(axis=1))
            for channel in bars.channels:  # rounding all four alike keeps a bar valid
                places[channel], positive[channel] = decimals(prices), bars.log
        return cls(
            names=tuple(names),
            short=short,
            parts=tuple(parts),
            coordinates=tuple(coordinates),
            origins=Origins.fit(parts, stack, short),
            places=tuple(places),
            positive=positive.tolist(),
            repaired_bars=int(repaired),
        )

    @property
    def width(self) -> int:
        return sum(not coordinate.law.is_constant for coordinate in self.coordinates)

    @property
    def changes(self) -> list[int]:
        summed = []
        for index, part in enumerate(self.parts):
            # A bar's first two coordinates are its gap and its body.
            count = 2 if isinstance(part, Bars) else int(isinstance(part, Track) and part.moves)
            own = enumerate(c for c in self.coordinates if c.part == index)
            summed += [place < count for place, c in own if not c.law.is_constant]
        return np.flatnonzero(summed).tolist()

    def describe(self) -> list[str]:
        groups: dict[str, list[str]] = {}
        for index, part in enumerate(self.parts):
            text, law = part.describe(self.names), self.origins.laws[index]
            if law.is_constant and law.values[0] and not (isinstance(part, Multiple) or self.short):
                text += f" ({'from ' if hasattr(part, 'log') else ''}{law.values[0]:,.10g})"
            groups.setdefault(text, []).extend(self.names[c] for c in part.channels)
        lines = [f"{', '.join(names)}: {text}." for text, names in groups.items()]
        if self.short:
            lines.append("The series are short, so paths begin where the series do.")
        if self.repaired_bars:
            lines.append(
                f"Impossible bars, widened to cover open and close: {self.repaired_bars:,}."
            )
        return lines

    def encode(self, stack: Stack, rng: np.random.Generator) -> np.ndarray:
        columns = (column for part in self.parts for column in part.coordinates(stack))
        firsts = np.flatnonzero((stack.step == 0) & np.roll(stack.follows, -1))
        donors = firsts + rng.integers(1, stack.lengths[stack.series[firsts]])
        encoded, unknown = [], np.zeros(len(stack.values), bool)
        for coordinate, column in zip(self.coordinates, columns, strict=True):
            if self.short:
                # A first row has no change, and decoding ignores it. It borrows a later row's,
                # so that a series of T rows still makes a window of T.
                needy = np.isnan(column[firsts]) & np.isfinite(stack.values[firsts]).all(axis=1)
                column = column.copy()
                column[firsts[needy]] = column[donors[needy]]
            if coordinate.law.is_constant:
                unknown |= np.isnan(column)
            else:
                encoded.append(coordinate.law.to_scores(column, rng).astype(np.float32))
        return np.where(unknown[:, None], np.float32("nan"), np.stack(encoded, axis=1))

    def decode(
        self, z: np.ndarray, rng: np.random.Generator, start: Mapping[int, float]
    ) -> np.ndarray:
        drawn = self.origins.draw(len(z), rng)
        origins = with_given(drawn, self.parts, self.names, start)
        places = list(self.places)
        for part, usual, given in zip(self.parts, drawn, origins, strict=True):
            if getattr(part, "log", False) and np.any(given < usual / 5):
                # Prices rebased far below the data's own need more decimals than it had.
                extra = int(np.ceil(np.log10(np.max(usual / given))))
                places = [digits and digits + extra for digits in places]
        scores = self._scores(z)
        for index, coordinate in enumerate(self.coordinates):
            part = self.parts[coordinate.part]
            is_level = isinstance(part, Track) and not part.moves and part.base is None
            if is_level and part.channel in start:
                least, most = coordinate.law.values[0], coordinate.law.values[-1]
                if not least <= start[part.channel] <= most:
                    raise InputError(
                        f"{self.names[part.channel]!r} stays between {least:.4g} and {most:.4g}, "
                        f"so it cannot start at {start[part.channel]:g}."
                    )
                # Conditioning a Gaussian autoregression on its first value shifts it just so.
                wanted = coordinate.law.to_scores(np.full(len(z), start[part.channel]), rng)
                fading = coordinate.memory ** np.arange(z.shape[1])
                scores[index] = scores[index] + np.outer(wanted - scores[index][:, 0], fading)
        return self._values(scores, origins, np.zeros(len(z), int), places, rng)

    def restore(self, z: np.ndarray, stack: Stack, starts: np.ndarray) -> np.ndarray:
        origins = [part.origins(stack, self.short) for part in self.parts]
        at_starts, unused = [origin[starts] for origin in origins], np.random.default_rng(0)
        places = [decimals(column) for column in stack.values.T]
        places = [a if a == b else None for a, b in zip(places, self.places, strict=True)]
        for bars in (part for part in self.parts if isinstance(part, Bars)):
            for channel in bars.channels:
                places[channel] = decimals(stack.values[:, bars.channels])
        values = self._values(self._scores(z), at_starts, stack.step[starts], places, unused)
        for part, origin in zip(self.parts, origins, strict=True):
            if isinstance(part, Multiple):  # its factor is not modelled, so the real one is kept
                factor = origin[starts[:, None] + np.arange(z.shape[1])]
                values[..., part.channel] = values[..., part.base] * factor
        return values

    def _scores(self, z: np.ndarray) -> list[np.ndarray]:
        """One (n, T) array for each coordinate, including the constant ones that `z` leaves out."""
        channels, zeros = iter(np.moveaxis(z, -1, 0)), np.zeros(z.shape[:2])
        return [zeros if c.law.is_constant else next(channels) for c in self.coordinates]

    def _values(
        self,
        scores: list[np.ndarray],
        origins: list[np.ndarray],
        first_step: np.ndarray,
        places: Sequence[int | None],
        rng: np.random.Generator,
    ) -> np.ndarray:
        values = np.empty((*scores[0].shape, len(self.names)))
        paths = Paths(values, first_step, self.short, rng)
        for index, part in enumerate(self.parts):
            pairs = zip(self.coordinates, scores, strict=True)
            part.restore(
                [c.law.from_scores(s) for c, s in pairs if c.part == index], origins[index], paths
            )
            for channel in part.channels:
                if (digits := places[channel]) is not None:
                    least = round(10.0**-digits, digits) if self.positive[channel] else -np.inf
                    values[..., channel] = np.maximum(values[..., channel].round(digits), least)
        return values


def _coordinate(part: int, column: np.ndarray, stack: Stack, name: str) -> Coordinate:
    if not len(finite(column)):
        raise InputError(f"{name!r} has no two values in consecutive rows, so it shows no change.")
    law = Marginal.fit(column)
    scores = np.interp(column, law.values, law.scores).clip(-3, 3)
    changes = finite(stack.changes(scores))
    varies = len(changes) > 0 and np.nanvar(scores) > 1e-12
    memory = 1 - np.mean(changes**2) / (2 * np.nanvar(scores)) if varies else 0.0
    return Coordinate(part=part, law=law, memory=float(np.clip(memory, 0, 1)))
