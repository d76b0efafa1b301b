"""COT-GAN (Xu, Wenliang, Munn and Acciaio, 2020): entropic transport under a learnt causal cost.

cost(x, y) = |x - y|^2 + mean over t of h_t(y) . (M_(t+1)(x) - M_t(x))
loss       = W(x, y) + W(x', y') - W(x, x') - W(y, y')

The critics h and M ascend the loss, less a penalty that keeps M a martingale on real data.
Both are bounded: otherwise they raise the loss by growing, and drown the first term of the cost.
"""

import torch
from torch import Tensor, nn

from lab.adam import Adam
from lab.gans.objectives.base import Shape, Step
from lab.gans.objectives.recurrent import CRITIC_SETTINGS, LSTM_SETTINGS, Recurrent, RecurrentGAN
from lab.gans.recipe import Recipe

SINKHORN_ITERATIONS = 10
MARTINGALE_WEIGHT = 10.0


def transport_cost(cost: Tensor) -> Tensor:
    """sum(plan * cost) for the entropic plan at epsilon 1 between uniform weights: (..., n, n)."""
    columns = torch.zeros_like(cost[..., :1, :])
    for _ in range(SINKHORN_ITERATIONS):
        rows = -(columns - cost).logsumexp(-1, keepdim=True)
        columns = -(rows - cost).logsumexp(-2, keepdim=True)
    return ((rows + columns - cost).exp() * cost).sum((-2, -1)) / cost.shape[-1]


class COTGAN(RecurrentGAN):
    title = "COT-GAN"
    losses = ("generator", "martingale")
    defaults = Recipe(objective="cotgan", critic_steps=1)
    settings = LSTM_SETTINGS | CRITIC_SETTINGS
    capturable = True

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__(recipe, shape)
        self.h, self.m = (
            nn.Sequential(Recurrent(shape.channels, recipe.width, recipe.width), nn.Sigmoid())
            for _ in range(2)
        )

    def optimisers(self) -> dict[str, Adam]:
        return {
            "generator": self.adam(self.generator.parameters()),
            "critics": self.adam([*self.h.parameters(), *self.m.parameters()]),
        }

    def train_step(self, step: Step) -> tuple[Tensor, ...]:
        for _ in range(self.recipe.critic_steps):
            with torch.no_grad():
                fake = self.fake(step, 2)
            loss, penalty = self._losses(step.real(), step.real(), *fake.chunk(2))
            step.descend(MARTINGALE_WEIGHT * penalty - loss, "critics")
        loss, _ = self._losses(step.real(), step.real(), *self.fake(step, 2).chunk(2))
        step.descend(loss, "generator")
        return loss, penalty

    def _losses(self, x: Tensor, x2: Tensor, y: Tensor, y2: Tensor) -> tuple[Tensor, Tensor]:
        # Real and generated batches go through apart: the generator's update skips the real ones.
        m_x, m_x2 = self.m(torch.cat([x, x2])).chunk(2)
        h_y, h_y2 = self.h(torch.cat([y, y2])).chunk(2)
        left, right = (torch.stack(side).flatten(2) for side in ([x, x2, x, y], [y, y2, x2, y2]))
        moves = torch.stack([m_x, m_x2, m_x, self.m(y)]).diff(dim=2)
        tests = torch.stack([h_y, h_y2, self.h(x2), h_y2])[:, :, :-1]
        squares = left.square().sum(2)[:, :, None] + right.square().sum(2)[:, None]
        causal = moves.flatten(2) @ tests.flatten(2).mT / moves.shape[2]
        w = transport_cost(squares - 2 * left @ right.mT + causal)
        drift = m_x.diff(dim=1).mean(0) / (m_x.std((0, 1)) + 1e-6)
        return w[0] + w[1] - w[2] - w[3], drift.abs().sum(1).mean()
