"""The map between a table and the coordinates of its parts, and where sampled paths begin."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, model_validator

from lab.errors import InputError
from lab.tables.space.analysis import Analysis, describe
from lab.tables.space.marginal import Marginal
from lab.tables.space.parts import Gap, Part
from lab.tables.space.parts.base import Paths
from lab.tables.space.rules import Grid, Rule, Sum
from lab.tables.space.stored import Stored, require
from lab.tables.stack import Stack


@dataclass(frozen=True)
class Start:
    """How n paths begin. `origins` is (parts, n), `step` counts each path's first row from the
    start of its series, and `places` gives the decimal places of each channel.

    `times` are the rows' stamps, (T,) or (n, T). Columns that restate the time are 0 without them.
    """

    origins: np.ndarray
    step: np.ndarray
    pinned: bool
    places: Sequence[int | None]
    times: np.ndarray | None = None


class Origins(Stored, frozen=True):
    """A law for each part's origin. `mixing` @ standard normal noise gives their joint scores."""

    laws: tuple[Marginal, ...]
    mixing: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def fit(cls, parts: Sequence[Part], stack: Stack, short: bool) -> Self:
        laws = tuple(part.origin_law(stack, short) for part in parts)
        if not short:
            return cls(laws=laws)
        rng = np.random.default_rng(0)
        firsts = (stack.per_series(part.origins(stack, pinned=True), "first") for part in parts)
        scores = np.nan_to_num([law.to_scores(x, rng) for law, x in zip(laws, firsts, strict=True)])
        scores /= np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1e-12)
        mixing = np.linalg.cholesky(scores @ scores.T + 1e-9 * np.eye(len(laws)))
        return cls(laws=laws, mixing=mixing.tolist())

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(parts, count) origins."""
        scores = rng.standard_normal((len(self.laws), count))
        if self.mixing:
            scores = np.array(self.mixing) @ scores
        return np.array([law.from_scores(row) for law, row in zip(self.laws, scores, strict=True)])


class CoordinateMap(Stored, frozen=True):
    """Turns a table's channels into coordinates in the data's own units, and back.

    A subclass adds the warp that makes these coordinates easy for a model to learn. If no part has
    a coordinate, as in a constant table, there is an idle one, which is always 0.
    """

    names: tuple[str, ...]
    short: bool
    parts: tuple[Part, ...]
    origins: Origins
    places: tuple[NonNegativeInt | None, ...]
    positive: tuple[bool, ...]
    repaired_bars: int
    rules: tuple[Rule, ...] = ()

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        channels, restored = list(range(len(self.names))), list[int]()
        for part in self.parts:
            require({*part.needs} <= {*restored}, "a part needs a channel that is not yet there")
            restored += part.channels
        require(sorted(restored) == channels, "its parts do not cover each channel once")
        ruled = {channel for rule in self.rules for channel in rule.channels}
        require(ruled <= {*channels}, "a rule is about a channel that it lacks")
        return self

    @staticmethod
    def of(analysis: Analysis) -> "CoordinateMap":
        parts, stack, table = analysis.parts, analysis.stack, analysis.table
        places, positive = _rounding(parts, stack)
        return CoordinateMap(
            names=table.channels,
            short=table.short,
            parts=parts,
            origins=Origins.fit(parts, stack, table.short),
            places=places,
            positive=positive,
            repaired_bars=sum(part.repaired_rows(stack) for part in parts),
            rules=analysis.rules,
        )

    @property
    def owners(self) -> list[int]:
        """For each coordinate, the number of its part."""
        return [index for index, part in enumerate(self.parts) for _ in part.summed] or [0]

    @property
    def summed(self) -> list[bool]:
        """For each coordinate, whether it is a change that is summed over time."""
        return [flag for part in self.parts for flag in part.summed] or [False]

    @property
    def walks(self) -> list[bool]:
        """For each coordinate, whether it is the step of a walk, such as a return."""
        pairs = zip(self.owners, self.summed, strict=True)
        return [is_summed and self.parts[owner].is_walk for owner, is_summed in pairs]

    @property
    def wandering(self) -> np.ndarray:
        """For each channel, whether it is a sum of steps, or is built on one."""
        flags = np.zeros(len(self.names), bool)
        for part in self.parts:
            flags[[*part.channels]] = part.wanders or flags[[*part.needs]].any()
        return flags

    @property
    def order(self) -> list[int]:
        """The coordinate of each model channel. A subclass defines it."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        return len(self.order)

    @property
    def changes(self) -> list[int]:
        return np.flatnonzero(np.array(self.summed)[self.order]).tolist()

    def describe(self) -> list[str]:
        origins = [
            part.describe_origin(law.values[0]) if law.is_constant and not self.short else ""
            for part, law in zip(self.parts, self.origins.laws, strict=True)
        ]
        lines = describe(self.names, self.parts, self.rules, origins)
        if self.short:
            lines.append("The series are short, so paths begin where the series do.")
        if self.repaired_bars:
            lines.append(
                f"Impossible bars, widened to cover open and close: {self.repaired_bars:,}."
            )
        return lines

    def to_coordinates(self, stack: Stack) -> list[np.ndarray]:
        """A (rows,) array for each coordinate, with NaN where a cell that it needs is missing."""
        columns = [column for part in self.parts for column in part.coordinates(stack)]
        return columns or [np.zeros(len(stack.values))]

    def training_coordinates(self, stack: Stack) -> list[np.ndarray]:
        """The coordinates of training data, each of which must be known in some row."""
        columns = self.to_coordinates(stack)
        for owner, column in zip(self.owners, columns, strict=True):
            if np.isnan(column).all():
                name = self.names[self.parts[owner].channel]
                raise InputError(
                    f"{name!r} has no two values in consecutive rows, so it shows no change."
                )
        return columns

    def from_model_space(self, z: np.ndarray) -> list[np.ndarray]:
        """An (n, T) array for each coordinate, from (n, T, width). A subclass defines it."""
        raise NotImplementedError

    def restore(self, z: np.ndarray, stack: Stack, starts: np.ndarray) -> np.ndarray:
        """Decode each z[i] from the levels of the real window that begins at starts[i]."""
        unused = np.random.default_rng(0)
        values = self.to_values(self.from_model_space(z), self.start_at(stack, starts), unused)
        for part in self.parts:
            part.restore_unmodelled(values, stack, starts[:, None] + np.arange(z.shape[1]))
        return values

    def decode_after(
        self,
        z: np.ndarray,
        rng: np.random.Generator,
        stack: Stack,
        series: np.ndarray,
        times: np.ndarray,
    ) -> np.ndarray:
        """Decode each z[i] as the rows that follow the series series[i] of `stack`, at times[i]."""
        start = replace(self.start_after(stack, series), times=times)
        return self.to_values(self.from_model_space(z), start, rng)

    def to_values(
        self, coordinates: Sequence[np.ndarray], start: Start, rng: np.random.Generator
    ) -> np.ndarray:
        """(n, T, channels) that keep the data's rounding and rules, from (n, T) coordinates."""
        values = np.full((*coordinates[0].shape, len(self.names)), np.nan)
        paths = Paths(values, start.step, start.pinned, rng, start.times)
        remaining = iter(coordinates)
        for part, origin in zip(self.parts, start.origins, strict=True):
            part.restore(list(islice(remaining, len(part.summed))), origin, paths)
            for channel in part.channels:
                self._settle(values, channel, start.places[channel], is_free=bool(part.summed))
        for channel in {channel for part in self.parts for channel in part.needs}:
            if (digits := start.places[channel]) is not None:  # a remainder may have moved it
                values[..., channel] = values[..., channel].round(digits)
        return values

    def apart(self, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """How far (..., channels) `drawn` values fall short of `known` ones, by their parts."""
        apart = np.empty(np.broadcast_shapes(known.shape, drawn.shape))
        for part in self.parts:
            apart[..., part.channels] = part.apart(*(x[..., part.channels] for x in (known, drawn)))
        return apart

    def sought(self, values: np.ndarray, is_set: np.ndarray) -> np.ndarray:
        """Which known (..., channels) `values` do not follow from a model channel that is set."""
        is_sought, drawn = np.isfinite(values), [c for part in self.parts for c in part.drawn]
        for channel, coordinate in enumerate(self.order if drawn else []):
            is_sought[..., drawn[coordinate]] &= ~is_set[..., channel]
        for part in self.parts:
            if part.needs and not (part.summed or part.wanders):
                is_sought[..., part.channel] &= np.isnan(values[..., part.needs]).any(-1)
        return is_sought

    def met(
        self,
        known: np.ndarray,
        drawn: np.ndarray,
        follows: np.ndarray,
        places: Sequence[int | None],
    ) -> np.ndarray:
        """(n, ..., T, channels) paths that were `drawn` near the `known` values, now through them.

        `known` and `follows` have one row more, which comes before the paths. What a sum determines
        is computed. The rest is rounded, and moved to where the rules hold.
        """
        first = np.where(np.isnan(known[..., :1, :]), drawn[..., :1, :], known[..., :1, :])
        shape = (drawn := np.concatenate([first, drawn], axis=-2)).shape
        stack = Stack.of_windows(np.broadcast_to(known, shape).reshape(-1, *shape[-2:]))
        stack = replace(stack, follows=np.broadcast_to(follows, shape[:-1]).ravel())
        values, drawn = stack.values.copy(), drawn.reshape(stack.values.shape)
        sums = [r.solved_for(c) for r in self.rules if isinstance(r, Sum) for c in r.channels]
        for part in self.parts:
            for rule in sums:
                column = values[:, rule.channel]
                np.copyto(column, rule.total(values), where=np.isnan(column))
            gaps = np.isnan(values[:, part.channels])
            part.fill(values, drawn, stack)
            for channel, is_gap in zip(part.channels, gaps.T, strict=True):
                rows = values[is_gap][None]
                self._settle(rows, channel, places[channel], is_free=True)
                values[is_gap] = rows[0]
        for channel, digits in enumerate(places):
            if digits is not None:
                values[:, channel] = values[:, channel].round(digits)
        return np.where(np.isnan(stack.values), values, stack.values).reshape(shape)[..., 1:, :]

    def faults(self, stack: Stack) -> Iterator[tuple[str, np.ndarray]]:
        """What holds in every path, in words, and the rows of `stack` that go against it."""
        for rule in self.rules:
            yield f"in the data, {rule.describe(self.names)}", rule.broken(stack)
        for part in self.parts:
            yield from part.faults(stack, self.names)

    def _settle(self, values: np.ndarray, channel: int, digits: int | None, is_free: bool) -> None:
        """Round a channel. If it is not computed from others, also move it to where rules hold."""
        own = [rule for rule in self.rules if is_free and channel in rule.channels]
        column, tick = values[..., channel], None
        if digits is not None:
            # Prices that were rebased, or a history with more decimals, are on no grid.
            grids = (r.step for r in own if isinstance(r, Grid) and digits == self.places[channel])
            tick = next(grids, round(10.0**-digits, digits))
            least = tick if self.positive[channel] else -np.inf
            column[:] = np.maximum((column / tick).round() * tick, least).round(digits)
        for rule in own:
            rule.enforce(values, channel, tick)
        if own and digits is not None:
            column[:] = column.round(digits)

    def first_coordinates(self, given: Mapping[int, float]) -> dict[int, float]:
        """The values that coordinates must begin with, for levels to start at the `given` ones.

        A level has no origin, so it is for the model to begin there.
        """
        given = dict(given)
        for part, law in reversed(list(zip(self.parts, self.origins.laws, strict=True))):
            if isinstance(part, Gap) and part.channel in given:
                given.setdefault(part.base, given[part.channel] - part.sign * law.values[0])
        firsts = (self.parts[owner].first_coordinate(given) for owner in self.owners)
        return {index: first for index, first in enumerate(firsts) if first is not None}

    def check_start(self, coordinate: int, first: float, least: float, most: float) -> None:
        """Refuse a first value outside the range that a coordinate can take."""
        if not least <= first <= most:
            part = self.parts[self.owners[coordinate]]
            name = repr(self.names[part.channel])
            name = name if part.is_level else f"For {name}, {part.describe(self.names)}"
            raise InputError(
                f"{name} stays between {least:.4g} and {most:.4g}, so it cannot start at {first:g}."
            )

    def draw_start(
        self,
        count: int,
        rng: np.random.Generator,
        given: Mapping[int, float],
        drawn: Mapping[int, np.ndarray] | None = None,
    ) -> Start:
        """The start of new paths. `given` maps channel numbers to their starting values.

        `drawn` maps the numbers of parts to origins that `Attributes` has drawn already.
        """
        origins, places = self.origins.draw(count, rng), list(self.places)
        for index, origin in (drawn or {}).items():
            origins[index] = origin
        levels: dict[int | None, np.ndarray] = {}
        for part, origin in zip(self.parts, origins, strict=True):
            # The close sets a bar's level; failing that, whichever of its prices is given.
            channel = next((c for c in (part.channel, *part.channels) if c in given), None)
            if channel is not None:
                name, usual = self.names[channel], origin.copy()
                if part.has_origin and (part.base is None or part.base in levels):
                    origin[:] = part.origin_for(given[channel], name, levels.get(part.base))
                elif (
                    part.needs and not isinstance(part, Gap) and given.keys().isdisjoint(part.needs)
                ):
                    base = self.names[part.needs[0]]
                    raise InputError(f"{name!r} follows {base!r}: give the starting value of that.")
                if part.log and np.any(origin < usual / 5):
                    # Prices rebased far below the data's own need more decimals than it had.
                    extra = int(np.ceil(np.log10(np.max(usual / origin))))
                    places = [digits and digits + extra for digits in places]
            if part.wanders:
                levels[part.channel] = origin
        return Start(origins, np.zeros(count, int), self.short, places)

    def start_at(self, stack: Stack, rows: np.ndarray) -> Start:
        """The start of paths that replay `stack` from each of these rows."""
        origins = np.array([part.origins(stack, self.short)[rows] for part in self.parts])
        # A row with none before it is no change from itself.
        own = [part.origins(stack, pinned=True)[rows] for part in self.parts]
        origins = np.where(np.isnan(origins), own, origins)
        return Start(origins, stack.step[rows], self.short, self.places_for(stack))

    def start_after(
        self, stack: Stack, series: np.ndarray, members: np.ndarray | None = None
    ) -> Start:
        """The start of paths that go on from the last known values of each of these series.

        A price that a series lacks is placed by one that follows it, or else where it usually is.
        """
        lasts = stack.per_series(np.transpose([p.next_origins(stack) for p in self.parts]), "last")
        ends = {part.channel: last for part, last in zip(self.parts, lasts.T, strict=True)}
        usual = self.usual_origins(members)
        for part, origin in reversed(list(zip(self.parts, usual, strict=True))):
            end = ends[part.channel]
            if part.wanders and part.log and (end <= 0).any():
                name, least = self.names[part.channel], np.nanmin(end)
                raise InputError(
                    f"{name!r} is a price, but a series of the history ends at {least:g}."
                )
            ends[part.channel] = np.where(np.isnan(end), origin, end)
            if part.base is not None:
                last = stack.per_series(stack.values[:, part.channel], "last")
                base = ends[part.base]
                ends[part.base] = np.where(np.isnan(base), part.base_for(last, origin), base)
        origins, places = np.array([*ends.values()])[:, series], self.places_for(stack)
        return Start(origins, stack.lengths[series], False, places)

    def origins_after(self, stack: Stack, members: np.ndarray | None) -> np.ndarray:
        """(parts, rows) origins of paths that begin after each row, from the nearest value."""
        ends = pd.DataFrame(np.transpose([part.next_origins(stack) for part in self.parts]))
        ends = ends.groupby(stack.series).ffill().groupby(stack.series).bfill().to_numpy().T
        if not np.isnan(ends).any():
            return ends
        members = None if members is None else np.resize(members, len(stack.lengths))
        return np.where(
            np.isnan(ends), self.start_after(stack, stack.series, members).origins, ends
        )

    def usual_origins(self, members: np.ndarray | None) -> np.ndarray:
        """(parts, 1) origins, or (parts, members) for these series of a joint model."""
        return np.array([law.from_scores(np.zeros(1)) for law in self.origins.laws])

    def places_for(self, stack: Stack) -> list[int | None]:
        """Enough decimal places for both the training data and `stack`."""
        pairs = zip(self.places, _rounding(self.parts, stack)[0], strict=True)
        return [None if a is None or b is None else max(a, b) for a, b in pairs]


def _rounding(parts: Sequence[Part], stack: Stack) -> tuple[tuple, tuple]:
    """For each channel, its decimal places and whether it stays above zero."""
    found = {channel: part.rounding(stack) for part in parts for channel in part.channels}
    places, positive = zip(*(found[channel] for channel in sorted(found)), strict=True)
    return places, positive
