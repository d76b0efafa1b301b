"""The real matrix product under all of the CPU kernel's work, tiled to stay in registers.

A 5 x 5 tile holds 25 running sums, and does 25 multiply-adds for every 10 loads.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lab.paths.cpu.planes import INDEX, Planes
from lab.simd.lanes import FUSE, REGISTERS

_WIDEST_TILE = 5
_TALLEST_TILE = 5 if REGISTERS == 32 else 2

Address = Callable[[ir.Value, ir.Value], ir.Value]


@intrinsic
def twice_product(_: Any, out: Any, a: Any, b: Any) -> Any:
    """out = 2 a b, for the first plane of each. `out` overlaps no input."""
    return types.void(out, a, b), _call_product


@intrinsic
def subtract_product(_: Any, out: Any, a: Any, b: Any, base: Any) -> Any:
    """out = base - a b, for the first plane of each. `out` overlaps no input."""
    return types.void(out, a, b, base), _call_product


def _call_product(_: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
    """Call the product for these types, which is emitted once and shared by all its callers."""
    function_type = ir.FunctionType(ir.VoidType(), [value.type for value in arguments])
    name = "lab_product_" + "".join(filter(str.isalnum, str(signature.args)))
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        _emit_product(function, signature.args)
    builder.call(function, arguments)


def _emit_product(function: ir.Function, kinds: tuple[Planes, ...]) -> None:
    """Cover the result with equal tiles. The last in each direction may overlap the one before."""
    builder = ir.IRBuilder(function.append_basic_block())
    m = kinds[0].emit_order(builder, function.args[0])
    vector = function.args[0].type.elements[0].pointee
    matrices = [
        partial(kind.emit_address, builder, value, INDEX(0))
        for kind, value in zip(kinds, function.args, strict=True)
    ]

    def pieces(size: ir.Value) -> ir.Value:
        return builder.udiv(builder.add(m, builder.sub(size, INDEX(1))), size)

    def span(tile: ir.Value, size: int) -> list[ir.Value]:
        first, last = builder.mul(tile, INDEX(size)), builder.sub(m, INDEX(size))
        first = builder.select(builder.icmp_signed("<", first, last), first, last)
        return [builder.add(first, INDEX(offset)) for offset in range(size)]

    best_width = pieces(pieces(INDEX(_WIDEST_TILE)))
    for width in range(1, _WIDEST_TILE + 1):
        height = min(width, _TALLEST_TILE)
        with (
            builder.if_then(builder.icmp_signed("==", best_width, INDEX(width))),
            cgutils.for_range(builder, pieces(INDEX(height))) as down,
            cgutils.for_range(builder, pieces(INDEX(width))) as across,
        ):
            rows, columns = span(down.index, height), span(across.index, width)
            _emit_tile(builder, vector, m, rows, columns, *matrices)
    builder.ret_void()


def _emit_tile(
    builder: ir.IRBuilder,
    vector: ir.VectorType,
    m: ir.Value,
    rows: list[ir.Value],
    columns: list[ir.Value],
    out: Address,
    a: Address,
    b: Address,
    base: Address | None = None,
) -> None:
    sums = {entry: cgutils.alloca_once(builder, vector) for entry in product(rows, columns)}
    for entry, total in sums.items():
        builder.store(builder.load(base(*entry)) if base else vector(None), total)
    accumulate = builder.fsub if base else builder.fadd
    with cgutils.for_range(builder, m) as inner:
        left = {row: builder.load(a(row, inner.index)) for row in rows}
        for column in columns:
            right = builder.load(b(inner.index, column))
            for row in rows:
                term = builder.fmul(left[row], right, flags=FUSE)
                total = sums[row, column]
                builder.store(accumulate(builder.load(total), term, flags=FUSE), total)
    for entry, total in sums.items():
        value = builder.load(total)
        builder.store(value if base else builder.fadd(value, value), out(*entry))
