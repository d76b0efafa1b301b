"""Understanding a table: the kind of each channel, the rules it keeps, and its time columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal

import numpy as np

from lab.errors import InputError
from lab.tables.options import option
from lab.tables.space.analysis import rules
from lab.tables.space.analysis.bars import find_bars
from lab.tables.space.analysis.kinds import KINDS, Chooser
from lab.tables.space.analysis.levels import Channel, channels_with_levels
from lab.tables.space.clock import Clock, TimeFunction, zone_of
from lab.tables.space.parts import (
    Angle,
    Change,
    Dated,
    Fixed,
    Gap,
    Multiple,
    Part,
    RunningTotal,
    Total,
    Track,
    Volume,
)
from lab.tables.space.parts.base import Column
from lab.tables.space.rules import Accumulates, Bound, Monotone, Order, Rule, Sum
from lab.tables.space.support import Support
from lab.tables.stack import Stack
from lab.tables.table import Table

_LARGEST = 1e70  # float64 holds the fourth power of this, and of its inverse
_WIDEST_RATIO = 1e30  # of a cell to the usual ones, which a model sees in float32


@dataclass(frozen=True)
class Analysis:
    """A table as the model, the report and the test all understand it.

    It finds how each channel behaves, and which rules hold in every row. Each result is worked out
    once, on first use.

    Parameters
    ----------
    table : Table
        A table from `lab.tables.reading.read_table`.
    kinds : dict of str to str, optional
        As for `lab.fit`. It overrides the choices made from the data.

    Examples
    --------
    >>> from lab.tables.reading import read_table
    >>> from lab.tables.space.analysis import Analysis
    >>> data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    >>> Analysis(read_table(data), kinds={"b": "difference"}).describe()
    ['a: levels.', 'b: differences.']
    """

    table: Table
    kinds: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.kinds or {}, Mapping):
            raise InputError("`kinds` must map names to kinds, as in {'Close': 'level'}.")
        for name, kind in (self.kinds or {}).items():
            is_free_label = name in self.table.labels and kind == "free"
            if name not in self.table.channels and not is_free_label:
                names = ", ".join(self.table.channels)
                raise InputError(f"There is no channel {name!r}. The channels are {names}.")
            if kind not in KINDS:
                raise InputError(
                    f"The kind of {name!r} must be one of {', '.join(KINDS)}, not {kind!r}."
                )

    @cached_property
    def stack(self) -> Stack:
        stack = self.table.stack_of(self.table.channels)
        for name, column in zip(self.table.channels, stack.values.T, strict=True):
            _check_size(name, column)
        return stack

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """Parts that cover every channel once. A part comes after any channel that it needs."""
        parts = dict(self._unordered_parts)
        for rule in self._orders:
            self._keep_in_order(rule, parts)
        ordered: list[Part] = []
        for channel in parts:
            ordered += [parts[c] for c in _needed(channel, parts) if parts[c] not in ordered]
        return tuple(ordered)

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """What holds in every row, and would in any other draw of the same process."""
        found: list[Rule] = []
        for part in dict.fromkeys(self._unordered_parts.values()):
            if set(part.channels) <= set(self._ruled):
                found += rules.find_grid(part.channels, self.stack)
        # That a price or a volume is not negative goes without saying.
        bounds = (
            bound
            for channel, bound in self._bounds.items()
            if not self._unordered_parts[channel].scales or (bound.low, bound.high) != (0, None)
        )
        monotones = self._monotones.values()
        return (*found, *bounds, *monotones, *self._accumulations, *self._sums, *self._orders)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """What the scores look at: returns where the data wanders, and levels where it does not."""
        names, short = self.table.channels, self.table.short
        parts = dict.fromkeys(self._unordered_parts.values())
        found = tuple(c for part in parts for c in part.scored(names, self.stack, short))
        # Constants and straight lines are scored only if there is nothing else.
        plain = (Track(channel=part.channel, moves=part.wanders) for part in parts)
        return found or tuple(c for part in plain for c in part.scored(names, self.stack, short))

    @cached_property
    def levels(self) -> list[Channel]:
        """The channels that have a level of their own, each with whether it is a price."""
        return list(channels_with_levels(self.table.channels, self.parts, self.stack))

    @cached_property
    def time_labels(self) -> dict[str, TimeFunction]:
        """The columns of labels that restate the time, such as the names of months."""
        found: dict[str, TimeFunction] = {}
        for clock, (index, name) in product(self._clocks, enumerate(self.table.labels)):
            if name not in (self.kinds or {}) and self.stack.labels is not None:
                function = clock.of_labels(self.stack.labels[:, index], self.table.labels[name])
                if function:
                    found.setdefault(name, function)
        return found

    @cached_property
    def attribute_labels(self) -> dict[str, tuple[str, ...]]:
        """The labels that are constant within each series, with the levels that a model may keep.

        A table of one series has none, since nothing in it is shared.
        """
        several = len(self.table.series) > 1
        return {
            name: kept for name, kept, varies in self._labels() if kept and several and not varies
        }

    @cached_property
    def varying_labels(self) -> dict[str, tuple[str, ...]]:
        """The labels that a model draws row by row, with the levels that it may keep."""
        return {name: kept for name, kept, varies in self._labels() if kept and varies}

    def describe(self) -> list[str]:
        """Each decision, in a line."""
        return [*describe(self.table.channels, self.parts, self.rules), *self.describe_labels()]

    def describe_labels(self) -> list[str]:
        lines, kept = [], self.attribute_labels | self.varying_labels
        for name, levels in self.table.labels.items():
            if name in self.time_labels:
                text = self.time_labels[name].describe()
            elif name not in kept:
                text = "left out, as too few series share any of its labels"
            else:
                text = "a label" if name in self.varying_labels else "a label of each series"
                if rare := len(levels) - len(kept[name]):
                    text += f", less {rare} of its {len(levels)} levels that too few series share"
            lines.append(f"{name}: {text}.")
        return lines

    def _labels(self) -> Iterator[tuple[str, tuple[str, ...], bool]]:
        """Each label that is not the time: its name, its shared levels, and whether it varies."""
        stack = self.stack
        columns = () if stack.labels is None else np.where(stack.labels < 0, np.nan, stack.labels).T
        for (name, levels), codes in zip(self.table.labels.items(), columns, strict=False):
            if name not in self.time_labels:
                support = Support.of(codes, stack.series)
                shared = support.distinct[support.shared]
                yield name, tuple(levels[int(code)] for code in shared), _varies(codes, stack)

    # Each step below uses only the steps before it.

    @cached_property
    def _asked(self) -> dict[int, str]:
        names, kinds = self.table.channels, self.kinds or {}
        return {names.index(name): kind for name, kind in kinds.items() if name in names}

    @cached_property
    def _chooser(self) -> Chooser:
        return Chooser(self.table, self.stack)

    @cached_property
    def _clocks(self) -> list[Clock]:
        """The table's clock, and also a local one if a column gives the hour in another zone."""
        if any(series.times is None for series in self.table.series):
            return []
        times = self.table.local_times
        zone = zone_of(times, self.stack.values)
        return [Clock(times, zone), Clock(times)] if zone else [Clock(times)]

    @cached_property
    def _settled(self) -> dict[int, Part]:
        """The channels whose parts no rule can change: bars, time columns and constants."""
        stack, names = self.stack, self.table.channels
        parts: dict[int, Part] = {}
        for run in find_bars(names, stack):
            if self._asked.keys().isdisjoint(run):
                parts |= dict.fromkeys(run, self._chooser.bars(run))
        for channel, column in enumerate(stack.values.T):
            if channel in parts or channel in self._asked:
                continue
            functions = (clock.of_numbers(column, names[channel]) for clock in self._clocks)
            if function := next(filter(None, functions), None):
                parts[channel] = Dated(channel=channel, function=function)
            elif not _varies(column, stack):
                parts[channel] = Fixed(channel=channel)
        if len(parts) == len(names) and not any(part.summed for part in parts.values()):
            # With nothing else to learn, a pattern in time is itself the data.
            return {c: part for c, part in parts.items() if not _varies(stack.values[:, c], stack)}
        return parts

    @cached_property
    def _ruled(self) -> list[int]:
        """The channels that rules may be about."""
        return [
            channel
            for channel in range(len(self.table.channels))
            if self._asked.get(channel) != "free"
            and (channel not in self._settled or self._settled[channel].summed)
        ]

    @cached_property
    def _bounds(self) -> dict[int, Bound]:
        channels = (c for c in self._ruled if c not in self._settled)
        if ends := rules.find_scaling(self.stack, self.table.short):
            return {c: Bound(channel=c, low=ends[0], high=ends[1]) for c in channels}
        found = (rules.find_bound(channel, self.stack) for channel in channels)
        return {rule.channel: rule for rule in found if rule}

    @cached_property
    def _monotones(self) -> dict[int, Monotone]:
        channels = (
            c for c in self._ruled if self._is_open(c) or self._asked.get(c) == "running_total"
        )
        found = (rules.find_monotone(channel, self.stack) for channel in channels)
        return {rule.channel: rule for rule in found if rule}

    @cached_property
    def _accumulations(self) -> list[Accumulates]:
        found = rules.find_accumulations(self._ruled, self.stack)
        return [rule for rule in found if self._is_open(self._computed_by(rule).channel)]

    @cached_property
    def _sums(self) -> list[Sum]:
        """Each sum, solved for the channel that is computed: a signed one, or else the total."""
        values, found = self.stack.values, []
        parts = {part.channel: part for part in map(self._computed_by, self._accumulations)}
        constants = [c for c, part in self._settled.items() if isinstance(part, Fixed)]
        for rule in rules.find_sums(sorted(self._ruled + constants), self.stack):
            ways = [
                rule.solved_for(c) for c in rule.channels if self._is_open(c) and c not in parts
            ]
            ways = [
                way
                for way in ways
                if not any(way.channel in _needed(term, parts) for term in way.channels[1:])
            ]
            if ways:
                found.append(max(ways, key=lambda way: _preference(way, values[:, way.channel])))
                parts[found[-1].channel] = Total(channel=found[-1].channel, rule=found[-1])
        return found

    @cached_property
    def _unordered_parts(self) -> dict[int, Part]:
        """The part of each channel, before orderings tie any to another."""
        stack, names = self.stack, self.table.channels
        computed = {part.channel: part for part in map(self._computed_by, self._accumulations)}
        for rule in self._sums:
            is_remainder = bool(rule.subtracted) and np.nanmin(stack.values[:, rule.channels]) >= 0
            computed[rule.channel] = Total(channel=rule.channel, rule=rule, remainder=is_remainder)
        parts = {channel: part for channel, part in self._settled.items() if part.summed}
        leaders = {part.channel: part for part in parts.values()}
        likeness, known = _likeness(stack), np.isfinite(stack.values)
        # An adjusted price follows the plain one, wherever it stands.
        for channel in sorted(range(len(names)), key=lambda c: "adj" in names[c].lower()):
            part = self._settled.get(channel) or computed.get(channel)
            if part is None:
                closest = max(leaders, key=likeness[channel].__getitem__, default=None)
                leader = None
                if closest is not None and _covers(closest, channel, known):
                    leader = leaders[closest]
                asked, bound = self._asked.get(channel), self._bounds.get(channel)
                part = self._chooser.part(channel, asked, leader, bound, channel in self._monotones)
                if part.summed and part.base is None and not isinstance(part, Angle):
                    leaders[channel] = part
            parts[channel] = part
        return parts

    @cached_property
    def _orders(self) -> list[Order]:
        parts = self._unordered_parts
        ruled = [
            c for c in self._ruled if not isinstance(parts[c], Multiple | RunningTotal | Angle)
        ]
        pairs = np.zeros((len(parts), len(parts)), bool)
        pairs[np.ix_(ruled, ruled)] = True
        # One of the two must be free to give way, and a sum already orders its terms.
        rigid = [c for c in ruled if not isinstance(parts[c], Track | Volume)]
        for group in (rigid, *(rule.channels for rule in self._sums if not rule.subtracted)):
            pairs[np.ix_(group, group)] = False
        np.fill_diagonal(pairs, False)
        return rules.find_orders(pairs, self.table.channels, self.stack)

    def _is_open(self, channel: int) -> bool:
        return channel not in self._settled and channel not in self._asked

    def _computed_by(self, rule: Accumulates) -> Part:
        """A total that never turns back follows from its steps. Any other leads them."""
        if rule.channel in self._monotones:
            sign = self._monotones[rule.channel].sign
            return RunningTotal(channel=rule.channel, steps=rule.steps, sign=sign)
        return Change(channel=rule.steps, of=rule.channel)

    def _keep_in_order(self, rule: Order, parts: dict[int, Part]) -> None:
        """Make one channel of an ordered pair a gap from the other, if both are levels.

        A lower channel with a floor is the base, since a gap above it cannot pass that floor.
        """
        lower, upper = rule.channels
        pair = self.stack.values[:, rule.channels]
        if np.nanstd(np.diff(pair)) > 1.5 * np.nanstd(pair, axis=0).min():
            return  # they are too far apart to meet often, and are learnt better each by itself
        has_floor = lower in self._bounds and self._bounds[lower].low is not None
        ways: list[tuple[int, int, Literal[1, -1]]] = [(upper, lower, 1), (lower, upper, -1)]
        for channel, base, sign in ways if has_floor or lower < upper else ways[::-1]:
            is_steady = not any(parts[c].wanders for c in _needed(base, parts))
            can_follow = parts[channel].is_level and self._is_open(channel) and is_steady
            is_covered = _covers(base, channel, np.isfinite(self.stack.values))
            if can_follow and is_covered and channel not in _needed(base, parts):
                parts[channel] = Gap(channel=channel, base=base, sign=sign)
                return


