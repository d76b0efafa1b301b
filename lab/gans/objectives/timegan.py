"""TimeGAN (Yoon, Jarrett and van der Schaar, 2019): a GAN in the latent space of an autoencoder.

The embedder E and the recovery network R train first, then the supervisor S learns to predict the
next latent step, and then all train jointly. Samples are R(S(G(Z))); reconstruction is R(E(X)).
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from lab.adam import Adam
from lab.draws import Draws
from lab.gans.objectives.base import Shape, Step
from lab.gans.objectives.recurrent import LSTM_SETTINGS, Recurrent, RecurrentGAN
from lab.gans.objectives.rgan import cross_entropy
from lab.gans.recipe import Recipe

_GOOD_ENOUGH_CRITIC = 0.15  # below this loss the critic waits for the generator


class TimeGAN(RecurrentGAN):
    losses = ("generator", "recovery", "supervised")
    defaults = Recipe(objective="timegan")
    settings = LSTM_SETTINGS | {"pretraining": "the steps of each of the two first phases"}
    reconstructs = capturable = True

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__(recipe, shape)
        width, latent = recipe.width, shape.channels
        self.embedder = nn.Sequential(Recurrent(shape.channels, width, latent), nn.Sigmoid())
        self.supervisor = nn.Sequential(Recurrent(latent, width, latent), nn.Sigmoid())
        self.recovery = Recurrent(latent, width, shape.channels)
        self.critic = Recurrent(latent, width, 1)

    def optimisers(self) -> dict[str, Adam]:
        return {
            "autoencoder": self.adam([*self.embedder.parameters(), *self.recovery.parameters()]),
            "supervisor": self.adam(self.supervisor.parameters()),
            "generator": self.adam(self.generator.parameters()),
            "critic": self.adam(self.critic.parameters()),
        }

    def notes(self) -> list[str]:
        first = 2 * self.recipe.pretraining
        note = f"TimeGAN's generator starts to learn after step {first:,}"
        too_short = ", so this run is too short to train it" if self.recipe.steps <= first else ""
        return [f"{note}{too_short}."] if first else []

    def phase(self, index: int) -> int:
        return (index >= self.recipe.pretraining) + (index >= 2 * self.recipe.pretraining)

    def train_step(self, step: Step) -> tuple[Tensor, ...]:
        if self.phase(step.index) < 2:
            recovery, supervised = self._autoencoder_losses(step.real())
            if self.phase(step.index) == 0:
                step.descend(10 * recovery.sqrt(), "autoencoder")
            else:
                step.descend(supervised, "supervisor")
            return torch.zeros_like(recovery), recovery, supervised
        for _ in range(2):
            real = step.real()
            adversarial = self._train_generator(step, real)
            recovery, supervised = self._autoencoder_losses(real)
            step.descend(10 * recovery.sqrt() + 0.1 * supervised, "autoencoder")
        self._train_critic(step)
        return adversarial, recovery, supervised

    def _autoencoder_losses(self, real: Tensor) -> tuple[Tensor, Tensor]:
        latent = self.embedder(real)
        return mse_loss(self.recovery(latent), real), self._supervised(latent)

    def _supervised(self, latent: Tensor) -> Tensor:
        return mse_loss(self.supervisor(latent)[:, :-1], latent[:, 1:])

    def _fake_latents(self, draws: Draws) -> Tensor:
        """G(Z) and S(G(Z)), as one batch."""
        raw = self.generator.sample(self.recipe.batch, self.shape.length, draws).sigmoid()
        return torch.cat([raw, self.supervisor(raw)])

    def _train_generator(self, step: Step, real: Tensor) -> Tensor:
        with torch.no_grad():
            latent = self.embedder(real)
        latents = self._fake_latents(step.draws)
        adversarial = 2 * cross_entropy(self.critic(latents), real=True)
        fake = self.recovery(latents[len(real) :])
        moments = (fake.mean(0) - real.mean(0)).abs() + (_spread(fake) - _spread(real)).abs()
        loss = adversarial + 100 * self._supervised(latent).sqrt() + 100 * moments.mean()
        step.descend(loss, "generator", "supervisor")
        return adversarial

    def _train_critic(self, step: Step) -> None:
        with torch.no_grad():
            latents = torch.cat([self.embedder(step.real()), self._fake_latents(step.draws)])
        on_real, on_fake = self.critic(latents).tensor_split([self.recipe.batch])
        loss = cross_entropy(on_real, real=True) + 2 * cross_entropy(on_fake, real=False)
        step.descend(loss.clamp(min=_GOOD_ENOUGH_CRITIC), "critic")

    def generate(self, n: int, length: int, draws: Draws) -> Tensor:
        return self.recovery(self.supervisor(self.generator.sample(n, length, draws).sigmoid()))

    def encode(self, real: Tensor, draws: Draws) -> Tensor:
        return self.embedder(real)

    def decode(self, codes: Tensor) -> Tensor:
        return self.recovery(codes)


def _spread(paths: Tensor) -> Tensor:
    return (paths.var(0) + 1e-6).sqrt()
