"""The forward and backward sweeps along one block of paths, with one path in each SIMD lane.

Arrays whose last axis is `lanes` are aligned scratch. The `tape` keeps each step's exponential
for the backward sweep; when it is empty they are recomputed, and memory does not grow with time.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numpy import ndarray

from lab.paths.approximations import ExponentialRule, IntegralRules
from lab.paths.cpu.lanes import splat, vectors
from lab.paths.cpu.matrices import (
    Matrix,
    P,
    Q,
    R,
    complete,
    conjugate,
    copy_planes,
    inner,
    multiply,
    set_entry,
    set_pair,
)
from lab.paths.cpu.step import STEP_SLOTS, apply_map, exponential, long_integral, short_integral

SLOTS = STEP_SLOTS + 5


def _entry_point(function: Callable[..., None]) -> Any:
    """Compile to run without the GIL. After editing a callee, touch this file to clear the cache."""
    compiled = njit(nogil=True, _nrt=False, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles afresh
        compiled.enable_caching()
    return compiled


@inner
def _gather_increments(out: ndarray, paths: ndarray) -> None:
    for t in range(out.shape[0]):
        for c in range(out.shape[1]):
            for lane in range(out.shape[2]):
                inside = lane < len(paths)
                out[t, c, lane] = paths[lane, t + 1, c] - paths[lane, t, c] if inside else 0.0


@inner
def _gather_matrix(out: ndarray, matrices: ndarray, k: int) -> None:
    for i in range(out.shape[1]):
        for j in range(out.shape[1]):
            for lane in range(out.shape[3]):
                z = matrices[lane, k, i, j] if lane < len(matrices) else 0j
                out[P, i, j, lane], out[Q, i, j, lane] = z.real + z.imag, z.real - z.imag
                out[R, i, j, lane] = z.real


@_entry_point
def forward(
    paths: ndarray,  # (<= lanes, T, d)
    planes: ndarray,  # (k, m, m, d): plane P of each map's Hermitian matrices
    rule: ExponentialRule,
    developments: ndarray,  # out: (<= lanes, k, m, m) complex
    norms: ndarray,  # out: (k, T - 1)
    tape: ndarray,  # out: (k, T - 1 or 0, 2, m, m, lanes)
    increments: ndarray,  # (T - 1, d, lanes)
    scratch: ndarray,  # (SLOTS, 3, m, m, lanes)
) -> None:
    _gather_increments(increments, paths)
    dx, kept, work, m = vectors(increments), vectors(tape), vectors(scratch), planes.shape[1]
    h, e = work[STEP_SLOTS], work[STEP_SLOTS + 1]
    for k in range(len(planes)):
        u, spare = STEP_SLOTS + 2, STEP_SLOTS + 3
        for t in range(len(dx)):
            factor = e if t else work[u]
            apply_map(h, planes[k], dx[t])
            norms[k, t] = exponential(factor, h, rule, work)
            if kept.shape[1]:
                copy_planes(kept[k, t], factor)
            if t:
                multiply(work[spare], work[u], e)
                u, spare = spare, u
        for lane in range(len(paths)):
            for i in range(m):
                for j in range(m):
                    p, q = scratch[u, P, i, j, lane], scratch[u, Q, i, j, lane]
                    developments[lane, k, i, j] = complex(p + q, p - q) * 0.5


@inner
def _first_adjoint(out: Matrix, gradient: Matrix, u: Matrix, work: Any) -> None:
    """out = (W - W*) / 2i, with W = gradient u*."""
    adjoint, w = work[0], work[1]
    for i in range(u.shape[1]):
        for j in range(u.shape[1]):
            set_entry(adjoint, i, j, u[Q, j, i], u[P, j, i])
    multiply(w, gradient, adjoint)
    for i in range(u.shape[1]):
        for j in range(i + 1):
            set_pair(out, i, j, 0.5 * (w[P, j, i] - w[Q, i, j]), 0.5 * (w[P, i, j] - w[Q, j, i]))


@inner
def _add_increment_gradient(out: Any, at_h: Matrix, planes: ndarray) -> None:
    for c in range(len(out)):
        for i in range(len(planes)):
            row = splat(at_h, 0.0)
            for j in range(len(planes)):
                row += planes[i, j, c] * at_h[P, i, j]
            out[c] += row


@inner
def _add_map_gradient(out: Any, at_h: Matrix, increment: Any) -> None:
    for c in range(len(increment)):
        weight = increment[c]
        for i in range(at_h.shape[1]):
            for j in range(at_h.shape[1]):
                out[c, i, j] += weight * at_h[P, i, j]


@_entry_point
def backward(
    paths: ndarray,
    planes: ndarray,
    rule: ExponentialRule,
    rules: IntegralRules,
    developments: ndarray,
    at_developments: ndarray,  # the gradient that arrives
    norms: ndarray,
    tape: ndarray,
    at_increments: ndarray,  # added to: (T - 1 or 0, d, lanes)
    at_planes: ndarray,  # added to: (k or 0, d, m, m, lanes)
    increments: ndarray,
    scratch: ndarray,
) -> None:
    """The adjoint L stays Hermitian and runs forward in time: L_t = E_t* L_(t-1) E_t."""
    _gather_increments(increments, paths)
    dx, kept, work = vectors(increments), vectors(tape), vectors(scratch)
    h, e, at_h = work[STEP_SLOTS], work[STEP_SLOTS + 1], work[STEP_SLOTS + 2]
    for k in range(len(planes)):
        before, after = work[STEP_SLOTS + 3], work[STEP_SLOTS + 4]
        _gather_matrix(scratch[2], at_developments, k)
        _gather_matrix(scratch[3], developments, k)
        _first_adjoint(before, work[2], work[3], work)
        for t in range(len(dx)):
            apply_map(h, planes[k], dx[t])
            is_short = norms[k, t] <= rules.reach[-1]
            if not is_short:
                long_integral(at_h, h, e, before, rule, rules, work)
            elif kept.shape[1]:
                copy_planes(e, kept[k, t])
                complete(e)
            else:
                exponential(e, h, rule, work)
            conjugate(after, before, e, work[0])
            if is_short:
                short_integral(at_h, h, 1.0, norms[k, t], before, after, rules, work)
            if len(at_increments):
                _add_increment_gradient(vectors(at_increments)[t], at_h, planes[k])
            if len(at_planes):
                _add_map_gradient(vectors(at_planes)[k], at_h, dx[t])
            before, after = after, before
