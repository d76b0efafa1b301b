"""The CPU back end. It cuts a batch into blocks of paths, and shares them among threads."""

import ctypes
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lab.paths.approximations import exponential_rule, fit_exponential, integral_rules
from lab.paths.cpu import kernels
from lab.paths.cpu.planes import order_token, plane_size
from lab.paths.cpu.simd import aligned, lane_count

TAPE_BYTES = 128 * 2**20  # past this, the backward kernel recomputes the exponentials

# Each squaring doubles an error. Float32 can afford four after its own polynomial, and five after
# a root that was found in float64. Past that, everything is redone in float64.
NARROW_NORM_LIMIT = 2**4 * exponential_rule(4).reach
WIDE_NORM_LIMIT = 2**5 * float(integral_rules(4).reach[-1])
WIDE_REACH = 0.75  # keeps such a root within float32's rounding error

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_pool = ThreadPoolExecutor(thread_name_prefix="lab-kernel")


class Saved(NamedTuple):
    order: int
    paths: np.ndarray
    planes: np.ndarray
    wide_planes: np.ndarray
    developments: np.ndarray
    norms: np.ndarray
    tape: np.ndarray


def forward(paths: Tensor, maps: Tensor, for_backward: bool) -> tuple[Tensor, Saved]:
    points, matrices = np.ascontiguousarray(paths.numpy(force=True)), maps.numpy(force=True)
    (batch, length, channels), (n_maps, _, m, _) = points.shape, matrices.shape
    dtype, size = points.dtype, plane_size(m)
    wide_planes = np.zeros((n_maps, channels, size))
    # A map's matrices are A = iH, and plane P of H is Re H + Im H.
    flat = matrices.reshape(n_maps, channels, -1)
    wide_planes[..., : m * m] = np.subtract(flat.imag, flat.real, dtype=np.float64)
    planes = wide_planes.astype(dtype)
    blocks = -(-batch // lane_count(dtype))
    taped = for_backward and batch * n_maps * length * 2 * size * dtype.itemsize <= TAPE_BYTES
    saved = Saved(
        m,
        points,
        planes,
        wide_planes,
        developments=np.empty((batch, n_maps, m * m), matrices.dtype),
        norms=np.empty((blocks, n_maps, length - 1), dtype),
        tape=aligned((blocks, n_maps, length - 1 if taped else 0, 2, size), dtype),
    )
    rules = exponential_rule(dtype.itemsize), integral_rules(dtype.itemsize)
    limit = NARROW_NORM_LIMIT if dtype == np.float32 else math.inf

    def sweep(block: int, rows: slice, *scratch: np.ndarray) -> None:
        outputs = saved.developments[rows], saved.norms[block], saved.tape[block]
        attempt = partial(kernels.forward, points[rows], planes, order_token(m), *rules, *outputs)
        # The kernel with float64 in it is slower to compile, so only those who need it wait.
        if not attempt(limit, None, *scratch):
            attempt(WIDE_NORM_LIMIT, _wide(saved), *scratch)

    _for_each_block(sweep, saved)
    if dtype == np.float32 and not saved.norms.max() <= WIDE_NORM_LIMIT:
        return forward(paths.double(), maps.to(torch.complex128), for_backward)
    return torch.from_numpy(saved.developments).view(batch, n_maps, m, m), saved


def backward(
    saved: Saved, gradient: Tensor, for_paths: bool, for_maps: bool
) -> tuple[Tensor | None, Tensor | None]:
    m, points, planes, _, developments, norms, tape = saved
    (_, length, channels), dtype = points.shape, points.dtype
    arriving = np.ascontiguousarray(gradient.numpy(force=True), developments.dtype)
    arriving = arriving.reshape(developments.shape)
    rules = exponential_rule(dtype.itemsize), integral_rules(dtype.itemsize)
    at_points = np.zeros(points.shape if for_paths else 0, dtype)
    # Each block has its own sum, so that the total does not depend on the number of threads.
    at_planes = np.empty((len(norms), len(planes) if for_maps else 0, *planes.shape[1:]), dtype)

    def sweep(block: int, rows: slice, *scratch: np.ndarray) -> None:
        known = developments[rows], arriving[rows], norms[block], tape[block]
        outputs = at_points[rows] if for_paths else points[:0], at_planes[block]
        redo = not tape.size and dtype == np.float32 and norms[block].max() > NARROW_NORM_LIMIT
        constants, wide = (planes, order_token(m), *rules), _wide(saved) if redo else None
        kernels.backward(points[rows], *constants, *known, *outputs, wide, *scratch)

    _for_each_block(sweep, saved, (length - 1, channels), planes.shape[1:])
    p = at_planes.sum(0)[..., : m * m].reshape(-1, channels, m, m)
    q = p.swapaxes(-1, -2)
    return (
        torch.from_numpy(at_points) if for_paths else None,
        torch.from_numpy((q - p) / 2 + 0.5j * (p + q)) if for_maps else None,
    )


def _wide(saved: Saved) -> kernels.Wide:
    planes = saved.wide_planes
    shapes = (1, planes.shape[1]), (kernels.SLOTS, 3, planes.shape[2])
    scratch = (aligned(shape, planes.dtype, zeroed=True) for shape in shapes)
    return kernels.Wide(NARROW_NORM_LIMIT, planes, fit_exponential(WIDE_REACH), *scratch)


def _for_each_block(sweep: Callable[..., None], saved: Saved, *more: tuple[int, ...]) -> None:
    """Call `sweep` on every block, with scratch for increments, matrices and `more` shapes."""
    (_, length, channels), dtype = saved.paths.shape, saved.paths.dtype
    shapes = (length - 1, channels), (kernels.SLOTS, 3, plane_size(saved.order)), *more
    lanes, blocks = lane_count(dtype), len(saved.norms)
    waiting = iter(range(blocks))

    def take_blocks() -> None:
        scratch = [aligned(shape, dtype, zeroed=True) for shape in shapes]
        for block in waiting:
            sweep(block, slice(block * lanes, (block + 1) * lanes), *scratch)

    in_threads(take_blocks, blocks)


def in_threads(work: Callable[[], None], most: int) -> None:
    """Call `work` on up to `most` threads, and wait. Any one call must be able to finish the job.

    After a parallel operation, torch's OpenMP threads spin for milliseconds. A pool of ours would
    compete with them for the cores, so they are given the work wherever they can be reached.
    Unlike numba's parallel loops, this allows several callers and follows `torch.set_num_threads`.
    """
    threads = min(torch.get_num_threads(), most)
    if threads == 1:
        return work()
    failures: list[BaseException] = []

    def guarded(_: object) -> None:
        try:
            work()
        except BaseException as failure:  # Ctrl-C too: nothing can be raised through C
            failures.append(failure)

    if _openmp_parallel is None:
        list(_pool.map(guarded, range(threads)))
    else:
        # The team keeps torch's size, since OpenMP would otherwise end and restart threads.
        _openmp_parallel(_Callback(guarded), None, torch.get_num_threads(), 0)
    if failures:
        raise failures[0]
