"""The optimisers of a flow. Each yields its iterates, at about one evaluation a step."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from lab.clouds.cloud import Cloud, rms_distance
from lab.clouds.divergences.base import Comparison

_MEMORY = 40
_TRIALS = 10
_PATIENCE = 20


@dataclass(frozen=True)
class Iterate:
    """Particles (n, d), with the divergence and its gradient there."""

    particles: Tensor
    value: float
    gradient: Tensor
    comparison: Comparison


Evaluate = Callable[[Tensor, Iterate | None], Iterate]


def fixed_steps(
    evaluate: Evaluate, state: Iterate, step_size: float, noise: Callable[[], Tensor | None]
) -> Iterator[Iterate]:
    """x <- x + step_size velocity(x + noise), the noise injection of Arbel et al. (2019)."""
    while True:
        x, offset = state.particles, noise()
        if offset is None:
            velocity = -len(x) * state.gradient
        else:
            velocity = state.comparison.velocity(x + offset)
        state = evaluate(x + step_size * velocity, state)
        yield state


def searched_steps(evaluate: Evaluate, state: Iterate, length: float) -> Iterator[Iterate]:
    """Steps along the velocity, of Barzilai and Borwein's size, while they lower the value."""
    size = 0.1 * _size_to_move(length, state.gradient)
    while reached := _backtrack(evaluate, state, -size * state.gradient):
        move, change = reached.particles - state.particles, reached.gradient - state.gradient
        curvature = float((move * change).sum() / move.square().sum())
        size = min(
            1 / curvature if curvature > 0 else math.inf, _size_to_move(length, reached.gradient)
        )
        state = reached
        yield state


def lbfgs(evaluate: Evaluate, state: Iterate, length: float, units: Tensor) -> Iterator[Iterate]:
    """L-BFGS with backtracking, until no step lowers the value.

    No particle moves further than `length` in a step, so none is thrown beyond the kernel's reach.
    The search is preconditioned by measuring the coordinates in `units` (d,).
    """
    history: deque[tuple[Tensor, Tensor]] = deque(maxlen=_MEMORY)
    while True:
        gradient = state.gradient * units
        direction = _newton_direction(gradient, history) if history else -gradient
        size = _size_to_move(length, direction)
        size = min(1, size) if history else 0.1 * size
        reached = _backtrack(evaluate, state, direction * size * units)
        if reached is None:
            if not history:
                return
            history.clear()
            continue
        move = ((reached.particles - state.particles) / units).flatten()
        change = ((reached.gradient - state.gradient) * units).flatten()
        if move @ change > 1e-10 * move.norm() * change.norm():
            history.append((move, change))
        state = reached
        yield state


def _size_to_move(length: float, direction: Tensor) -> float:
    """The multiple of `direction` that moves its fastest particle by `length`."""
    fastest = float(direction.norm(dim=1).max())
    return length / fastest if fastest else 0.0


def _newton_direction(gradient: Tensor, history: deque[tuple[Tensor, Tensor]]) -> Tensor:
    """The two-loop recursion, written as two triangular solves (Byrd, Nocedal and Schnabel)."""
    moves, changes = (torch.stack(column) for column in zip(*history, strict=True))
    products, g = moves @ changes.T, gradient.reshape(-1, 1)
    first = torch.linalg.solve_triangular(products, moves @ g, upper=True)
    scaled = (g - changes.T @ first) * (products[-1, -1] / changes[-1].square().sum())
    remainder = products.diagonal()[:, None] * first - changes @ scaled
    second = torch.linalg.solve_triangular(products.T, remainder, upper=False)
    return -(scaled + moves.T @ second).view_as(gradient)


def _backtrack(evaluate: Evaluate, state: Iterate, direction: Tensor) -> Iterate | None:
    """The first point along `direction` that meets Armijo's condition, shrinking by parabolas."""
    slope, length = float((state.gradient * direction).sum()), 1.0
    for _ in range(_TRIALS):
        if -slope * length <= 1e-13 * abs(state.value):  # the gain would be lost in rounding
            break
        trial = evaluate(state.particles + length * direction, state)
        rise = trial.value - state.value
        if rise < 1e-4 * length * slope:
            return trial
        length *= min(0.5, max(0.1, -slope * length / (2 * (rise - slope * length))))
    return None


class StabilityCheck:
    """Tells whether fixed steps from `start` have diverged, under a kernel of reach `length`.

    Kernels are bounded, so too long a step seldom gives NaN. It throws particles out of reach,
    where they freeze, or it shakes them about at a higher value than they started from.
    """

    def __init__(self, start: Iterate, target: Cloud, length: float, noise: float) -> None:
        self.start, self.target, self.length, self.noisy = start, target, length, noise > 0
        self.extent = self._distance(start) + length + noise
        self.steps_above = 0

    def fault(self, state: Iterate, is_last: bool) -> str | None:
        """What has gone wrong by `state`, if anything has."""
        if not self._distance(state) < 3 * self.extent:
            return "the particles were thrown far from the target"
        self.steps_above = self.steps_above + 1 if state.value > self.start.value else 0
        if self.noisy or self.steps_above < (1 if is_last else _PATIENCE):
            return None
        moved = (state.particles - self.start.particles).square().sum(1).mean().sqrt()
        if moved > self.length / 2:
            return f"the value rose from {self.start.value:.3g} to {state.value:.3g}"
        return None

    def _distance(self, state: Iterate) -> float:
        return float(rms_distance(Cloud.uniform(state.particles), self.target))
