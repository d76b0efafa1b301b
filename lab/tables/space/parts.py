"""The parts of a table: one class for each kind of channel.

A part turns its channels into coordinates, and restores them from coordinates and an origin. The
origin is the one number that a path needs besides: the price it moves from, or its usual volume.
If a path is `pinned`, the origin of a wandering channel is its value in the first row. Otherwise
it is the value in the row before.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy
from pydantic import BaseModel, Field

from lab.errors import InputError
from lab.tables.space.bars import valid_bars
from lab.tables.space.clock import TimeFunction
from lab.tables.space.marginal import Marginal, decimals, is_shared, significant, tally
from lab.tables.space.rules import Sum
from lab.tables.stack import Stack, bridged, finite, log_if

_MAX_LOG_MOVE = 40.0  # no path, however long, overflows
_RECENT_ROWS = 20

# A "walk" wanders, but its level counts too: short series must begin where the real ones do.
Kind = Literal["return", "wick", "volume", "level", "walk"]


class Column(NamedTuple):
    """What the scores look at: coordinate number `position` of `part`."""

    name: str
    kind: Kind
    part: "BasePart"
    position: int = 0


class Breach(NamedTuple):
    """A fault in words, the (B, T) rows that have it, and the share that chance could explain."""

    fault: str
    rows: np.ndarray
    slack: float = 0.0


@dataclass(frozen=True)
class Paths:
    """Paths being decoded. Parts fill `values`, (n, T, channels), in turn."""

    values: np.ndarray
    first_step: np.ndarray
    pinned: bool
    rng: np.random.Generator
    times: np.ndarray | None


def walk(
    steps: np.ndarray, origin: np.ndarray, *, log: bool, pinned: bool, pull: float = 0.0
) -> np.ndarray:
    """Solve x[t] = (1 - pull) x[t-1] + steps[t] from `origin`, in logs if asked."""
    steps, start = steps.copy(), log_if(log, origin)[:, None]
    steps -= pull * start
    if pinned:
        steps[:, 0] = 0
    moved = scipy.signal.lfilter([1.0], [1.0, pull - 1.0], steps, 1) if pull else steps.cumsum(1)
    if log:
        return origin[:, None] * np.exp(np.clip(moved, -_MAX_LOG_MOVE, _MAX_LOG_MOVE))
    return start + moved


def _tied(differences: np.ndarray) -> np.ndarray:
    """Through float32, equal differences that differ only by rounding become ties."""
    return differences.astype(np.float32).astype(np.float64)


class BasePart(BaseModel, frozen=True):
    """What all parts offer. A part may work in logarithms, and may build on the channel `base`."""

    channel: int
    log: bool = False
    base: int | None = None

    @property
    def channels(self) -> tuple[int, ...]:
        return (self.channel,)

    @property
    def needs(self) -> tuple[int, ...]:
        """The channels that must be restored first."""
        return () if self.base is None else (self.base,)

    @property
    def summed(self) -> tuple[bool, ...]:
        """For each coordinate, whether it is a change that `restore` sums over time."""
        return ()

    @property
    def wanders(self) -> bool:
        return any(self.summed)

    @property
    def has_origin(self) -> bool:
        """Whether a starting value sets the origin."""
        return True

    @property
    def is_walk(self) -> bool:
        """Whether the summed coordinates are as hard to predict as returns are."""
        return self.wanders

    @property
    def is_level(self) -> bool:
        """Whether the one coordinate is the channel itself, so that no origin is needed."""
        return False

    @property
    def scales(self) -> bool:
        """Whether the origin only scales the path, as a price or a usual volume does."""
        return self.log

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        """One value for each row and coordinate, or NaN where the data does not give it."""
        return []

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        """For each row, the origin of a path that begins there."""
        return stack.values[:, self.channel]

    def next_origins(self, stack: Stack) -> np.ndarray:
        """For each row, the origin of a path that begins in the row after it."""
        return self.origins(stack, pinned=True)

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        """Short series begin as the real ones do. Histories go on from about where they ended."""
        origins = self.origins(stack, pinned=True)
        if short:
            return Marginal.fit(stack.per_series(origins, "first"), np.arange(len(stack.lengths)))
        known = [rows for rows in map(finite, stack.split(origins)) if rows.size]
        # In a small table, such as a quarterly one, the usual count would reach back for years.
        ends = [
            np.median(rows[-np.clip(len(rows) // 100 * 2, 4, _RECENT_ROWS) :]) for rows in known
        ]
        typical = significant(np.median(ends), 3)
        if typical in ends:  # rounding did not hide the middle series' own value
            typical = significant(np.quantile(ends, [0.3, 0.7]).mean(), 3)
        return Marginal.constant(typical)

    def origin_for(self, value: float, name: str, base: np.ndarray | None) -> np.ndarray | float:
        """The origin that starts the channel at `value`, if its base channel starts at `base`."""
        if self.scales and value <= 0:
            raise InputError(f"The starting value of {name!r} must be positive.")
        if base is None:
            return value
        return value / base if self.log else value - base

    def first_coordinate(self, given: Mapping[int, float]) -> float | None:
        """The coordinate's first value, if the channels are to start at the `given` ones."""
        return given.get(self.channel) if self.is_level else None

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        """Fill the part's channels of `paths` from (n, T) coordinates and (n,) origins."""
        raise NotImplementedError

    def restore_unmodelled(self, values: np.ndarray, stack: Stack, rows: np.ndarray) -> None:
        """Put into `values`, a reconstruction of the real (n, T) `rows`, what no coordinate has."""

    def fill(self, values: np.ndarray, drawn: np.ndarray, stack: Stack) -> None:
        """Fill the part's gaps in (rows, channels) `values`, from a path `drawn` through them.

        Sums of drawn steps miss the far end of a gap, so the path is bent to meet both ends.
        """
        for channel in self.channels:
            real, own = values[:, channel], drawn[:, channel]
            if not self.is_level:
                misses = bridged(log_if(self.scales, real) - log_if(self.scales, own), stack)
                own = own * np.exp(misses) if self.scales else own + misses
            np.copyto(real, own, where=np.isnan(real))

    def rounding(self, stack: Stack) -> tuple[int | None, bool]:
        """The decimal places of the part's channels, and whether they stay above zero."""
        column = stack.values[:, self.channel]
        return decimals(column), bool(np.fmin.reduce(column) > 0)

    def repaired_rows(self, stack: Stack) -> int:
        """The number of real rows that are impossible, and that the coordinates mend."""
        return 0

    def describe(self, names: Sequence[str]) -> str:
        raise NotImplementedError

    def describe_origin(self, origin: float) -> str:
        return f" ({'from ' * self.wanders}{origin:,.10g})" if origin else ""

    def scored(self, names: Sequence[str], stack: Stack, short: bool) -> list[Column]:
        """The columns to score. They show nothing that a sample is free to choose."""
        return []

    def breaches(self, raw: np.ndarray, real: np.ndarray, names: Sequence[str]) -> Iterator[Breach]:
        """The rows of `raw` that this kind of channel cannot have, whatever the table's rules.

        `raw` and the `real` windows are (B, T, channels).
        """
        if self.scales:
            yield Breach(f"have a negative “{names[self.channel]}”", raw[..., self.channel] < 0)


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
        _, _, holders = tally(stack.values[:, self.channel], stack.series)
        is_scored = len(holders) > 1 and is_shared(holders, len(stack.lengths)).all()
        return [Column(names[self.channel], "level", Track(channel=self.channel))] * int(is_scored)

    def breaches(self, raw: np.ndarray, real: np.ndarray, names: Sequence[str]) -> Iterator[Breach]:
        own, constants = raw[..., self.channel], real[..., self.channel]
        usual = own[:, :1] if np.ptp(constants) else constants.min()
        changed = ~np.isclose(own, usual, rtol=1e-6, atol=0)
        yield Breach(f"change the constant “{names[self.channel]}”", changed)


