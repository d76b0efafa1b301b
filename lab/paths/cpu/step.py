"""One step of the development: the exponential of iH, and the gradient at H.

The formulas are those of `lab.paths.approximations`. `work` is scratch: `STEP_SLOTS` matrices.
"""

import math
from typing import Any

from lab.paths.approximations import SQUARINGS_PER_PROJECTION, ExponentialRule, IntegralRules
from lab.paths.cpu.matrices import (
    Matrix,
    P,
    Q,
    R,
    complete_hermitian,
    conjugate,
    copy,
    make_unitary,
    multiply,
    multiply_commuting,
    multiply_hermitian,
    set_entry,
    set_pair,
    slot,
)
from lab.simd.compiling import inner
from lab.simd.lanes import largest, splat

STEP_SLOTS = 4


@inner
def powers(h: Matrix, work: Any) -> float:
    """Put H^2 and H^4 in the first two slots. Return |H^4|_F^(1/4), a tight bound on |H|."""
    h2, h4 = slot(work, 0), slot(work, 1)
    multiply_commuting(h2, h, h)
    complete_hermitian(h2)
    multiply_commuting(h4, h2, h2)
    complete_hermitian(h4)
    total = splat(h, 0.0)
    for i in range(h.m):
        row = splat(h, 0.0)
        for j in range(h.m):
            row += h4[P, i, j] * h4[P, i, j]
        total += row
    return math.sqrt(math.sqrt(math.sqrt(largest(total))))


@inner
def halvings(norm: float, reach: float) -> int:
    """How often a norm must be halved to come within reach."""
    return math.frexp(norm / reach)[1] if reach < norm < math.inf else 0


@inner
def small_exponential(e: Matrix, h: Matrix, scale: float, rule: ExponentialRule, work: Any) -> None:
    """e = exp(i scale H), for scale |H| within the rule's reach. Follows `powers`."""
    h2, h4, factor, tail = slot(work, 0), slot(work, 1), slot(work, 2), slot(work, 3)
    m, y = h.m, scale * scale

    t0, t1, t2 = splat(h, rule.t0 * y**2), splat(h, rule.t1 * y**3), splat(h, rule.t2 * y**4)
    for i in range(m):
        for j in range(i):
            upper = t1 * h2[P, i, j] + t2 * h4[P, i, j]
            set_pair(factor, i, j, upper, t1 * h2[P, j, i] + t2 * h4[P, j, i])
        factor[P, i, i] = factor[R, i, i] = t0 + t1 * h2[P, i, i] + t2 * h4[P, i, i]
    multiply_commuting(tail, h4, factor)

    s1, s2 = splat(h, scale * rule.s1 * y), splat(h, scale * rule.s2 * y**2)
    s3 = splat(h, scale * rule.s3)
    for i in range(m):
        for j in range(i + 1):
            upper = s1 * h2[P, i, j] + s2 * h4[P, i, j] + s3 * tail[P, i, j]
            set_pair(factor, i, j, upper, s1 * h2[P, j, i] + s2 * h4[P, j, i] + s3 * tail[P, j, i])
        factor[P, i, i] = factor[R, i, i] = factor[P, i, i] + scale
    sine = h4
    multiply_commuting(sine, h, factor)

    c1 = splat(h, rule.c1 * y)
    for i in range(m):
        for j in range(i):
            upper, lower = c1 * h2[P, i, j] + tail[P, i, j], c1 * h2[P, j, i] + tail[P, j, i]
            set_entry(e, i, j, upper + sine[P, j, i], lower - sine[P, i, j])
            set_entry(e, j, i, lower + sine[P, i, j], upper - sine[P, j, i])
        cosine = c1 * h2[P, i, i] + tail[P, i, i]
        set_entry(e, i, i, cosine + sine[P, i, i] + 1.0, cosine - sine[P, i, i] + 1.0)


@inner
def square(e: Matrix, done: int, work: Any) -> None:
    """e = e e, after `done` squarings before it."""
    multiply(slot(work, 0), e, e)
    if (done + 1) % SQUARINGS_PER_PROJECTION:
        copy(e, slot(work, 0))
    else:
        make_unitary(e, slot(work, 0), slot(work, 1))


@inner
def exponential(e: Matrix, h: Matrix, rule: ExponentialRule, work: Any) -> float:
    """e = exp(iH). Return the bound on |H|."""
    norm = powers(h, work)
    squarings = halvings(norm, rule.reach)
    small_exponential(e, h, 0.5**squarings, rule, work)
    for done in range(squarings):
        square(e, done, work)
    return norm


@inner
def short_integral(
    out: Matrix,
    h: Matrix,
    scale: float,
    norm: float,
    before: Matrix,
    after: Matrix,
    rules: IntegralRules,
    work: Any,
) -> None:
    """The integral for scale H, whose norm is within the rules' reach, by Horner's scheme in D."""
    degree = 0
    while degree < len(rules.reach) - 1 and rules.reach[degree] < scale * norm:
        degree += 1
    hy = slot(work, 0)
    for power in range(degree, -1, -1):
        weight = rules.weights[degree, power] * scale**power
        first, last = splat(h, weight), splat(h, -weight if power % 2 else weight)
        if power < degree:
            multiply_hermitian(hy, h, out)
        for i in range(h.m):
            for j in range(i + 1):
                upper = first * before[P, i, j] + last * after[P, i, j]
                lower = first * before[P, j, i] + last * after[P, j, i]
                if power < degree:  # plane P of -i(HY - YH) is P(HY)' - Q(HY)
                    upper += hy[P, j, i] - hy[Q, i, j]
                    lower += hy[P, i, j] - hy[Q, j, i]
                set_pair(out, i, j, upper, lower)


@inner
def long_integral(
    out: Matrix,
    h: Matrix,
    e: Matrix,
    before: Matrix,
    rule: ExponentialRule,
    rules: IntegralRules,
    work: Any,
) -> None:
    """The integral for an H of any norm, and e = exp(iH).

    The mean over a step is that of its two halves, and the second is the first conjugated. So
    the integral doubles along with the squarings, at a cost logarithmic in the norm.
    """
    norm = powers(h, work)
    squarings = halvings(norm, rule.reach)
    small_exponential(e, h, 0.5**squarings, rule, work)
    moved = slot(work, 2)
    conjugate(moved, before, e, slot(work, 0))
    short_integral(out, h, 0.5**squarings, norm, before, moved, rules, work)
    for done in range(squarings):
        conjugate(moved, out, e, slot(work, 0))
        for i in range(h.m):
            for j in range(h.m):
                out[P, i, j] = 0.5 * (out[P, i, j] + moved[P, i, j])
        complete_hermitian(out)
        square(e, done, work)
