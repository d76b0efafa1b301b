"""The default model: EPCFD between paths of learnt features, against a stationary generator.

A small network turns each run of four steps, seen beside its window's mean, into the increments
of the path that EPCFD compares. One backward pass updates every part:

    generator loss       the unbiased EPCFD^2; the generator descends it, and the critic ascends it
    regularisation loss  the features' squared slope, which keeps the critic smooth
    recovery loss        mean (X - G(F(X)))^2, which trains the encoder F alone

The critic's input is blurred with noise, just enough to keep it from winning outright. That stops
it from learning a small data set by heart, and leaves the generator a gradient to follow.
"""

from functools import cached_property

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import mse_loss

from lab.gans.adam import Adam
from lab.gans.draws import Draws
from lab.gans.objectives.base import COMMON_SETTINGS, MAP_SETTINGS, Objective, Shape, Turn
from lab.gans.objectives.features.calibration import Calibration
from lab.gans.objectives.features.generator import Encoder, StationaryGenerator
from lab.gans.recipe import Recipe
from lab.paths import EPCFD

FEATURES = 8
LAGS = 4
INCREMENT = 0.15  # the largest step of a feature's path, in a window of 20
CRITIC_PACE = 6.0  # the critic's learning rate over the generator's
LEAST_BLUR, BLUR_PACE = 0.1, 0.003
FAIR_LOSS = 0.5  # above this the critic is winning outright, and the blur grows
NUDGE = 0.1  # the finite difference that measures the features' slope
SHARE = 8  # the two side losses see one window in so many
SPARE_OSCILLATORS = 4
PILOT_ROWS = 2**17


class Critic(nn.Module):
    """(B, T, d) windows to whitened views, one for each run of steps, and those to features.

    Whitening makes a slow channel's small changes as plain to see as its level.
    """

    centre: Tensor
    whitening: Tensor

    def __init__(self, shape: Shape, width: int) -> None:
        super().__init__()
        self.lags = min(LAGS, shape.length)
        inputs = (self.lags + 1) * shape.channels
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("whitening", torch.eye(inputs))
        self.features = nn.Sequential(
            nn.Linear(inputs, width),
            nn.SiLU(),
            nn.Linear(width, width),
            nn.SiLU(),
            nn.Linear(width, FEATURES),
            nn.Tanh(),
        )

    def views(self, paths: Tensor) -> Tensor:
        runs, means = paths.unfold(1, self.lags, 1).flatten(2), paths.mean(1, keepdim=True)
        stacked = torch.cat([runs, means.expand(-1, runs.shape[1], -1)], dim=2)
        return (stacked - self.centre) @ self.whitening

    def whiten(self, real: Tensor) -> None:
        rows = self.views(real).flatten(0, 1).cpu().double()
        variances, axes = torch.linalg.eigh(rows.T.cov())
        self.centre.copy_(rows.mean(0).float())
        self.whitening.copy_((axes * (variances + 1e-3).rsqrt() @ axes.T).float())


class Features(Objective):
    losses = ("generator", "recovery", "regularisation")
    settings = COMMON_SETTINGS | MAP_SETTINGS | {"regularisation_weight"}
    reconstructs = True
    blur: Tensor

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__(recipe, shape)
        oscillators = shape.channels + SPARE_OSCILLATORS
        clock = shape.length if shape.aligned else None
        self.generator = StationaryGenerator(shape.channels, recipe.width, oscillators, clock)
        self.encoder = Encoder(shape.channels, recipe.width, self.generator.noise_channels)
        self.critic = Critic(shape, recipe.width)
        self.distance = EPCFD(FEATURES, recipe.n_maps, recipe.order, unbiased=True)
        self.register_buffer("blur", torch.tensor(0.5))

    def prepare(self, real: Tensor) -> None:
        self.critic.whiten(real)

    def optimisers(self) -> dict[str, Adam]:
        critic = self._network_adam(self.critic)
        critic.rate *= CRITIC_PACE
        return {
            "generator": self._network_adam(self.generator),
            "encoder": self._network_adam(self.encoder),
            "critic": critic,
            "maps": self._map_adam(self.distance),
        }

    def train_step(self, turn: Turn) -> tuple[Tensor, ...]:
        real, draws = turn.real(), turn.draws
        views = self.critic.views(torch.cat([real, self._raw(len(real), self.shape.length, draws)]))
        views = views + self.blur * draws.normal(*views.shape)
        features = self.critic.features(views)
        increment = INCREMENT * (20 / self.shape.length) ** 0.75
        apart = self.distance.unchecked(*(increment * features.cumsum(1)).chunk(2))

        some = views[::SHARE].detach()
        both = torch.stack([some, some + NUDGE * draws.normal(*some.shape)])
        slope = self.critic.features(both).diff(dim=0).square().sum(-1).mean() / NUDGE**2

        frozen = {name: weight.detach() for name, weight in self.generator.named_parameters()}
        rebuilt = functional_call(self.generator, frozen, self.encoder(real[::SHARE]))
        recovery = mse_loss(rebuilt, real[::SHARE])

        total = apart - self.recipe.regularisation_weight * slope + recovery
        turn.descend(total, "generator", "encoder", ascend=("critic", "maps"))
        with torch.no_grad():
            self.blur.mul_(1 + BLUR_PACE * (apart - FAIR_LOSS).sign()).clamp_(LEAST_BLUR, 10)
            maps = self.distance.weight  # maps that could grow would undo the limit on the slope
            maps.mul_(0.5 * maps.square().mean((1, 2, 3, 4), keepdim=True).rsqrt())
        return apart, recovery, slope

    def generate(self, n: int, length: int, draws: Draws) -> Tensor:
        raw = self._raw(n, length, draws)
        return self._calibration(raw) if self.recipe.scaling == "auto" else raw

    def reconstruct(self, real: Tensor, draws: Draws) -> Tensor:
        return self.generator(self.encoder(real))

    def _raw(self, n: int, length: int, draws: Draws) -> Tensor:
        return self.generator(self.generator.noise(n, length, draws))

    @cached_property
    def _calibration(self) -> Calibration:
        """Fitted at the first sample, so only a model that has finished training may sample."""
        length = self.shape.length if self.shape.aligned else 2
        draws = Draws(self.critic.centre.device).seed(0)
        return Calibration(self._raw(max(PILOT_ROWS // length, 1024), length, draws))
