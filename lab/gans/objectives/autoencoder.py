"""The paper's PCF-GAN, whose embedding F is both the critic and the generator's inverse.

generator loss       Lg   = EPCFD^2_M (F(X), F(G(Z)))
recovery loss        Lr   = mean (Z - F(G(Z)))^2
regularisation loss  Lreg = EPCFD^2_M'(F(X), Z)

M ascends Lg; F descends -Lg + l1 Lr + l2 Lreg; G descends Lg. M' ascends Lreg in the paper's text,
and descends it in the code that gave the paper's figures: see `Recipe.noise_maps`.
"""

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from lab.gans.adam import Adam
from lab.gans.draws import Draws
from lab.gans.objectives.base import LSTM_SETTINGS, MAP_SETTINGS, Objective, Shape, Turn
from lab.gans.objectives.networks import Generator, Recurrent
from lab.gans.recipe import Recipe


class Autoencoder(Objective):
    losses = ("generator", "recovery", "regularisation")
    settings = (
        LSTM_SETTINGS
        | MAP_SETTINGS
        | {
            "critic_steps",
            "recovery_weight",
            "regularisation_weight",
            "embedding_gradient",
            "noise_maps",
        }
    )
    reconstructs = True

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__(recipe, shape)
        self.generator = Generator(recipe, shape.channels)
        self.embedding = Recurrent(shape.channels, recipe.width, recipe.noise_channels)
        self.distance = self._distance(recipe.noise_channels)
        self.noise_distance = self._distance(recipe.noise_channels)

    def optimisers(self) -> dict[str, Adam]:
        carry = self.recipe.embedding_gradient != "cleared"
        return {
            "generator": self._network_adam(self.generator),
            "embedding": self._network_adam(self.embedding, carry=carry),
            "maps": self._map_adam(self.distance, self.noise_distance),
        }

    def train_step(self, turn: Turn) -> tuple[Tensor, ...]:
        for _ in range(self.recipe.critic_steps):
            recovery, regularisation = self._train_critic(turn)
        shared = self.recipe.embedding_gradient == "shared"
        with torch.set_grad_enabled(shared):
            real = self.embedding(turn.real())
        fake = self.embedding(self.generate(self.recipe.batch, self.shape.length, turn.draws))
        loss = self.distance.unchecked(real, fake)
        turn.descend(loss, "generator", defer=["embedding"] if shared else [])
        return loss, recovery, regularisation

    def _train_critic(self, turn: Turn) -> tuple[Tensor, Tensor]:
        noise = self.generator.noise(self.recipe.batch, self.shape.length, turn.draws)
        with torch.no_grad():
            both = torch.cat([turn.real(), self.generator(noise, turn.draws)])
        real, fake = self.embedding(both).chunk(2)

        def distances(real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
            return self.distance.unchecked(real, fake), self.noise_distance.unchecked(real, noise)

        apart, regularisation = distances(real.detach(), fake.detach())
        sign = -1 if self.recipe.noise_maps == "ascend" else 1
        turn.descend(sign * regularisation - apart, "maps")
        apart, regularisation = distances(real, fake)  # by the maps just updated
        recovery = mse_loss(fake, noise)
        penalty = (
            self.recipe.recovery_weight * recovery
            + self.recipe.regularisation_weight * regularisation
        )
        turn.descend(penalty - apart, "embedding")
        return recovery, regularisation

    def generate(self, n: int, length: int, draws: Draws) -> Tensor:
        return self.generator.sample(n, length, draws)

    def reconstruct(self, real: Tensor, draws: Draws) -> Tensor:
        return self.generator(self.embedding(real), draws)
