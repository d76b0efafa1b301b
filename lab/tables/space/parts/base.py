"""What every part offers, and the sum that turns steps back into a path."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import scipy

from lab.errors import InputError
from lab.tables.space.marginal import Marginal
from lab.tables.space.rounding import decimals, significant
from lab.tables.space.stored import Stored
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


def tied(differences: np.ndarray) -> np.ndarray:
    """Through float32, equal differences that differ only by rounding become ties."""
    mantissas, exponents = np.frexp(differences)  # the exponents may be beyond float32's
    return np.ldexp(mantissas.astype(np.float32).astype(np.float64), exponents)


class BasePart(Stored, frozen=True):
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
    def drawn(self) -> tuple[int, ...]:
        """For each coordinate, the channel whose value it settles."""
        return (self.channel,) * len(self.summed)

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

    def unit(self, stack: Stack, channel: int) -> np.ndarray:
        """For each row, the derivative of one of the `drawn` channels by its coordinate."""
        return stack.values[:, channel] ** self.log

    def level(self, stack: Stack) -> np.ndarray:
        """For each row, the value that an origin stands for."""
        return stack.values[:, self.channel]

    def origins(self, stack: Stack, pinned: bool) -> np.ndarray:
        """For each row, the origin of a path that begins there."""
        level = self.level(stack)
        return stack.previous(level) if self.wanders and not pinned else level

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
        span = np.ptp(np.concatenate(known))
        typical = significant(np.median(ends), 3, span)
        if typical in ends:  # rounding did not hide the middle series' own value
            typical = significant(np.quantile(ends, [0.3, 0.7]).mean(), 3, span)
        return Marginal.constant(typical)

    def origin_for(self, value: float, name: str, base: np.ndarray | None) -> np.ndarray | float:
        """The origin that starts the channel at `value`, if its base channel starts at `base`."""
        if self.scales and value <= 0:
            raise InputError(f"The starting value of {name!r} must be positive.")
        if base is None:
            return value
        return value / base if self.log else value - base

    def base_for(self, value: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """About where the base channel stands if this one is at `value`, given its usual origin."""
        return value / np.where(origin, origin, 1) if self.log else value - origin

    def first_coordinate(self, given: Mapping[int, float]) -> float | None:
        """The coordinate's first value, if the channels are to start at the `given` ones."""
        return given.get(self.channel) if self.is_level else None

    def restore(self, coordinates: list[np.ndarray], origin: np.ndarray, paths: Paths) -> None:
        """Fill the part's channels of `paths` from (n, T) coordinates and (n,) origins."""
        raise NotImplementedError

    def restore_unmodelled(self, values: np.ndarray, stack: Stack, rows: np.ndarray) -> None:
        """Put into `values`, a reconstruction of the real (n, T) `rows`, what no coordinate has."""

    def apart(self, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """How far `drawn` values fall short of `known` ones: in logarithms, if the part scales."""
        return log_if(self.scales, known) - log_if(self.scales, drawn)

    def fill(self, values: np.ndarray, drawn: np.ndarray, stack: Stack) -> None:
        """Fill the part's gaps in (rows, channels) `values`, from a path `drawn` through them.

        The path ends within a small tolerance of the gap's far end, and is bent by what is left.
        """
        for channel in self.channels:
            real, own = values[:, channel], drawn[:, channel]
            if not self.is_level:
                misses = bridged(self.apart(real, own), stack)
                own = own * np.exp(misses) if self.scales else own + misses
            np.copyto(real, own, where=np.isnan(real))

    def faults(self, stack: Stack, names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        """What the part's own form ensures, in words, and the rows that go against it."""
        for channel in self.channels if self.log else ():
            yield f"{names[channel]} is always positive", stack.values[:, channel] <= 0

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
        return f" ({'paths begin at ' * self.wanders}{origin:,.10g})" if origin else ""

    def scored(self, names: Sequence[str], stack: Stack, short: bool) -> list[Column]:
        """The columns to score. They show nothing that a sample is free to choose."""
        return []

    def breaches(self, raw: np.ndarray, real: np.ndarray, names: Sequence[str]) -> Iterator[Breach]:
        """The rows of `raw` that this kind of channel cannot have, whatever the table's rules.

        `raw` and the `real` windows are (B, T, channels).
        """
        if self.scales:
            yield Breach(f"have a negative “{names[self.channel]}”", raw[..., self.channel] < 0)
