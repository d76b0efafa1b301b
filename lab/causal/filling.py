"""Drawing the missing cells of real rows, by sequential Monte Carlo.

Many candidates cross each gap. They are resampled by the likelihood of every cell that was
observed, beside the gap and just after it. No candidate is likely to meet the far end of a long
gap, so a level is then bent onto it, as Matheron's rule conditions a Gaussian autoregression.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy
import torch
from torch import Tensor

from lab.causal.autoregression import State
from lab.causal.filtering import Filter
from lab.causal.generator import Generator
from lab.causal.mixture import Mixture
from lab.causal.sampling import CELLS_AT_ONCE, choose, drawn_state
from lab.draws import Draws
from lab.tables.space.smooth import Rows
from lab.tables.stack import bridged
from lab.tables.table import Table

PARTICLES = 32
SHORT_GAP = 2  # rows; candidates alone can cross one this long, judged by as many rows after it


def drawn_columns(
    generator: Generator, table: Table, draws: Draws, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each of the model's channels and labels that `table` has, with its missing cells drawn."""
    space = generator.space
    stack = table.stack_of(space.names, may_be_empty=True)
    z, codes = complete(generator, space.rows(table), draws)
    firsts = np.array(
        [stack.per_series(part.origins(stack, pinned=True), "first") for part in space.parts]
    )
    start = space.start_at(stack, np.flatnonzero(stack.step == 0))
    origins = np.where(np.isnan(firsts), space.origins.draw(len(table.series), rng), firsts)
    unrounded = replace(start, step=start.step[:1], pinned=True, places=[None] * len(space.names))
    decoded, times = [], stack.split(table.local_times)
    for series, own in enumerate(stack.split(z)):
        exact = replace(unrounded, origins=origins[:, [series]], times=times[series])
        decoded.append(space.to_values(space.from_model_space(own[None]), exact, rng)[0])
    values = space.filled(stack, np.concatenate(decoded), start.places)

    columns = dict(zip(space.names, values.T, strict=True))
    for drawn, (name, levels) in zip(codes.T, space.labels.items(), strict=True):
        if name in table.labels:
            columns[name] = np.array(levels, object)[drawn]
    for name in table.labels.keys() & set(space.attributes.names):
        columns[name] = table.last_labels(name)[stack.series]
    return columns


