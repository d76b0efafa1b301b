"""The two kernels. One program takes one path through one map, with its matrices in registers.

Each kernel works in the precision of `rules`, and only on the pairs of a path and a map whose
entry in `bits` names that precision. The forward kernel raises the entry from 32 to 64 where
float32 has lost the phase, so a second launch can redo just those without the host knowing which.
"""

from collections.abc import Callable
from inspect import signature
from typing import Any

import triton
import triton.language as tl

from lab.paths.approximations import FLOAT32_NORM_LIMIT
from lab.paths.gpu.step import adjoint_step, apply_map, hermitian, small_exponential, square
from lab.paths.gpu.tiles import Pointer, Scalar, entries, identity, load, multiply

_NORM_LIMIT = tl.constexpr(FLOAT32_NORM_LIMIT)


def _kernel(function: Callable[..., None]) -> Any:
    """One compilation serves every shape and alignment, so the tests compile all that can run."""
    return triton.jit(function, do_not_specialize=list(signature(function).parameters))


@_kernel
def forward(
    rules: Pointer,
    paths: Pointer,  # (B, T, d)
    maps: Pointer,  # (k, d, m, m, 2)
    bits: Pointer,  # (B, k)
    developments: Pointer,  # (B, k, m, m, 2)
    n_maps: Scalar,
    length: Scalar,
    channels: Scalar,
    order: Scalar,
) -> None:
    dtype: tl.constexpr = rules.dtype.element_ty
    pair = tl.program_id(0).to(tl.int64)
    if tl.load(bits + pair) != dtype.primitive_bitwidth:
        return
    point = paths + pair // n_maps * length * channels
    maps += pair % n_maps * channels * order * order * 2

    u = identity(dtype), 0 * identity(dtype)
    needed = dtype.primitive_bitwidth
    for _ in range(length - 1):
        h = apply_map(point, maps, channels, order, dtype)
        e, squarings, _scale, norm = small_exponential(h, rules)
        for done in range(squarings):
            e = square(e, done)
        u = multiply(u, e)
        needed = tl.where(norm <= _NORM_LIMIT, needed, 64)
        point += channels

    offsets, inside = entries(order)
    out = developments + 2 * pair * order * order + 2 * offsets
    tl.store(out, u[0], inside)
    tl.store(out + 1, u[1], inside)
    tl.store(bits + pair, needed)


@_kernel
def backward(
    rules: Pointer,
    paths: Pointer,
    maps: Pointer,
    bits: Pointer,
    developments: Pointer,
    gradient: Pointer,  # like `developments`
    at_steps: Pointer,  # (B, k, T + 1, d) zeros; row t + 1 takes minus the gradient at increment t
    at_hermitian: Pointer,  # (B, k, d, m, m) zeros; takes the gradient at A / i, packed
    for_paths: Scalar,
    for_maps: Scalar,
    n_maps: Scalar,
    length: Scalar,
    channels: Scalar,
    order: Scalar,
) -> None:
    """The adjoint runs forward in time, and the exponentials are recomputed instead of stored."""
    dtype: tl.constexpr = rules.dtype.element_ty
    pair = tl.program_id(0).to(tl.int64)
    if tl.load(bits + pair) != dtype.primitive_bitwidth:
        return
    point = paths + pair // n_maps * length * channels
    maps += pair % n_maps * channels * order * order * 2
    at_step = at_steps + (pair * (length + 1) + 1) * channels
    at_hermitian += pair * channels * order * order

    u = load(developments, pair, order, dtype)
    w = multiply(load(gradient, pair, order, dtype), (u[0].T, -u[1].T))
    adjoint = 0.5 * (w[1] - w[0] + (w[0] + w[1]).T)  # (W - W*) / 2i, packed

    offsets, inside = entries(order)
    for _ in range(length - 1):
        h = apply_map(point, maps, channels, order, dtype)
        at_h, adjoint = adjoint_step(h, adjoint, rules)
        for c in range(channels):
            if for_paths:
                tl.store(at_step + c, -tl.sum(at_h * hermitian(maps, c, order, dtype)))
            if for_maps:
                # No other program adds here: this is repeatable, and need not wait for a load.
                increment = tl.load(point + channels + c) - tl.load(point + c)
                term = (increment * at_h).to(increment.dtype)
                tl.atomic_add(
                    at_hermitian + c * order * order + offsets, term, inside, sem="relaxed"
                )
        point += channels
        at_step += channels
