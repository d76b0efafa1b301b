"""The forward and backward Triton kernels. One program takes one path through one map.

The formulas are those of `lab.paths.approximations`, and `rules` points to `rule_table`. Matrices
stay in registers, each padded with zeros to a 16 x 16 tile. A general matrix is a pair of tiles,
its real and imaginary parts. A Hermitian matrix A is packed into the one tile P = Re A + Im A,
which halves the cost of a product that is known to be Hermitian. The pair (P', P) is then
(1 + i) A, so the imaginary part of (P', P) B is AB, packed.

Each kernel works in the precision of `rules`, and only on the pairs of a path and a map whose
entry in `bits` names that precision. The forward kernel raises the entry from 32 to 64 where
float32 has lost the phase, so a second launch can redo just those without the host knowing which.
"""

import math
from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import Any, TypeAlias

import numpy as np
import torch
import triton
import triton.language as tl

from lab.paths.approximations import (
    FLOAT32_NORM_LIMIT,
    SQUARINGS_PER_PROJECTION,
    exponential_rule,
    integral_rules,
)

Tile: TypeAlias = tl.tensor
Scalar: TypeAlias = tl.tensor
Pointer: TypeAlias = tl.tensor
Pair: TypeAlias = tl.tuple

SIZE = tl.constexpr(16)
_NORM_LIMIT = tl.constexpr(FLOAT32_NORM_LIMIT)
_PROJECTION = tl.constexpr(SQUARINGS_PER_PROJECTION)
_INFINITY = tl.constexpr(math.inf)
_ROW = tl.constexpr(16)


@triton.jit
def entries(order: Scalar) -> Pair:
    """Where a tile's entries lie in a row-major matrix of this order, and which of them exist."""
    rows, columns = tl.arange(0, SIZE)[:, None], tl.arange(0, SIZE)[None, :]
    return rows * order + columns, (rows < order) & (columns < order)


@triton.jit
def load(matrices: Pointer, index: Scalar, order: Scalar, dtype: tl.constexpr) -> Pair:
    """Load matrix number `index` of an array of complex matrices, in the precision `dtype`."""
    offsets, inside = entries(order)
    real = matrices + 2 * index * order * order + 2 * offsets
    return tl.load(real, inside, 0.0).to(dtype), tl.load(real + 1, inside, 0.0).to(dtype)


@triton.jit
def identity(dtype: tl.constexpr) -> Tile:
    return (tl.arange(0, SIZE)[:, None] == tl.arange(0, SIZE)[None, :]).to(dtype)


@triton.jit
def unpack(a: Tile) -> Pair:
    return 0.5 * (a + a.T), 0.5 * (a - a.T)


@triton.jit
def two_products(a: Tile, b: Tile, c: Tile, d: Tile) -> Tile:
    """ab + cd. Triton's default for float32 is TF32, which keeps three digits."""
    first = tl.dot(a, b, input_precision="ieee", out_dtype=a.dtype)
    return tl.dot(c, d, first, input_precision="ieee", out_dtype=a.dtype)


@triton.jit
def multiply(a: Pair, b: Pair) -> Pair:
    return two_products(a[0], b[0], -a[1], b[1]), two_products(a[1], b[0], a[0], b[1])


@triton.jit
def multiply_commuting(a: Tile, b: Pair) -> Tile:
    """AB, packed, for Hermitian matrices that commute."""
    return two_products(a, b[0], a.T, b[1])


@triton.jit
def conjugate(y: Tile, e: Pair) -> Tile:
    """E* Y E, packed."""
    q, p = multiply((y.T, y), e)
    return two_products(e[0].T, p, e[1].T, -q)


@triton.jit
def commutator(h: Pair, y: Tile) -> Tile:
    """-i(HY - YH), packed. It costs one product, because HY = (YH)*."""
    q, p = multiply((y.T, y), h)
    return q - p.T


@triton.jit
def make_unitary(e: Pair) -> Pair:
    """One Newton step toward the nearest unitary matrix: E (3 - E* E) / 2."""
    gram = two_products(e[0].T, e[0] + e[1], e[1].T, e[1] - e[0])
    return multiply(e, unpack(1.5 * identity(gram.dtype) - 0.5 * gram))


