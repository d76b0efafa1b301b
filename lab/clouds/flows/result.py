"""What a flow reports: a snapshot at each step, and a result at the end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from torch import Tensor

from lab.arrays import Array
from lab.clouds.cloud import as_points, like_arrays
from lab.clouds.divergences.base import Comparison, Divergence
from lab.clouds.flows.geometry import Geometry
from lab.errors import DivergedError, InputError

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Status = Literal["running", "finished", "converged", "stalled", "diverged"]

_TRAJECTORY_ENTRIES = 20_000_000  # 160 MB


@dataclass(frozen=True)
class Snapshot:
    """A flow after `step` steps, of at most `steps`.

    `particles` is (n, d), or (n, T, d) for paths, in float64 on the flow's device. A snapshot
    holds the divergence's features, so keep its particles rather than itself.
    """

    step: int
    steps: int
    particles: Tensor = field(repr=False)
    value: float
    bandwidth: float | None
    comparison: Comparison = field(repr=False)
    geometry: Geometry = field(repr=False)
    status: Status = "running"
    message: str = ""

    @torch.no_grad()
    def velocity(self, points: Array) -> Any:
        """The velocity field at any (k, d) points, as (k, d)."""
        return like_arrays(
            self.geometry.decode(self.comparison.velocity(self._checked(points))), points
        )

    @torch.no_grad()
    def first_variation(self, points: Array) -> Any:
        """The potential that the velocity runs down, at any (k, d) points, as (k,)."""
        return like_arrays(self.comparison.first_variation(self._checked(points)), points)

    def _checked(self, points: Array) -> Tensor:
        checked = as_points(points, "points", "any")
        if checked.shape[1:] != self.particles.shape[1:]:
            size = ", ".join(map(str, self.particles.shape[1:]))
            raise InputError(f"`points` must have shape (k, {size}), like the flow's particles.")
        return self.geometry.encode(checked.to(self.particles.device).double())


@dataclass(frozen=True, eq=False)
class FlowResult:
    """What `lab.flow` gives. Its arrays are torch if either cloud was, and numpy otherwise.

    Attributes
    ----------
    divergence : str
        The name of the divergence.
    steps : int
        The number of steps taken.
    status, message : str
        Why it stopped, in a word and in a sentence: it "finished" its steps, "converged", "stalled"
        far from the target, or "diverged".
    particles, target : array
        The moved source and the target, in the shapes and units of the inputs.
    values, bandwidths : array and list (steps + 1,)
        The divergence from the source on, and the bandwidth at which each value was measured.
    bandwidth : float or None
        The last of those bandwidths.
    features : int or None
        The number of random features, if any were used.
    trajectory, trajectory_steps : array (frames, n, ...) and list
        The particles on their way, and at which steps: all, unless that would pass 160 MB.
    scale : list (d,)
        What the columns of points were divided by.
    """

    divergence: str
    steps: int
    bandwidth: float | None
    features: int | None
    status: Status
    message: str
    particles: Any = field(repr=False)
    target: Any = field(repr=False)
    values: Any = field(repr=False)
    bandwidths: list[float | None] = field(repr=False)
    trajectory: Any = field(repr=False)
    trajectory_steps: list[int] = field(repr=False)
    scale: list[float] = field(repr=False)

    def animate(self, frames: int = 60) -> "Figure":
        """Return a plotly animation of the particles, beside the falling value.

        Parameters
        ----------
        frames : int
            The most frames to show.
        """
        from lab.clouds.flows.animation import flow_animation  # only a viewer needs plotly

        return flow_animation(self, frames)

    def _ipython_display_(self) -> None:
        self.animate().show()


class FlowDivergedError(DivergedError):
    """A flow blew up. `result` holds its steps up to then."""

    result: FlowResult


def collect(
    snapshots: Iterator[Snapshot],
    divergence: Divergence,
    inputs: tuple[Array, Array],
    on_step: Callable[[Snapshot], object] | None,
) -> FlowResult:
    """Run `snapshots` to their end. The result's arrays take the type of the user's `inputs`."""
    last = next(snapshots)
    values, bandwidths, frames = [], [], {}
    stride, failure = 1, None
    try:
        for last in chain([last], snapshots):  # noqa: B020
            if on_step:
                on_step(last)
            values.append(last.value)
            bandwidths.append(last.bandwidth)
            if last.step % stride == 0:
                frames[last.step] = last.particles
            if len(frames) > max(2, _TRAJECTORY_ENTRIES // last.particles.numel()):
                stride *= 2
                frames = {step: frame for step, frame in frames.items() if step % stride == 0}
    except DivergedError as error:
        failure = FlowDivergedError(str(error))
    frames[last.step] = last.particles
    result = FlowResult(
        divergence=divergence.name,
        steps=last.step,
        bandwidth=last.bandwidth,
        features=divergence.features,
        status="diverged" if failure else last.status,
        message=str(failure or last.message),
        particles=like_arrays(last.particles, *inputs),
        target=like_arrays(last.geometry.target, *inputs),
        values=like_arrays(torch.from_numpy(np.array(values)), *inputs),
        bandwidths=bandwidths,
        trajectory=like_arrays(torch.stack(list(frames.values())), *inputs),
        trajectory_steps=list(frames),
        scale=last.geometry.scale.tolist(),
    )
    if failure:
        failure.result = result
        raise failure
    return result