class Track(BasePart, frozen=True):
    """A channel x, or with a `base` channel b its spread x - b, in logs if `log`.

    The coordinate is that level itself. If it `moves`, it is the change that the line
    `trend` * step - `pull` * (previous level) leaves unexplained.
    """

    kind: Literal["track"] = "track"
    moves: bool = False
    non_negative: bool = False
    pull: float = 0.0
    trend: float = 0.0
    last_step: int = 0

    @property
    def summed(self) -> tuple[bool, ...]:
        return (self.moves,)

    @property
    def has_origin(self) -> bool:
        return self.moves or self.base is None

    @property
    def is_level(self) -> bool:
        return not self.moves and self.base is None

    def level(self, stack: Stack) -> np.ndarray:
        own = stack.values[:, self.channel]
        if self.base is None:
            return own
        base = stack.values[:, self.base]
        return own / np.where(base > 0, base, np.nan) if self.log else own - base

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        level = self.level(stack)
        return stack.previous(level) if self.moves and not pinned else level

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        return super().origin_law(stack, short) if self.moves else Marginal.constant(0)

    def origin_for(self, value: float, name: str, base: np.ndarray | None) -> np.ndarray | float:
        origin = super().origin_for(value, name, base)
        if self.non_negative and value < 0:
            raise InputError(f"The starting value of {name!r} cannot be negative.")
        return origin

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        if not self.moves:
            return [self.level(stack)]
        level = log_if(self.log, self.level(stack))
        expected = self._drift(stack.step) - self.pull * stack.previous(level)
        return [_tied(stack.changes(level) - expected)]

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        (level,) = coordinates
        if self.moves:
            steps = level + self._drift(paths.first_step[:, None] + np.arange(level.shape[1]))
            level = walk(steps, origin, log=self.log, pinned=paths.pinned, pull=self.pull)
        if self.base is not None:
            base = paths.values[..., self.base]
            level = level * base if self.log else level + base
        paths.values[..., self.channel] = np.abs(level) if self.non_negative else level

    def describe(self, names: Sequence[str]) -> str:
        if self.base is not None:
            relation = f"{'ratio to' if self.log else 'distance from'} {names[self.base]}"
            return f"changes in its {relation}" if self.moves else f"its {relation}"
        if not self.moves:
            return "levels"
        text = "log returns" if self.log else "differences"
        return f"{text}, net of their drift" if self.pull or self.trend else text

    def scored(self, names: Sequence[str], stack: Stack, short: bool) -> list[Column]:
        name = names[self.channel]
        if self.base is not None:
            name = f"{name} {'/' if self.log else '−'} {names[self.base]}"
        if not self.moves:
            return [Column(name, "level", self)]
        if short:
            return [Column(name, "walk", self.model_copy(update={"moves": False}))]
        return [Column(f"{name} {'return' if self.log else 'change'}", "return", self)]

    def _drift(self, step: np.ndarray) -> np.ndarray:
        return self.trend * np.minimum(step, self.last_step)


