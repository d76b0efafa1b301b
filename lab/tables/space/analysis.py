"""Understanding a table: which kind of channel each of its columns is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import linregress

from lab.errors import InputError
from lab.tables.space.bars import find_bars, is_volume
from lab.tables.space.marginal import Marginal, decimals, is_discrete, natural_bounds, significant
from lab.tables.space.parts import Bars, Column, Fixed, Multiple, Part, Track, Volume
from lab.tables.stack import Stack, finite, log_if
from lab.tables.table import Table

KINDS = ("level", "difference", "log_return")
_SIGNIFICANT = 4.0  # standard errors


@dataclass(frozen=True)
class Analysis:
    """A table as the model, the report and the test all understand it.

    `kinds` maps a channel's name to one of `KINDS`, which overrides the choice made from the
    data. Each result is worked out once, on first use.
    """

    table: Table
    kinds: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.kinds or {}, Mapping):
            raise InputError("`kinds` must map names to kinds, as in {'Close': 'level'}.")

    @cached_property
    def stack(self) -> Stack:
        return self.table.stack_of(self.table.channels)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """Parts that cover every channel once. A part comes after any channel that it builds on."""
        stack, names, short = self.stack, self.table.channels, self.table.short
        overrides = (_asked(*kind, stack, names) for kind in (self.kinds or {}).items())
        asked = {part.channel: part for part in overrides}
        found = find_bars(names, stack)
        parts: list[Part] = [_bars(run, stack) for run in found if asked.keys().isdisjoint(run)]
        leaders = {part.channel: part for part in parts}
        others = set(range(len(names))) - {channel for part in parts for channel in part.channels}
        likeness = _likeness(stack)
        # An adjusted price follows the plain one, wherever it stands.
        for channel in sorted(others, key=lambda c: ("adj" in names[c].lower(), c)):
            column = stack.values[:, channel]
            leader = leaders[max(leaders, key=likeness[channel].__getitem__)] if leaders else None
            part: Part
            if channel in asked:
                part = _with_drift(asked[channel], stack, short)
            elif not np.any(stack.per_series(column, "max") > stack.per_series(column, "min")):
                part = Fixed(channel=channel)
            elif leader and (multiple := _multiple(channel, leader.channel, stack)):
                part = multiple
            elif _is_amount(names[channel], column):
                part = Volume(channel=channel)
            else:
                part = _track(channel, stack, short)
                part = _spread(part, leader, stack, short) if leader else part
                part = _with_drift(part, stack, short)
            if part.summed and part.base is None:
                leaders[channel] = part
            parts.append(part)
        return tuple(parts)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """What the scores look at: returns where the data wanders, and levels where it does not."""
        names, short = self.table.channels, self.table.short
        return tuple(c for part in self.parts for c in part.scored(names, self.stack, short))


def _asked(name: str, kind: str, stack: Stack, names: Sequence[str]) -> Track:
    if name not in names:
        raise InputError(f"There is no channel {name!r}. The channels are {', '.join(names)}.")
    if kind not in KINDS:
        raise InputError(f"The kind of {name!r} must be one of {', '.join(KINDS)}, not {kind!r}.")
    channel = names.index(name)
    least = np.nanmin(stack.values[:, channel])
    if kind == "log_return" and least <= 0:
        raise InputError(f"{name!r} falls to {least:g}, so it has no log returns. Use difference.")
    return Track(
        channel=channel, moves=kind != "level", log=kind == "log_return", non_negative=least >= 0
    )


def _bars(columns: list[int], stack: Stack) -> Bars:
    open_, high, low, close = columns
    lows = finite(stack.values[:, low])
    # A stray zero marks a missing price. Negative prices, as of yields, rule out logarithms.
    log = bool(lows.min() >= 0 and np.mean(lows == 0) < 0.02)
    return Bars(open=open_, high=high, low=low, channel=close, log=log)


def _is_amount(name: str, column: np.ndarray) -> bool:
    """Whether a channel is a traded amount. "Vol" with small fractional values is a volatility."""
    if not is_volume(name) or np.nanmin(column) < 0 or is_discrete(finite(column)):
        return False
    return decimals(column) == 0 or "volume" in name.lower() or np.nanmax(column) > 1e3


def _track(channel: int, stack: Stack, short: bool) -> Track:
    column = stack.values[:, channel]
    log = _moves_in_proportion(column, stack)
    if _is_confined(column) or not _wanders(log_if(log, column), stack, short):
        return Track(channel=channel)
    return Track(channel=channel, moves=True, log=log, non_negative=np.nanmin(column) >= 0)


def _with_drift(part: Track, stack: Stack, short: bool) -> Track:
    if not (short and part.moves):
        return part
    pull, trend = _pull_and_trend(log_if(part.log, part.level(stack)), stack)
    drift = {"pull": float(pull), "trend": float(trend), "last_step": int(stack.step.max())}
    return part.model_copy(update=drift)


def _likeness(stack: Stack) -> np.ndarray:
    """(channels, channels): how much the directions of two channels' changes agree."""
    rows = np.flatnonzero(stack.follows)
    rows = rows[:: len(rows) // 20_000 + 1]
    signs = np.nan_to_num(np.sign(stack.values[rows] - stack.values[rows - 1]))
    signs /= np.maximum(np.linalg.norm(signs, axis=0), 1)
    return np.abs(signs.T @ signs)


def _half_tick(column: np.ndarray) -> float:
    places = decimals(column)
    return 0.0 if places is None else 0.5 * 10.0**-places


def _multiple(channel: int, base: int, stack: Stack) -> Multiple | None:
    """The part for a channel that is, up to rounding, a fixed or rarely changing multiple."""
    own, other = stack.values[:, channel], stack.values[:, base]
    both = np.isfinite(own * other) & (other != 0)
    if not both.any():
        return None
    factor = significant(np.median(own[both] / other[both]), 12)
    if np.all(finite(np.abs(own - factor * other) - 1e-6 * np.abs(own)) <= 0):
        return Multiple(channel=channel, base=base, limits=(factor, factor))
    if min(np.nanmin(own), np.nanmin(other)) < 0:
        return None

    log_own, log_other = log_if(True, own), log_if(True, other)
    rounding = 2 * (_half_tick(own) / np.exp(log_own) + _half_tick(other) / np.exp(log_other))
    rounding = 1.2 * rounding + 1e-5
    change = stack.changes(log_own - log_other)
    jumped = np.abs(change) > rounding
    telling = np.abs(stack.changes(log_other)) > 3 * rounding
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
    if not (part.moves and leader.wanders and part.log == leader.log):
        return part
    tied = part.model_copy(update={"base": leader.channel})
    own, spread = log_if(part.log, part.level(stack)), log_if(part.log, tied.level(stack))
    if len(finite(stack.changes(spread))) < 10:
        return part
    if np.nanstd(spread) < 0.3 * np.nanstd(own) and not _wanders(spread, stack, short):
        return tied.model_copy(update={"moves": False})
    is_close = np.nanstd(stack.changes(spread)) < 0.2 * np.nanstd(stack.changes(own))
    return tied if is_close else part


def _wanders(level: np.ndarray, stack: Stack, short: bool) -> bool:
    """Whether `level` drifts like a random walk, rather than returning to a usual range.

    For n rows with lag-one autocorrelation r, n (1 - r) counts how often a series forgets its
    past. For a random walk this is Dickey and Fuller's statistic: about 5, and above 30 once
    in a thousand times.
    """
    level = np.clip(level, *np.quantile(finite(level), [0.002, 0.998]))
    rows = stack.per_series(level, "count")
    lag = int(np.clip(np.median(rows) // 200, 1, 5))  # a longer lag sees through bid-ask bounce
    change = np.where(stack.step >= lag, level - np.roll(level, lag), np.nan)
    forgetting = stack.per_series(change**2, "mean") / (2 * lag)
    variance = stack.per_series(level, "var")
    judged = (variance > 0) & np.isfinite(forgetting)
    if not judged.any():
        return False
    rows, forgetting, variance = rows[judged], forgetting[judged], variance[judged]
    if short:
        overall = forgetting.mean() / np.nanvar(level)
        limit = min(0.1, 3 / np.median(rows))
        return bool(overall < limit and np.median(forgetting / variance) < 0.7)
    limit = 12 + 18 / np.sqrt(len(rows))  # 30 for one series; many that agree need less
    drifting = forgetting / variance < np.minimum(limit / rows, 0.3)
    return bool(np.average(drifting, weights=rows) >= 0.5)


def _is_confined(column: np.ndarray) -> bool:
    """Whether a channel has categories, or is a share or percentage that meets its limits."""
    values = finite(column)
    lower, upper = natural_bounds(values)
    if is_discrete(values):
        return True
    if upper not in (1, 100):
        return False
    margin = 0.02 * (upper - lower)
    fills = values.min() <= lower + margin and values.max() >= upper - margin
    return bool(fills or np.sum(values == upper) >= max(3, len(values) // 200))


def _moves_in_proportion(column: np.ndarray, stack: Stack) -> bool:
    """Whether a channel is positive, with no clear sign that its steps ignore its level."""
    if np.nanmin(column) <= 0:
        return False
    level, size = stack.previous(column), np.abs(stack.changes(column))
    level, size = level[np.isfinite(size)], finite(size)
    if not len(size):
        return True
    low, high = level <= np.quantile(level, 0.3), level >= np.quantile(level, 0.7)
    level_ratio = level[high].mean() / level[low].mean()
    return bool(level_ratio < 3 or size[high].mean() > size[low].mean() * level_ratio**0.25)


def _pull_and_trend(level: np.ndarray, stack: Stack) -> tuple[float, float]:
    """Fit change = trend * step - pull * previous level + noise, across short series.

    Each step gives one estimate, so a shock that all series share is not mistaken for a drift.
    A term that is not clearly there is 0.
    """
    change = stack.changes(level)
    known = np.isfinite(change)
    change, before, step = change[known], stack.previous(level)[known], stack.step[known]
    counts = np.bincount(step)
    steps = np.flatnonzero(counts >= 8)
    if len(steps) < 4 or np.mean(change == 0) > 0.25:  # a drift would break the ties
        return 0.0, 0.0

    def means(array: np.ndarray) -> np.ndarray:
        return np.bincount(step, array) / np.maximum(counts, 1)

    centred = before - means(before)[step]
    weights, products = means(centred**2)[steps], -means(centred * change)[steps]
    pull = products.sum() / weights.sum() if weights.any() else 0.0
    if pull * weights.sum() <= _SIGNIFICANT * np.linalg.norm(products - pull * weights):
        pull = 0.0
    line = linregress(steps, means(change + pull * before)[steps])
    return min(pull, 1.0), line.slope if abs(line.slope) > _SIGNIFICANT * line.stderr else 0.0
