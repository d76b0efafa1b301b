"""Whole paths of the causal generator: drawing them row by row, and its exact inverse."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lab.causal import future
from lab.causal.autoregression import MEANS, State
from lab.causal.conditioning import CELLS_AT_ONCE
from lab.causal.copula import Ties
from lab.causal.filtering import Filter
from lab.causal.generator import Generator
from lab.causal.mixture import Mixture
from lab.draws import Draws
from lab.errors import InputError
from lab.tables.sample import Request, Sample
from lab.tables.space.coordinates import Start
from lab.tables.space.smooth import Rows, WarpTransform
from lab.tables.zones import local_times

BURN_IN = 16  # rows that a path without a history runs before its first


@dataclass(frozen=True)
class Conditions:
    """What `count` paths are drawn for.

    `context(t, paths)` is the (len(paths), terms) context at step t, from -BURN_IN on. Path i goes
    on from the row `ends[i]` of `history`, if there is one. `first` gives model channels their
    first values. With `members`, each run of len(members) paths is those series of the system.
    `skipped` counts the ticks of a market's holidays before each of the (count, length) rows.
    """

    count: int
    context: Callable[[int, np.ndarray], np.ndarray]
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
        rows, stack = space.rows(history), history.stack_of(space.names, may_be_empty=True)
        ends = (np.cumsum(stack.lengths) - 1)[member]
        attributes = space.attributes.of(history)[member]
        beginning = space.start_after(stack, member, members)
    timeline, offsets = request.timeline(rng, days=space.seasons.days, lead=BURN_IN)
    fixed = space.series_context(attributes, None if members is None else members[member])
    terms = space.seasons.along(local_times(timeline))

    def context(time: int, paths: np.ndarray) -> np.ndarray:
        return np.hstack([terms(offsets[paths] + time, beginning.step[paths] + time), fixed[paths]])

    places = offsets[:, None] + np.arange(request.length)
    times, notes = local_times(timeline)[places], tuple[str, ...]()
    system = None if members is None else members[: request.together]
    if history and rows and (request.known or future.ragged_end(stack).any()):
        each = np.arange(len(history.series))
        ahead = np.stack([context(time, each) for time in range(request.length)], axis=1)
        values, codes, notes = future.draw(generator, request, rows, timeline, ahead, system, rng)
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
    most, past = together * max(1, CELLS_AT_ONCE // (together * channels)), None
    if conditions.history is not None and conditions.ends is not None:
        filter_ = Filter(generator.linear, conditions.history, generator.levels)
        distinct, which = np.unique(conditions.ends, return_inverse=True)
        states, labels = filter_.after(distinct), filter_.labels(distinct)
    for first in range(0, count, most):
        paths = np.arange(first, min(first + most, count))
        if conditions.history is not None:
            chosen = torch.from_numpy(which[paths]).to(draws.device)
            past = states.take(chosen), labels[:, chosen]
        rows = _rows(generator, conditions, paths, past, length, draws)
        for time, (row, flags) in enumerate(rows):
            values[first : first + most, time] = row.T.cpu().numpy()
            for index, own in enumerate(flags.split(generator.levels)):
                codes[first : first + most, time, index] = own.argmax(0).cpu().numpy()
    return values, codes


def _rows(
    generator: Generator,
    conditions: Conditions,
    paths: np.ndarray,
    past: tuple[State, Tensor] | None,
    length: int,
    draws: Draws,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each (D, n) row of these paths, with its one-hot labels."""
    space, linear, count = generator.space, generator.linear, len(paths)
    members = conditions.members
    ties = None if members is None else generator.copula.among(members, linear.tied)
    weights = generator.network.weights()
    no_labels = linear.left.new_zeros(sum(generator.levels), count)
    state, labels = past or (linear.blank(count), no_labels)
    burn_in = 0 if past or space.short else BURN_IN

    def pick_cell(channel: int, law: Mixture) -> Tensor:
        if time == 0 and channel in conditions.first:
            return torch.full_like(state.age, conditions.first[channel])
        own = noise[..., channel, None, :]
        drawn = law.draw(own) if ties is None else law.quantile(own)
        return generator.cells.settle(drawn, state.last[channel, None], channel)

    for time in range(-burn_in, length):
        context = torch.from_numpy(conditions.context(time, paths)).to(draws.device).T
        if time == -burn_in < 0:
            state = drawn_state(generator, torch.cat([context, labels, labels]), ties, draws)
        if time == 0 and burn_in and conditions.first:
            shift = torch.zeros_like(state.last)
            for channel, value in conditions.first.items():
                shift[channel] = value - state.last[channel]
            state = linear.moved(state, shift)
        if conditions.skipped is not None and time >= 0:
            state = linear.skipped(state, conditions.skipped[paths, time])
        if ties is None:
            noise = draws.uniform(2, space.width, count)
        else:
            # Starting states are drawn one by one, so they say nothing of the market.
            lags = state.memory[MEANS:] if time >= 0 else None
            noise = ties.uniforms(ties.normals(count // ties.members, draws), lags)
        inputs = generator.pick_labels(state, context, labels, lambda _, odds: choose(odds, draws))
        row, forecast = generator.pick_row(state, inputs, weights, pick_cell)
        labels, seen = inputs[len(context) :][: len(labels)], row
        if time == 0 and space.short and not past:  # a real first row shows no change
            seen = row.clone()
            seen[space.changes] = torch.nan
        state = linear.advance(state, seen, forecast)
        if time >= 0:
            yield row, labels


def choose(log_odds: Tensor, draws: Draws) -> Tensor:
    """One of the levels for each column of (levels, n) log probabilities."""
    return (log_odds[:-1].exp().cumsum(0) < draws.uniform(log_odds.shape[1])).sum(0)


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
