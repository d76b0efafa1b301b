"""Futures of a history when some cells are known, or when the history ends in a gap.

Both are gaps to fill, in a table of the history and the rows after it.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from lab.causal.filling import complete
from lab.causal.generator import Generator
from lab.errors import InputError
from lab.tables.known import check_known, known_cells, known_places
from lab.tables.sample import Request
from lab.tables.space.smooth import Rows
from lab.tables.stack import Stack
from lab.tables.zones import local_times

LONGEST_GAP = 250  # rows at the end of a history that every path draws again
RARE = 1e-3  # known cells that are less likely than this get a note


def ragged_end(stack: Stack) -> np.ndarray:
    """The rows of each series after the last value of one of its channels."""
    if np.isfinite(stack.values[np.cumsum(stack.lengths) - 1]).all():
        return np.zeros(len(stack.step), bool)
    steps = stack.step[:, None] + 0 * stack.values
    last = pd.DataFrame(stack.per_series(steps, "max")).min(axis=1).to_numpy()
    return stack.step > np.maximum(last, stack.lengths - 1 - LONGEST_GAP)[stack.series]


def draw(
    generator: Generator,
    request: Request,
    rows: Rows,
    timeline: pd.Index,
    context: np.ndarray,
    members: np.ndarray | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """The (paths, length, ...) values and label codes, and a note if the known cells are rare.

    `rows` are the past. The new rows have a `timeline` and a (series, length, terms) `context`.
    """
    space, history, known = generator.space, request.history, request.known
    assert history is not None
    past = history.stack_of(space.names, may_be_empty=True)
    series, step = np.divmod(np.arange(len(timeline)), request.length)
    values = np.full((len(timeline), len(space.names)), np.nan)
    codes = np.full((len(timeline), len(space.labels)), -1)
    if known:
        places = known_places(known, history, timeline)
        values[places], codes[places] = known_cells(known, space.names, space.labels)
    order = np.argsort(np.append(past.series, series), kind="stable")

    def joined(old: np.ndarray | None, new: np.ndarray) -> np.ndarray:
        return np.concatenate([np.asarray(old), new])[order]

    every, new = np.ones(len(timeline), bool), np.flatnonzero(order >= history.rows)
    stack = Stack(
        joined(past.values, values),
        joined(past.series, series),
        joined(past.step, past.lengths[series] + step),
        joined(past.follows, every),
    )
    check_known(space, stack, new, timeline)
    times = local_times(timeline)
    skipped = request.skipped(np.tile(times.reshape(-1, request.length), (request.n, 1)))
    rows = Rows(
        replace(stack, values=space.encode(stack), labels=joined(rows.stack.labels, codes)),
        joined(rows.context, context.reshape(len(timeline), -1)),
        joined(rows.ticks, rows.ticks.max() + 1 + step),
        rows.period,
        joined(rows.skipped, 0 * step if skipped is None else skipped.ravel()[: len(step)]),
    )
    times = joined(times[past.series * request.length], times)  # only the new rows are returned
    is_drawn = joined(ragged_end(past), every)
    drawn = complete(generator, rows, stack, times, members, is_drawn, new, request.n, rng)
    for row, channel in np.argwhere(drawn.unmet)[:1]:
        raise InputError(
            f"The model cannot bring {space.names[channel]!r} to {values[row, channel]:g} by "
            f"{timeline[row]}, given the history and the other known cells."
        )
    chance = f"about {drawn.rarity:.1g}" if drawn.rarity > 1e-12 else "under 1e-12"
    note = (
        f"The model finds the known cells very unlikely: ones as far out have a chance of {chance}."
    )
    shape = request.n * len(history.series), request.length
    paths, labels = (array.reshape(*shape, array.shape[2]) for array in drawn[:2])
    return paths, labels, (note,) * bool(known and drawn.rarity < RARE)
