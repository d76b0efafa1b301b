"""The arithmetic of one step for one path, as a list of instructions on numbered registers.

An instruction is (out, a, b, c). Neighbours that share an `Op` form a run.
"""

from contextvars import ContextVar
from enum import IntEnum, auto
from typing import NamedTuple, Self

import numpy as np
import torch

ZERO, ONE = 0, 1  # the registers that hold these numbers
TILE = 8  # rows of a matrix, whose sums are kept in the processor's own registers


class Op(IntEnum):
    """What is written to `out`. Truth is 1 or 0."""

    MULTIPLY_ADD = auto()  # a * b + c
    DIVIDE = auto()
    CLAMP = auto()  # a, within b and c
    LESS = auto()
    EQUAL = auto()
    SELECT = auto()  # b if a, or else c
    COPYSIGN = auto()
    ROUND = auto()
    SQRT = auto()
    EXP = auto()  # exp(a) - b
    LOG = auto()
    LOOK_UP = auto()  # table[b + a], where b is a place and not a register
    STAGE = auto()  # nothing: a becomes the next entry of the vector that DOT reads
    DOT = auto()  # a, plus the product of that vector with the weights at the place b


class Program(NamedTuple):
    """`runs` has the Op and the end of each run of `code`. The first registers hold `constants`.

    `loads` has a row (place in the state, register, register of its next value) for each number
    that the step reads, and `stores` has (place, register) for each that it changes.
    """

    runs: np.ndarray
    code: np.ndarray
    table: np.ndarray
    loads: np.ndarray
    stores: np.ndarray
    inputs: np.ndarray
    outputs: np.ndarray
    constants: np.ndarray
    registers: int
    shapes: list[torch.Size]


class Tape:
    """Instructions as they are recorded, each with a register of its own."""

    current: ContextVar["Tape"] = ContextVar("tape")

    def __init__(self) -> None:
        self._runs: list[tuple[Op, np.ndarray]] = []
        self._tables = [np.zeros(1, np.float32)]
        self._constants = {0.0: ZERO, 1.0: ONE}
        self._used, self._table_size = 2, 1

    def __enter__(self) -> Self:
        self._token = self.current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.current.reset(self._token)

    def fresh(self, count: int) -> np.ndarray:
        self._used += count
        assert self._used < 2**24, "a float32 must hold the number of each register"
        return np.arange(self._used - count, self._used)

    def constant(self, value: float) -> int:
        if (register := self._constants.setdefault(value, self._used)) == self._used:
            self._used += 1
        return register

    def keep(self, numbers: np.ndarray) -> int:
        """Add numbers to the table, and return the place of the first."""
        self._tables.append(numbers.astype(np.float32).ravel())
        self._table_size += numbers.size
        return self._table_size - numbers.size

    def record(self, op: Op, *operands: np.ndarray | int) -> np.ndarray:
        """The registers of the results. What zeros and ones decide is known without working."""
        shape = np.broadcast(*operands).shape
        code = np.zeros((4, *shape), np.int32)
        for index, operand in enumerate(operands):
            code[1 + index] = operand
        code = code.reshape(4, -1)
        code[0] = self.fresh(code.shape[1])
        self._runs.append((op, code))
        out, a, b, c = code
        if op == Op.MULTIPLY_ADD:
            out = np.where((a == ZERO) | (b == ZERO), c, np.where((b == ONE) & (c == ZERO), a, out))
        elif op == Op.SELECT:
            out = np.where(a == ONE, b, np.where(a == ZERO, c, out))
        return out.reshape(shape)

    def product(self, bias: np.ndarray, weights: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """bias + weights @ vector, in which the `weights` are numbers and not registers."""
        matters = (vector != ZERO) & weights.any(0)
        if not matters.any():
            return bias
        tiles = np.zeros((-(-len(bias) // TILE) * TILE, matters.sum()), np.float32)
        tiles[: len(bias)] = weights[:, matters]
        first = self.keep(tiles.reshape(-1, TILE, tiles.shape[1]).mT)
        self.record(Op.STAGE, vector[matters])
        places = first + tiles.shape[1] * np.arange(len(tiles))
        return self.record(Op.DOT, np.resize(bias, len(tiles)), places)[: len(bias)]

    def program(
        self,
        before: np.ndarray,
        inputs: np.ndarray,
        after: np.ndarray,
        outputs: np.ndarray,
        shapes: list[torch.Size],
    ) -> Program:
        """The step from the registers `before` and `inputs` to those `after` and `outputs`."""
        is_changed = after != before
        # A lag that moves along is copied first, or its neighbour might overwrite it.
        is_moved = is_changed & np.isin(after, np.append(before, inputs))
        after[is_moved] = self.record(Op.COPYSIGN, after[is_moved], after[is_moved])
        runs, last_use = self._needed(np.append(after[is_changed], outputs))
        is_read = last_use[before] >= 0
        fixed = np.concatenate([list(self._constants.values()), inputs, before[is_read]])
        last_use[fixed] = len(runs)
        home = _allocated(runs, last_use, fixed)
        for op, code in runs:
            code[0], code[_operands(op)] = home[code[0]], home[code[_operands(op)]]
        ends, places = np.cumsum([code.shape[1] for _, code in runs]), np.arange(len(before))
        ops = np.array([op for op, _ in runs])
        return Program(
            np.column_stack([ops, ends])[np.diff(ops, append=0) != 0].astype(np.uint32),
            np.hstack([code for _, code in runs]).T.astype(np.uint32, order="C"),
            np.concatenate(self._tables),
            np.column_stack([places, home[before], home[after]])[is_read].astype(np.uint32),
            np.column_stack([places, home[after]])[is_changed].astype(np.uint32),
            home[inputs].astype(np.uint32),
            home[outputs].astype(np.uint32),
            np.array(list(self._constants), np.float32),
            int(home.max()) + 1,
            shapes,
        )

    def _needed(self, results: np.ndarray) -> tuple[list[tuple[Op, np.ndarray]], np.ndarray]:
        """The instructions that `results` depend on, and the last run that reads each register."""
        is_needed, runs = np.zeros(self._used, bool), []
        is_needed[results] = True
        for op, code in reversed(self._runs):
            code = code if op in (Op.STAGE, Op.DOT) else code[:, is_needed[code[0]]]
            if code.size:
                is_needed[code[_operands(op)]] = True
                runs.append((op, code))
        runs.reverse()
        last_use = np.full(self._used, -1)
        for index, (op, code) in enumerate(runs):
            last_use[code[0]] = last_use[code[_operands(op)]] = index
        last_use[results] = len(runs)
        return runs, last_use


def _operands(op: Op) -> slice:
    """Which of an instruction's fields are registers that it reads."""
    return slice(1, 2 if op in (Op.LOOK_UP, Op.DOT) else 4)


def _allocated(
    runs: list[tuple[Op, np.ndarray]], last_use: np.ndarray, fixed: np.ndarray
) -> np.ndarray:
    """A new number for each register. The last one freed is taken first, so it is still cached."""
    home, order = np.zeros(len(last_use), int), last_use.argsort(kind="stable")
    home[fixed] = np.arange(len(fixed))
    ends = last_use[order].searchsorted(np.arange(len(runs) + 1))
    free, top = np.arange(len(last_use))[::-1].copy(), len(last_use) - len(fixed)
    for (_, code), begin, end in zip(runs, ends, ends[1:], strict=False):
        top -= code.shape[1]
        home[code[0]] = free[top : top + code.shape[1]]
        free[top : top + end - begin] = home[order[begin:end]]
        top += end - begin
    return home
