"""The forward and backward Triton kernels. One warp takes one path through one map.

The formulas are those of `lab.paths.approximations`, and `rules` points to `rule_table`. A matrix
stays in registers, as a pair of 16 x 16 tiles: its real and imaginary parts, padded with zeros.

Tensor cores multiply by a conjugate transpose without moving an entry between threads, so nearly
every product is written as A B*. They also round toward zero, which would shrink a long product.
So a step's exponential E is held as D = E* - 1, and the identity's share is added outside them.

Each kernel works in the precision of `rules`, and only on the pairs of a path and a map whose
entry in `bits` names that precision. The forward kernel raises the entry from 32 to 64 where
a step is too large for float32, or all are too small for its halves. So a second launch can redo
just those, without the host knowing which.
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
from lab.paths.backends import LARGEST_TRITON_ORDER

Tile: TypeAlias = tl.tensor
Scalar: TypeAlias = tl.tensor
Pointer: TypeAlias = tl.tensor
Pair: TypeAlias = tl.tuple

SIZE = tl.constexpr(LARGEST_TRITON_ORDER)
_NORM_LIMIT = tl.constexpr(FLOAT32_NORM_LIMIT)
_LEAST_NORM = tl.constexpr(1e-3)  # the halves resolve 1e-11, which is float32's rounding of this
_PROJECTION = tl.constexpr(SQUARINGS_PER_PROJECTION)
_INFINITY = tl.constexpr(math.inf)
_ROW = tl.constexpr(16)
_LOW_UNIT = tl.constexpr(2.0**-11)  # the precision of float16


@triton.jit
def indices() -> Pair:
    return tl.arange(0, SIZE)[:, None], tl.arange(0, SIZE)[None, :]


@triton.jit
def entries(matrices: Pointer, index: Scalar, order: Scalar) -> Pair:
    """Where the real parts of one of an array's complex matrices lie, and which of them exist."""
    rows, columns = indices()
    real = matrices + 2 * index * order * order + 2 * (rows * order + columns)
    return real, (rows < order) & (columns < order)


@triton.jit
def load(matrices: Pointer, index: Scalar, order: Scalar, dtype: tl.constexpr) -> Pair:
    real, inside = entries(matrices, index, order)
    return tl.load(real, inside, 0.0).to(dtype), tl.load(real + 1, inside, 0.0).to(dtype)


@triton.jit
def identity(dtype: tl.constexpr) -> Pair:
    rows, columns = indices()
    return (rows == columns).to(dtype), tl.zeros((SIZE, SIZE), dtype)


@triton.jit
def scaled(factor: Scalar, a: Pair) -> Pair:
    return factor * a[0], factor * a[1]


@triton.jit
def plus(a: Pair, factor: Scalar, b: Pair) -> Pair:
    return a[0] + factor * b[0], a[1] + factor * b[1]


@triton.jit
def dagger(a: Pair) -> Pair:
    return a[0].T, -a[1].T


@triton.jit
def halves(a: Tile) -> Pair:
    """Two float16 tiles that hold 22 bits of a float32 one: a = high + _LOW_UNIT low."""
    high = a.to(tl.float16)
    return high, ((a - high.to(a.dtype)) * (1 / _LOW_UNIT)).to(tl.float16)


@triton.jit
def two_products(a: Pair, b: Pair, c: Pair, d: Pair) -> Tile:
    """ab' + cd' from halves, nearly as exact as in float32 (Ootomo and Yokota, 2022)."""
    low = tl.dot(a[0], b[1].T, tl.dot(a[1], b[0].T))
    low = tl.dot(c[0], d[1].T, tl.dot(c[1], d[0].T, low))
    return tl.dot(c[0], d[0].T, tl.dot(a[0], b[0].T)) + _LOW_UNIT * low


@triton.jit
def times_dagger(a: Pair, b: Pair) -> Pair:
    """A B*, which is A B if B is Hermitian. Triton's own float32 product keeps three digits."""
    if a[0].dtype == tl.float64:
        real = tl.dot(a[1], b[1].T, tl.dot(a[0], b[0].T), out_dtype=tl.float64)
        return real, tl.dot(-a[0], b[1].T, tl.dot(a[1], b[0].T), out_dtype=tl.float64)
    else:
        p, q, r, s = halves(a[0]), halves(a[1]), halves(b[0]), halves(b[1])
        return two_products(p, r, q, s), two_products(q, r, (-p[0], -p[1]), s)


@triton.jit
def times_exponential(a: Pair, d: Pair) -> Pair:
    """A E."""
    return plus(a, 1, times_dagger(a, d))


