"""Cuts a batch into blocks, and runs the compiled sweeps on them in threads.

The sweeps are serial and release the GIL. Unlike numba's parallel loops, that is safe from several
threads and after a fork, and it follows `torch.set_num_threads`.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lab.paths.approximations import FLOAT32_NORM_LIMIT, exponential_rule, integral_rules
from lab.paths.cpu import sweeps
from lab.paths.cpu.lanes import aligned_empty, lane_count

TAPE_BYTES = 128 * 2**20  # past this, the backward sweep recomputes the exponentials


class Saved(NamedTuple):
    paths: np.ndarray
    planes: np.ndarray
    developments: np.ndarray
    norms: np.ndarray
    tape: np.ndarray


def forward(paths: Tensor, maps: Tensor, for_backward: bool) -> tuple[Tensor, Saved]:
    points, generators = np.ascontiguousarray(paths.numpy(force=True)), maps.numpy(force=True)
    (batch, length, _), (n_maps, _, m, _), dtype = points.shape, generators.shape, points.dtype
    # A map's matrices are A = iH, and plane P of H is Re H + Im H.
    planes = np.ascontiguousarray((generators.imag - generators.real).transpose(0, 2, 3, 1))
    blocks = -(-batch // lane_count(dtype))
    fits = batch * n_maps * length * m * m * generators.itemsize <= TAPE_BYTES
    saved = Saved(
        points,
        planes,
        developments=np.empty((batch, n_maps, m, m), generators.dtype),
        norms=np.empty((blocks, n_maps, length - 1), dtype),
        tape=aligned_empty((blocks, n_maps, (length - 1) * (for_backward and fits), 2, m, m), dtype),
    )
    rule = exponential_rule(dtype.itemsize)

    def sweep(block: int, rows: slice, *scratch: np.ndarray) -> None:
        outputs = saved.developments[rows], saved.norms[block], saved.tape[block]
        sweeps.forward(points[rows], planes, rule, *outputs, *scratch)

    _for_each_block(sweep, saved)
    if dtype == np.float32 and not saved.norms.max() <= FLOAT32_NORM_LIMIT:
        return forward(paths.double(), maps.cdouble(), for_backward)
    return torch.from_numpy(saved.developments), saved


def backward(
    saved: Saved, gradient: Tensor, for_paths: bool, for_maps: bool
) -> tuple[Tensor | None, Tensor | None]:
    points, planes, developments, norms, tape = saved
    (_, length, channels), (n_maps, m, _, _), dtype = points.shape, planes.shape, points.dtype
    arriving = np.ascontiguousarray(gradient.numpy(force=True), developments.dtype)
    rules = exponential_rule(dtype.itemsize), integral_rules(dtype.itemsize)
    at_points = np.zeros(points.shape if for_paths else 0, dtype)
    # Each block has its own sum, so that the total does not depend on the number of threads.
    at_planes = np.empty((len(norms), n_maps * for_maps, channels, m, m), dtype)

    def sweep(block: int, rows: slice, *scratch: np.ndarray) -> None:
        at_increments = aligned_empty(((length - 1) * for_paths, channels), dtype)
        by_lane = aligned_empty(at_planes.shape[1:], dtype)
        at_increments[...] = by_lane[...] = 0
        known = developments[rows], arriving[rows], norms[block], tape[block]
        sweeps.backward(points[rows], planes, *rules, *known, at_increments, by_lane, *scratch)
        at_planes[block] = np.einsum("...l->...", by_lane)
        if for_paths:
            by_path = at_increments.transpose(2, 0, 1)[: len(points[rows])]
            at_points[rows, 1:] = by_path
            at_points[rows, :-1] -= by_path

    _for_each_block(sweep, saved)
    p = at_planes.sum(0)
    q = p.swapaxes(-1, -2)
    return (
        torch.from_numpy(at_points) if for_paths else None,
        torch.from_numpy((q - p) / 2 + 0.5j * (p + q)) if for_maps else None,
    )


def _for_each_block(sweep: Callable[..., None], saved: Saved) -> None:
    (_, length, channels), m, dtype = saved.paths.shape, saved.planes.shape[1], saved.paths.dtype
    lanes, blocks = lane_count(dtype), len(saved.norms)
    waiting = iter(range(blocks))

    def take_blocks() -> None:
        increments = aligned_empty((length - 1, channels), dtype)
        matrices = aligned_empty((sweeps.SLOTS, 3, m, m), dtype)
        for block in waiting:
            sweep(block, slice(block * lanes, (block + 1) * lanes), increments, matrices)

    threads = min(torch.get_num_threads(), blocks)
    others = [_pool(os.getpid()).submit(take_blocks) for _ in range(threads - 1)]
    take_blocks()
    for other in others:
        if not other.cancel():
            other.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child cannot use its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="lab-development")