def describe(
    names: Sequence[str], parts: Sequence[Part], kept: Sequence[Rule], origins: Sequence[str] = ()
) -> list[str]:
    """A line for each kind of part, with a note from `origins` on each, and lines for the rules."""
    groups: dict[str, list[str]] = {}
    for part, origin in zip(parts, origins or [""] * len(parts), strict=True):
        groups.setdefault(part.describe(names) + origin, []).extend(names[c] for c in part.channels)
    lines = [f"{', '.join(group)}: {text}." for text, group in groups.items()]
    clauses: dict[str, list[str]] = {}
    for rule in (rule for rule in kept if rule.is_news):
        clause = rule.describe(names).removeprefix(names[rule.channel])
        clauses.setdefault(clause, []).append(names[rule.channel])
    subjects = (
        (f"each of {', '.join(group)}" if len(group) > 1 else group[0]) + clause
        for clause, group in clauses.items()
    )
    return lines + [f"Rule: {sentence}." for sentence in subjects]


def _check_size(name: str, column: np.ndarray) -> None:
    sizes = np.abs(column)
    largest = np.nanmax(sizes)
    if np.sum(sizes > largest / _WIDEST_RATIO) < 0.1 * np.sum(sizes > 0):
        cell = f"{column[np.nanargmax(sizes)]:g}"
        raise InputError(
            f"{name!r} has the value {cell}, over {_WIDEST_RATIO:g} times its usual size. "
            f"Correct it or, if it marks a missing cell, name it with {option('missing')}."
        )
    if largest and not 1 / _LARGEST <= largest <= _LARGEST:
        raise InputError(
            f"The values of {name!r} reach {largest:.3g}, which must be between "
            f"{1 / _LARGEST:g} and {_LARGEST:g}. Rescale them."
        )


