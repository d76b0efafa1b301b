"""Where sampled paths begin: one origin for each part, typical, drawn or given by the user."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from lab.errors import InputError
from lab.tables.space.bars import Bars
from lab.tables.space.marginal import Marginal, significant
from lab.tables.space.parts import Fixed, Multiple, Part, Track, Volume
from lab.tables.stack import Stack, finite

_RECENT_ROWS = 20
_TIE = 5


class Origins(BaseModel, frozen=True):
    """A law for each part's origin. `mixing` @ standard normal noise gives their joint scores."""

    laws: tuple[Marginal, ...]
    mixing: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def fit(cls, parts: Sequence[Part], stack: Stack, short: bool) -> Self:
        samples = [_sample(part, stack, short) for part in parts]
        laws = tuple(Marginal.fit(sample) for sample in samples)
        if not short:
            return cls(laws=laws)
        rng, count = np.random.default_rng(0), len(stack.lengths)
        scores = np.nan_to_num(
            [
                law.to_scores(np.resize(sample, count), rng)
                for law, sample in zip(laws, samples, strict=True)
            ]
        )
        scores /= np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1e-12)
        mixing = np.linalg.cholesky(scores @ scores.T + 1e-9 * np.eye(len(laws)))
        return cls(laws=laws, mixing=mixing.tolist())

    def draw(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        scores = rng.standard_normal((len(self.laws), count))
        if self.mixing:
            scores = np.array(self.mixing) @ scores
        return [law.from_scores(row) for law, row in zip(self.laws, scores, strict=True)]


def _sample(part: Part, stack: Stack, short: bool) -> np.ndarray:
    """Values whose law the part's origin follows."""
    if isinstance(part, Track) and not part.moves:
        return np.zeros(1)
    if isinstance(part, Multiple) and part.limits[0] == part.limits[1]:
        return np.array(part.limits)
    origins = part.origins(stack, pinned=True)
    if short:
        return stack.per_series(origins, "first")
    if isinstance(part, Fixed):  # repeated, each series' constant is a tie, and comes back exactly
        return np.tile(stack.per_series(origins, "first"), _TIE)
    if isinstance(part, Multiple):
        return np.clip(np.exp(np.log(origins[origins > 0]).round(3)), *part.limits)
    # Histories go on from about where they ended, without giving away a row.
    recent = [
        np.median(rows[-_RECENT_ROWS:]) for rows in map(finite, stack.split(origins)) if rows.size
    ]
    return np.array([significant(np.median(recent), 2 if isinstance(part, Volume) else 3)])


def with_given(
    origins: list[np.ndarray],
    parts: Sequence[Part],
    names: Sequence[str],
    start: Mapping[int, float],
) -> list[np.ndarray]:
    """`origins`, with those replaced that `start` sets. It maps channel numbers to values."""
    origins = list(origins)
    levels: dict[int, np.ndarray] = {}
    for index, part in enumerate(parts):
        # The close sets a bar's level; failing that, whichever of its prices is given.
        channel = next((c for c in (part.channel, *part.channels) if c in start), None)
        base = getattr(part, "base", None)
        if channel is not None:
            value = np.full_like(origins[index], start[channel])
            is_ratio = isinstance(part, Multiple) or getattr(part, "log", False)
            must_be_positive = isinstance(part, Volume) or getattr(part, "log", False)
            if must_be_positive and start[channel] <= 0:
                raise InputError(f"The starting value of {names[channel]!r} must be positive.")
            if getattr(part, "non_negative", False) and start[channel] < 0:
                raise InputError(f"The starting value of {names[channel]!r} cannot be negative.")
            if base is None:
                origins[index] = value
            elif base in levels and (isinstance(part, Multiple) or getattr(part, "moves", False)):
                origins[index] = value / levels[base] if is_ratio else value - levels[base]
            elif base not in start:
                raise InputError(
                    f"{names[channel]!r} follows {names[base]!r}: give the starting value of that."
                )
        if isinstance(part, Bars) or (isinstance(part, Track) and part.moves):
            levels[part.channel] = origins[index]
    return origins
