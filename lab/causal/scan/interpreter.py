"""Runs a `Program` row after row, with one path in each lane of a SIMD vector."""

from collections.abc import Callable, Iterator
from math import log
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from torch import Tensor

from lab.causal.scan.program import TILE, Op, Program
from lab.paths.cpu.simd import (
    aligned,
    broadcast,
    entry_point,
    inner,
    lane_count,
    largest,
    splat,
    vectors,
)

_FLOAT = np.dtype(np.float32)
LANES = lane_count(_FLOAT)
_LOG_2 = log(2)
_LOG_2_HIGH = 0.693359375  # so short that its multiples are exact
_MANTISSA, _BIAS = 2.0**23, 127.0


def in_lanes(*shape: int, paths: int) -> tuple[np.ndarray, Tensor]:
    """Zeros of shape (*shape, blocks, lanes), and a view of them as (*shape, paths)."""
    blocks = -(-paths // LANES)
    lanes = aligned((*shape, blocks), _FLOAT, zeroed=True)
    return lanes, torch.from_numpy(lanes.reshape(*shape, blocks * LANES))[..., :paths]


def interpret(program: Program, spans: Iterator[np.ndarray], *lanes: np.ndarray) -> None:
    """For the blocks of paths in these `spans`, carry a state through inputs, and fill outputs."""
    registers, staged = aligned((2, program.registers), _FLOAT)
    registers[: len(program.constants)] = program.constants[:, None]
    for blocks in spans:
        sampling(*program[:7], registers, staged, *lanes, blocks)


def _lanewise(emit: Callable[..., ir.Value]) -> Any:
    """A function of a vector, and of more vectors or numbers, from what LLVM is to do with them."""

    @intrinsic
    def function(_: Any, *kinds: Any) -> Any:
        def lower(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> ir.Value:
            values = (builder.extract_value(arguments[0], at) for at in range(len(kinds)))
            pairs = zip(values, kinds, strict=True)
            return emit(builder, *(broadcast(context, builder, *pair, kinds[0]) for pair in pairs))

        return kinds[0](types.StarArgTuple.from_types(kinds)), lower

    return function


def _builtin(name: str) -> Any:
    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        signature = ir.FunctionType(values[0].type, [value.type for value in values])
        function = builder.module.declare_intrinsic(f"llvm.{name}.v{LANES}f32", fnty=signature)
        return builder.call(function, values)

    return _lanewise(emit)


_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
sqrt, rint, copysign = map(_builtin, ("sqrt", "rint", "copysign"))
divide = _lanewise(lambda ir, a, b: ir.fdiv(a, b))
if_less = _lanewise(lambda ir, a, b, yes, no: ir.select(ir.fcmp_ordered("<", a, b), yes, no))
if_more = _lanewise(lambda ir, a, b, yes, no: ir.select(ir.fcmp_ordered(">", a, b), yes, no))
if_equal = _lanewise(lambda ir, a, b, yes, no: ir.select(ir.fcmp_ordered("==", a, b), yes, no))
bits = _lanewise(lambda ir, a: ir.sitofp(ir.bitcast(a, _INTEGERS), a.type))
from_bits = _lanewise(lambda ir, a: ir.bitcast(ir.fptosi(a, _INTEGERS), a.type))


@inner
def _power_of_two(whole: Any) -> Any:
    whole = if_more(whole, -_BIAS, whole, -_BIAS)
    return from_bits((if_less(whole, _BIAS, whole, _BIAS) + _BIAS) * _MANTISSA)


@inner
def _exp_less(x: Any, less: Any) -> Any:
    """exp(x) - less = 2^k (exp(r) - 1) + (2^k - less), where x = k log 2 + r. So expm1 is exact."""
    x = if_less(x, -100.0, -100.0, x)
    k = rint(x * (1 / _LOG_2))
    r = x - k * _LOG_2_HIGH - k * (_LOG_2 - _LOG_2_HIGH)
    series = 1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))))
    scale = _power_of_two(k)
    return if_more(x, 88.0, np.inf, scale * (r + r * r * series) + (scale - less))


@inner
def _log(x: Any) -> Any:
    """k log 2 + 2 artanh(s), where x = 2^k m and s = (m - 1) / (m + 1)."""
    k = rint(bits(x) * (1 / _MANTISSA) - _BIAS)
    m = x * _power_of_two(0.0 - k)
    s = divide(m - 1.0, m + 1.0)
    z = s * s
    found = k * _LOG_2 + s * (2.0 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9)))))
    return if_more(x, 0.0, if_less(x, np.inf, found, x), if_equal(x, 0.0, -np.inf, np.nan))


@inner
def _entry(table: Any, first: int, place: float) -> float:
    """Whatever a lane holds, nothing outside the table is read."""
    return table[first + int(place) if 0 <= place < len(table) - first else first]


