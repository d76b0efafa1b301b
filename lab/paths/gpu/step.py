"""One step of the development: H = M(dx) / i, its exponential, and the gradient at H.

The formulas are those of `lab.paths.approximations`. `rules` points to `rule_table`.
"""

import math
from functools import cache

import numpy as np
import torch
import triton
import triton.language as tl

from lab.paths.approximations import SQUARINGS_PER_PROJECTION, exponential_rule, integral_rules
from lab.paths.gpu.tiles import (
    SIZE,
    Pair,
    Pointer,
    Scalar,
    Tile,
    commutator,
    conjugate,
    identity,
    load,
    make_unitary,
    multiply,
    multiply_commuting,
    unpack,
)

_PROJECTION = tl.constexpr(SQUARINGS_PER_PROJECTION)
_INFINITY = tl.constexpr(math.inf)
_ROW = tl.constexpr(16)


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
