"""The forward and backward kernels for one block of paths, with one path in each SIMD lane.

The formulas are those of `lab.paths.approximations`. `work` is scratch for `STEP_SLOTS` matrices.

A step's "root" is exp(iH / 2^s), for the fewest halvings s that bring H within the reach of the
integral's rules. Both kernels square it back, and for most steps s = 0. The `tape` keeps the roots
for the backward kernel. When it is empty they are recomputed, so that memory does not grow with
the length of the paths.
"""

import math
from typing import Any, NamedTuple

from numpy import float64, ndarray

from lab.paths.approximations import SQUARINGS_PER_PROJECTION, ExponentialRule, IntegralRules
from lab.paths.cpu.matrices import (
    Matrix,
    P,
    Q,
    R,
    add_increment_gradient,
    add_map_gradient,
    apply_map,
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
    store_compact,
)
from lab.paths.cpu.planes import planes_of
from lab.paths.cpu.simd import entry_point, inner, largest, narrow, splat, total, vectors

STEP_SLOTS = 4
SLOTS = STEP_SLOTS + 5


class Wide(NamedTuple):
    """What a float32 kernel needs to find, in float64, the root of a step whose norm is `above`."""

    above: float
    planes: ndarray
    rule: ExponentialRule
    increment: ndarray  # (1, d, lanes)
    scratch: ndarray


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
    """e = exp(i scale H), for scale |H| within the rule's reach. Call `powers` first."""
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
def exponential(
    e: Matrix, h: Matrix, scale: float, norm: float, rule: ExponentialRule, work: Any
) -> None:
    """e = exp(i scale H), for an H of any norm. Call `powers` first."""
    squarings = halvings(scale * norm, rule.reach)
    small_exponential(e, h, scale * 0.5**squarings, rule, work)
    for done in range(squarings):
        square(e, done, work)


@inner
def wide_exponential(
    e: Matrix, ends: ndarray, k: int, scale: float, order: int | None, wide: Wide
) -> None:
    """e = exp(i scale H) for map k and the step between `ends`, in float64 until the last move.

    A vector holds half as many paths in float64, so they take two turns.
    """
    work, lanes = planes_of(wide.scratch, order), wide.increment.shape[2]
    h, low, high = slot(work, STEP_SLOTS), slot(work, STEP_SLOTS + 1), slot(work, STEP_SLOTS + 2)
    for turn in range(2):
        _gather_increments(wide.increment, ends[turn * lanes :])
        apply_map(h, wide.planes[k], vectors(wide.increment)[0], h)
        exponential(high if turn else low, h, scale, powers(h, work), wide.rule, work)
    for i in range(e.m):
        for j in range(e.m):
            p, q = narrow(low[P, i, j], high[P, i, j]), narrow(low[Q, i, j], high[Q, i, j])
            set_entry(e, i, j, p, q)


@inner
def root(
    e: Matrix,
    h: Matrix,
    ends: ndarray,
    k: int,
    order: int | None,
    rule: ExponentialRule,
    rules: IntegralRules,
    wide: Wide | None,
    work: Any,
) -> float:
    """e = the root of the step between `ends`, which map k takes to H. Return the bound on |H|."""
    norm = powers(h, work)
    scale = 0.5 ** halvings(norm, rules.reach[-1])
    if wide is not None and norm > wide.above:
        wide_exponential(e, ends, k, scale, order, wide)
    else:
        exponential(e, h, scale, norm, rule, work)
    return norm