@inner
def _add_tile(r: Any, rows: Any, weights: Any, staged: Any, length: int) -> None:
    """The DOT instructions of TILE `rows`, whose `weights` lie column by column."""
    s0, s1, s2, s3 = r[rows[0, 1]], r[rows[1, 1]], r[rows[2, 1]], r[rows[3, 1]]
    s4, s5, s6, s7 = r[rows[4, 1]], r[rows[5, 1]], r[rows[6, 1]], r[rows[7, 1]]
    for column in range(length):
        x, w = staged[column], weights[TILE * column :]
        s0, s1, s2, s3 = s0 + w[0] * x, s1 + w[1] * x, s2 + w[2] * x, s3 + w[3] * x
        s4, s5, s6, s7 = s4 + w[4] * x, s5 + w[5] * x, s6 + w[6] * x, s7 + w[7] * x
    r[rows[0, 0]], r[rows[1, 0]], r[rows[2, 0]], r[rows[3, 0]] = s0, s1, s2, s3
    r[rows[4, 0]], r[rows[5, 0]], r[rows[6, 0]], r[rows[7, 0]] = s4, s5, s6, s7


@inner
def _step(runs: Any, code: Any, table: Any, scalars: Any, staged: Any) -> None:
    r, begin, length = vectors(scalars), 0, 0
    for run in range(len(runs)):
        op, rows, begin = runs[run, 0], code[begin : runs[run, 1]], runs[run, 1]
        count = len(rows)
        if op == Op.MULTIPLY_ADD:
            for i in range(count):
                r[rows[i, 0]] = r[rows[i, 1]] * r[rows[i, 2]] + r[rows[i, 3]]
        elif op == Op.DIVIDE:
            for i in range(count):
                r[rows[i, 0]] = divide(r[rows[i, 1]], r[rows[i, 2]])
        elif op == Op.CLAMP:
            for i in range(count):
                a, low, high = r[rows[i, 1]], r[rows[i, 2]], r[rows[i, 3]]
                a = if_less(a, low, low, a)
                r[rows[i, 0]] = if_more(a, high, high, a)
        elif op == Op.LESS:
            for i in range(count):
                r[rows[i, 0]] = if_less(r[rows[i, 1]], r[rows[i, 2]], 1.0, 0.0)
        elif op == Op.EQUAL:
            for i in range(count):
                r[rows[i, 0]] = if_equal(r[rows[i, 1]], r[rows[i, 2]], 1.0, 0.0)
        elif op == Op.SELECT:
            for i in range(count):
                r[rows[i, 0]] = if_equal(r[rows[i, 1]], 0.0, r[rows[i, 3]], r[rows[i, 2]])
        elif op == Op.COPYSIGN:
            for i in range(count):
                r[rows[i, 0]] = copysign(r[rows[i, 1]], r[rows[i, 2]])
        elif op == Op.ROUND:
            for i in range(count):
                r[rows[i, 0]] = rint(r[rows[i, 1]])
        elif op == Op.SQRT:
            for i in range(count):
                r[rows[i, 0]] = sqrt(r[rows[i, 1]])
        elif op == Op.EXP:
            for i in range(count):
                r[rows[i, 0]] = _exp_less(r[rows[i, 1]], r[rows[i, 2]])
        elif op == Op.LOG:
            for i in range(count):
                r[rows[i, 0]] = _log(r[rows[i, 1]])
        elif op == Op.LOOK_UP:
            for i in range(count):
                out, a, first = rows[i, 0], rows[i, 1], rows[i, 2]
                if largest(copysign(r[a] - scalars[a, 0], 1.0)) == 0:  # as it mostly is
                    r[out] = splat(r, _entry(table, first, scalars[a, 0]))
                else:
                    for lane in range(LANES):
                        scalars[out, lane] = _entry(table, first, scalars[a, lane])
        elif op == Op.STAGE:
            length = count
            for i in range(count):
                staged[i] = r[rows[i, 1]]
        else:
            for i in range(0, count, TILE):
                _add_tile(r, rows[i:], table[rows[i, 2] :], staged, length)


@entry_point
def sampling(
    runs: Any,
    code: Any,
    table: Any,
    loads: Any,
    stores: Any,
    input_registers: Any,
    output_registers: Any,
    registers: Any,
    staged: Any,
    state: Any,
    inputs: Any,
    outputs: Any,
    blocks: Any,
) -> None:
    r, kept, given, made = vectors(registers), vectors(state), vectors(inputs), vectors(outputs)
    for block in blocks:
        for i in range(len(loads)):
            r[loads[i, 1]] = kept[loads[i, 0], block]
        for row in range(len(given)):
            for i in range(len(input_registers)):
                r[input_registers[i]] = given[row, i, block]
            _step(runs, code, table, registers, vectors(staged))
            for i in range(len(output_registers)):
                made[row, i, block] = r[output_registers[i]]
            for i in range(len(loads)):
                r[loads[i, 1]] = r[loads[i, 2]]
        for i in range(len(stores)):
            kept[stores[i, 0], block] = r[stores[i, 1]]
