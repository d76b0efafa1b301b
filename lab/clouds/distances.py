"""Pairwise distances that stay accurate for close points, and blocks to compute them in."""

import torch
from torch import Tensor

_FEW_DIMENSIONS = 3
_CLOSE = 1e-3  # below this share of |a|^2 + |b|^2, the expanded square has lost three digits


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """|a_i - b_j|^2, from (n, d) and (m, d) to (n, m)."""
    if a.shape[1] <= _FEW_DIMENSIONS:
        gaps = (u[:, None] - v for u, v in zip(a.T.contiguous(), b.T.contiguous(), strict=True))
        squares = next(gaps).square_()
        for gap in gaps:
            squares.addcmul_(gap, gap)
        return squares
    centre = b.detach().mean(0)
    u, v = a - centre, b - centre
    norms = u.square().sum(1)[:, None] + v.square().sum(1)
    squares = torch.addmm(norms, u, v.T, alpha=-2)
    rows, columns = (squares <= _CLOSE * norms).nonzero(as_tuple=True)
    if len(rows) * a.shape[1] > 8 * squares.numel():
        return torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist").square()
    return squares.index_put_((rows, columns), (a[rows] - b[columns]).square().sum(1))


def blocks(points: Tensor, on_cpu: int) -> list[slice]:
    """Slices that cover `points`: `on_cpu` rows each to suit a cache, and more to fill a GPU."""
    size = on_cpu if points.device.type == "cpu" else 16 * on_cpu
    return [slice(start, start + size) for start in range(0, len(points), size)]


def thinned(points: Tensor, count: int) -> Tensor:
    """At most `count` of `points`, the same ones on every call."""
    if len(points) <= count:
        return points
    order = torch.randperm(len(points), generator=torch.Generator().manual_seed(0))
    return points[order[:count].to(points.device)]
