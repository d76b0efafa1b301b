"""The paper's recurrent networks, which its baselines share. Paths are (B, T, channels)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from lab.draws import Draws
from lab.gans.objectives.base import COMMON_SETTINGS, Objective, Shape, Step
from lab.gans.recipe import Recipe

LAYERS = 2
LONGEST_SEQUENCE = 65_535  # cuDNN's LSTM refuses more steps in one call

LSTM_SETTINGS = COMMON_SETTINGS | {
    "noise_channels": "of the Brownian motion that drives the generator",
    "noise_scale": "the size of that motion's steps",
    "squash": "whether a tanh comes before the generator's last layer",
    "first_state": 'from "fresh" noise, as in the authors\' code, or "tied" to the noise path, '
    "so that a sample is a function of that path, which can be undone",
}
CRITIC_SETTINGS = {"critic_steps": "the critic's updates for each of the generator's"}


class RecurrentGAN(Objective):
    """A model whose generator is the paper's. A subclass adds the critic and the losses."""

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__(recipe, shape)
        self.generator = RecurrentGenerator(recipe, shape.channels)

    def generate(self, n: int, length: int, draws: Draws) -> Tensor:
        return self.generator.sample(n, length, draws)

    def fake(self, step: Step, batches: int = 1) -> Tensor:
        """Generated windows, as many as in so many of `step.real()`."""
        return self.generate(batches * self.recipe.batch, self.shape.length, step.draws)


def lstm_states(lstm: nn.LSTM, paths: Tensor, state: tuple[Tensor, Tensor] | None = None) -> Tensor:
    """`lstm(paths, state)[0]` for paths of any length: (B, T, d) to (B, T, width)."""
    stretches = []
    for stretch in paths.split(LONGEST_SEQUENCE, dim=1):
        states, state = lstm(stretch, state)
        stretches.append(states)
    return torch.cat(stretches, dim=1)


class Recurrent(nn.Module):
    """Linear, leaky ReLU, a two-layer LSTM, tanh, linear: a path to a path, causally."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.lstm = nn.LSTM(width, width, LAYERS, batch_first=True)
        self.last = nn.Linear(width, outputs)
        self.apply(_initialise)

    def forward(self, paths: Tensor) -> Tensor:
        return self.last(lstm_states(self.lstm, leaky_relu(self.first(paths))).tanh())


class RecurrentGenerator(nn.Module):
    """An LSTM driven by Brownian motion, whose first state comes from noise too."""

    def __init__(self, recipe: Recipe, outputs: int) -> None:
        super().__init__()
        self.inputs, self.scale = recipe.noise_channels, recipe.noise_scale
        self.tied = recipe.first_state == "tied"
        self.hidden, self.cell = (_FirstState(self.inputs, recipe.width) for _ in range(2))
        self.lstm = nn.LSTM(self.inputs, recipe.width, LAYERS, batch_first=True)
        self.squash = nn.Tanh() if recipe.squash else nn.Identity()
        self.last = nn.Linear(recipe.width, outputs, bias=False)
        self.apply(_initialise)

    def noise(self, n: int, length: int, draws: Draws) -> Tensor:
        return self.scale * draws.normal(n, length, self.inputs).cumsum(1)

    def start(self, noise: Tensor, draws: Draws) -> Tensor:
        """The (B, inputs) noise that sets the first state."""
        return noise[:, 0] if self.tied else self.scale * draws.normal(len(noise), self.inputs)

    def forward(self, noise: Tensor, draws: Draws) -> Tensor:
        return self.run(noise, self.start(noise, draws))

    def run(self, noise: Tensor, start: Tensor) -> Tensor:
        states = lstm_states(self.lstm, noise, (self.hidden(start), self.cell(start)))
        return self.last(self.squash(states))

    def sample(self, n: int, length: int, draws: Draws) -> Tensor:
        return self(self.noise(n, length, draws), draws)


class _FirstState(nn.Module):
    """A small residual network from (B, inputs) to an LSTM state (layers, B, width)."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.first, self.middle = nn.Linear(inputs, width), nn.Linear(width, width)
        self.last = nn.Linear(width, LAYERS * width)

    def forward(self, noise: Tensor) -> Tensor:
        hidden = leaky_relu(self.first(noise))
        hidden = (hidden + leaky_relu(self.middle(hidden))).tanh()
        return torch.stack(self.last(hidden).tanh().chunk(LAYERS, dim=1))


def _initialise(layer: nn.Module) -> None:
    if isinstance(layer, nn.Linear):
        nn.init.xavier_uniform_(layer.weight, gain=nn.init.calculate_gain("relu"))
    for name, weight in layer.named_parameters(recurse=False):
        if name.startswith("weight_ih"):
            nn.init.kaiming_normal_(weight)
        elif name.startswith("weight_hh"):
            nn.init.orthogonal_(weight)
        elif name == "bias":
            nn.init.zeros_(weight)
