"""Weighted points: the checked form of what users pass in."""

import warnings
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from lab.arrays import Array, as_tensor
from lab.devices import float64_device
from lab.errors import InputError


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

    def support(self) -> "Cloud":
        """The same measure without its points of zero weight."""
        kept = self.weights > 0
        return Cloud(self.points[kept], self.weights[kept])


def as_points(array: Array, name: str, *, any_shape: bool = False) -> Tensor:
    """Check (n, d) points. A vector is n points on a line. `any_shape` admits paths too."""
    try:
        axes = array.ndim if isinstance(array, Tensor) else np.ndim(array)
    except ValueError:
        axes = 2  # ragged rows, which as_tensor reports
    if axes == 1:
        return as_tensor(array, name, ("points",))[:, None]
    return as_tensor(
        array, name, ("points", *["dimensions"] * (max(axes - 1, 1) if any_shape else 1))
    )


def as_clouds(
    x: Array,
    y: Array,
    x_weights: Array | None = None,
    y_weights: Array | None = None,
    *,
    names: tuple[str, str] = ("x", "y"),
    device: torch.device | None = None,
    any_shape: bool = False,
) -> tuple[Cloud, Cloud]:
    """Check two clouds, and bring them to float64 on `device` (by default, their own)."""
    first = as_points(x, names[0], any_shape=any_shape)
    second = as_points(y, names[1], any_shape=any_shape)
    if first.shape[1:] != second.shape[1:]:
        raise InputError(
            f"`{names[0]}` and `{names[1]}` must have the same dimension, but their shapes are "
            f"{tuple(first.shape)} and {tuple(second.shape)}. Each row is one point."
        )
    if hasattr(x, "columns") and hasattr(y, "columns"):
        from lab.clouds.sources import match_columns  # it loads pandas, which tensors do not need

        order, note = match_columns(list(map(str, x.columns)), list(map(str, y.columns)))
        second = second[:, order]
        if note:
            warnings.warn(note, stacklevel=4)
    device = device or (first if isinstance(x, Tensor) else second).device
    device = float64_device(device, "A kernel divergence")
    return (
        _weighted(first.to(device).double(), x_weights, f"{names[0]}_weights"),
        _weighted(second.to(device).double(), y_weights, f"{names[1]}_weights"),
    )


def tensors_among(*arrays: object) -> list[Tensor]:
    return [array for array in arrays if isinstance(array, Tensor)]


def like_tensors(result: Tensor, tensors: list[Tensor]) -> Tensor:
    """`result` on the device of the first of `tensors`, in the widest of their floating dtypes."""
    dtype = reduce(torch.promote_types, (tensor.dtype for tensor in tensors))
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    return result.to(dtype).to(tensors[0].device)


def _weighted(points: Tensor, weights: Array | None, name: str) -> Cloud:
    if weights is None:
        return Cloud.uniform(points)
    mass = as_tensor(weights, name, ("points",)).to(points.device).double()
    if len(mass) != len(points):
        raise InputError(f"`{name}` holds {len(mass)} weights for {len(points)} points.")
    if mass.min() < 0 or mass.sum() == 0:
        raise InputError(f"`{name}` must be non-negative, and not all zero.")
    return Cloud(points, mass / mass.sum())
