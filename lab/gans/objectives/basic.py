"""The basic PCF-GAN: min over G, max over the maps M, of EPCFD^2_M(X, G(Z))."""

import torch
from torch import Tensor

from lab.gans.adam import Adam
from lab.gans.draws import Draws
from lab.gans.objectives.base import LSTM_SETTINGS, MAP_SETTINGS, Objective, Shape, Turn
from lab.gans.objectives.networks import Generator
from lab.gans.recipe import Recipe


class Basic(Objective):
    losses = ("generator",)
    settings = LSTM_SETTINGS | MAP_SETTINGS | {"critic_steps"}

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__(recipe, shape)
        self.generator = Generator(recipe, shape.channels)
        self.distance = self._distance(shape.channels)

    def optimisers(self) -> dict[str, Adam]:
        return {
            "generator": self._network_adam(self.generator),
            "maps": self._map_adam(self.distance),
        }

    def train_step(self, turn: Turn) -> tuple[Tensor, ...]:
        size = self.recipe.batch, self.shape.length
        for _ in range(self.recipe.critic_steps):
            with torch.no_grad():
                fake = self.generate(*size, turn.draws)
            turn.descend(-self.distance.unchecked(turn.real(), fake), "maps")
        loss = self.distance.unchecked(turn.real(), self.generate(*size, turn.draws))
        turn.descend(loss, "generator")
        return (loss,)

    def generate(self, n: int, length: int, draws: Draws) -> Tensor:
        return self.generator.sample(n, length, draws)
