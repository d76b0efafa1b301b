"""The interface between a model and the training loop. docs/extending.md has a full example."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from lab.adam import Adam
from lab.draws import Draws
from lab.errors import InputError
from lab.gans.recipe import Recipe
from lab.paths.epcfd import ScaledMaps
from lab.tables.space.smooth import Rows, WarpTransform
from lab.tables.windows import Windows

ROWS_AT_ONCE = 100_000  # in one pass through a network, outside training
SEARCH_RATE, SEARCH_BETAS = 0.03, (0.9, 0.99)  # of Adam on the codes, in `reconstruct`

# Groups of the recipe's fields, for `Objective.settings`.
OPTIMISER_SETTINGS = frozenset({"learning_rate", "betas", "decay", "average_from"})
COMMON_SETTINGS = OPTIMISER_SETTINGS | {"scaling", "steps", "batch", "width"}
LSTM_SETTINGS = COMMON_SETTINGS | {"noise_channels", "noise_scale", "squash", "first_state"}
MAP_SETTINGS = frozenset({"n_maps", "order", "map_learning_rate"})


@dataclass(frozen=True)
class Shape:
    """The windows to be learnt, in model space.

    `aligned` windows all start at one time, so time itself matters. `changes` lists the channels
    that are summed over time on the way back to the data's units, such as returns. The causal
    generator also gets its model `space`.
    """

    length: int
    channels: int
    aligned: bool = False
    changes: tuple[int, ...] = ()
    space: WarpTransform | None = None


class Step:
    """What an objective trains with: real windows, random numbers and its own optimisers.

    `index` is the number of steps already done. `clock` is the same number on the device.
    The causal generator learns from single `rows`, with their gaps, instead of from windows.
    """

    def __init__(
        self,
        windows: Windows,
        batch: int,
        optimisers: Mapping[str, Adam],
        draws: Draws,
        rows: Rows | None = None,
    ) -> None:
        self.rows = rows
        self.windows, self.batch, self.optimisers, self.draws = windows, batch, optimisers, draws
        self.index, self.clock = 0, torch.zeros((), device=draws.device)
        self._rows = torch.as_tensor(windows.rows, dtype=torch.float32, device=draws.device)
        self._starts = torch.as_tensor(windows.starts, device=draws.device)
        self._offsets = torch.arange(windows.length, device=draws.device)

    def real(self, count: int | None = None) -> Tensor:
        """A fresh (count, length, channels) batch of real windows, by default of `recipe.batch`."""
        chosen = self.draws.integers(len(self._starts), count or self.batch)
        return self._rows[self._starts[chosen, None] + self._offsets]

    def descend(
        self, loss: Tensor, *optimisers: str, ascend: Sequence[str] = (), defer: Sequence[str] = ()
    ) -> None:
        """Update the named optimisers' weights, all from one backward pass.

        Those in `ascend` move the other way. Those in `defer` add the gradient to their next one.
        """
        names = (*optimisers, *ascend, *defer)
        if not names or set(names) - self.optimisers.keys():
            raise InputError(
                f"`descend` needs one or more of the optimisers {list(self.optimisers)}, "
                f"but it was given {list(names)}."
            )
        chosen = {name: self.optimisers[name] for name in names}
        weights = [weight for adam in chosen.values() for weight in adam.weights]
        gradients = iter(torch.autograd.grad(loss, weights, materialize_grads=True))
        for name, adam in chosen.items():
            own = [next(gradients) for _ in adam.weights]
            if name in defer:
                adam.defer(own)
            else:
                adam.descend(torch._foreach_neg(own) if name in ascend else own, self.clock)


class Objective(nn.Module, ABC):
    """A generative model's networks and losses. Subclass it, and pass the class to `lab.fit`.

    `losses` names the values that `train_step` returns. `defaults` is the recipe to start from,
    and `settings` names those of its fields that the model uses. All state belongs in parameters
    and buffers, and changes in place.
    """

    losses: ClassVar[tuple[str, ...]] = ("generator",)
    defaults: ClassVar[Recipe] = Recipe(scaling="auto", steps=2_000, average_from=None)
    settings: ClassVar[frozenset[str]] = frozenset(Recipe.model_fields)
    reconstructs: ClassVar[bool] = False
    capturable: ClassVar[bool] = False  # a step can be replayed as a CUDA graph

    def __init_subclass__(cls, **keywords: object) -> None:
        super().__init_subclass__(**keywords)
        # Not inherited: a graph would silently freeze whatever a subclass decides in Python.
        cls.capturable = vars(cls).get("capturable", False)

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__()
        self.recipe, self.shape = recipe, shape

    @abstractmethod
    def train_step(self, step: Step) -> tuple[Tensor, ...]:
        """Make one step's updates, and return the values of `losses`."""

    @abstractmethod
    def generate(self, n: int, length: int, draws: Draws) -> Tensor:
        """Return (n, length, channels) new paths in model space."""

    def optimisers(self) -> dict[str, Adam]:
        """By default, each attribute that has weights gets one optimiser, under its own name."""
        groups = defaultdict(list)
        for name, weight in self.named_parameters():
            if weight.requires_grad:
                groups[name.partition(".")[0]].append(weight)
        maps = {name for name, part in self.named_children() if isinstance(part, ScaledMaps)}
        return {
            name: self.map_adam(own) if name in maps else self.adam(own)
            for name, own in groups.items()
        }

    def adam(self, weights: Iterable[Tensor], *, carry: bool = False) -> Adam:
        """An optimiser for a network, with the recipe's rate and decay, and clipped gradients."""
        recipe = self.recipe
        return Adam(weights, recipe.learning_rate, recipe.betas, decay=recipe.decay, carry=carry)

    def map_adam(self, weights: Iterable[Tensor]) -> Adam:
        """An optimiser for a development's maps, with a constant rate and no clipping."""
        return Adam(weights, self.recipe.map_learning_rate, self.recipe.betas, clip=None)

    def prepare(self, step: Step) -> None:
        """Adapt to the data, once, before the first step."""

    def review(self, averaged: Self, step: Step) -> None:
        """After each step, look at the copy with `averaged` weights, which is what samples."""

    def finished(self) -> bool:
        """Return true to end training before the recipe's last step."""
        return False

    def notes(self) -> list[str]:
        """What a user should know before this run, a line each."""
        return []

    def phase(self, index: int) -> int:
        """Steps of one phase run the same operations, so one CUDA graph serves them all."""
        return 0

    @torch.no_grad()
    def sample(self, n: int, length: int, draws: Draws) -> np.ndarray:
        """Call `generate` on as many paths at a time as fit in memory."""
        most, parts = max(1, ROWS_AT_ONCE // length), []
        for done in range(0, n, most):
            wanted = min(most, n - done), length, self.shape.channels
            parts.append(self.generate(*wanted[:2], draws).cpu().numpy())
            if parts[-1].shape != wanted:
                raise InputError(f"`generate` gave the shape {parts[-1].shape}, not {wanted}.")
        return np.concatenate(parts)

    def encode(self, real: Tensor, draws: Draws) -> Tensor:
        """The code F(X) of each (B, T, channels) window, as one tensor whose first axis is B."""
        raise InputError(
            f"A {self.recipe.objective!r} model has no encoder, so it cannot reconstruct. "
            "The recipes default, features, paper and timegan can."
        )

    def decode(self, codes: Tensor) -> Tensor:
        """The (B, T, channels) windows G(Z) of these codes, with no further randomness."""
        raise NotImplementedError

    @torch.inference_mode(False)  # which turns gradients on, whatever the caller has set
    def reconstruct(self, real: Tensor, draws: Draws, steps: int) -> Tensor:
        """Start at Z = F(X), take `steps` Adam steps on |G(Z) - X|, and return the nearest G(Z).

        The networks stay fixed, and each window is searched on its own.
        """
        real = real.clone()
        codes = self.encode(real, draws).detach().requires_grad_()
        for layer in self.modules():
            if isinstance(layer, nn.RNNBase) and not layer.dropout:
                layer.train()  # cuDNN differentiates in no other mode
        adam = Adam([codes], SEARCH_RATE, SEARCH_BETAS, clip=None).to(real.device)
        best, least = real.new_full(real.shape, torch.nan), real.new_full((len(real),), torch.inf)
        for done in range(steps + 1):
            rebuilt = self.decode(codes)
            errors = (rebuilt - real).abs().sum((1, 2))
            best = torch.where((errors < least)[:, None, None], rebuilt.detach(), best)
            least = least.fmin(errors.detach())
            if done < steps:
                adam.rate = SEARCH_RATE * min(1, 2 * (1 - done / steps))
                adam.descend(torch.autograd.grad(errors.sum(), codes), adam.count.new_zeros(()))
        return best