@triton.jit
def conjugate(y: Pair, d: Pair) -> Pair:
    """(Y E)* E. Taking Y for Y* would save the transpose, but let rounding errors grow."""
    return times_exponential(dagger(times_exponential(y, d)), d)


@triton.jit
def twice_imaginary_part(w: Pair) -> Pair:
    """-i(W - W*)."""
    return w[1] + w[1].T, w[0].T - w[0]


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
def hermitian(maps: Pointer, channel: Scalar, dtype: tl.constexpr) -> Pair:
    """A / i, for the map's matrix A of this channel."""
    rows, columns = indices()
    real = maps + channel * 2 * SIZE * SIZE + rows * SIZE + columns
    return tl.load(real + SIZE * SIZE).to(dtype), -tl.load(real).to(dtype)


@triton.jit
def apply_map(point: Pointer, maps: Pointer, channels: Scalar, dtype: tl.constexpr) -> Pair:
    """H, for the step from `point` to the next one."""
    h = tl.zeros((SIZE, SIZE), dtype), tl.zeros((SIZE, SIZE), dtype)
    for c in range(channels):
        increment = tl.load(point + channels + c).to(dtype) - tl.load(point + c).to(dtype)
        h = plus(h, increment, hermitian(maps, c, dtype))
    return h


@triton.jit
def small_exponential(h: Pair, rules: Pointer) -> Pair:
    """Halve H until it is within reach. Return D for H / 2^n, n, 2^-n, and a bound on |H|."""
    h2 = times_dagger(h, h)
    h4 = times_dagger(h2, h2)
    norm = tl.sqrt(tl.sqrt(tl.sqrt(tl.sum(tl.sum(h4[0] * h4[0] + h4[1] * h4[1], 1)))))

    # An overflow becomes NaN, which ends this loop at once and spreads to the result.
    scale = tl.where(norm < _INFINITY, 1.0, norm - norm)
    squarings = 0
    while scale * norm > tl.load(rules):
        scale *= 0.5
        squarings += 1
    y = scale * scale
    h2, h4 = scaled(y, h2), scaled(y * y, h4)

    c1, t0, t1, t2 = tl.load(rules + 1), tl.load(rules + 2), tl.load(rules + 3), tl.load(rules + 4)
    s1, s2, s3 = tl.load(rules + 5), tl.load(rules + 6), tl.load(rules + 7)
    tail = plus(times_dagger(plus(scaled(t1, h2), t2, h4), h4), t0, h4)
    sine = scaled(scale, plus(h, 1, times_dagger(plus(plus(scaled(s1, h2), s2, h4), s3, tail), h)))
    cosine = plus(tail, c1, h2)  # less the identity
    return (cosine[0] + sine[1], cosine[1] - sine[0]), squarings, scale, norm


@triton.jit
def square(d: Pair, done: Scalar) -> Pair:
    """D for E E, after `done` squarings before it."""
    d = plus(times_dagger(d, dagger(d)), 2, d)
    if d[0].dtype == tl.float64:  # noqa: SIM102 (decided at compile time; float32 squares little)
        if (done + 1) % _PROJECTION.value == 0:  # a Newton step toward the unitary matrices
            excess = plus(plus(times_dagger(d, d), 1, d), 1, dagger(d))  # E* E - 1
            d = plus(d, -0.5, plus(excess, 1, times_dagger(excess, dagger(d))))
    return d


@triton.jit
def short_integral(
    h: Pair, scale: Scalar, norm: Scalar, before: Pair, after: Pair, rules: Pointer
) -> Pair:
    """The integral for `scale` H, which is within reach, by Horner's scheme in the commutator."""
    degree = 0
    while tl.load(rules + (1 + degree) * _ROW) < scale * norm:
        degree += 1
    weights = rules + (1 + degree) * _ROW + 1
    total = scaled(tl.load(weights + degree), plus(before, 1 - degree % 2 * 2, after))
    for done in range(degree):
        power = degree - 1 - done
        ends = scaled(tl.load(weights + power), plus(before, 1 - power % 2 * 2, after))
        total = plus(ends, -scale, twice_imaginary_part(times_dagger(total, h)))
    return total


@triton.jit
def adjoint_step(h: Pair, adjoint: Pair, rules: Pointer) -> Pair:
    """The gradient at H, and the adjoint after the step.

    The mean over a step is that of its two halves, and the second is the first conjugated. So the
    integral doubles along with the squarings.
    """
    d, squarings, scale, norm = small_exponential(h, rules)
    after = conjugate(adjoint, d)
    at_h = short_integral(h, scale, norm, adjoint, after, rules)
    for done in range(squarings):
        at_h = scaled(0.5, plus(at_h, 1, conjugate(at_h, d)))
        after = conjugate(after, d)
        d = square(d, done)
    return at_h, after