class Gap(BasePart, frozen=True):
    """A channel that stays above the channel `base`, or with `sign` -1 below it.

    The coordinate is the distance between them, so any value that is not negative keeps the order.
    """

    kind: Literal["gap"] = "gap"
    base: int
    sign: int

    @property
    def has_origin(self) -> bool:
        return False

    @property
    def summed(self) -> tuple[bool, ...]:
        return (False,)

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        own, base = stack.values[:, self.channel], stack.values[:, self.base]
        return [_tied(np.maximum(self.sign * (own - base), 0))]

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        """No origin is needed. The usual gap places the base, if only this channel is given."""
        return Marginal.constant(significant(np.nanmean(self.coordinates(stack)), 2))

    def first_coordinate(self, given: Mapping[int, float]) -> float | None:
        if self.channel not in given:
            return None
        return float(np.float32(self.sign * (given[self.channel] - given[self.base])))

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        gap = np.maximum(coordinates[0], 0)
        paths.values[..., self.channel] = paths.values[..., self.base] + self.sign * gap

    def describe(self, names: Sequence[str]) -> str:
        return f"its distance {'above' if self.sign > 0 else 'below'} {names[self.base]}"

    def describe_origin(self, origin: float) -> str:
        return ""

    def scored(self, names: Sequence[str], stack: Stack, short: bool) -> list[Column]:
        return Track(channel=self.channel).scored(names, stack, short)


