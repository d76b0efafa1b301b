"""The unknown cells of a table: the gaps in real rows, or the rows after a history.

The table is cut into stretches around those cells, and conditioning.py draws through them.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from lab.causal.conditioning import Conditioned, Conditioner, Stretches
from lab.causal.filtering import Filter
from lab.causal.generator import Generator, Position
from lab.tables.space.coordinates import Start
from lab.tables.space.smooth import Rows
from lab.tables.stack import Stack
from lab.tables.table import Table

AFTER = 6  # rows after a gap that are heeded
BLOCK = 48  # rows; a longer run of gaps is cut at whole rows, and its pieces are drawn side by side
ROWS_AT_ONCE, PROBED_AT_ONCE = 4000, 1_000_000  # and the cells of all the paths that probe them


def drawn_columns(
    generator: Generator, table: Table, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each of the model's channels and labels that `table` has, with its missing cells drawn."""
    space = generator.space
    rows, stack = space.rows(table), table.stack_of(space.names, may_be_empty=True)
    is_given = [name in table.labels for name in space.labels]
    lacks_label = np.asarray(rows.stack.labels)[:, is_given] < 0
    has_gap = np.isnan(stack.values).any(1) | lacks_label.any(1)
    members = space.system.members(table) if space.system else None
    everything = np.arange(table.rows)
    values, codes, *_ = complete(
        generator, rows, stack, table.local_times, members, has_gap, everything, 1, rng
    )
    columns = dict(zip(space.names, values[0].T, strict=True))
    for drawn, (name, levels) in zip(codes[0].T, space.labels.items(), strict=True):
        if name in table.labels:
            columns[name] = np.array(levels, object)[drawn]
    for name in table.labels.keys() & set(space.attributes.names):
        columns[name] = table.last_labels(name)[stack.series]
    return columns


@torch.inference_mode()
def complete(
    generator: Generator,
    rows: Rows,
    stack: Stack,
    times: np.ndarray,
    members: np.ndarray | None,
    is_drawn: np.ndarray,
    wanted: np.ndarray,
    n: int,
    rng: np.random.Generator,
) -> Conditioned:
    """Draw, `n` times, the unknown cells of the rows that `is_drawn` flags. Return those `wanted`.

    `rows` and `stack` are one table, in model space and in the data's units. Each run of
    len(members) series is one system.
    """
    space, linear = generator.space, generator.linear
    filter_ = Filter(linear, rows, generator.levels)
    ties = None if members is None else generator.copula.among(members, linear.tied)
    labels = np.asarray(rows.stack.labels)
    cells = space.drivers.graded(space.cells(rows.stack))
    latest = pd.DataFrame(stack.values).groupby(stack.series).ffill().to_numpy()
    origins, places = space.origins_after(stack, members), space.places_for(stack)
    values, codes = (np.tile(array[wanted], (n, 1, 1)) for array in (stack.values, labels))
    unmet = np.zeros(values.shape[1:], bool)
    surprises = np.full((len(wanted), cells.shape[1] + len(space.names)), np.nan)
    is_wanted = np.isin(np.arange(len(cells)), wanted)

    for index, is_real, is_own in _stretches(rows, is_drawn, 1 if ties is None else ties.members):
        # A series with no row at the stretch's first time has the last that it had before.
        is_later = is_real[..., 0] | (stack.step[index[..., 0]] == 0)
        before = index[..., 0] - is_later
        has_past = ~is_later | (stack.step[index[..., 0]] > 0)
        before, is_old = np.where(has_past, before, index[..., 0]), filter_.tensor(has_past.ravel())
        blank, past = linear.blank(before.size), filter_.after(before.ravel())
        known = np.concatenate([latest[before, None], stack.values[index]], axis=2)
        known[~np.concatenate([has_past[..., None], is_real], axis=2)] = np.nan
        steps = (stack.step[before] + has_past).ravel()
        clock = times[index].reshape(before.size, -1)
        stretches = Stretches(
            known,
            np.where(is_real[..., None], cells[index], np.nan),
            rows.context[index],
            rows.skipped[index] * is_real,
            Start(origins[:, before.ravel()], steps, False, [None] * len(places), clock),
            Position(
                past.map(lambda old, new, is_old=is_old: old.where(is_old, new), blank),
                filter_.labels(before.ravel()) * is_old,
            ),
            ties,
        )
        drawn = Conditioner(generator, stretches).draw(n, rng)
        follows = np.insert(stack.follows[index] | ~is_real, 0, False, axis=2)
        exact = space.met(known, drawn.values, follows, places)
        is_kept = is_own & is_wanted[index]
        at = wanted.searchsorted(index[is_kept])
        values[:, at], codes[:, at] = exact[:, is_kept], drawn.codes[:, is_kept]
        unmet[at], surprises[at] = drawn.unmet[is_kept], drawn.surprises[is_kept]
    return Conditioned(values, codes, unmet, surprises)


def _stretches(
    rows: Rows, is_drawn: np.ndarray, together: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield batches of stretches of about one length, each as three (G, M, T) arrays.

    They give the row at each place, whether it is really there (or else a neighbour stands in), and
    whether the stretch draws it (or else only heeds it).
    """
    system, member = np.divmod(rows.stack.series, together)
    keys, moment = np.unique([system, rows.ticks], axis=1, return_inverse=True)
    grid = np.full((keys.shape[1], together), np.nan)
    grid[moment, member] = np.arange(len(member))
    nearest = pd.DataFrame(grid).groupby(keys[0]).ffill().groupby(keys[0]).bfill().to_numpy(int)
    has_gap, is_first = np.bincount(moment, is_drawn) > 0, np.diff(keys[0], prepend=-1) > 0
    lasts = np.searchsorted(keys[0], keys[0], "right") - 1

    pieces: list[list[int]] = []
    for at in np.flatnonzero(has_gap).tolist():
        first, last = pieces[-1] if pieces else (-1, -1)
        is_joined = pieces and not is_first[at] and keys[0, last] == keys[0, at]
        if is_joined and (at == last + 1 or (at <= last + AFTER and at < first + BLOCK)):
            pieces[-1][1] = at
        else:
            pieces.append([at, at])
    begins, ends = np.reshape(pieces, (-1, 2)).astype(int).T
    lengths = np.minimum(ends + AFTER, lasts[ends]) + 1 - begins
    # A stretch is run again for each of its unknown cells, to find what that cell moves.
    width = rows.stack.values.shape[1]
    gaps = np.bincount(moment, np.isnan(rows.stack.values).sum(1)).clip(max=width)
    before = np.append(0, gaps.cumsum())
    probed = (before[begins + lengths] - before[begins]) * lengths * width
    loads = together * np.maximum(lengths / ROWS_AT_ONCE, probed / PROBED_AT_ONCE)
    sizes = np.log2(lengths.clip(2 * AFTER)).astype(int)
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        batches = min(len(alike), 1 + int(loads[alike].sum()))
        for batch in np.array_split(alike, batches):
            steps = np.arange(lengths[batch].max())
            places = begins[batch, None] + np.minimum(steps, lengths[batch, None] - 1)
            is_real = np.isfinite(grid[places]) & (steps < lengths[batch, None])[..., None]
            is_own = is_real & (places <= ends[batch, None])[..., None]
            yield nearest[places].swapaxes(1, 2), is_real.swapaxes(1, 2), is_own.swapaxes(1, 2)
