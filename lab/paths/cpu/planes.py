"""Real m x m matrices of SIMD vectors ("planes") as a numba type, and their product.

A value of the type is little more than a pointer to consecutive planes:

    x[plane, i, j]   an entry           x[plane]   the planes from that one on
    x[plane, e]      an entry, flat     x.T, x.m   the transposed planes, and their order

When the type knows m, every address is a constant offset, which makes the kernel 1.5 times as
fast. That costs a compilation for each order, so it is done only for the paper's order.
"""

import operator
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, overload_attribute, register_model

from lab.paths.cpu.simd import FUSE, REGISTERS, Lanes

COMPILED_ORDER = 10
GROUP = 4  # planes are padded to whole groups of entries, for loops that are unrolled by hand
INDEX = cgutils.intp_t
# A 5 x 5 tile of a product keeps 25 sums in registers, and does 25 multiply-adds for 10 loads.
_WIDEST_TILE = 5
_TALLEST_TILE = 5 if REGISTERS == 32 else 2

Address = Callable[[ir.Value, ir.Value], ir.Value]


def plane_size(m: int) -> int:
    return -(-m * m // GROUP) * GROUP


def order_token(m: int) -> int | None:
    """What `planes_of` takes for the order: None stands for `COMPILED_ORDER`."""
    return None if m == COMPILED_ORDER else m


class Planes(types.Type):
    def __init__(self, dtype: Lanes, order: int | None, transposed: bool = False) -> None:
        self.dtype, self.order, self.transposed = dtype, order, transposed
        super().__init__(f"Planes({dtype}, {order}, {transposed})")

    def emit_order(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return INDEX(self.order) if self.order else builder.extract_value(value, 1)

    def emit_address(self, builder: ir.IRBuilder, value: ir.Value, *index: ir.Value) -> ir.Value:
        """The address of [plane], [plane, e] or [plane, i, j]."""
        m = self.emit_order(builder, value)
        size = builder.and_(builder.add(builder.mul(m, m), INDEX(GROUP - 1)), INDEX(-GROUP))
        within = (INDEX(1), m) if self.transposed else (m, INDEX(1))
        address = builder.extract_value(value, 0)
        strides = (size, *within) if len(index) == 3 else (size, INDEX(1))
        for position, stride in zip(index, strides, strict=False):
            address = builder.gep(address, [builder.mul(position, stride)], inbounds=True)
        return address


@register_model(Planes)
class _PlanesModel(models.StructModel):
    def __init__(self, manager: Any, kind: Planes) -> None:
        super().__init__(manager, kind, [("data", types.CPointer(kind.dtype)), ("m", types.intp)])


@intrinsic
def planes_of(_: Any, scalars: Any, order: Any) -> Any:
    """View an aligned, contiguous (..., plane_size(m), lanes) array of scalars as planes."""
    kind = Planes(Lanes(scalars.dtype), COMPILED_ORDER if order == types.none else None)

    def emit(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> ir.Value:
        view = cgutils.create_struct_proxy(kind)(context, builder)
        data = context.make_array(scalars)(context, builder, arguments[0]).data
        view.data = builder.bitcast(data, view.data.type)
        view.m = INDEX(kind.order) if kind.order else arguments[1]
        return view._getvalue()

    return kind(scalars, order), emit


@intrinsic
def _order(_: Any, x: Any) -> Any:
    return types.intp(x), lambda _, builder, __, arguments: x.emit_order(builder, arguments[0])


@intrinsic
def _transpose(_: Any, x: Any) -> Any:
    return Planes(x.dtype, x.order, not x.transposed)(x), lambda *call: call[3][0]


@intrinsic
def _get(_: Any, x: Any, index: Any) -> Any:
    def entry(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> ir.Value:
        position = cgutils.unpack_tuple(builder, arguments[1])
        return builder.load(x.emit_address(builder, arguments[0], *position))

    def run(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> ir.Value:
        return builder.insert_value(arguments[0], x.emit_address(builder, *arguments), 0)

    if isinstance(index, types.Integer):
        return x(x, types.intp), run
    return x.dtype(x, types.UniTuple(types.intp, len(index))), entry


@intrinsic
def _set(_: Any, x: Any, index: Any, vector: Any) -> Any:
    def emit(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> None:
        position = cgutils.unpack_tuple(builder, arguments[1])
        builder.store(arguments[2], x.emit_address(builder, arguments[0], *position))

    return types.void(x, types.UniTuple(types.intp, len(index)), x.dtype), emit


@intrinsic
def prefetch(_: Any, x: Any, entry: Any) -> Any:
    """Start to bring x[0, entry] into the second-level cache. Any address is harmless."""

    def emit(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> None:
        address = builder.gep(builder.extract_value(arguments[0], 0), [arguments[1]])
        values = [builder.bitcast(address, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 2, 1))]
        signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature), values)

    return types.void(x, types.intp), emit


overload_attribute(Planes, "m")(lambda x: lambda x: _order(x))
overload_attribute(Planes, "T")(lambda x: lambda x: _transpose(x))
overload(operator.getitem)(lambda x, i: (lambda x, i: _get(x, i)) if type(x) is Planes else None)
overload(operator.setitem)(
    lambda x, i, v: (lambda x, i, v: _set(x, i, v)) if type(x) is Planes else None
)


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