@inner
def integral(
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
def cross_step(after: Matrix, before: Matrix, e: Matrix, squarings: int, work: Any) -> Any:
    """Square the root e back to E, and set after = E* before E. Return the ends to integrate.

    A long step is 2^squarings short ones, and the integral is linear, so it needs only the means
    of their first and of their last ends. The first doubles along with the squarings, and the
    difference between the two telescopes.
    """
    first, last, mean = before, after, slot(work, 2)
    for done in range(squarings):
        last = slot(work, 3)
        conjugate(last, first, e, slot(work, 0))
        for i in range(e.m):
            for j in range(e.m):
                mean[P, i, j] = 0.5 * (first[P, i, j] + last[P, i, j])
        complete_hermitian(mean)
        first = mean
        square(e, done, work)
    conjugate(after, before, e, slot(work, 0))
    if squarings:
        share = splat(e, 0.5**squarings)
        for i in range(e.m):
            for j in range(e.m):
                last[P, i, j] = first[P, i, j] + share * (after[P, i, j] - before[P, i, j])
    return first, last


@inner
def _gather_increments(out: ndarray, paths: ndarray) -> None:
    for t in range(out.shape[0]):
        for c in range(out.shape[1]):
            for lane in range(out.shape[2]):
                if lane < len(paths):
                    out[t, c, lane] = float64(paths[lane, t + 1, c]) - paths[lane, t, c]
                else:
                    out[t, c, lane] = 0.0


@inner
def _gather_matrix(out: ndarray, matrices: ndarray, k: int) -> None:
    for lane in range(len(matrices)):
        for e in range(matrices.shape[2]):
            z = matrices[lane, k, e]
            out[P, e, lane], out[Q, e, lane] = z.real + z.imag, z.real - z.imag
            out[R, e, lane] = z.real
    for lane in range(len(matrices), out.shape[2]):
        for e in range(matrices.shape[2]):
            out[P, e, lane] = out[Q, e, lane] = out[R, e, lane] = 0.0


@entry_point
def forward(
    paths: ndarray,  # (<= lanes, T, d)
    planes: ndarray,  # (k, d, size): plane P of each map's Hermitian matrices
    order: int | None,
    rule: ExponentialRule,
    rules: IntegralRules,
    developments: ndarray,  # out: (<= lanes, k, m * m) complex
    norms: ndarray,  # out: (k, T - 1)
    tape: ndarray,  # out: (k, T - 1 or 0, 2, size, lanes)
    limit: float,
    wide: Wide | None,
    increments: ndarray,  # (T - 1, d, lanes)
    scratch: ndarray,  # (SLOTS, 3, size, lanes)
) -> bool:
    """Return true when done, or false at the first step whose norm is over the `limit`."""
    _gather_increments(increments, paths)
    dx, kept, work = vectors(increments), planes_of(tape, order), planes_of(scratch, order)
    h, e = slot(work, STEP_SLOTS), slot(work, STEP_SLOTS + 1)
    for k in range(len(planes)):
        u, spare = STEP_SLOTS + 2, STEP_SLOTS + 3
        for t in range(len(dx)):
            taped = kept[2 * (k * len(dx) + t)] if tape.shape[1] else e
            apply_map(h, planes[k], dx[t], taped)
            norms[k, t] = root(e, h, paths[:, t:], k, order, rule, rules, wide, work)
            if norms[k, t] > limit:
                return False
            if tape.shape[1]:
                store_compact(taped, e)
            for done in range(halvings(norms[k, t], rules.reach[-1])):
                square(e, done, work)
            if t:
                multiply(slot(work, spare), slot(work, u), e)
                u, spare = spare, u
            else:
                copy(slot(work, u), e)
        for lane in range(len(paths)):
            for entry in range(developments.shape[2]):
                real = scratch[u, R, entry, lane]
                developments[lane, k, entry] = complex(real, scratch[u, P, entry, lane] - real)
    return True


@inner
def _first_adjoint(out: Matrix, gradient: Matrix, u: Matrix, work: Any) -> None:
    """out = (W - W*) / 2i, with W = gradient u*."""
    adjoint, w = slot(work, 0), slot(work, 1)
    for i in range(u.m):
        for j in range(u.m):
            set_entry(adjoint, i, j, u[Q, j, i], u[P, j, i])
    multiply(w, gradient, adjoint)
    for i in range(u.m):
        for j in range(i + 1):
            set_pair(out, i, j, 0.5 * (w[P, j, i] - w[Q, i, j]), 0.5 * (w[P, i, j] - w[Q, j, i]))


@inner
def _flush_map_gradient(out: ndarray, by_lane: Any) -> None:
    for c in range(out.shape[0]):
        for e in range(out.shape[1]):
            out[c, e] = total(by_lane[c, e])
            by_lane[c, e] = splat(by_lane, 0.0)


@inner
def _flush_path_gradient(out: ndarray, at_increments: ndarray) -> None:
    for lane in range(len(out)):
        for t in range(len(at_increments)):
            for c in range(out.shape[2]):
                out[lane, t, c] -= at_increments[t, c, lane]
                out[lane, t + 1, c] += at_increments[t, c, lane]
                at_increments[t, c, lane] = 0.0


@entry_point
def backward(
    paths: ndarray,
    planes: ndarray,
    order: int | None,
    rule: ExponentialRule,
    rules: IntegralRules,
    developments: ndarray,
    at_developments: ndarray,  # the gradient that arrives
    norms: ndarray,
    tape: ndarray,
    at_paths: ndarray,  # added to: like `paths`, or empty if not wanted
    at_planes: ndarray,  # out: like `planes`, or empty if not wanted
    wide: Wide | None,
    increments: ndarray,
    scratch: ndarray,
    at_increments: ndarray,  # (T - 1, d, lanes), zero before and after
    at_map: ndarray,  # (d, size, lanes), zero before and after
) -> None:
    """The adjoint L stays Hermitian and runs forward in time: L_t = E_t* L_(t-1) E_t."""
    _gather_increments(increments, paths)
    dx, kept, work = vectors(increments), planes_of(tape, order), planes_of(scratch, order)
    h, e, at_h = slot(work, STEP_SLOTS), slot(work, STEP_SLOTS + 1), slot(work, STEP_SLOTS + 2)
    for k in range(len(planes)):
        before, after = slot(work, STEP_SLOTS + 3), slot(work, STEP_SLOTS + 4)
        _gather_matrix(scratch[2], at_developments, k)
        _gather_matrix(scratch[3], developments, k)
        _first_adjoint(before, slot(work, 2), slot(work, 3), work)
        for t in range(len(dx)):
            taped = kept[2 * (k * len(dx) + t)] if tape.shape[1] else e
            apply_map(h, planes[k], dx[t], taped)
            if tape.shape[1]:
                copy(e, taped)
            else:
                root(e, h, paths[:, t:], k, order, rule, rules, wide, work)
            squarings = halvings(norms[k, t], rules.reach[-1])
            first, last = cross_step(after, before, e, squarings, work)
            integral(at_h, h, 0.5**squarings, norms[k, t], first, last, rules, work)
            if len(at_paths):
                add_increment_gradient(vectors(at_increments)[t], at_h, planes[k])
            if len(at_planes):
                add_map_gradient(planes_of(at_map, order), at_h, dx[t])
            before, after = after, before
        if len(at_planes):
            _flush_map_gradient(at_planes[k], vectors(at_map))
    _flush_path_gradient(at_paths, at_increments)
