"""Choosing the kind of a channel from how it behaves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lab.errors import InputError
from lab.tables.reading.names import words
from lab.tables.space.analysis import behaviour, rules
from lab.tables.space.analysis.bars import find_bars, is_volume
from lab.tables.space.marginal import Marginal
from lab.tables.space.parts import Angle, Bars, Multiple, Part, RunningTotal, Track, Volume
from lab.tables.space.rounding import decimals, float_error, half_tick, significant
from lab.tables.space.rules import Bound
from lab.tables.space.support import Support
from lab.tables.stack import Stack, finite, log_if
from lab.tables.table import Table

KINDS = ("level", "difference", "log_return", "running_total", "angle", "free")

_PRICES = {"price", "close", "open", "bid", "ask", "adj", "px", "nav", "settle", "stock", "index"}
_ANGLES = {
    "angle",
    "azimuth",
    "bearing",
    "dir",
    "direction",
    "heading",
    "phase",
    "wd",
    "wdir",
    "yaw",
}
_WILD = 0.03  # few prices usually move by this share in a day, and most volatility indices do
_CIRCLES = ((0, 2 * np.pi), (-np.pi, 2 * np.pi), (0, 360), (-180, 360))


@dataclass(frozen=True)
class Chooser:
    """Chooses parts for the channels of `table`, whose rows are `stack`."""

    table: Table
    stack: Stack

    def bars(self, run: list[int]) -> Bars:
        open_, high, low, close = run
        stack, lows = self.stack, finite(self.stack.values[:, low])
        # A stray zero marks a missing price. Negative prices, as of yields, rule out logarithms.
        log = bool(lows.min() >= 0 and np.mean(lows == 0) < 0.02)
        bars = Bars(open=open_, high=high, low=low, channel=close, log=log)
        level = log_if(log, stack.values[:, close])
        if len(self.table.series) > 1 or len(lows) < 250 or self._wanders(close, log):
            return bars
        pull = behaviour.reversion(level, stack)
        centre = significant(np.nanmean(level), 4, np.nanstd(level) / 10)
        return bars.model_copy(update={"pull": pull, "centre": centre})

    def part(
        self,
        channel: int,
        kind: str | None,
        leader: Part | None,
        bound: Bound | None,
        is_total: bool,
    ) -> Part:
        """The part for one channel, of the `kind` that a user asked for, if any.

        It may follow `leader`, the earlier part that moves most like it.
        """
        stack, short, name = self.stack, self.table.short, self.table.channels[channel]
        column = stack.values[:, channel]
        least = np.nanmin(column)
        if kind == "log_return" and least <= 0:
            raise InputError(
                f"{name!r} falls to {least:g}, so it has no log returns. Use difference."
            )
        if kind in ("level", "difference", "log_return"):
            moves, log = kind != "level", kind == "log_return"
            track = Track(channel=channel, moves=moves, log=log, non_negative=least >= 0)
            return _with_drift(track, stack, short)
        if leader and not kind and (multiple := _multiple(channel, leader.channel, stack)):
            return multiple
        if kind == "running_total" or is_total:
            return _running_total(channel, name, stack)
        if kind != "free" and (angle := _angle(channel, name, stack, asked=kind == "angle")):
            return angle
        if len(self.table.channels) > 1 and _is_amount(name, column):
            return Volume(channel=channel)
        is_boxed = bound and None not in (bound.low, bound.high)
        power = 0.0 if self._is_market and least > 0 else behaviour.power_of_steps(column, stack)
        log = power < 1 and least > 0
        if is_boxed or not self._wanders(channel, log, power):
            return Track(channel=channel)
        track = Track(channel=channel, moves=True, log=log, non_negative=least >= 0)
        track = _spread(track, leader, stack, short) if leader and not kind else track
        if power < 1 and track.base is None and not short:
            track = track.model_copy(update={"power": power})
        return _with_drift(track, stack, short)

    def _wanders(self, channel: int, log: bool, power: float = 1) -> bool:
        """Whether a channel is plainly a random walk, so that its steps are what is modelled.

        Anything else is a level, of which the default model weighs how far it wanders. A walk is
        likelier on trading days and among other walks, so there it takes more to rule one out.
        """
        table, stack, column = self.table, self.stack, self.stack.values[:, channel]
        level, period = log_if(log, column if log else column**power), table.calendar.period
        is_sparse = len(finite(stack.changes(level))) < 0.4 * len(finite(level))
        is_far_below_zero = np.nanmax(column) < -0.5 * np.ptp(finite(column))
        if is_sparse or is_far_below_zero or Support.of(column).is_discrete:
            return False
        is_tame = log and np.nanmedian(np.abs(stack.changes(level))) < _WILD
        is_quoted = is_tame or 0 < power < 1  # as a price is, or a yield
        is_traded = self._is_market or (is_quoted and table.calendar.on_working_days)
        limit = 30 if is_traded else 9 if log and not is_tame else 14
        wanders = behaviour.wanders(level, stack, table.has_short_series, limit)
        return wanders and not behaviour.is_predictable(level, stack, period, is_traded)

    @cached_property
    def _is_market(self) -> bool:
        """Whether the table is many channels or series that are nearly all plainly random walks."""
        stack, clock = self.stack, self.table.calendar
        logs = [np.log(column) for column in stack.values.T[:20] if np.nanmin(column) > 0]
        if len(logs) < 5 or find_bars(self.table.channels, stack):
            return False
        walks = sum(
            behaviour.wanders(level, stack, False, 9)
            and not behaviour.is_predictable(level, stack, clock.period, clock.on_working_days)
            for level in logs
        )
        return walks >= 0.6 * len(logs)


def is_named_price(name: str) -> bool:
    """Whether a name leaves no doubt. "Open" does so only alone, and not in "open tickets"."""
    own = words(name).split()
    is_quote = bool(own) and set(own) <= _PRICES | {"last", "mid", "spot"}
    return is_quote or any(w.endswith(("price", "prices", "kurs", "preis", "prix")) for w in own)


def _running_total(channel: int, name: str, stack: Stack) -> RunningTotal:
    column = stack.values[:, channel]
    changes = finite(stack.changes(column))
    if not changes.any():
        raise InputError(f"{name!r} never changes from one row to the next, so it is no total.")
    is_counter = np.ptp(changes) <= 1e-9 * np.abs(changes).max()
    return RunningTotal(
        channel=channel,
        sign=1 if np.sign(changes).sum() >= 0 else -1,
        step=significant(changes[0], 9) if is_counter else None,
        non_negative=np.nanmin(column) >= 0,
    )


def _angle(channel: int, name: str, stack: Stack, *, asked: bool) -> Angle | None:
    """The part for a channel that fills a circle, and is named as an angle or seen to wrap."""
    column = stack.values[:, channel]
    values, changes = finite(column), np.abs(finite(stack.changes(column)))
    for low, period in _CIRCLES:
        least, most = (np.array([values.min(), values.max()]) - low) / period
        if least >= -0.001 and most <= 1.001 and (asked or most - least > 0.85):
            break
    else:
        if asked:
            raise InputError(f"{name!r} is no angle: it does not stay within one turn.")
        return None
    wraps, halves = np.sum(changes > 0.8 * period), np.sum(np.abs(changes / period - 0.55) < 0.15)
    is_seen = wraps >= 3 and wraps > 2 * halves and most - least > 0.97
    is_seen &= not Support.of(values).is_discrete
    if not (asked or is_seen or _ANGLES & set(words(name).split())):
        return None
    sectors = np.bincount(((values - low) / period * 12).astype(int) % 12, minlength=12)
    turns = np.minimum(changes, period - changes) / period
    is_slow = len(turns) > 0 and np.median(turns) < 1 / 16
    # A chi-squared statistic, in which a walk round the circle counts as one independent value.
    unevenness = 12 * np.sum(turns**2) * np.mean((sectors / sectors.mean() - 1) ** 2)
    grids = rules.find_grid([channel], stack)
    return Angle(
        channel=channel,
        low=low,
        period=period,
        cut=low + period * (sectors.argmin() + 0.5) / 12,
        tick=grids[0].step if grids else 2 * half_tick(values) or None,
        moves=is_slow and sectors.min() > 0 and unevenness < 20,
        ends_high=values.max() == low + period and values.min() > low,
    )


def _is_amount(name: str, column: np.ndarray) -> bool:
    """Whether a channel is a traded amount. "Vol" with small fractional values is a volatility."""
    if not is_volume(name) or np.nanmin(column) < 0 or Support.of(column).is_discrete:
        return False
    return decimals(column) == 0 or "volume" in name.lower() or np.nanmax(column) > 1e3


def _with_drift(part: Track, stack: Stack, short: bool) -> Track:
    if not (short and part.moves):
        return part
    pull, trend = behaviour.pull_and_trend(log_if(part.log, part.level(stack)), stack)
    drift = {"pull": float(pull), "trend": float(trend), "last_step": int(stack.step.max())}
    return part.model_copy(update=drift)


def _multiple(channel: int, base: int, stack: Stack) -> Multiple | None:
    """The part for a channel that is, up to rounding, a fixed or rarely changing multiple."""
    own, other = stack.values[:, channel], stack.values[:, base]
    both = np.isfinite(own * other) & (other != 0)
    if both.sum() < 5:
        return None
    factor = significant(np.median(own[both] / other[both]), 12)
    if np.all(finite(np.abs(own - factor * other) - float_error(own)) <= 0):
        return Multiple(channel=channel, base=base, limits=(factor, factor))
    if min(np.nanmin(own), np.nanmin(other)) < 0:
        return None

    log_own, log_other = log_if(True, own), log_if(True, other)
    rounding = 2 * (half_tick(own) / np.exp(log_own) + half_tick(other) / np.exp(log_other))
    rounding = 1.2 * rounding + 1e-5
    change = stack.changes(log_own - log_other)
    jumped = np.abs(change) > rounding
    telling = (np.abs(stack.changes(log_other)) > 3 * rounding) & np.isfinite(change)
    if telling.sum() < max(10, 0.3 * len(finite(change))) or jumped[telling].mean() > 0.1:
        return None
    ratios = Marginal.fit(np.exp((log_own - log_other).round(3)), stack.series)
    least, most = ratios.from_scores(np.array([-3, 3]))
    jumps = np.where(jumped, change, np.nan)
    return Multiple(
        channel=channel,
        base=base,
        limits=(significant(least, 4), significant(most, 4)),
        rate=jumped.sum() / len(finite(change)),
        jumps=Marginal.fit(jumps, stack.series) if jumped.any() else None,
    )


def _spread(part: Track, leader: Part, stack: Stack, short: bool) -> Track:
    """Tie a wandering channel to a leader that it keeps close to, as an ask does to its bid."""
    if not leader.is_walk or part.log != leader.log:
        return part
    tied = part.model_copy(update={"base": leader.channel})
    own, spread = log_if(part.log, part.level(stack)), log_if(part.log, tied.level(stack))
    if len(finite(stack.changes(spread))) < 10:
        return part
    # Among a hundred tickers, some pair looks tied by chance, so it takes more evidence than usual.
    is_steady = short or behaviour.effective_size(spread, stack) >= 25
    is_narrow = np.nanstd(spread) < 0.3 * np.nanstd(own)
    if is_narrow and is_steady and not behaviour.wanders(spread, stack, short):
        return tied.model_copy(update={"moves": False})
    is_close = np.nanstd(stack.changes(spread)) < 0.2 * np.nanstd(stack.changes(own))
    return tied if is_close else part