@cache
def rule_table(dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Row 0 is the exponential's rule. Row 1 + n is the integral's of degree n: reach, weights."""
    exponential, (reach, weights) = exponential_rule(dtype.itemsize), integral_rules(dtype.itemsize)
    table = np.zeros((1 + len(reach), _ROW.value))
    table[0, : len(exponential)] = exponential
    table[1:, 0] = *reach[:-1], math.inf  # so that the search for a degree always ends
    table[1:, 1 : 1 + len(reach)] = weights
    return torch.tensor(table, dtype=dtype, device=device)


@triton.jit
def hermitian(maps: Pointer, channel: Scalar, order: Scalar, dtype: tl.constexpr) -> Tile:
    """A / i, packed, for the map's matrix A of this channel. Packing rounds, so it is done here."""
    a = load(maps, channel, order, dtype)
    return a[1] - a[0]


@triton.jit
def apply_map(
    point: Pointer, maps: Pointer, channels: Scalar, order: Scalar, dtype: tl.constexpr
) -> Tile:
    """H, packed, for the step from `point` to the next one."""
    h = tl.zeros((SIZE, SIZE), dtype)
    for c in range(channels):
        increment = tl.load(point + channels + c).to(dtype) - tl.load(point + c).to(dtype)
        h += increment * hermitian(maps, c, order, dtype)
    return h


@triton.jit
def small_exponential(h: Tile, rules: Pointer) -> Pair:
    """Halve H until it is within reach. Return exp(iH / 2^n), n, 2^-n, and a bound on |H|."""
    h2 = multiply_commuting(h, unpack(h))
    h4 = multiply_commuting(h2, unpack(h2))
    norm = tl.sqrt(tl.sqrt(tl.sqrt(tl.sum(h4 * h4))))

    # An overflow becomes NaN, which ends this loop at once and spreads to the result.
    scale = tl.where(norm < _INFINITY, 1.0, norm - norm)
    squarings = 0
    while scale * norm > tl.load(rules):
        scale *= 0.5
        squarings += 1
    y = scale * scale
    h, h2, h4 = scale * h, y * h2, y * y * h4

    c1, t0, t1, t2 = tl.load(rules + 1), tl.load(rules + 2), tl.load(rules + 3), tl.load(rules + 4)
    s1, s2, s3 = tl.load(rules + 5), tl.load(rules + 6), tl.load(rules + 7)
    tail = t0 * h4 + multiply_commuting(t1 * h2 + t2 * h4, unpack(h4))
    sine = h + multiply_commuting(h, unpack(s1 * h2 + s2 * h4 + s3 * tail))
    cosine = c1 * h2 + tail  # less the identity, which is added last to round least
    p, q = cosine + sine.T, cosine.T - sine  # Re E + Im E, and Re E - Im E
    e = 0.5 * (p + q) + identity(h.dtype), 0.5 * (p - q)
    return e, squarings, scale, norm


@triton.jit
def square(e: Pair, done: Scalar) -> Pair:
    """E E, after `done` squarings before it."""
    e = multiply(e, e)
    if e[0].dtype == tl.float64:  # noqa: SIM102 (decided at compile time; float32 squares little)
        if (done + 1) % _PROJECTION.value == 0:
            e = make_unitary(e)
    return e


@triton.jit
def short_integral(h: Tile, norm: Scalar, before: Tile, after: Tile, rules: Pointer) -> Tile:
    """The integral for an H within reach, by Horner's scheme in the commutator."""
    degree = 0
    while tl.load(rules + (1 + degree) * _ROW) < norm:
        degree += 1
    weights = rules + (1 + degree) * _ROW + 1
    parts = unpack(h)
    total = tl.load(weights + degree) * (before + (1 - degree % 2 * 2) * after)
    for done in range(degree):
        power = degree - 1 - done
        ends = before + (1 - power % 2 * 2) * after
        total = tl.load(weights + power) * ends + commutator(parts, total)
    return total


@triton.jit
def adjoint_step(h: Tile, adjoint: Tile, rules: Pointer) -> Pair:
    """The gradient at H, and the adjoint after the step.

    The mean over a step is that of its two halves, and the second is the first conjugated. So the
    integral doubles along with the squarings.
    """
    e, squarings, scale, norm = small_exponential(h, rules)
    after = conjugate(adjoint, e)
    at_h = short_integral(scale * h, scale * norm, adjoint, after, rules)
    for done in range(squarings):
        at_h = 0.5 * (at_h + conjugate(at_h, e))
        after = conjugate(after, e)
        e = square(e, done)
    return at_h, after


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
