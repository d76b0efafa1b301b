"""Filtering: the generator's state after each real row, for many segments side by side."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lab.causal.autoregression import SEASONAL_LAGS, Autoregression, State
from lab.causal.scan import Scan, rows_at_once
from lab.tables.space.smooth import Rows

SEGMENT = 256  # rows
SEASONS = 15  # that are read before a segment, if they are longer than the spin-up
SPIN_UP = 300  # rows read before a segment; the slowest running mean keeps 5% of what came earlier


class Cases(NamedTuple):
    """Real rows with all that precedes them: the `state`, (I, n) `inputs` and (D, n) `values`."""

    rows: np.ndarray
    state: State
    inputs: Tensor
    values: Tensor

    def where(self, wanted: np.ndarray) -> "Cases":
        if wanted.all():
            return self
        kept = torch.from_numpy(np.flatnonzero(wanted))
        state = self.state.take(kept)
        return Cases(self.rows[wanted], state, self.inputs[:, kept], self.values[:, kept])


class Filter:
    """A table in model space, ready for `linear` to read. `levels` counts each label's levels."""

    def __init__(self, linear: Autoregression, rows: Rows, levels: Sequence[int]) -> None:
        self.linear, self.rows, self.levels, stack = linear, rows, levels, rows.stack
        self.firsts = np.arange(len(stack.step)) - stack.step
        self._has_skips = bool(rows.skipped.any())
        # A missing label counts as the last one that was known.
        codes = pd.DataFrame(stack.labels).where(lambda codes: codes >= 0)
        self.codes = codes.groupby(stack.series).ffill().fillna(-1).to_numpy(np.int64)

    def segments(self) -> tuple[np.ndarray, np.ndarray]:
        """The first row of each segment, and the row after its last. They tile the table."""
        begins = np.flatnonzero(self.rows.stack.step % SEGMENT == 0)
        return begins, np.append(begins[1:], len(self.firsts))

    def labels(self, index: np.ndarray) -> Tensor:
        """The one-hot labels of these rows, as (levels, n)."""
        return one_hot(self.tensor(self.codes[index].T), self.levels).float()

    def inputs(self, index: np.ndarray) -> Tensor:
        context = self.tensor(self.rows.context[index].T)
        if not self.levels:
            return context
        before = self.labels(index - 1) * self.tensor(self.rows.stack.step[index] > 0)
        return torch.cat([context, self.labels(index), before])

    def values(self, index: np.ndarray) -> Tensor:
        return self.tensor(self.rows.stack.values[index].T)

    def cases(self, begins: np.ndarray, ends: np.ndarray) -> Cases:
        """Every row of the segments from `begins` up to `ends`."""
        starts, indexes, states = self._starts(begins), [], []
        scan = self._scan(len(starts), (ends - starts).max(), "cases")
        for index in self._blocks(starts, ends):
            before = scan.run(*self._given(np.minimum(index, ends - 1)))
            if (is_wanted := (begins <= index) & (index < ends)).any():
                indexes.append(index[is_wanted])
                wanted = self.tensor(np.flatnonzero(is_wanted))
                kept = (x.movedim(0, -2).flatten(-2).index_select(-1, wanted) for x in before)
                states.append(State._make([*kept, None]))
        index = np.concatenate(indexes)
        return Cases(index, _joined(states), self.inputs(index), self.values(index))

    def after(self, rows: np.ndarray, reach: int = 0) -> State:
        """The state after each of these rows, from `reach` rows before it, or else a spin-up."""
        starts, paths, states = self._starts(rows, reach), [], []
        scan = self._scan(len(rows), (rows + 1 - starts).max(), "after")
        for index in self._blocks(starts, rows + 1):
            scan.run(*self._given(np.minimum(index, rows)))
            if (wanted := np.flatnonzero(index[-1] == rows)).size:
                paths.append(wanted)
                states.append(scan.state.take(self.tensor(wanted)))
        return _joined(states).take(self.tensor(np.argsort(np.concatenate(paths))))

    def _starts(self, begins: np.ndarray, reach: int = 0) -> np.ndarray:
        return np.maximum(begins - (reach or spin_up(self.linear)), self.firsts[begins])

    def _blocks(self, starts: np.ndarray, ends: np.ndarray) -> Iterator[np.ndarray]:
        """(T, n) rows of all segments, from their `starts` on. A block ends wherever one does."""
        lengths = ends - starts
        most = rows_at_once(len(starts), self.rows.context.shape[1] + 2 * sum(self.levels))
        for first, last in pairwise(np.union1d(np.arange(0, lengths.max(), most), lengths)):
            yield starts + np.arange(first, last)[:, None]

    def _scan(self, count: int, length: int, purpose: str) -> Scan[State]:
        """For "cases" its outputs are the state before each row, without its long parts."""
        linear, has_turns = self.linear, self._has_skips and int(self.linear.bank.period) > 1

        def step(
            state: State, inputs: Tensor, row: Tensor, after_hole: Tensor, turns: Tensor
        ) -> tuple[State, tuple]:
            state = state._replace(stale=state.stale.maximum(after_hole))
            state = linear.turned(state, turns) if has_turns else state
            after = linear.advance(state, row, linear.expect(state, inputs))
            kept = state._replace(seasonal=state.seasonal[-SEASONAL_LAGS:])[:-1]
            return after, kept if purpose == "cases" else (state.age,)

        return Scan(
            step, linear.blank(1), np.zeros(count, int), length, linear, (purpose, has_turns)
        )

    def _given(self, index: np.ndarray) -> tuple[Tensor, ...]:
        """What a step needs of each of these (T, n) rows, as (T, ..., n)."""
        stack, flat = self.rows.stack, index.ravel()
        inputs, values = (
            tensor.unflatten(1, index.shape).transpose(0, 1)
            for tensor in (self.inputs(flat), self.values(flat))
        )
        after_hole = self.tensor(~stack.follows[index] & (stack.step[index] > 0))
        return inputs, values, after_hole, self.linear.turns(self.rows.skipped[index])

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.linear.left.device)


def spin_up(linear: Autoregression) -> int:
    """The rows that are read before a segment."""
    return max(SPIN_UP, SEASONS * int(linear.bank.period), SEASONS * int(linear.period))


def one_hot(codes: Tensor, levels: Sequence[int]) -> Tensor:
    """(sum(levels), n) flags from (len(levels), n) codes. The code -1 sets none."""
    blocks = [
        code == torch.arange(count, device=codes.device)[:, None]
        for code, count in zip(codes, levels, strict=True)
    ]
    return torch.cat([codes[:0] > 0, *blocks])


def _joined(states: list[State]) -> State:
    return states[0].map(lambda *parts: torch.cat(parts, dim=-1), *states[1:])
