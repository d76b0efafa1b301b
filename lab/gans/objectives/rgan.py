"""RGAN (Esteban, Hyland and Rätsch, 2017): a recurrent critic gives a logit at every step."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from lab.gans.objectives.base import Shape, Step
from lab.gans.objectives.recurrent import CRITIC_SETTINGS, LSTM_SETTINGS, Recurrent, RecurrentGAN
from lab.gans.recipe import Recipe


def cross_entropy(logits: Tensor, *, real: bool) -> Tensor:
    return softplus(-logits if real else logits).mean()


class RGAN(RecurrentGAN):
    losses = ("generator", "critic")
    defaults = Recipe(objective="rgan")
    settings = LSTM_SETTINGS | CRITIC_SETTINGS
    capturable = True

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__(recipe, shape)
        self.critic = Recurrent(shape.channels, recipe.width, 1)

    def train_step(self, step: Step) -> tuple[Tensor, ...]:
        for _ in range(self.recipe.critic_steps):
            with torch.no_grad():
                both = torch.cat([step.real(), self.fake(step)])
            on_real, on_fake = self.critic(both).chunk(2)
            critic = cross_entropy(on_real, real=True) + cross_entropy(on_fake, real=False)
            step.descend(critic, "critic")
        loss = cross_entropy(self.critic(self.fake(step)), real=True)
        step.descend(loss, "generator")
        return loss, critic
