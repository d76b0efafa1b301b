"""One moment of a flow."""

from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from lab.arrays import Array, like_inputs
from lab.clouds.cloud import as_points, like_tensors
from lab.clouds.divergences.comparison import Comparison
from lab.errors import InputError

Status = Literal["running", "finished", "converged", "stalled", "diverged"]


@dataclass(frozen=True)
class Snapshot:
    """A flow after `step` steps, of at most `steps`. `particles` is (n, d) float64, on its device.

    A snapshot holds the divergence's features, so keep its particles rather than itself.
    """

    step: int
    steps: int
    particles: Tensor = field(repr=False)
    value: float
    bandwidth: float | None
    step_size: float | None
    comparison: Comparison = field(repr=False)
    status: Status = "running"
    message: str = ""

    @torch.no_grad()
    def velocity(self, points: Array) -> Any:
        """The velocity field at any (k, d) points, as (k, d)."""
        return _like(self.comparison.velocity(self._checked(points)), points)

    @torch.no_grad()
    def first_variation(self, points: Array) -> Any:
        """The potential that the velocity runs down, at any (k, d) points, as (k,)."""
        return _like(self.comparison.first_variation(self._checked(points)), points)

    def _checked(self, points: Array) -> Tensor:
        checked = as_points(points, "points")
        if checked.shape[1] != self.particles.shape[1]:
            raise InputError(
                f"`points` must have {self.particles.shape[1]} columns, like the flow."
            )
        return checked.to(self.particles.device).double()


def _like(result: Tensor, points: Array) -> Any:
    return like_tensors(result, [points]) if isinstance(points, Tensor) else like_inputs(result)
