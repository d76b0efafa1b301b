"""The one training loop: batches, updates, weight averaging, and the guard against blow-ups."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from lab.errors import DivergedError
from lab.gans.draws import Draws
from lab.gans.objectives import Shape, build_objective
from lab.gans.recipe import Recipe
from lab.gans.training.graphs import GraphedSteps
from lab.paths.development import Backend
from lab.tables.windows import Windows

# A saturated network can blow up with every loss finite, so its weights are watched too. They
# start below 6, and the limit on them rises from 8 to 100 over the first thousand steps or so.
FIRST_WEIGHT_LIMIT, LAST_WEIGHT_LIMIT = 8, 100
GPU_STEPS_PER_SNAPSHOT = 25  # a snapshot waits for the device
LARGEST_GRAPHED_ORDER = 16  # larger ones use the torch back end, which reads from the device
AVERAGING = 10  # the running average of weights reaches back over about 1/10 of the run
PREPARATION_WINDOWS = 2048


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


class Trainer(nn.Module):
    """Trains `live`, and keeps its average in `kept`. `state_dict()` is all that resuming needs."""

    clock: Tensor
    averaging: Tensor

    def __init__(
        self,
        recipe: Recipe,
        shape: Shape,
        windows: Windows,
        seed: int,
        device: torch.device,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.recipe, self.seed, self.device = recipe, seed, device
        self.live, self.kept = (build_objective(recipe, shape, seed) for _ in range(2))
        self.live.use_backend(backend)
        self._adams = self.live.optimisers()
        self.optimisers = nn.ModuleDict(self._adams)  # registered, so that they are saved and moved
        self.register_buffer("clock", torch.zeros(()), persistent=False)
        self.register_buffer("averaging", torch.zeros(()), persistent=False)
        self.to(device)
        self.history = np.empty((0, len(self.live.losses)), np.float32)
        self.seconds = self.cpu_seconds = 0.0
        self.step, self.draws = 0, Draws(device).seed(seed)

        self._rows = torch.as_tensor(windows.rows, dtype=torch.float32, device=device)
        self._starts = torch.as_tensor(windows.starts, device=device)
        self._offsets = torch.arange(shape.length, device=device)
        self._averaged = list(self.kept.parameters()), list(self.live.parameters())
        self._guarded = [
            weight
            for name, adam in self._adams.items()
            if name != "maps"
            for weight in adam.weights
        ]
        self.live.prepare(self.real(PREPARATION_WINDOWS))
        self.kept.load_state_dict(self.live.state_dict())
        self._advance: Callable[[], Tensor] = self._update
        if device.type == "cuda" and backend == "triton" and recipe.order <= LARGEST_GRAPHED_ORDER:
            self._advance = GraphedSteps(self._update, self._phase, self.draws.generator)

    def real(self, count: int | None = None) -> Tensor:
        chosen = self.draws.integers(len(self._starts), count or self.recipe.batch)
        return self._rows[self._starts[chosen, None] + self._offsets]

    def descend(
        self, loss: Tensor, *optimisers: str, ascend: Sequence[str] = (), defer: Sequence[str] = ()
    ) -> None:
        chosen = {name: self._adams[name] for name in (*optimisers, *ascend, *defer)}
        weights = [weight for adam in chosen.values() for weight in adam.weights]
        gradients = iter(torch.autograd.grad(loss, weights, materialize_grads=True))
        for name, adam in chosen.items():
            own = [next(gradients) for _ in adam.weights]
            if name in defer:
                adam.defer(own)
            else:
                adam.descend(torch._foreach_neg(own) if name in ascend else own, self.clock)

    def run(self) -> Iterator[Snapshot]:
        """Train up to the recipe's steps. An error or Ctrl-C rolls back to the last snapshot."""
        state = list(self.state_dict().values())
        good = [tensor.clone() for tensor in state]
        log = np.empty((self.recipe.steps, self.history.shape[1]), np.float32)
        log[: self.step] = self.history
        stride = 1 if self.device.type == "cpu" else GPU_STEPS_PER_SNAPSHOT
        pace = 0.0
        for sitting, first in enumerate(range(self.step, self.recipe.steps, stride)):
            last = min(first + stride, self.recipe.steps)
            began, cpu_began = time.perf_counter(), time.process_time()
            try:
                log[first:last] = self._take_steps(first, last).cpu().numpy()
                self._check(log[first:last], first)
            except BaseException:
                torch._foreach_copy_(state, good)
                self.step = first
                raise
            self.history = log[:last]
            torch._foreach_copy_(good, state)
            spent = time.perf_counter() - began
            self.seconds += spent
            self.cpu_seconds += time.process_time() - cpu_began
            # The first step may include compilation, so the second replaces it.
            pace += (spent / (last - first) - pace) / min(max(sitting, 1), 50)
            losses = dict(zip(self.live.losses, log[last - 1].tolist(), strict=True))
            yield Snapshot(last, self.recipe.steps, losses, self.seconds, 1 / pace)

    def _take_steps(self, first: int, last: int) -> Tensor:
        losses = []
        for step in range(first, last):
            self.draws.seed(self.seed, step)
            self.clock.fill_(step)
            self.averaging.fill_(_averaging_weight(step, self.recipe.average_from))
            losses.append(self._advance())
            self.step = step + 1
        return torch.stack(losses)

    def _phase(self) -> int:
        return self.live.phase(self.step)

    def _update(self) -> Tensor:
        with torch.enable_grad():
            losses = self.live.train_step(self)
        with torch.no_grad():
            for kept, live in zip(*self._averaged, strict=True):
                kept.lerp_(live, self.averaging)
            return torch.stack(losses)

    @torch.no_grad()
    def _check(self, losses: np.ndarray, first: int) -> None:
        broken = np.flatnonzero(~np.isfinite(losses).all(axis=1))
        largest = torch.cat([weight.flatten() for weight in self._guarded]).abs().max()
        total = torch.cat([weight.flatten() for weight in self._averaged[1]]).sum()
        limit = min(FIRST_WEIGHT_LIMIT + self.step / 10, LAST_WEIGHT_LIMIT)
        if len(broken) or not (largest <= limit and total.isfinite()):
            step = first + 1 + broken[0] if len(broken) else self.step
            raise DivergedError(
                f"Training blew up at step {step}; the model of step {first} is kept. "
                f"Start a new run, with a learning rate below {self.recipe.learning_rate:g}."
            )


def _averaging_weight(step: int, plain_from: int | None) -> float:
    if plain_from is not None and step >= plain_from:
        return 1 / (step - plain_from + 1)
    return AVERAGING / (step + AVERAGING)
