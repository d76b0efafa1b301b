"""Weighted points: the checked form of what users pass in, and the scale of two clouds."""

import warnings
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from lab.arrays import Array, as_tensor, is_traced, like_inputs
from lab.clouds.columns import match_columns
from lab.devices import float64_device
from lab.errors import InputError
from lab.frames import as_pandas

Layout = Literal["points", "paths", "any"]  # (n, d), (n, T, d), or n of any shape

# Between these, float64 holds the square of any distance, with room for a bandwidth beyond them.
SMALLEST, LARGEST = 1e-90, 1e90


@dataclass(frozen=True)
class Cloud:
    """`points` (n, d) and `weights` (n,) that sum to one, both in float64."""

    points: Tensor
    weights: Tensor

    @classmethod
    def uniform(cls, points: Tensor) -> "Cloud":
        return cls(points, points.new_full((len(points),), 1 / len(points)))

    def __len__(self) -> int:
        return len(self.points)

    def copy(self) -> "Cloud":
        """A copy that shares neither memory nor gradients with the user's arrays."""
        return Cloud(self.points.detach().clone(), self.weights.detach().clone())

    def heaviest(self) -> Tensor:
        """The first point of the greatest weight, (1, d)."""
        return self.points[self.weights.argmax(0, keepdim=True)]

    def support(self) -> "Cloud":
        """The same measure without its points of zero weight."""
        kept = self.weights > 0
        return Cloud(self.points[kept], self.weights[kept])


def count_axes(array: Array) -> int:
    try:
        return array.ndim if isinstance(array, Tensor) else np.ndim(array)
    except ValueError:
        return 2  # ragged rows, which as_tensor reports


def as_points(array: Array, name: str, layout: Layout = "points") -> Tensor:
    """Check a sample with this `layout`. A vector is n points on a line."""
    axes = count_axes(array)
    if layout == "paths":
        return as_tensor(array, name, ("paths", "steps", "channels"))
    if axes == 1:
        return as_tensor(array, name, ("points",))[:, None]
    more = max(axes - 1, 1) if layout == "any" else 1
    return as_tensor(array, name, ("points", *["dimensions"] * more))


def as_clouds(
    x: Array,
    y: Array,
    x_weights: Array | None = None,
    y_weights: Array | None = None,
    *,
    names: tuple[str, str] = ("x", "y"),
    device: torch.device | None = None,
    layout: Layout = "points",
) -> tuple[Cloud, Cloud]:
    """Check two clouds, and bring them to float64 on `device` (by default, their own)."""
    x, y = as_pandas(x), as_pandas(y)
    first = as_points(x, names[0], layout)
    second = as_points(y, names[1], layout)
    start = 2 if layout == "paths" else 1  # paths may differ in length
    if first.shape[start:] != second.shape[start:]:
        raise InputError(
            f"`{names[0]}` and `{names[1]}` must have the same dimension, but their shapes are "
            f"{tuple(first.shape)} and {tuple(second.shape)}. Each row is one "
            f"{'path, with its channels last' if layout == 'paths' else 'point'}."
        )
    if hasattr(x, "columns") and hasattr(y, "columns"):
        order, note = match_columns(list(map(str, x.columns)), list(map(str, y.columns)))
        second = second[:, order]
        if note:
            warnings.warn(note, stacklevel=2)
    if torch.float64 in (first.dtype, second.dtype) and not is_traced():
        check_range(f"`{names[0]}` and `{names[1]}`", first, second)
    device = device or (first if isinstance(x, Tensor) else second).device
    device = float64_device(device, "A kernel divergence")
    return (
        _weighted(first.to(device).double(), x_weights, f"{names[0]}_weights"),
        _weighted(second.to(device).double(), y_weights, f"{names[1]}_weights"),
    )


