"""The causal generator's step to model space: smooth warps, and what each row is drawn for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, product
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from lab.errors import InputError
from lab.tables.calendar import DAY
from lab.tables.space.analysis import Analysis
from lab.tables.space.analysis.behaviour import is_mostly_trend, strays_like_a_walk
from lab.tables.space.attributes import Attributes
from lab.tables.space.coordinates import CoordinateMap
from lab.tables.space.driver_search import find_effects, find_gates, find_grades
from lab.tables.space.drivers import Drivers, Gate
from lab.tables.space.rules import Bound
from lab.tables.space.seasons import Seasons
from lab.tables.space.stored import require
from lab.tables.space.support import Support
from lab.tables.space.system import System
from lab.tables.space.warp import CELL, Warp, without_glitches
from lab.tables.stack import Stack
from lab.tables.table import Table

LEAST_ROWS = 24
_PARTNER_REACH = 4  # channels
# Pairs of continuous levels are tried up to this size. From more rows the network learns how they
# act on each other, and does it better.
_MOST_DRIVERS, _MOST_DRIVEN_ROWS = 16, 50_000
_UNFOLDING = 0.25  # days that an effect may take, as a building does to warm up
_USUAL_SETTING = 0.02  # the least share of the rows for each value; a count's largest is rarer


@dataclass(frozen=True)
class Rows:
    """A table in model space, row for row and with its gaps.

    `stack` has the values, with NaN for a missing cell, and the codes of the model's labels.
    `context` is (rows, terms): the seasons, the attributes and, in a joint model, the series.
    `ticks` numbers the table's distinct times in order. The shortest cycle of its clock lasts
    `period` steps, and `skipped` counts the steps before each row that have no row of their own.
    """

    stack: Stack
    context: np.ndarray
    ticks: np.ndarray
    period: int
    skipped: np.ndarray


class WarpTransform(CoordinateMap, frozen=True):
    """Each coordinate that varies is one model channel, through its `Warp`.

    First come the `flags`, which are coordinates of two values or settings of a few, such as a
    promotion or a list price: a plan can then simply set them, and the rest of the row follows.
    Then come the walks, and then the `leaders`, which are the other `drivers`.

    `partners` maps a model channel to an earlier one, and a sign, if it often equals that exactly,
    as a bar's body undoes its gap on a day when the price is unchanged. `labels` has the levels of
    each label that is drawn row by row. `series_column` and `sentinels` are the table's, so that a
    history is read as it was.
    """

    kind: Literal["smooth"] = "smooth"
    warps: tuple[Warp, ...]
    flags: tuple[int, ...] = ()
    leaders: tuple[int, ...] = ()
    drivers: Drivers = Drivers()
    partners: dict[int, tuple[int, Literal[1, -1]]] = Field(default_factory=dict)
    seasons: Seasons = Seasons()
    attributes: Attributes = Attributes()
    labels: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    series_column: str | None = None
    sentinels: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    system: System | None = None

    @model_validator(mode="after")
    def _matches_its_parts(self) -> Self:
        require(len(self.warps) == len(self.owners), "it lacks a warp for each coordinate")
        require({*self.flags, *self.leaders} <= {*self.order}, "a driver is not a coordinate")
        require(self.drivers.suit(self.width, self.label_width), "its drivers do not suit its rows")
        gated = (self.warps[self.order[gate.channel]] for gate in self.drivers.gates)
        require(all(warp.atom is not None for warp in gated), "a gate has no value to hold")
        sizes = [np.inf] * self.width + [len(levels) for levels in self.labels.values()]
        for cell, channel, cuts, values in self.drivers.grades:
            is_there = channel < self.width and cell < len(sizes) and len(values) == len(cuts) + 1
            is_coded = is_there and (
                cell < self.width or 0 <= min(values) <= max(values) < sizes[cell]
            )
            require(is_coded, "a grade does not suit its rows")
        is_earlier = (0 <= other < own < self.width for own, (other, _) in self.partners.items())
        require(all(is_earlier), "a partner is not an earlier channel")
        followers = (c for cycle in self.seasons.cycles for c in (*cycle.means, *cycle.spreads))
        require(max(followers, default=0) < self.width, "a cycle names a channel that it lacks")
        return self

    @classmethod
    def fit(cls, analysis: Analysis, joint: bool = False) -> Self:
        table, stack, plain = analysis.table, analysis.stack, CoordinateMap.of(analysis)
        columns, attributes = plain.training_coordinates(stack), Attributes.fit(analysis)
        ruled = {rule.channel: rule for rule in analysis.rules if isinstance(rule, Bound)}
        parts = (plain.parts[owner] for owner in plain.owners)
        bounds = [ruled.get(part.channel) if part.is_level else None for part in parts]
        fits = [
            partial(Warp.fit, column, stack, is_walk, bound)
            for column, is_walk, bound in zip(columns, plain.walks, bounds, strict=True)
        ]
        warps = [fit() for fit in fits]
        draft = cls(
            **dict(plain),
            warps=tuple(warps),
            attributes=attributes,
            labels=analysis.varying_labels,
            series_column=table.series_column,
            sentinels=table.sentinels,
        )
        coded = replace(stack, labels=table.codes(stack.labels, draft.labels))

        def undriven(draft: Self) -> np.ndarray:
            own = replace(coded, values=draft._for_training(draft.encode(stack)))
            read = draft.columns(own)
            return draft.drivers.opened(own.values, read) - draft.drivers.effects(read)

        # Gates come first, since neither warps nor seasons should heed the cells that they hold.
        draft = draft._with_gates(coded)
        for channel in {gate.channel for gate in draft.drivers.gates}:
            coordinate = draft.order[channel]
            warps[coordinate] = fits[coordinate](np.isnan(undriven(draft)[:, channel]))
        draft = draft.model_copy(update={"warps": tuple(warps)})
        seasons = Seasons.fit(table, undriven(draft))
        draft = draft.model_copy(update={"seasons": seasons})._with_effects(table)
        if draft.flags or draft.drivers.terms:
            seasons = Seasons.fit(table, undriven(draft))
        rows = draft._for_training(draft.encode(stack))
        system = System.fit(analysis, attributes, rows) if joint and len(table.series) > 1 else None
        partners = _partners(
            [columns[c] for c in draft.order], [draft.warps[c] for c in draft.order]
        )
        return draft.model_copy(update={"seasons": seasons, "partners": partners, "system": system})

    def _with_gates(self, stack: Stack) -> Self:
        """This transform with the gates of a `stack` that has the codes of its labels."""
        warps, values = [self.warps[c] for c in self.order], self.encode(stack)
        labels = self.label_width
        switches = [*range(labels), *(labels + c for c, w in enumerate(warps) if w.is_switch)]
        atoms = {
            channel: float(warp.warp(warp.atom))
            for channel, warp in enumerate(warps if switches else [])
            if warp.atom is not None and np.isinf(_settings(values[:, channel], warp))
        }
        gates = find_gates(self.columns(replace(stack, values=values)), labels, switches, atoms)
        return self.model_copy(update={"drivers": Drivers(gates=tuple(gates))})

    def _with_effects(self, table: Table) -> Self:
        """This transform with the effects of its drivers, and its rows in the order they need."""
        rows, order, labels = self.training_rows(table), self.order, self.label_width
        stack, warps = rows.stack, [self.warps[c] for c in order]
        # A label can drive any channel, and a level can drive what has at least as many values.
        counts = np.array([_settings(*pair) for pair in zip(stack.values.T, warps, strict=True)])
        is_switch = np.array([warp.is_switch for warp in warps])
        is_level = np.array([self.parts[self.owners[c]].is_level for c in order])
        is_small = is_level.sum() <= _MOST_DRIVERS and len(stack.values) <= _MOST_DRIVEN_ROWS
        is_level &= np.isfinite(counts) | is_small
        # A trend's future lies beyond all the values on which its effect could be learnt.
        calendar = rows.context[:, : self.seasons.width]
        anomalies = stack.values.T - self.seasons.weights(self.width)[0] @ calendar.T
        is_trend = np.array([is_mostly_trend(column, stack) for column in anomalies])
        is_walk = np.array(self.walks)[order]
        if self.short:  # a walk is hard to prove in so few rows, so it may be modelled as a level
            is_walk |= [strays_like_a_walk(column, stack) for column in anomalies]
        may_drive = is_switch | is_level & (np.isfinite(counts) | ~(is_trend | is_walk))
        allowed = may_drive[:, None] & (counts[:, None] <= counts)
        allowed[np.ix_(np.isinf(counts), is_walk)] = False
        np.fill_diagonal(allowed, False)
        sizes = [len(levels) for levels in self.labels.values()]
        stride = int(_UNFOLDING * DAY / table.calendar.pace) if table.calendar.is_dated else 1
        drivers, leads = find_effects(self.columns(stack), sizes, allowed, stack, calendar, stride)

        is_driver, ranked = leads.sum(1) > 1, np.argsort(leads.sum(0), kind="stable")
        is_flag = is_switch | is_driver & np.isfinite(counts)
        flags, leaders = (
            tuple(order[c] for c in ranked if own[c]) for own in (is_flag, is_driver & ~is_flag)
        )
        ordered = self.model_copy(update={"flags": flags, "leaders": leaders})
        drivers = drivers.model_copy(update={"gates": self.drivers.gates})
        moved = [order.index(c) for c in ordered.order]
        cells = self.cells(replace(stack, values=stack.values[:, moved]))
        switches, levels = (
            np.flatnonzero(x[moved]).tolist() for x in (is_switch, is_level & ~is_switch)
        )
        grades = find_grades(cells, [*switches, *range(len(order), cells.shape[1])], levels, stack)
        drivers = drivers.reordered(moved, labels).model_copy(update={"grades": tuple(grades)})
        return ordered.model_copy(update={"drivers": drivers})

    @property
    def label_width(self) -> int:
        return sum(map(len, self.labels.values()))

    def cells(self, stack: Stack) -> np.ndarray:
        """The values of a table in model space, and then its labels' codes. NaN is unknown."""
        codes = np.asarray(stack.labels)
        return np.hstack([stack.values, np.where(codes < 0, np.nan, codes)])

    def columns(self, stack: Stack) -> np.ndarray:
        """What `drivers` read of a table in model space: its one-hot labels, then its values."""
        codes = () if stack.labels is None else stack.labels.T
        blocks = (
            np.where(own[:, None] < 0, np.nan, own[:, None] == np.arange(len(levels)))
            for own, levels in zip(codes, self.labels.values(), strict=False)
        )
        return np.hstack([*blocks, stack.values])

    @property
    def order(self) -> list[int]:
        """The coordinate of each model channel. If none varies, the first stands in."""
        varying, walks = (c for c, w in enumerate(self.warps) if not w.is_constant), self.walks
        first = [*self.flags, *(c for c, is_walk in enumerate(walks) if is_walk), *self.leaders]
        places = {c: place for place, c in reversed(list(enumerate(first)))}
        return sorted(varying, key=lambda c: places.get(c, len(first))) or [0]

    @property
    def log_units(self) -> list[float]:
        """For each model channel, the change in a logarithm that its unit stands for, or else 0."""
        parts, warps = [self.parts[owner] for owner in self.owners], self.warps
        is_log = [part.log and not getattr(part, "power", 0) for part in parts]
        return [is_log[c] * warps[c].scale * warps[c].spread for c in self.order]

    @property
    def context_width(self) -> int:
        which = self.system.terms.shape[1] if self.system else 0
        return self.seasons.width + self.attributes.width + which

    @property
    def joint_series(self) -> int:
        return len(self.system.names) if self.system else 0

    def describe(self) -> list[str]:
        lines = [*super().describe(), *self.seasons.describe(self.model_names)]
        names = self.model_names
        sources = [*(name for name, own in self.labels.items() for _ in own), *names]
        for name, weights in zip(names, self.drivers.weights, strict=False):
            if own := [sources[column] for column, _ in compress(self.drivers.terms, weights)]:
                lines.append(f"Drawn for {', '.join(dict.fromkeys(own))}: {name}.")
        lines += [f"Rule: {self._gate_rule(gate)}." for gate in self.drivers.gates]
        if self.system:
            lines.append(
                f"The {self.joint_series:,} series are one system, and each starts from its own "
                "last level."
            )
        return lines

    @property
    def model_names(self) -> list[str]:
        owners = self.owners
        return [self.names[self.parts[owners[coordinate]].channel] for coordinate in self.order]

    def _gate_rule(self, gate: Gate) -> str:
        names, order, channel = self.model_names, self.order, gate.column - self.label_width
        if channel < 0:
            switch = [f"{n} is {own!r}" for n in self.labels for own in self.labels[n]][gate.column]
        else:
            level = self.warps[order[channel]].decode(np.array([gate.level]))[0]
            switch = f"{names[channel]} is {level:g}"
        name, warp = names[gate.channel], self.warps[order[gate.channel]]
        atom = warp.decode(warp.warp(np.array([warp.atom])))[0]
        is_level = self.parts[self.owners[order[gate.channel]]].is_level
        return f"{name} {f'is {atom:g}' if is_level else 'is held'} whenever {switch}"

    def encode(self, stack: Stack, rng: np.random.Generator | None = None) -> np.ndarray:
        columns = self.to_coordinates(stack)
        return np.stack([self.warps[c].encode(columns[c]) for c in self.order], 1, dtype=np.float32)

    def owned_channels(self, stack: Stack) -> tuple[list[int], np.ndarray]:
        """The table's channel that each model channel stands for, and the (rows, width) change in
        its value for a change of one `scale` in its coordinate."""
        owned = [(c, part.unit(stack, c)) for part in self.parts for c in part.drawn]
        owned = owned or [(0, np.ones(len(stack.values)))]
        units = [owned[c][1] * self.warps[c].scale for c in self.order]
        return [owned[c][0] for c in self.order], np.column_stack(units)

    def _for_training(self, rows: np.ndarray) -> np.ndarray:
        """`rows` in model space, with glitches missing."""
        pairs = zip(rows.T, np.array(self.walks)[self.order], strict=True)
        return self.bounded(
            np.transpose([without_glitches(*pair) for pair in pairs]).astype(np.float32)
        )

    def bounded(self, rows: np.ndarray) -> np.ndarray:
        """`rows` in model space, moved to within the bounds of their channels."""
        limits = [self.warps[c].encode(self.warps[c].limits) for c in self.order]
        return rows.clip(*np.transpose(limits).astype(np.float32))

    def from_model_space(self, z: np.ndarray) -> list[np.ndarray]:
        columns = [np.full(z.shape[:2], warp.bounds[0]) for warp in self.warps]
        order = self.order
        for channel, coordinate in enumerate(order):
            warp, y = self.warps[coordinate], z[..., channel].astype(np.float64)
            columns[coordinate] = warp.decode(y)
            if channel in self.partners and not warp.step:
                partner, sign = self.partners[channel]
                exact = sign * columns[order[partner]]
                np.copyto(columns[coordinate], exact, where=np.abs(warp.warp(exact) - y) < CELL / 2)
        return columns

    def decode(
        self, z: np.ndarray, rng: np.random.Generator, start: Mapping[int, float], times: np.ndarray
    ) -> np.ndarray:
        beginning = replace(self.draw_start(len(z), rng, start), times=times)
        return self.to_values(self.from_model_space(z), beginning, rng)

    def usual_origins(self, members: np.ndarray | None) -> np.ndarray:
        usual = super().usual_origins(members)
        own = np.array(self.system.origins, float)[members].T if self.system else usual
        return np.where(np.isnan(own), usual, own)

    def faults(self, stack: Stack) -> Iterator[tuple[str, np.ndarray]]:
        yield from super().faults(stack)
        for owner, warp in zip(self.owners, self.warps, strict=True):
            part, (least, most) = self.parts[owner], warp.limits
            if part.is_level:
                column = stack.values[:, part.channel]
                # A floor just above 0 only keeps draws positive.
                least = least if warp.levels else min(least, 0)
                if (is_outside := (column < least) | (column > most)).any():
                    low, high = (end if np.isfinite(end) else None for end in (least, most))
                    bound = Bound(channel=part.channel, low=low, high=high)
                    yield f"in the data, {bound.describe(self.names)}", is_outside
        for gate in self.drivers.gates:
            values, warp = self.encode(stack), self.warps[self.order[gate.channel]]
            is_off = np.abs(values[:, gate.channel] - warp.warp(warp.atom or 0)) > CELL
            is_held = gate.holds(self.columns(replace(stack, values=values)))
            yield f"in the data, {self._gate_rule(gate)}", is_held & is_off

    def first_values(self, start: Mapping[int, float]) -> dict[int, float]:
        """What model channels must begin with, for levels to start at the given values."""
        firsts, order = {}, self.order
        for coordinate, value in self.first_coordinates(start).items():
            warp = self.warps[coordinate]
            self.check_start(coordinate, value, *warp.limits)
            if coordinate in order:
                firsts[order.index(coordinate)] = float(warp.encode(np.array(value)))
        return firsts

    def rows(self, table: Table, last: int | None = None) -> Rows:
        """Any table with the model's channels, or only the `last` rows of each of its series."""
        stack = table.stack_of(self.names, may_be_empty=True)
        kept = np.flatnonzero(stack.lengths[stack.series] - stack.step <= (last or table.rows))
        stack = replace(stack, values=self.encode(stack)).take(kept)
        codes = table.codes(stack.labels, self.labels)
        if codes is None:
            codes = np.full((len(stack.values), len(self.labels)), -1)
        members = self.system.members(table) if self.system else None
        own = self.series_context(self.attributes.of(table), members)[stack.series]
        _, first, ticks = np.unique(table.times[kept], return_index=True, return_inverse=True)
        times = table.local_times[kept]
        if self.seasons.days and not np.issubdtype(times.dtype, np.datetime64):
            raise InputError(
                "This model follows the calendar, so the data needs a column of dates."
            )
        context = np.hstack([self.seasons.along(times[first])(ticks, stack.step), own])
        skipped = np.append(0, table.calendar.skipped(times)) * (stack.step > 0)
        stack = replace(stack, labels=codes)
        return Rows(stack, context, ticks, table.calendar.period, skipped.astype(int))

    def training_rows(self, table: Table) -> Rows:
        rows = self.rows(table)
        values = self._for_training(rows.stack.values)
        values = self.drivers.opened(values, self.columns(rows.stack))
        if (usable := np.isfinite(values).any(axis=1).sum()) < LEAST_ROWS:
            raise InputError(
                f"A model needs at least {LEAST_ROWS} rows to learn from, and the data gives "
                f"{usable}: use more data."
            )
        return replace(rows, stack=replace(rows.stack, values=values))

    def series_context(self, attributes: np.ndarray, members: np.ndarray | None) -> np.ndarray:
        """The terms that stay fixed along each series: its attributes, and which series it is."""
        which = self.system.terms[members] if self.system else attributes[:, :0]
        return np.hstack([self.attributes.encode(attributes), which], dtype=np.float32)


def _settings(column: np.ndarray, warp: Warp) -> float:
    """The number of values of a column that is set to one of a few, or else infinity."""
    support = Support.of(column)
    is_usual = support.counts.min(initial=len(column)) >= _USUAL_SETTING * support.counts.sum()
    return len(support.counts) if warp.levels or (support.is_discrete and is_usual) else np.inf


def _partners(columns: list[np.ndarray], warps: list[Warp]) -> dict[int, tuple[int, int]]:
    """The columns that equal an earlier one, or its negative, more often than they come near."""
    found = {}
    for channel, (column, warp) in enumerate(zip(columns, warps, strict=True)):
        most = max(4, 0.002 * len(column))
        for other, sign in product(range(max(channel - _PARTNER_REACH, 0), channel), (1, -1)):
            if not (warp.levels or warps[other].levels):
                apart = np.abs(column - sign * columns[other])[column != 0]
                equal = np.sum(apart <= 1e-9 * warp.scale)
                excess = equal - (np.sum(apart <= 1.5 * warp.step) - equal).clip(min=0) / 2
                if excess > max(most, 0.1 * equal):
                    found[channel], most = (other, sign), excess
    return found
