"""Pivoted Cholesky factors of a Gram matrix that is never formed.

Each round draws candidates in proportion to what the factor still misses of them, picks pivots
among those on the host, and extends the factor by matrix products on the points' device. A round
is the unit of host traffic, and on a CPU too it is faster than taking one pivot at a time.
"""

import math

import torch
from scipy.linalg import lapack
from torch import Tensor

from lab.clouds.distances import blocks, thinned
from lab.clouds.kernel import Kernel
from lab.errors import InputError

TOLERANCE = 1e-12
MAX_ENTRIES = 250_000_000  # of the factor: 2 GB
MAX_DENSE = 6000  # points at full rank; its cube bounds points x rank^2, which is the work

_CANDIDATES = 128
_SLACK = 1e-2  # a pivot must reach this share of the best one outside its round, for stability


def rank_limit(count: int) -> int:
    """The highest rank that the exact method takes on for `count` points in all."""
    return min(count, MAX_ENTRIES // count, math.isqrt(MAX_DENSE**3 // count))


def exact_factor(kernel: Kernel, points: Tensor) -> tuple[Tensor, Tensor]:
    """`pivoted_cholesky` within the size limits. A sample's rank gives most refusals early."""
    limit = rank_limit(len(points))
    sample = 3 * limit // 2
    promising = 2 * sample > len(points) or pivoted_cholesky(kernel, thinned(points, sample), limit)
    if promising and (found := pivoted_cholesky(kernel, points, limit)):
        return found
    affordable = min(1024, MAX_ENTRIES // len(points) // 2 * 2)
    raise InputError(
        f"These {len(points):,} points are too many for the exact method: their kernel matrix has "
        f"a rank above {limit:,}. Approximate it with random features (features={affordable}), "
        "widen the bandwidth or use fewer points."
    )


def pivoted_cholesky(kernel: Kernel, points: Tensor, limit: int) -> tuple[Tensor, Tensor] | None:
    """F (n, r) with k(points, points) = F F' to `TOLERANCE`, and the r pivots' row numbers.

    F[pivots] is lower triangular. Gives None as soon as r would pass `limit`.
    """
    residual = kernel.diagonal(points).clone()
    scale = float(residual.abs().max())
    columns = points.new_empty(min(limit, 512), len(points))  # F', which grows by whole rows
    pivots = torch.empty(0, dtype=torch.long, device=points.device)
    generator = torch.Generator(points.device).manual_seed(0)
    while True:
        lowest, highest = torch.stack(residual.aminmax()).tolist()
        if not lowest > -1e-6 * scale:
            raise InputError("`kernel` is not positive definite on these points.")
        rank = len(pivots)
        if highest <= TOLERANCE * scale:
            return columns[:rank].T, pivots
        chosen, corner = _choose(kernel, points, columns[:rank], residual, scale, generator)
        end = rank + len(chosen)
        if end > limit:
            return None
        if end > len(columns):
            grown = columns.new_empty(min(limit, 2 * end), len(points))
            grown[:rank] = columns[:rank]
            columns = grown
        known, anchors = columns[:rank, chosen].T, points[chosen]
        for part in blocks(points, 4096):
            missing = kernel(anchors, points[part]).addmm(known, columns[:rank, part], alpha=-1)
            new = torch.linalg.solve_triangular(corner.T, missing.T, upper=True, left=False).T
            columns[rank:end, part] = new
            residual[part] -= new.square().sum(0)
        # Rounding leaves specks where the pivots' rows are known exactly.
        columns[rank:end, pivots] = 0
        columns[rank:end, chosen] = corner.T
        residual[chosen] = 0
        pivots = torch.cat([pivots, chosen])


def _choose(
    kernel: Kernel,
    points: Tensor,
    columns: Tensor,
    residual: Tensor,
    scale: float,
    generator: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """One round's pivots, and the Cholesky factor of what is missing among them."""
    count = min(len(points), _CANDIDATES)
    keys = residual / torch.empty_like(residual).exponential_(generator=generator)
    candidates = keys.index_fill(0, residual.argmax()[None], math.inf).topk(count).indices
    known, sample = columns[:, candidates], points[candidates]
    missing = kernel(sample, sample).addmm(known.T, known, alpha=-1)
    missing.diagonal().copy_(residual[candidates])
    best_outside = float(residual.index_fill(0, candidates, 0).max())
    threshold = max(TOLERANCE * scale / 2, _SLACK * best_outside)
    factor, order, rank, _ = lapack.dpstf2(
        missing.cpu().numpy().T, tol=threshold, lower=True, overwrite_a=True
    )
    corner = torch.from_numpy(factor[:rank, :rank]).tril().to(points.device)
    return candidates[torch.from_numpy(order[:rank] - 1).to(points.device)], corner
