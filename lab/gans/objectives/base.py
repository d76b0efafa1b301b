"""What a model must say about itself: its networks and its losses. The trainer does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from torch import Tensor, nn

from lab.errors import InputError
from lab.gans.adam import Adam
from lab.gans.draws import Draws
from lab.gans.recipe import Recipe
from lab.paths import EPCFD
from lab.paths.development import Backend

FIRST_POINT = 0.1
COMMON_SETTINGS = frozenset(
    {
        "objective",
        "scaling",
        "steps",
        "batch",
        "width",
        "learning_rate",
        "betas",
        "decay",
        "average_from",
    }
)
LSTM_SETTINGS = COMMON_SETTINGS | {"noise_channels", "noise_scale", "squash", "first_state"}
MAP_SETTINGS = frozenset({"n_maps", "order", "map_learning_rate"})


@dataclass(frozen=True)
class Shape:
    """The windows to be learnt. `aligned` ones start at a common time, so time itself matters."""

    length: int
    channels: int
    aligned: bool = False


class Turn(Protocol):
    """What the trainer lends an objective for one step."""

    step: int
    draws: Draws

    def real(self) -> Tensor:
        """A fresh batch of real windows."""

    def descend(
        self, loss: Tensor, *optimisers: str, ascend: Sequence[str] = (), defer: Sequence[str] = ()
    ) -> None:
        """Update the named optimisers' weights, all from one backward pass.

        Those in `ascend` move the other way. Those in `defer` keep their gradient for later.
        """


class Objective(nn.Module, ABC):
    losses: ClassVar[tuple[str, ...]]
    settings: ClassVar[frozenset[str]]  # the fields of the recipe that make a difference
    reconstructs: ClassVar[bool] = False

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__()
        self.recipe, self.shape = recipe, shape

    @abstractmethod
    def optimisers(self) -> dict[str, Adam]: ...

    @abstractmethod
    def train_step(self, turn: Turn) -> tuple[Tensor, ...]:
        """Make one step's updates, and return the values of `losses`."""

    @abstractmethod
    def generate(self, n: int, length: int, draws: Draws) -> Tensor:
        """(n, length, channels) in model space."""

    def reconstruct(self, real: Tensor, draws: Draws) -> Tensor:
        raise InputError(
            f"A {self.recipe.objective!r} model has no encoder, so it cannot reconstruct. "
            "The recipes default, paper and timegan can."
        )

    def prepare(self, real: Tensor) -> None:
        """Adapt to a large batch of real windows, once, before the first step."""

    def notes(self) -> list[str]:
        """What a user should know before this run, a line each."""
        return []

    def phase(self, step: int) -> int:
        """Steps of one phase run the same operations, so one CUDA graph serves them all."""
        return 0

    def use_backend(self, backend: Backend) -> None:
        for module in self.modules():
            if isinstance(module, EPCFD):
                module.backend = backend

    def _distance(self, channels: int) -> EPCFD:
        return EPCFD(channels, self.recipe.n_maps, self.recipe.order, first_point=FIRST_POINT)

    def _network_adam(self, *networks: nn.Module, carry: bool = False) -> Adam:
        weights, recipe = nn.ModuleList(networks).parameters(), self.recipe
        return Adam(weights, recipe.learning_rate, recipe.betas, decay=recipe.decay, carry=carry)

    def _map_adam(self, *distances: EPCFD) -> Adam:
        weights = [distance.weight for distance in distances]
        return Adam(weights, self.recipe.map_learning_rate, self.recipe.betas, clip=None)