class RunningTotal(BasePart, frozen=True):
    """A channel that never falls, or with `sign` -1 never rises, such as a meter's reading.

    The coordinate is the size of each step. None is needed if the steps are the channel `steps`,
    or if they all equal `step`, as a counter's do.
    """

    kind: Literal["running_total"] = "running_total"
    sign: int = 1
    steps: int | None = None
    step: float | None = None
    non_negative: bool = False

    @property
    def needs(self) -> tuple[int, ...]:
        return () if self.steps is None else (self.steps,)

    @property
    def summed(self) -> tuple[bool, ...]:
        return (True,) if self.steps is None and self.step is None else ()

    @property
    def wanders(self) -> bool:
        return True

    @property
    def is_walk(self) -> bool:
        return False

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        sizes = self.sign * stack.changes(stack.values[:, self.channel])
        return [_tied(np.where(sizes < 0, np.nan, sizes))] * len(self.summed)  # a reset is no step

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        column = stack.values[:, self.channel]
        return column if pinned else stack.previous(column)

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        """A history goes on from the next round number past its end, so as not to turn back."""
        if short:
            return super().origin_law(stack, short)
        column = stack.values[:, self.channel]
        end = np.nanquantile(stack.per_series(column, "last"), [0.3, 0.7]).mean()
        if self.step is not None:
            return Marginal.constant(end)
        unit = self.sign * 10 ** np.ceil(np.log10(np.nanmean(np.abs(stack.changes(column)))))
        return Marginal.constant(significant((end // unit + 1) * unit, 12))

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        if self.steps is not None:
            steps = paths.values[..., self.steps]
        elif self.step is not None:
            steps = np.full(paths.values.shape[:2], self.step)
        else:
            steps = self.sign * np.maximum(coordinates[0], 0)
        total = walk(steps, origin, log=False, pinned=paths.pinned)
        paths.values[..., self.channel] = np.maximum(total, 0) if self.non_negative else total

    def fill(self, values: np.ndarray, drawn: np.ndarray, stack: Stack) -> None:
        """Share out what the total gained across a gap in proportion to the drawn steps."""
        real = values[:, self.channel]
        if self.steps is not None:
            steps, drawn = values[:, self.steps], drawn.copy()
            _make_up_gains(steps, np.isnan(stack.values[:, self.steps]), real, stack)
            # A series without any reading keeps its drawn start.
            start = stack.per_series(drawn[:, self.channel] - steps, "first")[stack.series]
            drawn[:, self.channel] = start + pd.Series(steps).groupby(stack.series).cumsum()
        own = drawn[:, self.channel] + self.sign * 1e-9 * stack.step  # no two rows are equal
        ends = pd.DataFrame({"real": real, "own": own + 0 * real}).groupby(stack.series)
        (low, left), (high, right) = ends.ffill().to_numpy().T, ends.bfill().to_numpy().T
        is_inside = np.isnan(real) & np.isfinite(left + right) & (left != right)
        between = low + (high - low) * (own - left) / np.where(is_inside, right - left, 1)
        real[is_inside] = between[is_inside]
        super().fill(values, drawn, stack)

    def describe(self, names: Sequence[str]) -> str:
        if self.steps is not None:
            return f"the running total of {names[self.steps]}"
        if self.step is not None:
            return f"a counter, in steps of {self.step:g}"
        return f"a running total, as steps that never go {'down' if self.sign > 0 else 'up'}"

    def scored(self, names: Sequence[str], stack: Stack, short: bool) -> list[Column]:
        changes = Track(channel=self.channel, moves=True)
        return changes.scored(names, stack, short) if self.summed else []


def _make_up_gains(
    steps: np.ndarray, is_drawn: np.ndarray, total: np.ndarray, stack: Stack
) -> None:
    """Move the drawn `steps`, so that those between two readings of `total` add up to its gain."""
    is_read = np.isfinite(total)
    begins = np.roll(is_read, 1) | (stack.step == 0)
    run = np.cumsum(begins) - 1
    firsts = np.flatnonzero(begins)
    lasts = np.append(firsts[1:], len(run)) - 1
    owed = total[lasts] - total[firsts - 1] - np.bincount(run, steps * ~is_drawn)
    is_known = np.isfinite(owed) & (np.bincount(run, ~stack.follows) == 0)
    if (steps >= 0).all():
        is_known &= owed > -1e-6  # else the total was reset
        weights = (steps + 1e-9) * is_drawn
        moved = np.maximum(owed, 0)[run] * weights / np.bincount(run, weights).clip(1e-300)[run]
    else:
        misses = owed - np.bincount(run, steps * is_drawn)
        moved = steps + (misses / np.bincount(run, is_drawn).clip(1))[run]
    np.copyto(steps, moved, where=is_drawn & is_known[run])


class Angle(BasePart, frozen=True):
    """A direction, which wraps from `low` + `period` back to `low` and is a multiple of `tick`.

    The coordinate is the angle on from `cut`, its rarest direction. If it has none and `moves`
    slowly round the circle, it is the shortest turn from the row before. With `ends_high`, north
    is written 360 and never 0.
    """

    kind: Literal["angle"] = "angle"
    low: float
    period: float
    cut: float
    tick: float | None = None
    moves: bool = False
    ends_high: bool = False

    @property
    def summed(self) -> tuple[bool, ...]:
        return (self.moves,)

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        column, half = stack.values[:, self.channel], self.period / 2
        if self.moves:
            return [_tied((stack.changes(column) + half) % self.period - half)]
        return [_tied((column - self.cut) % self.period)]

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        column = stack.values[:, self.channel]
        return stack.previous(column) if self.moves and not pinned else column

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        if not self.moves:
            return Marginal.constant(0)
        return Marginal.fit(self.low + self.period * np.linspace(0, 1, 400))

    def first_coordinate(self, given: Mapping[int, float]) -> float | None:
        if self.moves or self.channel not in given:
            return None
        return float(np.float32((given[self.channel] - self.cut) % self.period))

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        angle = coordinates[0] + self.cut
        if self.moves:
            angle = walk(coordinates[0], origin, log=False, pinned=paths.pinned)
        if self.tick:  # rounding after the wrap could reach a full turn
            angle = (((angle - self.low) % self.period + self.low) / self.tick).round() * self.tick
        turn = np.round(angle - self.low, 9) % self.period
        turn[turn == 0] = self.period * self.ends_high
        paths.values[..., self.channel] = self.low + turn

    def fill(self, values: np.ndarray, drawn: np.ndarray, stack: Stack) -> None:
        real, own = values[:, self.channel], drawn[:, self.channel]
        gaps, misses = np.isnan(real), (real - own) * self.moves
        misses[~gaps] = np.unwrap(misses[~gaps], period=self.period)
        real[gaps] = (own + bridged(misses, stack) - self.low)[gaps] % self.period + self.low

    def describe(self, names: Sequence[str]) -> str:
        text = f"an angle that wraps at {self.low + self.period:.4g}"
        return f"{text}, as its turns" if self.moves else text

    def scored(self, names: Sequence[str], stack: Stack, short: bool) -> list[Column]:
        return [Column(names[self.channel], "level", self.model_copy(update={"moves": False}))]

    def breaches(self, raw: np.ndarray, real: np.ndarray, names: Sequence[str]) -> Iterator[Breach]:
        outside = np.abs((raw[..., self.channel] - self.low) / self.period - 0.5) > 0.501
        yield Breach(f"have a “{names[self.channel]}” past a full turn", outside)


class Volume(BasePart, frozen=True):
    """A traded amount, as a multiple of its series' geometric mean."""

    kind: Literal["volume"] = "volume"

    @property
    def summed(self) -> tuple[bool, ...]:
        return (False,)

    @property
    def scales(self) -> bool:
        return True

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        means = stack.per_series(log_if(True, stack.values[:, self.channel]), "mean")
        return np.exp(np.nan_to_num(means))[stack.series]

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        law = super().origin_law(stack, short)
        return law if short else Marginal.constant(significant(law.values[0], 2))

    def coordinates(self, stack: Stack) -> list[np.ndarray]:
        return [stack.values[:, self.channel] / self.origins(stack, pinned=False)]

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        paths.values[..., self.channel] = coordinates[0] * origin[:, None]

    def describe(self, names: Sequence[str]) -> str:
        return "volume, relative to its series' usual level"

    def scored(self, names: Sequence[str], stack: Stack, short: bool) -> list[Column]:
        return [Column(f"log {names[self.channel]}", "volume", self)]


class Multiple(BasePart, frozen=True):
    """A multiple of the channel `base`. It needs no coordinate.

    The factor may jump now and then, as an adjusted close does at a dividend. The jumps of its
    logarithm are drawn at the observed `rate`, and it stays within `limits`.
    """

    kind: Literal["multiple"] = "multiple"
    base: int
    limits: tuple[float, float]
    rate: float = 0.0
    jumps: Marginal | None = None

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        own, base = stack.values[:, self.channel], stack.values[:, self.base]
        return np.divide(own, base, out=np.full(len(own), self.limits[0]), where=base != 0)

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        if self.limits[0] == self.limits[1]:
            return Marginal.constant(self.limits[0])
        if short:
            return super().origin_law(stack, short)
        factors = np.exp(log_if(True, self.origins(stack, pinned=True)).round(3))
        return Marginal.fit(factors, stack.series)

    def origin_for(self, value: float, name: str, base: np.ndarray | None) -> np.ndarray | float:
        return value if base is None else value / base

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        base, factor = paths.values[..., self.base], origin[:, None]
        if self.jumps is not None:
            sizes = self.jumps.from_scores(paths.rng.standard_normal(base.shape))
            steps = sizes * (paths.rng.random(base.shape) < self.rate)
            lowest, highest = np.minimum(factor, self.limits[0]), np.maximum(factor, self.limits[1])
            factor = np.clip(walk(steps, origin, log=True, pinned=True), lowest, highest)
        paths.values[..., self.channel] = base * factor

    def restore_unmodelled(self, values: np.ndarray, stack: Stack, rows: np.ndarray) -> None:
        values[..., self.channel] = values[..., self.base] * self.origins(stack, True)[rows]

    def describe(self, names: Sequence[str]) -> str:
        if self.limits == (1, 1):
            return f"a copy of {names[self.base]}"
        return f"a {'rarely changing' if self.jumps else 'fixed'} multiple of {names[self.base]}"

    def describe_origin(self, origin: float) -> str:
        return ""

    def breaches(self, raw: np.ndarray, real: np.ndarray, names: Sequence[str]) -> Iterator[Breach]:
        factor = self.origins(Stack.of_windows(raw), pinned=True).reshape(raw.shape[:2])
        jumps = np.abs(np.diff(factor, prepend=factor[:, :1])) > 1e-3 * np.abs(factor)
        strays = (factor / self.limits[0] < 0.5) | (factor / self.limits[1] > 2)
        fault = f"break the tie of “{names[self.channel]}” to “{names[self.base]}”"
        yield Breach(fault, jumps | strays, 0.1)


class Computed(BasePart, frozen=True):
    """A channel that follows exactly from others or from the time, and so has no coordinate."""

    @property
    def has_origin(self) -> bool:
        return False

    def origin_law(self, stack: Stack, short: bool) -> Marginal:
        return Marginal.constant(0)

    def rounding(self, stack: Stack) -> tuple[int | None, bool]:
        return decimals(stack.values[:, self.channel]), False


class Total(Computed, frozen=True):
    """The left side of a sum. If it is a `remainder`, the terms subtracted give way at zero."""

    kind: Literal["total"] = "total"
    rule: Sum
    remainder: bool = False

    @property
    def needs(self) -> tuple[int, ...]:
        return self.rule.channels[1:]

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        values = paths.values
        for channel in self.rule.subtracted if self.remainder else ():
            deficit = np.maximum(-self.rule.total(values), 0)
            values[..., channel] -= np.minimum(deficit, values[..., channel])
        total = self.rule.total(values)
        values[..., self.channel] = np.maximum(total, 0) if self.remainder else total

    def describe(self, names: Sequence[str]) -> str:
        return f"computed as {self.rule.formula(names)}"


class Change(Computed, frozen=True):
    """The change in the channel `of` since the row before. Its origin is that row's value."""

    kind: Literal["change"] = "change"
    of: int

    @property
    def needs(self) -> tuple[int, ...]:
        return (self.of,)

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        return stack.values[:, self.of] - stack.values[:, self.channel]

    def next_origins(self, stack: Stack) -> np.ndarray:
        return stack.values[:, self.of]

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        changes = np.diff(paths.values[..., self.of], prepend=origin[:, None])
        is_new = paths.first_step == 0  # no row comes before, so the first change is a later one's
        changes[is_new, 0] = changes[is_new, -1] if changes.shape[1] > 1 else 0
        paths.values[..., self.channel] = changes

    def describe(self, names: Sequence[str]) -> str:
        return f"computed as the change in {names[self.of]}"


class Dated(Computed, frozen=True):
    """A channel that restates the time."""

    kind: Literal["dated"] = "dated"
    function: TimeFunction

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        paths.values[..., self.channel] = 0 if paths.times is None else self.function(paths.times)

    def restore_unmodelled(self, values: np.ndarray, stack: Stack, rows: np.ndarray) -> None:
        values[..., self.channel] = stack.values[rows, self.channel]

    def describe(self, names: Sequence[str]) -> str:
        return self.function.describe()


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
    pull: float = 0.0
    centre: float = 0.0

    @property
    def channels(self) -> tuple[int, ...]:
        return (self.open, self.high, self.low, self.channel)

    @property
    def summed(self) -> tuple[bool, ...]:
        return (True, True, False, False)

    def next_origins(self, stack: Stack) -> np.ndarray:
        return stack.values[:, self.channel]

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        if pinned:
            return stack.values[:, self.open]
        return stack.previous(stack.values[:, self.channel])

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


Part = Annotated[
    Fixed | Track | Gap | RunningTotal | Angle | Volume | Multiple | Total | Change | Dated | Bars,
    Field(discriminator="kind"),
]
