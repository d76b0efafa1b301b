"""The one training loop: updates, weight averaging, and the guard against blow-ups."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from lab.devices import single_precision
from lab.draws import Draws
from lab.errors import DivergedError, InputError
from lab.gans.objectives.base import Objective, Step
from lab.gans.training.graphs import GraphedSteps
from lab.paths.backends import LARGEST_TRITON_ORDER, Backend, resolve_backend
from lab.paths.epcfd import ScaledMaps
from lab.tables.windows import Windows

# A saturated network can blow up with every loss finite, so its weights are watched too. Their
# limit rises from 8 to 100 over the first thousand steps or so, or more if they start above 6.
USUAL_WEIGHT, FIRST_WEIGHT_LIMIT, LAST_WEIGHT_LIMIT = 6, 8, 100
GPU_STEPS_PER_SNAPSHOT = 25  # a snapshot waits for the device
AVERAGING = 10  # the running average of weights reaches back over about 1/10 of the run


@dataclass(frozen=True)
class Snapshot:
    """Where training stands: `step` of `steps` are done, after `seconds` of training."""

    step: int
    steps: int
    losses: dict[str, float]
    seconds: float
    steps_per_second: float

    @property
    def seconds_left(self) -> float:
        return (self.steps - self.step) / self.steps_per_second


class Loop(nn.Module):
    """Trains `live`, and keeps its average in `kept`. They come as two equal copies, on the CPU."""

    def __init__(
        self,
        live: Objective,
        kept: Objective,
        windows: Windows,
        seed: int,
        device: torch.device,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.live, self.kept = live, kept
        self.recipe, self.seed, self.device = self.live.recipe, seed, device
        for module in self.live.modules():
            if isinstance(module, ScaledMaps):
                module.backend = backend
        adams = self.live.optimisers()
        self.optimisers = nn.ModuleDict(adams)  # registered, so that they are saved and moved
        # Maps are not clipped, and may grow.
        self._guarded = [weight for adam in adams.values() if adam.clip for weight in adam.weights]
        self._weight_scale = max(1, self._largest_weight() / USUAL_WEIGHT)
        self.to(device)
        self.step, self.seconds, self.cpu_seconds = 0, 0.0, 0.0
        self._log = np.empty((self.recipe.steps, len(self.live.losses)), np.float32)
        self._averaging = torch.zeros((), device=device)

        self._step = Step(windows, self.recipe.batch, adams, Draws(device).seed(seed))
        self.live.prepare(self._step)
        self.kept.load_state_dict(self.live.state_dict())
        self._weights = list(zip(self.kept.parameters(), self.live.parameters(), strict=True))
        self._advance: Callable[[], Tensor] = self._update
        # The torch back end reads from the device, so a graph cannot capture it.
        fused = resolve_backend(backend, device) == "triton" and device.type == "cuda"
        if fused and self.live.capturable and self.recipe.order <= LARGEST_TRITON_ORDER:
            self._advance = GraphedSteps(self._update, self._phase, self._step.draws.generator)

    @property
    def history(self) -> np.ndarray:
        """The (step, len(losses)) losses so far."""
        return self._log[: self.step]

    def tensors(self) -> dict[str, Tensor]:
        """A copy, on the CPU, of all that sampling and resuming need."""
        state = self.state_dict() | {"history": torch.from_numpy(self.history)}
        for name, _ in self.live.named_buffers():  # buffers are not averaged
            if f"live.{name}" in state:
                state[f"kept.{name}"] = state[f"live.{name}"]
        return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in state.items()}

    def resume(self, tensors: dict[str, Tensor], seconds: float, cpu_seconds: float) -> None:
        """Go on from what `tensors` gave in an earlier run."""
        state = dict(tensors)
        history = state.pop("history").numpy()
        self.load_state_dict(state)
        self.step, self.seconds, self.cpu_seconds = len(history), seconds, cpu_seconds
        self._log[: self.step] = history

    def run(self) -> Iterator[Snapshot]:
        """Train up to the recipe's steps. An error or Ctrl-C rolls back to the last snapshot."""
        state = list(self.state_dict().values())
        good = [tensor.clone() for tensor in state]
        stride = 1 if self.device.type == "cpu" else GPU_STEPS_PER_SNAPSHOT
        pace, steps = 0.0, self.last_step
        for count, first in enumerate(range(self.step, steps, stride)):
            last = min(first + stride, steps)
            began, cpu_began = time.perf_counter(), time.process_time()
            try:
                self._log[first:last] = self._take_steps(first, last).cpu().numpy()
                self._check(first)
            except BaseException:
                torch._foreach_copy_(state, good)
                self.step = first
                raise
            torch._foreach_copy_(good, state)
            spent = time.perf_counter() - began
            self.seconds += spent
            self.cpu_seconds += time.process_time() - cpu_began
            # The first step may include compilation, so the second replaces it.
            pace += (spent / (last - first) - pace) / min(max(count, 1), 50)
            losses = dict(zip(self.live.losses, self._log[last - 1].tolist(), strict=True))
            steps = self.last_step
            yield Snapshot(last, steps, losses, self.seconds, 1 / pace)
            if last == steps:
                return

    @property
    def last_step(self) -> int:
        """The recipe's steps, or the step at which the objective has stopped by itself."""
        return self.step if self.live.finished() else self.recipe.steps

    @single_precision()
    def _take_steps(self, first: int, last: int) -> Tensor:
        losses = []
        for index in range(first, last):
            self._step.index = index
            self._step.clock.fill_(index)
            self._step.draws.seed(self.seed, index)
            self._averaging.fill_(_averaging_weight(index, self.recipe.average_from))
            losses.append(self._advance())
            self.live.review(self.kept, self._step)
            self.step = index + 1
        return torch.stack(losses)

    def _phase(self) -> int:
        return self.live.phase(self.step)

    def _update(self) -> Tensor:
        with torch.enable_grad():
            losses, names = self.live.train_step(self._step), self.live.losses
        if not isinstance(losses, tuple | list) or len(losses) != len(names):
            raise InputError(f"`train_step` must return a tuple, with a loss for each of {names}.")
        with torch.no_grad():
            for kept, live in self._weights:
                kept.lerp_(live, self._averaging)
            return torch.stack(losses)

    @torch.no_grad()
    def _largest_weight(self) -> float:
        weights = [weight.flatten() for weight in self._guarded]
        return float(torch.cat(weights).abs().max()) if weights else 0.0

    @torch.no_grad()
    def _check(self, first: int) -> None:
        broken = np.flatnonzero(~np.isfinite(self.history[first:]).all(axis=1))
        total = torch.cat([live.flatten() for _, live in self._weights]).sum()
        limit = self._weight_scale * min(FIRST_WEIGHT_LIMIT + self.step / 10, LAST_WEIGHT_LIMIT)
        if len(broken) or not (self._largest_weight() <= limit and total.isfinite()):
            step = first + 1 + broken[0] if len(broken) else self.step
            raise DivergedError(
                f"Training blew up at step {step}; the model of step {first} is kept. "
                f"Start a new run, with a learning rate below {self.recipe.learning_rate:g}."
            )


def _averaging_weight(step: int, plain_from: int | None) -> float:
    if plain_from is not None and step >= plain_from:
        return 1 / (step - plain_from + 1)
    return AVERAGING / (step + AVERAGING)
