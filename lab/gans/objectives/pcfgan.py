"""The paper's two models (Lou, Li and Ni, 2023): the basic PCF-GAN, and the one with an encoder."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from lab.adam import Adam
from lab.draws import Draws
from lab.gans.objectives.base import MAP_SETTINGS, Shape, Step
from lab.gans.objectives.recurrent import CRITIC_SETTINGS, LSTM_SETTINGS, Recurrent, RecurrentGAN
from lab.gans.recipe import Recipe
from lab.paths import EPCFD

FIRST_POINT = 0.1


class PaperEPCFD(EPCFD):
    """EPCFD as the authors' code trains with it: unscaled, and with a term for the first points."""

    def __init__(self, recipe: Recipe, channels: int) -> None:
        super().__init__(channels, recipe.n_maps, recipe.order, scale=1, first_point=FIRST_POINT)

    def first_points(self, paths: Tensor) -> Tensor:
        """The origin and the first point, which keeps its own time of 1/T."""
        return paths[..., :2, :]


class Basic(RecurrentGAN):
    """The minimum over G, of the maximum over the maps M, of EPCFD^2_M(X, G(Z))."""

    title = "the basic PCF-GAN"
    defaults = Recipe(objective="basic", critic_steps=1)
    settings = LSTM_SETTINGS | MAP_SETTINGS | CRITIC_SETTINGS
    capturable = True

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__(recipe, shape)
        self.distance = PaperEPCFD(recipe, shape.channels)

    def optimisers(self) -> dict[str, Adam]:
        return {
            "generator": self.adam(self.generator.parameters()),
            "maps": self.map_adam([self.distance.weight]),
        }

    def train_step(self, step: Step) -> tuple[Tensor, ...]:
        for _ in range(self.recipe.critic_steps):
            with torch.no_grad():
                fake = self.fake(step)
            step.descend(-self.distance.unchecked(step.real(), fake), "maps")
        loss = self.distance.unchecked(step.real(), self.fake(step))
        step.descend(loss, "generator")
        return (loss,)


class Autoencoder(RecurrentGAN):
    """The embedding F is both the critic and the generator's inverse.

        generator loss       Lg   = EPCFD^2_M (F(X), F(G(Z)))
        recovery loss        Lr   = mean (Z - F(G(Z)))^2
        regularisation loss  Lreg = EPCFD^2_M'(F(X), Z)

    M ascends Lg; F descends -Lg + l1 Lr + l2 Lreg; G descends Lg. M' ascends Lreg in the paper's
    text, and descended it in the authors' code until 2024.
    """

    title = "the autoencoder PCF-GAN"
    losses = ("generator", "recovery", "regularisation")
    defaults = Recipe(objective="autoencoder", first_state="tied")
    settings: ClassVar = {
        **LSTM_SETTINGS,
        **MAP_SETTINGS,
        **CRITIC_SETTINGS,
        "recovery_weight": "l1 above",
        "regularisation_weight": "l2 above",
        "embedding_gradient": 'what F adds to each new gradient: nothing ("cleared"); its last, '
        'clipped one, as the authors\' code does ("carried"); or that and its gradient of Lg, '
        'which steadies training ("shared")',
        "noise_maps": 'whether the maps of Lreg "ascend" it or "descend" it',
    }
    reconstructs = capturable = True

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__(recipe, shape)
        self.embedding = Recurrent(shape.channels, recipe.width, recipe.noise_channels)
        self.distance = PaperEPCFD(recipe, recipe.noise_channels)
        self.noise_distance = PaperEPCFD(recipe, recipe.noise_channels)

    def optimisers(self) -> dict[str, Adam]:
        carry = self.recipe.embedding_gradient != "cleared"
        return {
            "generator": self.adam(self.generator.parameters()),
            "embedding": self.adam(self.embedding.parameters(), carry=carry),
            "maps": self.map_adam([self.distance.weight, self.noise_distance.weight]),
        }

    def train_step(self, step: Step) -> tuple[Tensor, ...]:
        for _ in range(self.recipe.critic_steps):
            recovery, regularisation = self._train_critic(step)
        shared = self.recipe.embedding_gradient == "shared"
        with torch.set_grad_enabled(shared):
            real = self.embedding(step.real())
        fake = self.embedding(self.fake(step))
        loss = self.distance.unchecked(real, fake)
        step.descend(loss, "generator", defer=["embedding"] if shared else [])
        return loss, recovery, regularisation

    def _train_critic(self, step: Step) -> tuple[Tensor, Tensor]:
        noise = self.generator.noise(self.recipe.batch, self.shape.length, step.draws)
        with torch.no_grad():
            both = torch.cat([step.real(), self.generator(noise, step.draws)])
        real, fake = self.embedding(both).chunk(2)

        def distances(real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
            return self.distance.unchecked(real, fake), self.noise_distance.unchecked(real, noise)

        apart, regularisation = distances(real.detach(), fake.detach())
        sign = -1 if self.recipe.noise_maps == "ascend" else 1
        step.descend(sign * regularisation - apart, "maps")
        apart, regularisation = distances(real, fake)  # by the maps just updated
        recovery = mse_loss(fake, noise)
        penalty = (
            self.recipe.recovery_weight * recovery
            + self.recipe.regularisation_weight * regularisation
        )
        step.descend(penalty - apart, "embedding")
        return recovery, regularisation

    def critic_paths(self, windows: Tensor, draws: Draws) -> Tensor:
        return self.embedding(windows)

    def encode(self, real: Tensor, draws: Draws) -> Tensor:
        """F(X), after the noise of a fresh first state, which the search may then move too."""
        noise = self.embedding(real)
        return torch.cat([self.generator.start(noise, draws)[:, None], noise], dim=1)

    def decode(self, codes: Tensor) -> Tensor:
        noise = codes[:, 1:]
        return self.generator.run(noise, noise[:, 0] if self.generator.tied else codes[:, 0])
