"""A flow as an iterator of snapshots. It takes a step only when the next one is asked for."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from lab.clouds.cloud import check_range, typical_distance
from lab.clouds.distances import sliced_w2
from lab.clouds.flows.optimizers import Iterate, StabilityCheck, fixed_steps, lbfgs, searched_steps
from lab.clouds.flows.result import Snapshot
from lab.clouds.flows.settings import FlowSettings, Stage
from lab.errors import DivergedError

_RETRIES = 2
_ZERO = 1e-13  # a value that only rounding keeps from zero


class ParticleFlow:
    """Iterating gives step 0, then each step. The last snapshot has a status."""

    @torch.inference_mode(False)  # autograd will need the geometry's tensors
    @torch.no_grad()
    def __init__(self, source: Tensor, target: Tensor, settings: FlowSettings) -> None:
        self.settings, self.geometry = settings, settings.geometry(source, target)
        self.source, self.target = self.geometry.encode(source), self.geometry.goal
        check_range("The points, divided by `scale`,", self.source, self.target.points)
        self.stages = settings.stages(self.geometry, self.source)
        self.steps, self.step = self.stages[-1].end, 0
        self.generator = torch.Generator(source.device).manual_seed(settings.seed)

    @torch.no_grad()
    def __iter__(self) -> Iterator[Snapshot]:
        state = self._evaluate(self.stages[0], self.source, None)
        snapshot = self._snapshot(self.stages[0], state)
        # Each snapshot waits for the next, since only then is it known not to be the last.
        try:
            for following in self._advance(state):
                yield snapshot
                snapshot = following
        except DivergedError:
            yield snapshot
            raise
        yield self._concluded(snapshot)

    def _advance(self, state: Iterate) -> Iterator[Snapshot]:
        waiting, retries = list(self.stages), _RETRIES
        while waiting and self.step < self.steps:
            stage = waiting.pop(0)
            arrived = abs(state.value) < _ZERO
            particles = state.particles if arrived else self._separated(state.particles)
            if particles is not state.particles or stage is not self.stages[0]:
                state = self._evaluate(stage, particles, state)
            for reached in self._descend(stage, state):
                state, self.step = reached, self.step + 1
                yield self._snapshot(stage, state)
                if self.step >= stage.end:
                    break
            # If narrowing would strand a particle, the bandwidth starts wide again.
            stray = self.geometry.stray_distance(state.particles)
            if waiting and retries and stray > 3 * waiting[0].length:
                waiting = self.settings.stages(self.geometry, state.particles, self.step)
                self.steps, retries = waiting[-1].end, retries - 1

    def _descend(self, stage: Stage, start: Iterate) -> Iterator[Iterate]:
        evaluate = partial(self._evaluate, stage)
        if self.settings.optimizer == "lbfgs":
            yield from lbfgs(evaluate, start, stage.length, self.geometry.units(start.particles))
            return
        if stage.step_size is None:
            yield from searched_steps(evaluate, start, stage.length)
            return
        stability = StabilityCheck(start, self.target, stage.length, self.settings.noise)
        for state in fixed_steps(evaluate, start, stage.step_size, self._noise):
            if fault := stability.fault(state, is_last=self.step + 1 == stage.end):
                raise DivergedError(
                    f"The flow diverged at step {self.step + 1}: {fault}. Use a step size below "
                    f"{stage.step_size:.4g}, or leave it out to have it chosen."
                )
            yield state

    def _evaluate(self, stage: Stage, particles: Tensor, last: Iterate | None) -> Iterate:
        if not particles.abs().max() < 1e150:
            raise DivergedError(f"The flow overflowed at step {self.step + 1}. Use a smaller step.")
        comparison = stage.compare(particles, last.comparison if last else None)
        gradient = comparison.gradient()
        return Iterate(particles, float(comparison.value()), gradient, comparison)

    def _noise(self) -> Tensor | None:
        """Noise that fades to nothing over the first three quarters of the run."""
        level = self.settings.noise * (1 - self.step / (0.75 * self.steps))
        return level * self._normal() if level > 0 else None

    def _normal(self) -> Tensor:
        return torch.empty_like(self.source).normal_(generator=self.generator)

    def _separated(self, particles: Tensor) -> Tensor:
        """Nudge apart particles that coincide: they would share one velocity for ever."""
        length = self.stages[-1].length
        cells = ((particles - particles[0]) / (1e-6 * length)).round()
        _, cell, counts = cells.unique(dim=0, return_inverse=True, return_counts=True)
        if len(counts) == len(particles):
            return particles
        return particles + 1e-2 * length * self._normal() * (counts[cell] > 1)[:, None]

    def _snapshot(self, stage: Stage, state: Iterate) -> Snapshot:
        return Snapshot(
            step=self.step,
            steps=self.steps,
            particles=self.geometry.decode(state.particles),
            value=state.value,
            bandwidth=stage.bandwidth,
            comparison=state.comparison,
            geometry=self.geometry,
        )

    def _concluded(self, last: Snapshot) -> Snapshot:
        if last.step == self.steps:
            return replace(last, status="finished", message=f"Took all {self.steps} steps.")
        reason = f"after {last.step} steps: no step lowers the value any further."
        size = float(typical_distance(self.target, self.target))
        if sliced_w2(self.geometry.encode(last.particles), self.target.points) < size / 4:
            return replace(last, status="converged", message=f"Converged {reason}")
        advice = "The particles are still far from the target. Try another bandwidth."
        return replace(last, status="stalled", message=f"Stalled {reason} {advice}")
