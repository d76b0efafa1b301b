"""Whole paths of the causal generator: drawing them row by row, and its exact inverse."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lab.causal import future
from lab.causal.autoregression import MEANS, State
from lab.causal.conditioning import CELLS_AT_ONCE
from lab.causal.copula import Ties
from lab.causal.filtering import Filter, spin_up
from lab.causal.generator import Generator, Outlook, Position
from lab.causal.mixture import Mixture
from lab.causal.scan import Scan, rows_at_once
from lab.draws import Draws
from lab.errors import InputError
from lab.tables.sample import Request, Sample
from lab.tables.space.coordinates import Start
from lab.tables.space.smooth import Rows, WarpTransform
from lab.tables.zones import local_times

BURN_IN = 16  # rows that a path without a history runs before its first
MORE_FOR_ONE_ROW = 4  # times as many paths fit in a batch, if each has only one row


@dataclass(frozen=True)
class Conditions:
    """What `count` paths are drawn for.

    `context(times, paths)` is the (len(paths), terms) context of each path at its time, from
    -BURN_IN on. Path i goes on from the row `ends[i]` of `history`, if there is one. `first` gives
    model channels their first values. With `members`, each run of len(members) paths is those
    series of the system.
    `skipped` counts the ticks of a market's holidays before each of the (count, length) rows.
    """

    count: int
    context: Callable[[np.ndarray, np.ndarray], np.ndarray]
    history: Rows | None = None
    ends: np.ndarray | None = None
    first: Mapping[int, float] = field(default_factory=dict)
    members: np.ndarray | None = None
    skipped: np.ndarray | None = None


def draw_sample(
    generator: Generator, request: Request, draws: Draws, rng: np.random.Generator
) -> Sample:
    """Work out what each path is drawn for, draw it, and turn it into the data's units."""
    space, history, member = generator.space, request.history, request.member
    if history is None:
        members = np.arange(space.joint_series) if space.system else None
        attributes, beginning = _new_series(space, member, request.start, request.given, rng)
        rows, ends = None, None
    else:
        members = space.system.members(history) if space.system else None
        stack = history.stack_of(space.names, may_be_empty=True)
        is_ragged = future.ragged_end(stack, history.times, request.together)
        has_gaps = bool(request.known or is_ragged.any())
        rows = space.rows(history, None if has_gaps else spin_up(generator.linear) + 2)
        ends = (np.cumsum(rows.stack.lengths) - 1)[member]
        attributes = space.attributes.of(history)[member]
        beginning = space.start_after(stack, member, members)
    timeline, offsets = request.timeline(rng, days=space.seasons.days, lead=BURN_IN)
    fixed = space.series_context(attributes, None if members is None else members[member])
    terms = space.seasons.along(local_times(timeline))

    def context(time: int | np.ndarray, paths: np.ndarray) -> np.ndarray:
        return np.hstack([terms(offsets[paths] + time, beginning.step[paths] + time), fixed[paths]])

    places = offsets[:, None] + np.arange(request.length)
    times, notes = local_times(timeline)[places], tuple[str, ...]()
    system = None if members is None else members[: request.together]
    if history and rows and has_gaps:
        each = np.arange(len(history.series))
        ahead = np.stack([context(time, each) for time in range(request.length)], axis=1)
        values, codes, notes = future.draw(generator, request, rows, ahead, system, rng)
    elif request.known:
        each, linear = np.arange(len(member)), generator.linear
        steps = range(0 if space.short else -BURN_IN, request.length)
        ahead = np.stack([context(time, each) for time in steps], axis=1)
        ties = None if system is None else generator.copula.among(system, linear.tied)
        past = _beginning(generator, torch.from_numpy(ahead[:, 0].T).to(draws.device), ties, draws)
        start = replace(beginning, times=times)
        values, codes, notes = future.draw_afresh(generator, request, past, ahead, start, ties, rng)
    else:
        first = space.first_values(request.start)
        conditions = Conditions(
            len(member), context, rows, ends, first, system, request.skipped(times)
        )
        z, codes = draw_paths(generator, conditions, request.length, draws)
        values = space.to_values(space.from_model_space(z), replace(beginning, times=times), rng)
    labels = {name: text[:, None] for name, text in space.attributes.labels(attributes).items()}
    if history is not None:  # a series keeps its own label, even one that the model never saw
        labels = {n: history.last_labels(n)[member, None] for n in labels if n in history.labels}
    for index, (name, levels) in enumerate(space.labels.items()):
        labels[name] = np.array(levels, object)[codes[..., index]]
    sample = replace(request.answer(values, timeline[places.ravel()], labels), notes=notes)
    return replace(sample, series_column=space.system.column) if space.system else sample


