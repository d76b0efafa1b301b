"""The bandwidth used when none is given."""

import math

import torch
from torch import Tensor

from lab.arrays import Array
from lab.clouds.cloud import Cloud, as_clouds


def default_bandwidth(
    x: Array, y: Array, *, x_weights: Array | None = None, y_weights: Array | None = None
) -> float:
    """The bandwidth that `mmd`, `kale` and `kkl` choose for (n, d) and (m, d) points.

    It is half the root mean square distance from a point of x to a point of y, far outliers left
    out. It follows the data's units, and ignores order, rigid motions and points of zero weight.
    """
    return typical_distance(*as_clouds(x, y, x_weights, y_weights)) / 2


@torch.no_grad()
def typical_distance(p: Cloud, q: Cloud) -> float:
    """The rms distance between the bulks of two clouds, or 1 if all their points coincide."""
    origin = p.points[p.weights.argmax()]  # so that coincident points give exactly zero
    p, q = Cloud(p.points - origin, p.weights), Cloud(q.points - origin, q.weights)
    whole = rms_distance(p, q)
    bulk = rms_distance(_bulk(_bulk(p)), _bulk(_bulk(q)))
    return bulk if bulk > 1e-12 * whole else whole or 1.0


def rms_distance(p: Cloud, q: Cloud) -> float:
    """sqrt E |a - b|^2 for a from p and b from q, in linear time."""
    centre = q.weights @ q.points
    return math.sqrt(p.weights @ _squares(p, centre) + q.weights @ _squares(q, centre))


def _bulk(cloud: Cloud) -> Cloud:
    """`cloud` without points over five times as far from its mean as nine tenths of it are."""
    squares = _squares(cloud, cloud.weights @ cloud.points)
    ranked, order = squares.sort()
    edge = ranked[(cloud.weights[order].cumsum(0) < 0.9 - 1e-9).sum()]
    weights = cloud.weights * (squares <= 25 * edge)
    return Cloud(cloud.points, weights / weights.sum())


def _squares(cloud: Cloud, centre: Tensor) -> Tensor:
    return (cloud.points - centre).square().sum(1)
