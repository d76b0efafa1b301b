"""Distances between points, and the Wasserstein distance, by which flows are judged."""

import math

import numpy as np
import scipy
import torch
from torch import Tensor

from lab.arrays import Array
from lab.checks import whole
from lab.clouds.cloud import as_clouds
from lab.errors import InputError

MAX_PAIRS = 25_000_000
MOST_EXACT = 2000  # points a side, past which exact W2 takes over half a second

_MOST_MATCHED = 500  # SciPy matches so many pairs in less time than POT takes to load
_FEW_DIMENSIONS = 3
_CLOSE = 1e-3  # below this share of |a|^2 + |b|^2, the expanded square has lost three digits


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """|a_i - b_j|^2, from (n, d) and (m, d) to (n, m). It stays accurate for close points."""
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


def subsample(points: Tensor, count: int) -> Tensor:
    """At most `count` of `points`, the same ones on every call."""
    if len(points) <= count:
        return points
    order = torch.randperm(len(points), generator=torch.Generator().manual_seed(0))
    return points[order[:count].to(points.device)]


def w2(x: Array, y: Array) -> float:
    """The exact 2-Wasserstein distance between two clouds, computed on the CPU.

        W2^2 = the least E |a - b|^2 over all couplings of a from x and b from y

    Parameters
    ----------
    x, y : arrays (n, d) and (m, d), or (n, T, d) and (m, T, d)
        Points or paths, with n m up to 25 million. The distance between two paths is a root mean
        square over time.

    Returns
    -------
    float
        W2, in the data's units.

    Examples
    --------
    >>> x = lab.clouds.shape("heart", 50)
    >>> round(lab.clouds.w2(x, x + [3, 4]), 6)
    5.0
    """
    p, q = as_clouds(x, y, device=torch.device("cpu"), layout="any")
    if len(p) * len(q) > MAX_PAIRS:
        raise InputError(f"Exact W2 takes up to {MAX_PAIRS:,} pairs of points. Use `estimated_w2`.")
    squares = squared_distances(*(cloud.points.detach().flatten(1) for cloud in (p, q)))
    cost = squares.numpy() / p.points.shape[1:-1].numel()
    if len(p) == len(q) <= _MOST_MATCHED:
        return math.sqrt(cost[scipy.optimize.linear_sum_assignment(cost)].mean())
    return math.sqrt(_least_cost(cost, p.weights.numpy(), q.weights.numpy()))


def estimated_w2(x: Array, y: Array, groups: int = 512) -> float:
    """An estimate of `w2` for clouds of any size.

        estimate^2 = w2(the means of x's groups, the means of y's groups)^2 + (r_x - r_y)^2

    Each cloud is cut into groups of neighbours by halving it again and again, and r is the root
    mean square distance of its points from their groups' means. So the estimate cannot resolve a
    distance below the size of a group.

    Parameters
    ----------
    x, y : array
        Points or paths, as for `w2`.
    groups : int
        The number of groups in each cloud.

    Returns
    -------
    float
        The estimate, in the data's units.

    Examples
    --------
    >>> x = lab.clouds.shape("heart", 10_000)
    >>> round(lab.clouds.estimated_w2(x, x + [3, 4], groups=64), 2)
    5.0
    """
    clouds = as_clouds(x, y, device=torch.device("cpu"), layout="any")
    rows = (cloud.points.detach().flatten(1).numpy() for cloud in clouds)
    (a, p, a_radius), (b, q, b_radius) = (_groups(one, whole(groups, "groups")) for one in rows)
    # In many dimensions most of a cloud's spread lies within its groups.
    cost = scipy.spatial.distance.cdist(a, b, "sqeuclidean") + (a_radius - b_radius) ** 2
    return math.sqrt(_least_cost(cost, p, q) / clouds[0].points.shape[1:-1].numel())


def _groups(points: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Equal runs of the points in a k-d tree's order: their means, their shares, and the root mean
    square distance of a point from its run's mean."""
    count = len(points)
    points = points[scipy.spatial.KDTree(points, leafsize=max(1, count // groups)).indices]
    starts = np.unique(np.arange(groups) * count // groups)
    sizes = np.diff(starts, append=count)
    means = np.add.reduceat(points, starts) / sizes[:, None]
    return means, sizes / count, np.linalg.norm(points - means.repeat(sizes, axis=0)) / count**0.5


def _least_cost(cost: np.ndarray, supply: np.ndarray, demand: np.ndarray) -> float:
    import ot

    scale = cost.max() or 1.0  # the solver's tolerances are absolute
    return scale * ot.emd2(supply, demand, cost / scale, numItermax=10**9)


def sliced_w2(x: Tensor, y: Tensor) -> float:
    """A cheap estimate of W2 from 32 projections: right for a shift, and otherwise too low."""
    generator = torch.Generator().manual_seed(0)
    directions = torch.randn(x.shape[1], 32, generator=generator, dtype=x.dtype).to(x.device)
    count = min(max(len(x), len(y)), 4096)
    levels = (torch.arange(count, device=x.device, dtype=x.dtype) + 0.5) / count
    u, v = ((a @ directions).sort(0).values[(levels * len(a)).long()] for a in (x, y))
    return float((u - v).square().mean().sqrt())