def _new_series(
    space: WarpTransform,
    member: np.ndarray,
    start: Mapping[int, float],
    given: Mapping[str, Any] | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, Start]:
    """The attributes and the origins of paths that have no history."""
    if given and space.system:
        raise InputError(
            "In a joint model each series has its own attributes, so none can be given."
        )
    attributes = space.attributes.draw(len(member), rng, given)
    if not space.system:
        origins = space.attributes.origins(attributes)
        return attributes, space.draw_start(len(member), rng, start, origins)
    own = np.array(space.system.categories, float)[member]
    attributes[:, : own.shape[1]] = np.where(np.isnan(own), attributes[:, : own.shape[1]], own)
    origins = space.attributes.origins(attributes)
    for part, ends in enumerate(np.array(space.system.origins, float)[member].T):
        if np.isfinite(ends).any():
            origins[part] = np.where(np.isnan(ends), np.nanmedian(ends), ends)
    return attributes, space.draw_start(len(member), rng, start, origins)


@torch.inference_mode()
def draw_paths(
    generator: Generator, conditions: Conditions, length: int, draws: Draws
) -> tuple[np.ndarray, np.ndarray]:
    """(count, length, channels) in model space, and (count, length, labels) codes."""
    count, channels = conditions.count, generator.space.width
    values = np.empty((count, length, channels), np.float32)
    codes = np.empty((count, length, len(generator.levels)), np.int16)
    together = 1 if conditions.members is None else len(conditions.members)
    most = together * max(1, CELLS_AT_ONCE // (together * channels))
    past: Position | None = None
    outlook: Outlook | None = None
    if conditions.history is not None and conditions.ends is not None:
        filter_ = Filter(generator.linear, conditions.history, generator.levels)
        distinct, firsts, which = np.unique(conditions.ends, return_index=True, return_inverse=True)
        past = Position(filter_.after(distinct), filter_.labels(distinct))
        if length == 1 and not generator.levels:  # all paths of a history share most of the work
            outlook = _Batch(generator, conditions, firsts, draws).outlook(past.state)
            most *= MORE_FOR_ONE_ROW
    for first in range(0, count, most):
        paths = np.arange(first, min(first + most, count))
        batch = _Batch(generator, conditions, paths, draws)
        if past and outlook:
            blocks = batch.only_row(outlook, past.state.memory[MEANS:], which[paths])
        else:
            blocks = batch.after(past, which[paths], length) if past else batch.afresh(length)
        for times, rows, flags in blocks:
            place = slice(first, first + most), slice(times[0], times[-1] + 1)
            values[place] = rows.permute(2, 0, 1).cpu().numpy()
            for index, own in enumerate(flags.split(generator.levels, dim=1)):
                codes[(*place, index)] = own.argmax(1).T.cpu().numpy()
    return values, codes


Blocks = Iterator[tuple[np.ndarray, Tensor, Tensor]]  # T times, their (T, D, n) rows and labels


class _Batch:
    """Some of the paths that `conditions` ask for, drawn side by side."""

    def __init__(
        self, generator: Generator, conditions: Conditions, paths: np.ndarray, draws: Draws
    ) -> None:
        self.generator, self.conditions, self.paths, self.draws = (
            generator,
            conditions,
            paths,
            draws,
        )
        members, linear, skipped = conditions.members, generator.linear, conditions.skipped
        self.ties = None if members is None else generator.copula.among(members, linear.tied)
        self.weights, self.each = generator.network.weights(), np.arange(len(paths))
        self.has_turns = skipped is not None and bool(linear.turns(skipped[paths]).any())

    def after(self, past: Position, columns: np.ndarray, length: int) -> Blocks:
        """Path i goes on from the column `columns[i]` of `past`."""
        return self._blocks(self._scan(past, columns, length), range(length))

    def outlook(self, state: State) -> Outlook:
        """That of the first row after `state`, in a model without labels."""
        now = np.zeros(1, int)
        state = self.generator.linear.turned(state, self._turns(now)[0])
        return self.generator.outlook(state, self._context(now)[0], self.weights)

    def only_row(self, outlook: Outlook, lags: Tensor, columns: np.ndarray) -> Blocks:
        """Paths of one row, which need no state after it. Path i has the outlook `columns[i]`."""

        def step(outlook: Outlook, noise: Tensor) -> tuple[Outlook, tuple[Tensor]]:
            pick = partial(self._cell, noise, outlook.last)
            return outlook, self.generator.pick_cells(outlook, self.weights, pick)[:1]

        index = torch.from_numpy(columns).to(lags.device)
        noise, _ = self._noise(1, self.ties and lags.index_select(-1, index))
        scan = Scan(step, outlook, columns, 1, self.generator, ("cells", self.ties is None))
        [rows] = scan.run(noise)
        yield np.zeros(1, int), rows, rows[:, :0]

    def afresh(self, length: int) -> Blocks:
        generator, first = self.generator, self.conditions.first
        space, linear = generator.space, generator.linear
        burn_in = range(0 if space.short else -BURN_IN, 0)
        past = _beginning(
            generator, self._context(np.array([burn_in.start]))[0], self.ties, self.draws
        )
        past = past._replace(state=linear.unadapted(past.state)) if burn_in else past
        scan = self._scan(past, self.each, len(burn_in) + length)
        for _ in self._blocks(scan, burn_in):
            pass
        if is_special := bool(first or space.short):
            state, labels = scan.state
            if burn_in:
                shift = torch.zeros_like(state.last)
                for channel, value in first.items():
                    shift[channel] = value - state.last[channel]
                state = linear.unadapted(linear.moved(state, shift))
            step = partial(self._step, is_first=True)
            scan = Scan(step, Position(state, labels), self.each, 1, generator, None)
            yield from self._blocks(scan, range(1))
            scan = self._scan(scan.state, self.each, length - 1)
        yield from self._blocks(scan, range(is_special, length))

    def _scan(self, position: Position, columns: np.ndarray, length: int) -> Scan[Position]:
        name = "rows", self.ties is None, self.has_turns, position.state.beliefs is None
        return Scan(self._step, position, columns, length, self.generator, name)

    def _blocks(self, scan: Scan[Position], times: range) -> Blocks:
        generator, ties = self.generator, self.ties
        numbers = generator.space.context_width + 3 * generator.space.width + sum(generator.levels)
        # Tied series follow their market's latest rows, so their noise is made row by row.
        most = 1 if ties else rows_at_once(len(self.paths), numbers)
        for first in range(0, len(times), most):
            block = np.array(times[first : first + most])
            # Starting states are drawn one by one, so they say nothing of the market.
            lags = scan.state.state.memory[MEANS:] if block[0] >= 0 else None
            noise = self._noise(len(block), lags)
            rows, labels = scan.run(self._context(block), self._turns(block), *noise)
            yield block, rows, labels

    def _step(
        self,
        position: Position,
        context: Tensor,
        turns: Tensor,
        noise: Tensor,
        label_noise: Tensor,
        is_first: bool = False,
    ) -> tuple[Position, tuple[Tensor, Tensor]]:
        """The next row and its labels. `is_first` marks that of a path without a history."""
        generator, (state, labels) = self.generator, position
        state = generator.linear.turned(state, turns) if self.has_turns else state

        def pick_label(label: int, log_odds: Tensor) -> Tensor:
            return (log_odds[:-1].exp().cumsum(0) < label_noise[label]).sum(0)

        def pick_cell(channel: int, law: Mixture) -> Tensor:
            if is_first and channel in self.conditions.first:
                return torch.full_like(state.age, self.conditions.first[channel])
            return self._cell(noise, state.last, channel, law)

        inputs = generator.pick_labels(state, context, labels, pick_label)
        row, forecast = generator.pick_row(state, inputs, self.weights, pick_cell)
        labels, seen = forecast.labels, row
        if is_first and generator.space.short:  # a real first row shows no change
            seen = row.clone()
            seen[generator.space.changes] = torch.nan
        return Position(generator.linear.advance(state, seen, forecast), labels), (row, labels)

    def _cell(self, noise: Tensor, last: Tensor, channel: int, law: Mixture) -> Tensor:
        own = noise[..., channel, None, :]
        drawn = law.draw(own) if self.ties is None else law.quantile(own)
        return self.generator.cells.settle(drawn, last[channel, None], channel)

    def _noise(self, rows: int, lags: Tensor | None) -> tuple[Tensor, Tensor]:
        """Uniform numbers for the cells of so many rows, and the (rows, labels, n) for labels."""
        ties, draws, count = self.ties, self.draws, len(self.paths)
        channels, labels = self.generator.space.width, len(self.generator.levels)
        if ties is None:
            noise = draws.uniform(rows, 2 * channels + labels, count)
            return noise[:, : 2 * channels].unflatten(1, (2, -1)), noise[:, 2 * channels :]
        noise = ties.uniforms(ties.normals(count // ties.members, draws), lags)
        return noise[None], draws.uniform(1, labels, count)

    def _context(self, times: np.ndarray) -> Tensor:
        """(T, terms, n)."""
        paths = self.paths
        terms = self.conditions.context(times.repeat(len(paths)), np.tile(paths, len(times)))
        return torch.from_numpy(terms).to(self.draws.device).unflatten(0, (len(times), -1)).mT

    def _turns(self, times: np.ndarray) -> Tensor:
        """(T, n) places by which holidays turn the season before each row."""
        ticks, skipped = np.zeros((len(times), len(self.paths)), int), self.conditions.skipped
        if skipped is not None and times[0] >= 0:
            ticks = skipped[self.paths, times[:, None]]
        return self.generator.linear.turns(ticks)


@torch.inference_mode()
def _beginning(generator: Generator, context: Tensor, ties: Ties | None, draws: Draws) -> Position:
    """Where paths without a history stand, before a row with this (terms, n) `context`."""
    labels = context.new_zeros(sum(generator.levels), context.shape[1])
    if generator.space.short:
        return Position(generator.linear.afresh(context.shape[1]), labels)
    return Position(
        drawn_state(generator, torch.cat([context, labels, labels]), ties, draws), labels
    )


def drawn_state(generator: Generator, inputs: Tensor, ties: Ties | None, draws: Draws) -> State:
    """A state from the law of real ones, for rows with these inputs and this copula, if any."""
    count, cells = inputs.shape[1], generator.cells
    regimes = generator.starts.regimes(count, draws)
    if ties is not None:  # series start in one regime about as often as they move together
        together, likeness = ties.members, ties.likeness
        common = regimes[::together].repeat_interleave(together)
        regimes = common.where(draws.uniform(count) < likeness, regimes)
    state = generator.starts.draw(generator.linear.blank(count), regimes, draws)
    state = generator.linear.settled(state)
    last = state.last + generator.linear.expect(state, inputs).profile
    settled = [cells.settle(row[None], cells.low[c], c) for c, row in enumerate(last)]
    return state._replace(last=torch.cat(settled))


def reconstruct(generator: Generator, paths: Tensor) -> Tensor:
    """G(F(X)) for (n, T, D) paths. F is the exact inverse of G, so nothing is searched for."""
    generator = deepcopy(generator).cpu().double()  # for levels far out in a tail
    paths = paths.cpu().double()
    return decode(generator, encode(generator, paths), paths[:, 0])


def encode(generator: Generator, paths: Tensor) -> Tensor:
    """F: the uniform noise from which `decode` makes these (n, T, D) paths."""
    noise = torch.empty_like(paths)

    def observe(time: int, channel: int, law: Mixture) -> Tensor:
        value = paths[None, :, time, channel]
        noise[:, time, channel] = law.cdf(value)[0]
        return value

    _follow(generator, paths[:, 0], paths.shape[1], observe)
    return noise


def decode(generator: Generator, noise: Tensor, level: Tensor) -> Tensor:
    """G: (n, T, D) paths from uniform noise, after a past that stood at the (n, D) `level`."""

    def invert(time: int, channel: int, law: Mixture) -> Tensor:
        return law.quantile(noise[None, :, time, channel])

    return _follow(generator, level, noise.shape[1], invert)


def _follow(
    generator: Generator, level: Tensor, length: int, pick: Callable[[int, int, Mixture], Tensor]
) -> Tensor:
    """Make (n, length, D) paths with a blank context, taking each cell from `pick`."""
    linear, weights = generator.linear, generator.network.weights()
    rows: list[Tensor] = []
    inputs = level.new_zeros(linear.context + 2 * sum(generator.levels), len(level))
    state = linear.blank(len(level))
    state = linear.advance(state, level.T, linear.expect(state, inputs))

    def pick_cell(channel: int, law: Mixture) -> Tensor:
        value = pick(len(rows), channel, law)
        return generator.cells.snap(value, state.last[channel, None], channel)

    for _ in range(length):
        row, forecast = generator.pick_row(state, inputs, weights, pick_cell)
        state = linear.advance(state, row, forecast)
        rows.append(row.T)
    return torch.stack(rows, dim=1)
