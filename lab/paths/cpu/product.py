"""The real matrix product under all of the CPU kernel's work, tiled to stay in registers.

A 5 x 5 tile holds 25 running sums and does 25 multiply-adds for every 10 loads. The order m is a
run-time value, so one compilation serves every order.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lab.paths.cpu.lanes import FUSE, REGISTERS

_WIDEST_TILE = 5
_TALLEST_TILE = 5 if REGISTERS == 32 else 2
_INDEX = cgutils.intp_t


class _Matrix:
    """A pointer to vectors, with strides in bytes, inside the function being emitted."""

    def __init__(self, builder: ir.IRBuilder, data: ir.Value, *strides: ir.Value) -> None:
        self.builder, self.data, self.strides = builder, data, strides

    def at(self, row: ir.Value, column: ir.Value) -> ir.Value:
        down, across = map(self.builder.mul, (row, column), self.strides)
        raw = self.builder.bitcast(self.data, cgutils.voidptr_t)
        moved = self.builder.gep(raw, [self.builder.add(down, across)], inbounds=True)
        return self.builder.bitcast(moved, self.data.type)


def _emit_tile(
    builder: ir.IRBuilder, matrices: list[_Matrix], m: ir.Value, rows: list, columns: list
) -> None:
    out, a, b, *base = matrices
    vector = out.data.type.pointee
    sums = {entry: cgutils.alloca_once(builder, vector) for entry in product(rows, columns)}
    for entry, total in sums.items():
        builder.store(builder.load(base[0].at(*entry)) if base else vector(None), total)
    accumulate = builder.fsub if base else builder.fadd
    with cgutils.for_range(builder, m) as inner:
        left = {row: builder.load(a.at(row, inner.index)) for row in rows}
        for column in columns:
            right = builder.load(b.at(inner.index, column))
            for row in rows:
                term = builder.fmul(left[row], right, flags=FUSE)
                total = sums[row, column]
                builder.store(accumulate(builder.load(total), term, flags=FUSE), total)
    for entry, total in sums.items():
        value = builder.load(total)
        builder.store(value if base else builder.fadd(value, value), out.at(*entry))


def _emit_product(function: ir.Function, vector_bytes: int) -> None:
    """Cover the result with equal tiles. The last in each direction may overlap the one before."""
    builder = ir.IRBuilder(function.append_basic_block())
    m, out, a, a_down, a_across, b, b_down, b_across, *base = function.args
    dense = builder.mul(m, _INDEX(vector_bytes)), _INDEX(vector_bytes)
    matrices = [
        _Matrix(builder, out, *dense),
        _Matrix(builder, a, a_down, a_across),
        _Matrix(builder, b, b_down, b_across),
        *(_Matrix(builder, pointer, *dense) for pointer in base),
    ]

    def pieces(size: ir.Value) -> ir.Value:
        return builder.udiv(builder.add(m, builder.sub(size, _INDEX(1))), size)

    def span(tile: ir.Value, size: int) -> list[ir.Value]:
        first, last = builder.mul(tile, _INDEX(size)), builder.sub(m, _INDEX(size))
        first = builder.select(builder.icmp_signed("<", first, last), first, last)
        return [builder.add(first, _INDEX(offset)) for offset in range(size)]

    best_width = pieces(pieces(_INDEX(_WIDEST_TILE)))
    for width in range(1, _WIDEST_TILE + 1):
        height = min(width, _TALLEST_TILE)
        with (
            builder.if_then(builder.icmp_signed("==", best_width, _INDEX(width))),
            cgutils.for_range(builder, pieces(_INDEX(height))) as down,
            cgutils.for_range(builder, pieces(_INDEX(width))) as across,
        ):
            _emit_tile(builder, matrices, m, span(down.index, height), span(across.index, width))
    builder.ret_void()


def _call_product(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
    out, a, b, *base = (
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args, arguments, strict=True)
    )
    values = [builder.extract_value(out.shape, 0), out.data]
    for factor in (a, b):
        values += [factor.data, *cgutils.unpack_tuple(builder, factor.strides)]
    values += [matrix.data for matrix in base]
    name = f"lab_{'subtract' if base else 'twice'}_product_{signature.args[0].dtype.scalar}"
    function_type = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        _emit_product(function, context.get_abi_sizeof(out.data.type.pointee))
    builder.call(function, values)


@intrinsic
def twice_product(_: Any, out: Any, a: Any, b: Any) -> Any:
    """out = 2 a b, for (m, m) arrays of vectors. `out` is contiguous and overlaps no input."""
    return types.void(out, a, b), _call_product


@intrinsic
def subtract_product(_: Any, out: Any, a: Any, b: Any, base: Any) -> Any:
    """out = base - a b. `out` and `base` are contiguous, and `out` overlaps no input."""
    return types.void(out, a, b, base), _call_product
