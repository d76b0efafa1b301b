"""A run of m x m planes of vectors, as a numba type that is little more than a pointer.

    x[plane, i, j]   an entry           x[plane]   the run that starts at that plane
    x[plane, e]      an entry, flat     x.T, x.m   the transposed planes, and their order

When the type knows m, every address is a constant offset, which makes the kernel half as fast
again. That costs a compilation for each order, so it is done for the papers' order alone.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, overload_attribute, register_model

from lab.simd.lanes import Lanes

COMPILED_ORDER = 10
GROUP = 4  # planes are padded to whole groups of entries, for loops that are unrolled by hand
INDEX = cgutils.intp_t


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