def check_range(subject: str, *clouds: Array) -> None:
    """Refuse (..., d) clouds whose squared distances would overflow, or would all vanish."""
    rows = (torch.as_tensor(cloud).detach().flatten(0, -2) for cloud in clouds)
    ends = torch.stack([end.cpu() for one in rows for end in one.aminmax(dim=0)])
    low, high = ends.aminmax(dim=0)
    if not (size := float(high.maximum(-low).max())) <= LARGEST:
        raise InputError(f"{subject} reach {size:.3g}, and the limit is {LARGEST:g}. Rescale them.")
    if 0 < (extent := float((high - low).max())) < SMALLEST:
        raise InputError(
            f"{subject} span only {extent:.3g}, and the limit is {SMALLEST:g}. Rescale them."
        )


def like_arrays(result: Tensor, *arrays: object) -> Any:
    """`result` as numpy or a float, unless there are tensors among `arrays`.

    Then it goes to the device of the first of them, in the widest of their floating dtypes.
    Under autocast that is at least float32, as for torch's own losses.
    """
    tensors = [array for array in arrays if isinstance(array, Tensor)]
    if not tensors:
        return like_inputs(result)
    dtype = reduce(torch.promote_types, (tensor.dtype for tensor in tensors))
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    if torch.is_autocast_enabled(tensors[0].device.type):
        dtype = torch.promote_types(dtype, torch.float32)
    return result.to(dtype).to(tensors[0].device)


def _weighted(points: Tensor, weights: Array | None, name: str) -> Cloud:
    if weights is None:
        return Cloud.uniform(points)
    mass = as_tensor(weights, name, ("points",)).to(points.device).double()
    if len(mass) != len(points):
        raise InputError(f"`{name}` holds {len(mass)} weights for {len(points)} points.")
    if not is_traced() and (mass.min() < 0 or mass.sum() == 0):
        raise InputError(f"`{name}` must be non-negative, and not all zero.")
    mass = mass / mass.detach().max()  # so that the sum cannot overflow
    return Cloud(points, mass / mass.sum())


def default_bandwidth(
    x: Array, y: Array, *, x_weights: Array | None = None, y_weights: Array | None = None
) -> float:
    """The bandwidth that `mmd`, `kale` and `kkl` choose for two clouds of points.

    It follows the data's units, and ignores order, rigid motions and points of zero weight.

    Parameters
    ----------
    x, y : arrays (n, d) and (m, d)
        The points.
    x_weights, y_weights : arrays (n,) and (m,), optional
        Non-negative weights, which are scaled to sum to one.

    Returns
    -------
    float
        Half the root mean square distance from a point of x to one of y, far outliers left out.

    Examples
    --------
    >>> lab.clouds.default_bandwidth(np.array([[0.0, 0.0]]), np.array([[3.0, 4.0]]))
    2.5
    """
    return float(typical_distance(*as_clouds(x, y, x_weights, y_weights))) / 2


@torch.no_grad()
def typical_distance(p: Cloud, q: Cloud) -> Tensor:
    """`rms_distance` with far outliers left out, or 1 if all the points coincide."""
    origin = p.heaviest()  # so that coincident points give exactly zero
    p, q = Cloud(p.points - origin, p.weights), Cloud(q.points - origin, q.weights)
    whole = rms_distance(p, q)
    trimmed = rms_distance(_trimmed(_trimmed(p)), _trimmed(_trimmed(q)))
    return trimmed.where(trimmed > 1e-12 * whole, whole.where(whole > 0, 1.0))


def rms_distance(p: Cloud, q: Cloud) -> Tensor:
    """sqrt E |a - b|^2 for a from p and b from q, in linear time."""
    centre = q.weights @ q.points
    return (p.weights @ _squares(p, centre) + q.weights @ _squares(q, centre)).sqrt()


def _trimmed(cloud: Cloud) -> Cloud:
    """`cloud` without the points that lie over five times its 90% radius from its mean."""
    squares = _squares(cloud, cloud.weights @ cloud.points)
    ranked, order = squares.sort()
    edge = ranked[(cloud.weights[order].cumsum(0) < 0.9 - 1e-9).sum(0, keepdim=True)]
    weights = cloud.weights * (squares <= 25 * edge)
    return Cloud(cloud.points, weights / weights.sum())


def _squares(cloud: Cloud, centre: Tensor) -> Tensor:
    return (cloud.points - centre).square().sum(1)