@torch.inference_mode()
def complete(generator: Generator, rows: Rows, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """The (rows, D) values and (rows, labels) codes of `rows`, with none missing."""
    stack, space = rows.stack, generator.space
    filter_ = Filter(generator.linear, rows, generator.levels)
    values, codes = stack.values.copy(), np.array(stack.labels)
    is_level, is_later = ~np.isin(np.arange(space.width), space.changes), stack.step[:, None] > 0
    missing, numbers = np.isnan(values), np.arange(len(values))[:, None]
    gap_so_far = numbers - np.maximum.accumulate(np.where(missing & is_later, 0, numbers))
    is_far_end = ~missing & (np.roll(gap_so_far, 1, axis=0) > SHORT_GAP) & is_level & is_later

    has_gap = (missing & (is_level | is_later)).any(axis=1) | (codes < 0).any(axis=1)
    is_drawn = scipy.ndimage.maximum_filter1d(has_gap, SHORT_GAP + 1, origin=SHORT_GAP // 2)
    continues = is_drawn & np.roll(is_drawn, 1) & (stack.step > 0)
    begins = np.flatnonzero(is_drawn & ~continues)
    lengths = np.flatnonzero(is_drawn & ~np.append(continues[1:], False)) + 1 - begins
    order = np.argsort(-lengths, kind="stable")
    most = max(1, 4 * CELLS_AT_ONCE // (PARTICLES * space.width))
    for first in range(0, len(order), most):
        chosen = order[first : first + most]
        index, drawn, labels = _cross(
            generator, filter_, begins[chosen], lengths[chosen], is_far_end, draws
        )
        values[index], codes[index] = drawn, labels

    for channel in np.flatnonzero(is_far_end.any(axis=0)):
        real, gaps = stack.values[:, channel], missing[:, channel]
        known = pd.Series(real).dropna()  # a channel measured once a week is judged week by week
        spacing = np.median(np.diff(known.index))
        memory = np.nan_to_num(known.autocorr()).clip(0.01, 1) ** (1 / spacing)
        bends = bridged(np.where(gaps, np.nan, real - values[:, channel]), stack, memory)
        values[gaps, channel] += bends[gaps]
    return np.where(missing, space.bounded(np.nan_to_num(values)), stack.values), codes


def _cross(
    generator: Generator,
    filter_: Filter,
    begins: np.ndarray,
    lengths: np.ndarray,
    ignored: np.ndarray,
    draws: Draws,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw runs of rows side by side, longest first. Cells that are `ignored` count as missing.

    Returns the numbers of the rows, with their values and their label codes.
    """
    stack, cells, weights = filter_.rows.stack, generator.cells, generator.network.weights()
    state, labels = _before(generator, filter_, begins.repeat(PARTICLES), draws)

    def pick_label(label: int, odds: Tensor) -> Tensor:
        seen = real_codes[label]
        codes.append(seen.where(seen >= 0, choose(odds, draws)))
        evidence.append(odds.gather(0, codes[-1][None]) * (seen >= 0))
        return codes[-1]

    def pick_cell(channel: int, law: Mixture) -> Tensor:
        seen, last = real[channel, None], state.last[channel, None]
        drawn = cells.settle(law.draw(draws.uniform(2, *last.shape)), last, channel)
        value = cells.snap(seen, last, channel).where(seen.isfinite(), drawn)
        mass = law.log_mass(*cells.edges(value, slice(channel, channel + 1)))
        evidence.append(mass * seen.isfinite())
        return value

    steps = []
    for time in range(lengths[0]):
        index = (begins[lengths > time] + time).repeat(PARTICLES)
        alive = torch.arange(len(index), device=draws.device)
        state, labels = state.take(alive), labels[:, alive]
        real = filter_.values(index).masked_fill(filter_.tensor(ignored[index].T), torch.nan)
        real_codes = filter_.tensor(np.asarray(stack.labels)[index].T)
        codes: list[Tensor] = []
        evidence: list[Tensor] = []
        context = filter_.tensor(filter_.rows.context[index].T)
        inputs = generator.pick_labels(state, context, labels, pick_label)
        row, forecast = generator.pick_row(state, inputs, weights, pick_cell)
        shares = torch.cat(evidence).sum(0).view(-1, PARTICLES).softmax(1)
        # Systematic resampling keeps every candidate when the evidence favours none.
        marks = (alive[:PARTICLES] + draws.uniform(len(shares), 1)) / PARTICLES
        kept = torch.searchsorted(shares.cumsum(1), marks).clamp(max=PARTICLES - 1)
        kept = (kept + alive[::PARTICLES, None]).flatten()
        state = generator.linear.advance(state, row, forecast).take(kept)
        labels = inputs[len(context) :][: len(labels), kept]
        picked = torch.stack(codes) if codes else real_codes
        steps.append((index, row.T.cpu(), picked.T.cpu(), kept.cpu()))

    # Follow one candidate of each run back from its last row.
    picks = torch.arange(len(begins)) * PARTICLES + draws.integers(PARTICLES, len(begins)).cpu()
    found = []
    for index, row, picked, kept in reversed(steps):
        runs = len(index) // PARTICLES
        picks[:runs] = kept[picks[:runs]]
        found.append((index[::PARTICLES], row[picks[:runs]], picked[picks[:runs]]))
    numbers, values, label_codes = (np.concatenate(part) for part in zip(*found, strict=True))
    return numbers, values, label_codes


def _before(
    generator: Generator, filter_: Filter, rows: np.ndarray, draws: Draws
) -> tuple[State, Tensor]:
    """The state and the labels before each row. Before a series' first, they are drawn or blank."""
    is_first = filter_.rows.stack.step[rows] == 0
    distinct, which = np.unique(rows - ~is_first, return_inverse=True)
    state, first = filter_.after(distinct).take(filter_.tensor(which)), filter_.tensor(is_first)
    fresh = generator.linear.blank(len(rows))
    if not generator.space.short:
        fresh = drawn_state(generator, filter_.inputs(rows), None, draws)
    state = fresh.map(lambda new, old: new.where(first, old), state)
    return state, filter_.labels(rows - ~is_first) * ~first
