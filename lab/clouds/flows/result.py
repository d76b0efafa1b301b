"""What a whole flow leaves behind."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from lab.clouds.flows.snapshot import Snapshot, Status
from lab.errors import DivergedError

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_TRAJECTORY_ENTRIES = 20_000_000  # 160 MB


@dataclass(frozen=True, eq=False)
class FlowResult:
    """A finished flow. Its arrays are torch if either cloud was, and numpy otherwise.

    `values` and `bandwidths` are (steps + 1,), from the source on. `trajectory` is (frames, n, d),
    taken at `trajectory_steps`: every step, unless that would pass 160 MB. Each value is measured
    at its own step's bandwidth, and `bandwidth` is the last of those.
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

    def animate(self, frames: int = 60) -> "Figure":
        """A plotly animation of the particles, beside the falling value."""
        from lab.clouds.flows.animation import flow_animation  # only a viewer needs plotly

        return flow_animation(self, frames)

    def _ipython_display_(self) -> None:
        self.animate().show()


class FlowDivergedError(DivergedError):
    """A flow blew up. `result` holds its steps up to then."""

    result: FlowResult


def collect(
    snapshots: Iterator[Snapshot],
    divergence: str,
    features: int | None,
    convert: Callable[[Tensor], Any],
    on_step: Callable[[Snapshot], object] | None,
) -> FlowResult:
    """Run `snapshots` to their end. `convert` gives a tensor the form of the user's arrays."""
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
        divergence=divergence,
        steps=last.step,
        bandwidth=last.bandwidth,
        features=features,
        status="diverged" if failure else last.status,
        message=str(failure or last.message),
        particles=convert(last.particles),
        target=convert(last.comparison.clouds[1].points),
        values=convert(torch.from_numpy(np.array(values))),
        bandwidths=bandwidths,
        trajectory=convert(torch.stack(list(frames.values()))),
        trajectory_steps=list(frames),
    )
    if failure:
        failure.result = result
        raise failure
    return result
