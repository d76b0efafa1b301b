"""Filtering: the generator's state after each real row, for many segments side by side."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lab.causal.autoregression import Autoregression, State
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
        indexes, states = [], []
        for index, state, _ in self._run(begins, ends):
            if (wanted := np.flatnonzero((begins <= index) & (index < ends))).size:
                indexes.append(index[wanted])
                states.append(state._replace(beliefs=None).take(self.tensor(wanted)))
        index = np.concatenate(indexes)
        return Cases(index, _joined(states), self.inputs(index), self.values(index))

    def after(self, rows: np.ndarray, reach: int = 0) -> State:
        """The state after each of these rows, from `reach` rows before it, or else a spin-up."""
        paths, states = [], []
        for index, _, state in self._run(rows, rows + 1, reach):
            if (wanted := np.flatnonzero(index == rows)).size:
                paths.append(wanted)
                states.append(state.take(self.tensor(wanted)))
        return _joined(states).take(self.tensor(np.argsort(np.concatenate(paths))))

    def _run(
        self, begins: np.ndarray, ends: np.ndarray, reach: int = 0
    ) -> Iterator[tuple[np.ndarray, State, State]]:
        """Yield the row that each segment has reached, with the states before and after it."""
        stack, linear = self.rows.stack, self.linear
        spin_up = reach or max(SPIN_UP, SEASONS * int(linear.bank.period))
        starts = np.maximum(begins - spin_up, self.firsts[begins])
        state, after_hole = linear.blank(len(starts)), ~stack.follows & (stack.step > 0)
        for offset in range((ends - starts).max()):
            index = np.minimum(starts + offset, ends - 1)
            if after_hole[index].any():
                state = state._replace(stale=state.stale.maximum(self.tensor(after_hole[index])))
            state = linear.skipped(state, self.rows.skipped[index])
            before, forecast = state, linear.expect(state, self.inputs(index))
            state = linear.advance(state, self.values(index), forecast)
            yield starts + offset, before, state

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.linear.left.device)


def one_hot(codes: Tensor, levels: Sequence[int]) -> Tensor:
    """(sum(levels), n) flags from (len(levels), n) codes. The code -1 sets none."""
    blocks = [
        code == torch.arange(count, device=codes.device)[:, None]
        for code, count in zip(codes, levels, strict=True)
    ]
    return torch.cat([codes[:0] > 0, *blocks])


def _joined(states: list[State]) -> State:
    return states[0].map(lambda *parts: torch.cat(parts, dim=-1), *states[1:])
