"""The Wasserstein distance, by which flows are judged."""

import math

import torch
from torch import Tensor

from lab.arrays import Array
from lab.clouds.cloud import as_clouds
from lab.clouds.distances import squared_distances
from lab.errors import InputError

MAX_PAIRS = 25_000_000


def w2(x: Array, y: Array) -> float:
    """The exact 2-Wasserstein distance between (n, d) and (m, d) points, computed on the CPU."""
    p, q = as_clouds(x, y, device=torch.device("cpu"))
    if len(p) * len(q) > MAX_PAIRS:
        raise InputError(f"Exact W2 takes up to {MAX_PAIRS:,} pairs of points. Use a sample.")
    import ot  # slow to load

    cost = squared_distances(p.points.detach(), q.points.detach()).numpy()
    scale = cost.max() or 1.0  # the solver's tolerances are absolute
    return math.sqrt(scale * ot.emd2([], [], cost / scale, numItermax=10**9))


def sliced_w2(x: Tensor, y: Tensor) -> float:
    """A cheap estimate of W2 from 32 projections: right for a shift, and otherwise too low."""
    generator = torch.Generator().manual_seed(0)
    directions = torch.randn(x.shape[1], 32, generator=generator, dtype=x.dtype).to(x.device)
    count = min(max(len(x), len(y)), 4096)
    levels = (torch.arange(count, device=x.device, dtype=x.dtype) + 0.5) / count
    u, v = ((a @ directions).sort(0).values[(levels * len(a)).long()] for a in (x, y))
    return float((u - v).square().mean().sqrt())