def _needed(channel: int, parts: Mapping[int, Part]) -> list[int]:
    """All the channels that this one builds on, in the order of restoring, and then itself."""
    needs = parts[channel].needs if channel in parts else ()
    return list(dict.fromkeys([c for need in needs for c in _needed(need, parts)] + [channel]))


def _varies(column: np.ndarray, stack: Stack) -> bool:
    return bool(np.any(stack.per_series(column, "max") > stack.per_series(column, "min")))


def _covers(base: int, channel: int, known: np.ndarray) -> bool:
    """Whether `base` is known nearly wherever `channel` is, so that building on it loses little."""
    return bool(known[known[:, channel], base].mean() >= 0.9)


def _preference(way: Sum, column: np.ndarray) -> tuple[bool, bool, float]:
    return np.nanmin(column) < 0, not way.subtracted, np.nanmean(column)


def _likeness(stack: Stack) -> np.ndarray:
    """(channels, channels): how much the directions of two channels' changes agree."""
    rows = np.flatnonzero(stack.follows)
    rows = rows[:: len(rows) // 20_000 + 1]
    signs = np.nan_to_num(np.sign(stack.values[rows] - stack.values[rows - 1]))
    signs /= np.maximum(np.linalg.norm(signs, axis=0), 1)
    return np.abs(signs.T @ signs)
