"""The forward and backward sweeps along one block of paths, with one path in each SIMD lane.

Arrays whose last axis is `lanes` are aligned scratch. The `tape` keeps each step's exponential
for the backward sweep; when it is empty they are recomputed, and memory does not grow with time.
"""

from typing import Any

from numpy import ndarray

from lab.paths.approximations import ExponentialRule, IntegralRules
from lab.paths.cpu.maps import add_increment_gradient, add_map_gradient, apply_map
from lab.paths.cpu.matrices import (
    Matrix,
    P,
    Q,
    R,
    conjugate,
    copy,
    multiply,
    set_entry,
    set_pair,
    slot,
    stow,
)
from lab.paths.cpu.planes import planes_of
from lab.paths.cpu.step import (
    STEP_SLOTS,
    exponential,
    long_integral,
    short_integral,
)
from lab.simd.compiling import entry_point, inner
from lab.simd.lanes import splat, total, vectors

SLOTS = STEP_SLOTS + 5


@inner
def _gather_increments(out: ndarray, paths: ndarray) -> None:
    for t in range(out.shape[0]):
        for c in range(out.shape[1]):
            for lane in range(out.shape[2]):
                inside = lane < len(paths)
                out[t, c, lane] = paths[lane, t + 1, c] - paths[lane, t, c] if inside else 0.0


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
    developments: ndarray,  # out: (<= lanes, k, m * m) complex
    norms: ndarray,  # out: (k, T - 1)
    tape: ndarray,  # out: (k, T - 1 or 0, 2, size, lanes)
    increments: ndarray,  # (T - 1, d, lanes)
    scratch: ndarray,  # (SLOTS, 3, size, lanes)
) -> None:
    _gather_increments(increments, paths)
    dx, kept, work = vectors(increments), planes_of(tape, order), planes_of(scratch, order)
    h, e = slot(work, STEP_SLOTS), slot(work, STEP_SLOTS + 1)
    for k in range(len(planes)):
        u, spare = STEP_SLOTS + 2, STEP_SLOTS + 3
        for t in range(len(dx)):
            taped = kept[2 * (k * len(dx) + t)] if tape.shape[1] else e
            apply_map(h, planes[k], dx[t], taped)
            norms[k, t] = exponential(e, h, rule, work)
            if tape.shape[1]:
                stow(taped, e)
            if t:
                multiply(slot(work, spare), slot(work, u), e)
                u, spare = spare, u
            else:
                copy(slot(work, u), e)
        for lane in range(len(paths)):
            for entry in range(developments.shape[2]):
                real = scratch[u, R, entry, lane]
                developments[lane, k, entry] = complex(real, scratch[u, P, entry, lane] - real)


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
def _drain_map_gradient(out: ndarray, by_lane: Any) -> None:
    for c in range(out.shape[0]):
        for e in range(out.shape[1]):
            out[c, e] = total(by_lane[c, e])
            by_lane[c, e] = splat(by_lane, 0.0)


@inner
def _drain_path_gradient(out: ndarray, at_increments: ndarray) -> None:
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
            is_short = norms[k, t] <= rules.reach[-1]
            if not is_short:
                long_integral(at_h, h, e, before, rule, rules, work)
            elif tape.shape[1]:
                copy(e, taped)
            else:
                exponential(e, h, rule, work)
            conjugate(after, before, e, slot(work, 0))
            if is_short:
                short_integral(at_h, h, 1.0, norms[k, t], before, after, rules, work)
            if len(at_paths):
                add_increment_gradient(vectors(at_increments)[t], at_h, planes[k])
            if len(at_planes):
                add_map_gradient(planes_of(at_map, order), at_h, dx[t])
            before, after = after, before
        if len(at_planes):
            _drain_map_gradient(at_planes[k], vectors(at_map))
    _drain_path_gradient(at_paths, at_increments)
