"""Choosing, from the data, the part that carries each channel into model space."""

from collections.abc import Mapping, Sequence

import numpy as np

from lab.errors import InputError
from lab.tables.space import behaviour
from lab.tables.space.bars import find_bars, is_volume
from lab.tables.space.marginal import Marginal, is_discrete, significant
from lab.tables.space.parts import Fixed, Multiple, Part, Track, Volume
from lab.tables.stack import Stack, finite, log_if

KINDS = ("level", "difference", "log_return")


def choose_parts(
    stack: Stack, names: Sequence[str], short: bool, kinds: Mapping[str, str] | None = None
) -> list[Part]:
    """Parts that cover every channel once. A part comes after any channel that it builds on."""
    if not isinstance(kinds or {}, Mapping):
        raise InputError("`kinds` must map names to kinds, as in {'Close': 'level'}.")
    chosen = {
        part.channel: part
        for part in (_asked(*kind, stack, names) for kind in (kinds or {}).items())
    }
    parts: list[Part] = [
        bars for bars in find_bars(names, stack.values) if chosen.keys().isdisjoint(bars.channels)
    ]
    in_bars = {channel for part in parts for channel in part.channels}
    leaders = {part.channel: part for part in parts}
    likeness = _likeness(stack)
    # An adjusted price follows the plain one, wherever it stands.
    for channel in sorted(range(len(names)), key=lambda c: "adj" in names[c].lower()):
        if channel in in_bars:
            continue
        part: Part | None = chosen.get(channel)
        if part is None:
            part = _alone(channel, names[channel], stack, short)
            if leaders and not isinstance(part, Fixed):
                leader = leaders[max(leaders, key=likeness[channel].__getitem__)]
                part = _multiple(channel, leader.channel, stack) or _spread(
                    part, leader, stack, short
                )
        if short and isinstance(part, Track) and part.moves:
            pull, trend = behaviour.pull_and_trend(log_if(part.log, part.level(stack)), stack)
            drift = {"pull": float(pull), "trend": float(trend), "last_step": int(stack.step.max())}
            part = part.model_copy(update=drift)
        if not isinstance(part, Fixed) and getattr(part, "base", None) is None:
            leaders[channel] = part
        parts.append(part)
    return parts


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


def _alone(channel: int, name: str, stack: Stack, short: bool) -> Part:
    column = stack.values[:, channel]
    if not np.any(stack.per_series(column, "max") > stack.per_series(column, "min")):
        return Fixed(channel=channel)
    non_negative = bool(np.nanmin(column) >= 0)
    # "Vol" with small fractional values is a volatility.
    amount = behaviour.decimals(column) == 0 or "volume" in name.lower() or np.nanmax(column) > 1e3
    if is_volume(name) and amount and non_negative and not is_discrete(finite(column)):
        return Volume(channel=channel)
    log = behaviour.moves_in_proportion(column, stack)
    if behaviour.is_confined(column) or not behaviour.wanders(log_if(log, column), stack, short):
        return Track(channel=channel)
    return Track(channel=channel, moves=True, log=log, non_negative=non_negative)


def _likeness(stack: Stack) -> np.ndarray:
    """(channels, channels): how much the directions of two channels' changes agree."""
    rows = np.flatnonzero(stack.follows)
    rows = rows[:: len(rows) // 20_000 + 1]
    signs = np.nan_to_num(np.sign(stack.values[rows] - stack.values[rows - 1]))
    signs /= np.maximum(np.linalg.norm(signs, axis=0), 1)
    return np.abs(signs.T @ signs)


def _half_tick(column: np.ndarray) -> float:
    places = behaviour.decimals(column)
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
    ratios = np.exp(finite(log_own - log_other))
    return Multiple(
        channel=channel,
        base=base,
        limits=(significant(ratios.min(), 4), significant(ratios.max(), 4)),
        rate=jumped.sum() / len(finite(change)),
        jumps=Marginal.fit(change[jumped]) if jumped.any() else None,
    )


def _spread(part: Part, leader: Part, stack: Stack, short: bool) -> Part:
    """Tie a wandering channel to a leader that it keeps close to, as an ask does to its bid."""
    leader_moves = leader.kind == "bars" or (isinstance(leader, Track) and leader.moves)
    if not (isinstance(part, Track) and part.moves and leader_moves):
        return part
    if part.log != getattr(leader, "log", False):
        return part
    tied = part.model_copy(update={"base": leader.channel})
    own, spread = log_if(part.log, part.level(stack)), log_if(part.log, tied.level(stack))
    if len(finite(stack.changes(spread))) < 10:
        return part
    if np.nanstd(spread) < 0.3 * np.nanstd(own) and not behaviour.wanders(spread, stack, short):
        return tied.model_copy(update={"moves": False})
    is_close = np.nanstd(stack.changes(spread)) < 0.2 * np.nanstd(stack.changes(own))
    return tied if is_close else part