@triton.constexpr_function
def announce(name: str, bits: int) -> None:
    """Say why the caller waits. Triton calls this as it compiles, and not for a cached kernel."""
    from lab.progress import notice  # Triton refuses a plain function among the globals

    if not triton.knobs.runtime.interpret:
        notice(f"Compiling the GPU's {name} pass in float{bits}, which is kept for later runs.")


def _kernel(function: Callable[..., None]) -> Any:
    """One compilation serves every shape and alignment, so the tests compile all that can run.

    Only the arrays of whole tiles, which the back end allocates itself, are taken to be aligned.
    """
    aligned = "maps", "at_hermitian"
    free = [name for name in signature(function).parameters if name not in aligned]
    return triton.jit(function, do_not_specialize=free)


@_kernel
def forward(
    rules: Pointer,
    paths: Pointer,  # (B, T, d)
    maps: Pointer,  # (k, d, 2, 16, 16)
    bits: Pointer,  # (B, k)
    developments: Pointer,  # (B, k, m, m, 2)
    n_maps: Scalar,
    length: Scalar,
    channels: Scalar,
    order: Scalar,
) -> None:
    dtype: tl.constexpr = rules.dtype.element_ty
    announce("forward", dtype.primitive_bitwidth)
    pair = tl.program_id(0).to(tl.int64)
    if tl.load(bits + pair) != dtype.primitive_bitwidth:
        return
    point = paths + pair // n_maps * length * channels
    maps += pair % n_maps * channels * 2 * SIZE * SIZE

    u = identity(dtype)
    needed, largest = dtype.primitive_bitwidth, tl.zeros((), dtype)
    for _ in range(length - 1):
        h = apply_map(point, maps, channels, dtype)
        d, squarings, _scale, norm = small_exponential(h, rules)
        for done in range(squarings):
            d = square(d, done)
        u = times_exponential(u, d)
        needed = tl.where(norm <= _NORM_LIMIT, needed, 64)
        largest = tl.maximum(largest, norm)
        point += channels

    real, inside = entries(developments, pair, order)
    tl.store(real, u[0], inside)
    tl.store(real + 1, u[1], inside)
    tl.store(bits + pair, tl.where(largest < _LEAST_NORM, 64, needed))


@_kernel
def backward(
    rules: Pointer,
    paths: Pointer,
    maps: Pointer,
    bits: Pointer,
    developments: Pointer,
    gradient: Pointer,  # like `developments`
    at_steps: Pointer,  # (B, k, T + 1, d) zeros; row t + 1 takes minus the gradient at increment t
    at_hermitian: Pointer,  # (B, k, d, m, 16) zeros; takes Re + Im of the gradient at A / i
    for_paths: Scalar,
    for_maps: Scalar,
    n_maps: Scalar,
    length: Scalar,
    channels: Scalar,
    order: Scalar,
) -> None:
    """The adjoint runs forward in time, and the exponentials are recomputed instead of stored."""
    dtype: tl.constexpr = rules.dtype.element_ty
    announce("backward", dtype.primitive_bitwidth)
    pair = tl.program_id(0).to(tl.int64)
    if tl.load(bits + pair) != dtype.primitive_bitwidth:
        return
    point = paths + pair // n_maps * length * channels
    maps += pair % n_maps * channels * 2 * SIZE * SIZE
    at_step = at_steps + (pair * (length + 1) + 1) * channels
    at_hermitian += pair * channels * order * SIZE

    # The range of float16 is narrow, so the adjoint is measured in the gradient's largest entry.
    g = load(gradient, pair, order, dtype)
    unit = tl.max(tl.maximum(tl.abs(g[0]), tl.abs(g[1])))
    unit = tl.where(unit > 0, unit, 1.0)
    w = times_dagger((g[0] / unit, g[1] / unit), load(developments, pair, order, dtype))
    adjoint = scaled(0.5, twice_imaginary_part(w))

    rows, columns = indices()
    for _ in range(length - 1):
        at_h, adjoint = adjoint_step(apply_map(point, maps, channels, dtype), adjoint, rules)
        packed = unit * (at_h[0] + at_h[1])  # one is symmetric and one is not, so nothing is lost
        for c in range(channels):
            if for_paths:
                a = hermitian(maps, c, dtype)
                tl.store(at_step + c, -tl.sum(packed * (a[0] + a[1])))
            if for_maps:
                # No other program adds here: this is repeatable, and need not wait for a load.
                increment = tl.load(point + channels + c) - tl.load(point + c)
                term = (increment * packed).to(increment.dtype)
                place = at_hermitian + (c * order + rows) * SIZE + columns
                tl.atomic_add(place, term, rows < order, sem="relaxed")
        point += channels
        at_step += channels
