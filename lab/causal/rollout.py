"""Whole paths of the causal generator: drawing them, and its exact inverse."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from lab.causal.autoregression import MEANS, State
from lab.causal.generator import Generator
from lab.causal.mixture import Mixture
from lab.causal.replay import Replay
from lab.draws import Draws
from lab.tables.space.smooth import Rows

BURN_IN = 16  # rows that a path without a history runs before its first
CELLS_AT_ONCE = 20_000  # paths times channels


@dataclass(frozen=True)
class Conditions:
    """What `count` paths are drawn for.

    `context(t, paths)` is the (len(paths), terms) context at step t, from -BURN_IN on. Path i goes
    on from the row `ends[i]` of `history`, if there is one. `first` gives model channels their
    first values. With `members`, each run of len(members) paths is those series of the system.
    """

    count: int
    context: Callable[[int, np.ndarray], np.ndarray]
    history: Rows | None = None
    ends: np.ndarray | None = None
    first: Mapping[int, float] = field(default_factory=dict)
    members: np.ndarray | None = None


@torch.inference_mode()
def draw(
    generator: Generator, conditions: Conditions, length: int, draws: Draws
) -> tuple[np.ndarray, np.ndarray]:
    """(count, length, channels) in model space, and (count, length, labels) codes."""
    count, channels = conditions.count, generator.space.width
    values = np.empty((count, length, channels), np.float32)
    codes = np.empty((count, length, len(generator.levels)), np.int16)
    together = 1 if conditions.members is None else len(conditions.members)
    most, past = together * max(1, CELLS_AT_ONCE // (together * channels)), None
    if conditions.history is not None and conditions.ends is not None:
        replay = Replay(generator.linear, conditions.history, generator.levels)
        distinct, which = np.unique(conditions.ends, return_inverse=True)
        states, labels = replay.after(distinct), replay.labels(distinct)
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
    space, linear, count, factors = generator.space, generator.linear, len(paths), None
    if conditions.members is not None:
        factors = generator.copula.among(conditions.members)
    weights = generator.network.weights()
    no_labels = linear.left.new_zeros(sum(generator.levels), count)
    state, labels = past or (linear.blank(count), no_labels)
    burn_in = 0 if past or space.short else BURN_IN

    def pick_cell(channel: int, law: Mixture) -> Tensor:
        if time == 0 and channel in conditions.first:
            return torch.full_like(state.age, conditions.first[channel])
        own = noise[..., channel, None, :]
        drawn = law.draw(own) if factors is None else law.quantile(own)
        return generator.cells.settle(drawn, state.last[channel, None], channel)

    for time in range(-burn_in, length):
        context = torch.from_numpy(conditions.context(time, paths)).to(draws.device).T
        if time == -burn_in < 0:
            state = drawn_state(generator, torch.cat([context, labels, labels]), factors, draws)
        if time == 0 and burn_in and conditions.first:
            shift = torch.zeros_like(state.last)
            for channel, value in conditions.first.items():
                shift[channel] = value - state.last[channel]
            state = linear.moved(state, shift)
        if factors is None:
            noise = draws.uniform(2, space.width, count)
        else:
            # Starting states are drawn one by one, so they say nothing of the market.
            walks = linear.tied.nonzero()[:, 0].tolist() if time >= 0 else []
            returns = {walk: state.memory[MEANS:, walk] for walk in walks}
            noise = generator.copula.draw(factors, count // factors.shape[1], draws, returns)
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


def drawn_state(
    generator: Generator, inputs: Tensor, factors: Tensor | None, draws: Draws
) -> State:
    """A state from the law of real ones, for rows with these inputs and this copula, if any."""
    count, cells = inputs.shape[1], generator.cells
    regimes = generator.starts.regimes(count, draws)
    if factors is not None:  # series start in one regime about as often as they move together
        together, likeness = factors.shape[1], factors[0].mean(0).norm()
        common = regimes[::together].repeat_interleave(together)
        regimes = common.where(draws.uniform(count) < likeness, regimes)
    state = generator.starts.draw(generator.linear.blank(count), regimes, draws)
    last = state.last + generator.linear.expect(state, inputs).profile
    settled = [cells.settle(row[None], cells.low[c], c) for c, row in enumerate(last)]
    return state._replace(last=torch.cat(settled))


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
