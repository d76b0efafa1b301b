"""Paths of which some cells are known, and futures of a history that ends in a gap.

After a history, both are gaps to fill, in a table of the history and the rows after it.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from lab.causal.conditioning import Conditioned, Conditioner, Stretches
from lab.causal.copula import Ties
from lab.causal.filling import complete
from lab.causal.generator import Generator, Position
from lab.errors import InputError
from lab.tables.known import check_known, known_cells
from lab.tables.sample import Request
from lab.tables.space.coordinates import Start
from lab.tables.space.smooth import Rows, WarpTransform
from lab.tables.stack import Stack
from lab.tables.zones import local_times

LONGEST_GAP = 250  # rows at the end of a history that every path draws again
GAP_PAIRS = 1_000_000  # those rows, times the pairs of series that are tied in each
RARE = 1e-3  # known cells that are less likely than this get a note

KnownRows = tuple[pd.Index, np.ndarray, np.ndarray]  # stamps, values and label codes
Paths = tuple[np.ndarray, np.ndarray, tuple[str, ...]]  # values, label codes, and notes


def ragged_end(stack: Stack, times: np.ndarray, together: int) -> np.ndarray:
    """The rows after the last value of a channel, in any of the series that are `together`."""
    ends = (np.cumsum(stack.lengths) - 1).reshape(-1, together)
    if np.isfinite(stack.values[ends]).all() and (times[ends] == times[ends[:, :1]]).all():
        return np.zeros(len(stack.step), bool)
    ticks = np.unique(times, return_inverse=True)[1]
    lasts = stack.per_series(ticks[:, None] + 0 * stack.values, "max").reshape(len(ends), -1)
    longest = min(LONGEST_GAP, GAP_PAIRS // together**2)
    whole = np.maximum(np.fmin.reduce(lasts, axis=1), ticks[ends].max(1) - longest)
    return ticks > whole[stack.series // together]


def draw(
    generator: Generator,
    request: Request,
    rows: Rows,
    context: np.ndarray,
    members: np.ndarray | None,
    rng: np.random.Generator,
) -> Paths:
    """The (paths, length, ...) values and label codes, and a note if the known cells are rare.

    `rows` are the past. The new rows have a (series, length, terms) `context`.
    """
    space, history = generator.space, request.history
    assert history is not None
    past = history.stack_of(space.names, may_be_empty=True)
    timeline, values, codes = known = _known(space, request)
    series, step = np.divmod(np.arange(len(timeline)), request.length)
    order = np.argsort(np.append(past.series, series), kind="stable")

    def joined(old: np.ndarray | None, new: np.ndarray) -> np.ndarray:
        return np.concatenate([np.asarray(old), new])[order]

    every, new = np.ones(len(timeline), bool), np.flatnonzero(order >= history.rows)
    stack = Stack(
        joined(past.values, values),
        joined(past.series, series),
        joined(past.step, past.lengths[series] + step),
        joined(past.follows, every),
        joined(rows.stack.labels, codes),
    )
    check_known(space, stack, new, timeline)
    times = local_times(timeline)
    skipped = request.skipped(np.tile(times.reshape(-1, request.length), (request.n, 1)))
    is_drawn = joined(ragged_end(past, history.times, request.together), every)
    rows = Rows(
        replace(stack, values=space.encode(stack)),
        joined(rows.context, context.reshape(len(timeline), -1)),
        joined(rows.ticks, rows.ticks.max() + 1 + step),
        rows.period,
        joined(rows.skipped, 0 * step if skipped is None else skipped.ravel()[: len(step)]),
    )
    times = joined(times[past.series * request.length], times)  # only the new rows are returned
    drawn = complete(generator, rows, stack, times, members, is_drawn, new, request.n, rng)
    return _answer(space, request, known, drawn)


def draw_afresh(
    generator: Generator,
    request: Request,
    past: Position,
    context: np.ndarray,
    start: Start,
    ties: Ties | None,
    rng: np.random.Generator,
) -> Paths:
    """The same without a history. The (paths, rows, terms) `context` begins with a burn-in."""
    space, n, length = generator.space, request.n, request.length
    timeline, values, codes = known = _known(space, request)
    stack = Stack.of_windows(values.reshape(-1, length, len(space.names)))
    check_known(space, stack := replace(stack, labels=codes), np.arange(len(values)), timeline)
    cells = space.drivers.graded(space.cells(replace(stack, values=space.encode(stack))))
    burn_in = context.shape[1] - length
    for channel, value in space.first_values(request.start).items():
        cells[::length, channel] = np.nan_to_num(cells[::length, channel], nan=value)

    def after(rows: int, array: np.ndarray, value: float = np.nan) -> np.ndarray:
        array = array.reshape(1, len(stack.lengths), length, -1)
        return np.pad(array, [(0, 0), (0, 0), (rows, 0), (0, 0)], constant_values=value)

    skipped = request.skipped(local_times(timeline).reshape(-1, length))
    stretches = Stretches(
        after(burn_in + 1, values),
        after(burn_in, cells),
        context.reshape(n, len(stack.lengths), *context.shape[1:]),
        after(burn_in, 0 * stack.step if skipped is None else skipped, 0)[..., 0],
        start,
        past,
        ties,
        burn_in,
    )
    drawn = Conditioner(generator, stretches).draw(n, rng)
    follows = np.arange(length + 1) > 1
    exact = space.met(after(1, values), drawn.values[..., burn_in:, :], follows, start.places)
    labels, unmet = drawn.codes[..., burn_in:, :].astype(int), drawn.unmet[..., burn_in:, :]
    exact, labels = (array.reshape(n, len(values), array.shape[-1]) for array in (exact, labels))
    surprises = drawn.surprises[..., burn_in:, :].reshape(len(values), -1)
    completed = Conditioned(exact, labels, unmet.reshape(values.shape), surprises)
    return _answer(space, request, known, completed)


def _known(space: WarpTransform, request: Request) -> KnownRows:
    """The new rows of each series in turn: their stamps, known values and known label codes."""
    timeline, places = request.known_rows()
    values = np.full((len(timeline), len(space.names)), np.nan)
    codes = np.full((len(timeline), len(space.labels)), -1)
    if request.known:
        values[places], codes[places] = known_cells(request.known, space.names, space.labels)
    return timeline, values, codes


def _answer(space: WarpTransform, request: Request, known: KnownRows, drawn: Conditioned) -> Paths:
    timeline, values, _ = known
    for row, channel in np.argwhere(drawn.unmet)[:1]:
        raise InputError(
            f"The model cannot bring {space.names[channel]!r} to {values[row, channel]:g} by "
            f"{timeline[row]}, given where paths begin and the other known cells."
        )
    shape = len(request.member), request.length
    paths, labels = (array.reshape(*shape, array.shape[2]) for array in drawn[:2])
    if not request.known or (rarity := _rarity(drawn.surprises)) >= RARE:
        return paths, labels, ()
    row, column = np.unravel_index(np.nanargmax(drawn.surprises), drawn.surprises.shape)
    chance = f"about {rarity:.1g}" if rarity > 1e-12 else "under 1e-12"
    note = (
        "The model finds the known cells very unlikely, above all "
        f"{[*space.model_names, *space.labels, *space.names][column]!r} at {timeline[row]}: "
        f"ones as far out have a chance of {chance}."
    )
    return paths, labels, (note,)


def _rarity(surprises: np.ndarray) -> float:
    """The chance of (rows, columns) chi-squared `surprises` as large, where NaN is none.

    Ordinary cells would hide a rare one in their sum. So each cell and each column is judged too,
    with Bonferroni's correction.
    """
    is_known = np.isfinite(surprises)
    if not is_known.any():
        return 1.0
    chances = {}
    for axis in (), 0, None:
        sums, counts = np.nansum(surprises, axis), np.sum(is_known, axis)
        own = scipy.stats.chi2.sf(sums[counts > 0], counts[counts > 0])
        chances[own.size] = own.size * own.min()  # as many groups are the same groups
    return min(len(chances) * min(chances.values()), 1.0)
