"""The particle-mesh method (Hockney and Eastwood), for very many points on a line or in a plane.

Each point shares its mass among the 3^d nearest nodes of a square mesh, by quadratic B-splines w.
The divergence is taken between the two clouds of weighted nodes, so its cost depends on their
area in bandwidths and hardly on the number of points. With V its first variation, the gradient in
a particle x of mass 1/n is exactly sum over nodes g of V(g) grad w_g(x) / n.
"""

import torch
from torch import Tensor

from lab.clouds.cloud import Cloud
from lab.clouds.divergences.base import Comparison, Divergence
from lab.clouds.features import MAX_DENSE
from lab.clouds.kernels import Kernel
from lab.errors import DivergedError, InputError

NODES_A_BANDWIDTH = (12, 6, 4, 3, 2, 1.5)  # a coarse mesh leaves creases in the cloud
AFFORDABLE_NODES = 500  # for each cloud

_SIDE = 2**30  # nodes along an axis, so that a node's number fits in 64 bits


def suits_mesh(shape: tuple[int, ...]) -> bool:
    """Whether a cloud of this shape is points in at most a plane. Space takes too many nodes."""
    return len(shape) == 2 and shape[1] <= 2


class Stencils:
    """The `nodes` (g, d) around (n, d) points, on a mesh of this `spacing` through `origin`."""

    def __init__(self, points: Tensor, origin: Tensor, spacing: float) -> None:
        places = ((points - origin) / spacing).clamp(2 - _SIDE // 2, _SIDE // 2 - 2)
        nearest = places.round()
        t = (places - nearest).T  # (d, n), from -1/2 to 1/2
        self._splines = torch.stack([(0.5 - t) ** 2 / 2, 0.75 - t**2, (0.5 + t) ** 2 / 2], 1)
        self._slopes = torch.stack([t - 0.5, -2 * t, t + 0.5], 1) / spacing

        strides = _SIDE ** torch.arange(len(t), device=points.device)
        steps = torch.arange(-1, 2, device=points.device)
        around = torch.cartesian_prod(*(steps * stride for stride in strides)).view(-1, len(t))
        cells, cell = ((nearest.long() + _SIDE // 2) * strides).sum(1).unique(return_inverse=True)
        numbers, node = (around.sum(1, keepdim=True) + cells).unique(return_inverse=True)
        self._index = node[:, cell]  # (3^d, n)
        self.nodes = origin + spacing * (numbers[:, None] // strides % _SIDE - _SIDE // 2).double()

    def deposit(self) -> Cloud:
        """The nodes, weighted by the points' shares. Those with none are left out."""
        shares, masses = _outer(self._splines), torch.zeros_like(self.nodes[:, 0])
        masses.index_add_(0, self._index.flatten(), shares.flatten())
        return Cloud(self.nodes, masses / shares.shape[1]).support()

    def interpolate(self, values: Tensor) -> Tensor:
        """From (g,) values at the nodes to (n,) at the points."""
        return (values[self._index] * _outer(self._splines)).sum(0)

    def slope(self, values: Tensor) -> Tensor:
        """The (n, d) gradient of `interpolate`."""
        near, splines = values[self._index], list(self._splines)
        along = ([*splines[:i], slopes, *splines[i + 1 :]] for i, slopes in enumerate(self._slopes))
        return torch.stack([(near * _outer(factors)).sum(0) for factors in along], 1)


class Mesh:
    """The finest affordable mesh for two clouds at this bandwidth, or else the coarsest.

    `target` becomes the weighted nodes of those (m, d) points.
    """

    def __init__(self, source: Tensor, target: Tensor, bandwidth: float) -> None:
        self._origin = target.median(0).values
        for fineness in NODES_A_BANDWIDTH:
            self._spacing = bandwidth / fineness
            if all(len(self.around(one).nodes) <= AFFORDABLE_NODES for one in (target, source)):
                break
        self.target = self.around(target).deposit()

    def around(self, points: Tensor) -> Stencils:
        return Stencils(points, self._origin, self._spacing)

    def compare(
        self, divergence: Divergence, kernel: Kernel, particles: Tensor, last: Comparison | None
    ) -> Comparison:
        """`last` is the flow's previous comparison, or None at its start."""
        own = self.around(particles)
        if (count := len(own.nodes) + len(self.target)) > MAX_DENSE:
            raise (DivergedError if last else InputError)(
                f"The points are spread over {count:,} nodes of the mesh, and the limit is "
                f"{MAX_DENSE:,}. Widen `bandwidth`{', or take shorter steps' if last else ''}."
            )
        warm = last.inner if isinstance(last, MeshComparison) and last.mesh is self else None
        inner = divergence.compare(own.deposit(), self.target, kernel, warm)
        return MeshComparison(self, own, inner)


class MeshComparison(Comparison):
    """`inner` compares the weighted nodes, and `own` ties the particles to theirs."""

    def __init__(self, mesh: Mesh, own: Stencils, inner: Comparison) -> None:
        self.mesh, self.inner = mesh, inner
        slopes = own.slope(inner.first_variation(own.nodes))
        self._gradient = slopes / len(slopes)

    def value(self) -> Tensor:
        return self.inner.value()

    def gradient(self) -> Tensor:
        return self._gradient

    def first_variation(self, points: Tensor) -> Tensor:
        around = self.mesh.around(points)
        return around.interpolate(self.inner.first_variation(around.nodes))

    def velocity(self, points: Tensor) -> Tensor:
        around = self.mesh.around(points)
        return -around.slope(self.inner.first_variation(around.nodes))


def _outer(factors: Tensor | list[Tensor]) -> Tensor:
    """The (3^d, n) products of one row from each axis's (3, n) factor."""
    product, *rest = factors
    for factor in rest:
        product = (product[:, None] * factor).flatten(0, 1)
    return product
