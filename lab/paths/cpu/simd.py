"""A SIMD vector as a numba type, and the decorators that compile the kernels which use it.

numba's own vectoriser cannot keep a tile of a matrix in registers. With this type the kernels
read as scalar code, and each operation is one vector instruction.
"""

import inspect
import math
import operator
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils, event
from numba.extending import intrinsic, models, overload, register_model

from lab import progress

_FEATURES = numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
_AVX512, _AVX = "+avx512vl" in _FEATURES, "+avx" in _FEATURES
# Zen 4 splits 64-byte operations in two, so there they only double the load on the cache.
_FULL_WIDTH = _AVX512 and binding.get_host_cpu_name() != "znver4"
VECTOR_BYTES = 64 if _FULL_WIDTH else 32 if _AVX else 16
REGISTERS = 16 if _AVX and not _AVX512 else 32
VECTORS_PER_LINE = 64 // VECTOR_BYTES
FUSE = ("contract",)  # lets a multiplication and an addition become one instruction


class Lanes(types.Type):
    def __init__(self, scalar: types.Float) -> None:
        self.scalar = scalar
        self.count = VECTOR_BYTES * 8 // scalar.bitwidth
        super().__init__(f"Lanes({scalar} x {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        scalar = manager.lookup(lanes.scalar).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(scalar, lanes.count))


def lane_count(dtype: np.dtype) -> int:
    return VECTOR_BYTES // dtype.itemsize


def aligned(shape: tuple[int, ...], dtype: np.dtype, *, zeroed: bool = False) -> np.ndarray:
    """Scalars of shape (*shape, lanes), aligned so that `vectors` can view them."""
    size = math.prod(shape) * VECTOR_BYTES
    raw = (np.zeros if zeroed else np.empty)(size + VECTOR_BYTES, np.uint8)
    start = -raw.ctypes.data % VECTOR_BYTES
    return raw[start : start + size].view(dtype).reshape(*shape, lane_count(dtype))


@intrinsic
def vectors(_: Any, scalars: Any) -> Any:
    """View an aligned, contiguous (..., lanes) array of scalars as a (...) array of vectors."""
    kind = types.Array(Lanes(scalars.dtype), scalars.ndim - 1, "C")

    def emit(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> ir.Value:
        source = context.make_array(scalars)(context, builder, arguments[0])
        view = context.make_array(kind)(context, builder)
        context.populate_array(
            view,
            data=builder.bitcast(source.data, view.data.type),
            shape=cgutils.unpack_tuple(builder, source.shape)[:-1],
            strides=cgutils.unpack_tuple(builder, source.strides)[:-1],
            itemsize=VECTOR_BYTES,
            meminfo=None,
        )
        return view._getvalue()

    return kind(scalars), emit


def broadcast(context: Any, builder: ir.IRBuilder, value: Any, kind: Any, lanes: Lanes) -> Any:
    if kind == lanes:
        return value
    blank = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    scalar = context.cast(builder, value, kind, lanes.scalar)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), lanes.count)(None))


@intrinsic
def splat(_: Any, array: Any, number: Any) -> Any:
    """`number` in every lane of a vector like those that `array` holds."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> ir.Value:
        return broadcast(context, builder, arguments[1], number, array.dtype)

    return array.dtype(array, number), emit


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    """The largest lane of a non-negative vector, or NaN if it holds one."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> ir.Value:
        # Such floats are ordered as their bits are, with NaN above them all.
        integer = ir.IntType(lanes.scalar.bitwidth)
        bits = builder.bitcast(arguments[0], ir.VectorType(integer, lanes.count))
        name = f"llvm.vector.reduce.umax.v{lanes.count}{integer}"
        reduce = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(integer, [bits.type]))
        return builder.bitcast(builder.call(reduce, [bits]), context.get_value_type(lanes.scalar))

    return lanes.scalar(lanes), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of a vector's lanes."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> ir.Value:
        scalar = context.get_value_type(lanes.scalar)
        name = f"llvm.vector.reduce.fadd.v{lanes.count}f{lanes.scalar.bitwidth}"
        signature = ir.FunctionType(scalar, [scalar, arguments[0].type])
        reduce = builder.module.declare_intrinsic(name, fnty=signature)
        return builder.call(reduce, [scalar(0), arguments[0]], fastmath=("reassoc",))

    return lanes.scalar(lanes), emit


@intrinsic
def narrow(_: Any, low: Any, high: Any) -> Any:
    """Round two vectors of float64 into the two halves of one vector of float32."""
    lanes = Lanes(types.float32)

    def emit(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> ir.Value:
        in_order = ir.VectorType(ir.IntType(32), lanes.count)(list(range(lanes.count)))
        joined = builder.shuffle_vector(*arguments, in_order)
        return builder.fptrunc(joined, context.get_value_type(lanes))

    return lanes(low, high), emit


def _define(operators: tuple[Callable[..., Any], ...], instruction: str) -> None:
    """Teach numba an arithmetic operator between two vectors, or a vector and a number."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
            pairs = zip(arguments, signature.args, strict=True)
            operands = [broadcast(context, builder, *pair, lanes) for pair in pairs]
            return getattr(builder, instruction)(*operands, flags=FUSE)

        return lanes(left, right), emit

    def choose(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if Lanes in (type(left), type(right)) else None

    for function in operators:
        overload(function)(choose)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")


# For functions that only compiled code calls. No kernel allocates, so none counts references.
inner = njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")


def entry_point(function: Callable[..., Any]) -> Any:
    """Compile a function to run without the GIL, and cache the result on disk."""
    # numba checks only the function's own file for changes, so the cache's name covers the rest.
    function.__qualname__ += f"_{_checksum(function.__module__):08x}_{VECTOR_BYTES}_{REGISTERS}"
    compiled = njit(nogil=True, _nrt=False, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles afresh
        compiled.enable_caching()
    event.register("numba:compile", _Announcer(compiled, function.__name__))
    return compiled


class _Announcer(event.Listener):
    """Says why the caller waits. A kernel that is loaded from the cache sends no event."""

    def __init__(self, kernel: Any, name: str) -> None:
        self.kernel, self.name = kernel, name

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] is self.kernel:
            note = f"Compiling the CPU's {self.name} pass, which is then kept for later runs."
            progress.notice(note)

    def on_end(self, ended: Any) -> None:
        pass


def _checksum(module: str) -> int:
    """A checksum of a module's source and of all that it imports, at any depth, in its package."""
    source = inspect.getsource(sys.modules[module])
    imported = re.findall(rf"^from ({module.partition('.')[0]}\.\S+) import", source, re.MULTILINE)
    return zlib.crc32(f"{source}{[_checksum(name) for name in imported]}".encode())
