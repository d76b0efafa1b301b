"""Telling that fixed steps have diverged.

Kernels are bounded, so too long a step seldom gives NaN. It throws particles out of reach, where
they freeze, or it shakes them about at a value higher than the one they started from.
"""

from lab.clouds.bandwidth import rms_distance
from lab.clouds.cloud import Cloud
from lab.clouds.flows.optimizers import State

_PATIENCE = 20


class Guard:
    """Watches one stage of descent from `start`, with a kernel of reach `length`."""

    def __init__(self, start: State, target: Cloud, length: float, noise: float) -> None:
        self.start, self.target, self.length, self.noisy = start, target, length, noise > 0
        self.scene = self._distance(start) + length + noise
        self.steps_above = 0

    def fault(self, state: State, is_last: bool) -> str | None:
        """What has gone wrong by `state`, if anything has."""
        if not self._distance(state) < 3 * self.scene:
            return "the particles were thrown far from the target"
        self.steps_above = self.steps_above + 1 if state.value > self.start.value else 0
        if self.noisy or self.steps_above < (1 if is_last else _PATIENCE):
            return None
        moved = (state.particles - self.start.particles).square().sum(1).mean().sqrt()
        if moved > self.length / 2:
            return f"the value rose from {self.start.value:.3g} to {state.value:.3g}"
        return None

    def _distance(self, state: State) -> float:
        return rms_distance(Cloud.uniform(state.particles), self.target)
