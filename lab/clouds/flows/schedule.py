"""The bandwidths and step size of a flow that was given none.

A narrow kernel sees detail but cannot pull from afar, so the bandwidth starts near the distance
that is left to go, and narrows down to the target's own grain. Particles that have already
settled therefore start at the narrow end, and stay where they are.
"""

import math

import torch
from torch import Tensor

from lab.clouds.bandwidth import typical_distance
from lab.clouds.cholesky import pivoted_cholesky
from lab.clouds.cloud import Cloud
from lab.clouds.distances import squared_distances, thinned
from lab.clouds.divergences.choice import Divergence
from lab.clouds.kernels import KernelLike, make_kernel
from lab.clouds.transport import sliced_w2

_SAMPLE = 1024
_AFFORDABLE_RANK = 600


def bandwidth_ladder(p: Cloud, q: Cloud, kernel: KernelLike) -> list[float]:
    """Bandwidths for moving p onto q, widest first."""
    gap = sliced_w2(p.points, q.points)
    # Clouds that overlap without matching look close in projection, yet need the whole view.
    overlapping = min(8 * gap, typical_distance(q, q))
    widest = max(1.5 * gap, overlapping, abs(overhang(p.points, q.points)))
    ladder = [_narrowest(p, q, kernel)]
    # Small steps near the end leave the fewest particles stuck on the wrong part of the target.
    while (wider := ladder[-1] * (math.sqrt(2) if len(ladder) < 7 else 2)) <= widest:
        ladder.append(wider)
    return ladder[::-1]


def overhang(x: Tensor, y: Tensor) -> float:
    """How much further x reaches from the centre of y than y itself does."""
    centre = y.mean(0)
    return float((x - centre).norm(dim=1).max() - (y - centre).norm(dim=1).max())


def stable_step_size(divergence: Divergence, bandwidth: float) -> float:
    """A fixed step that is safe, from the scale of each divergence's curvature."""
    if divergence.name == "kkl":
        return 0.25 * bandwidth**2 / (1 - math.log(divergence.alpha))
    if divergence.name == "kale":
        return bandwidth**2 * divergence.lam / (1 + divergence.lam)
    return bandwidth**2 / 2


def _narrowest(p: Cloud, q: Cloud, kernel: KernelLike) -> float:
    """An eighth of the target's radius, or wider if its points are sparse or their rank is high."""
    y = q.points
    if (y == y[0]).all():
        return typical_distance(p, q) / 8
    radius = typical_distance(q, q) / math.sqrt(2)
    spacing = _spacing(thinned(y, max(2, min(len(p), _SAMPLE))))
    bandwidth = min(max(radius / 8, 2 * spacing), radius)
    sample = thinned(y, _SAMPLE)
    while len(y) > _SAMPLE and bandwidth < radius:
        if pivoted_cholesky(make_kernel(kernel, bandwidth), sample, _AFFORDABLE_RANK):
            break
        bandwidth *= math.sqrt(2)
    return bandwidth


def _spacing(points: Tensor) -> float:
    """The median distance from a point to its nearest neighbour."""
    squares = squared_distances(points, points).fill_diagonal_(torch.inf)
    return float(squares.amin(1).median().sqrt())
