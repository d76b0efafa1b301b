"""Adam, with the paper's clipping and decay, and with all of its state in tensors.

State in buffers is saved, restored and moved with the networks, and a step that reads nothing back
from the device can be captured in a CUDA graph.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

CLIP = 10.0
DECAY_EVERY = 500


class Adam(nn.Module):
    """With `carry`, each gradient is added to the last clipped one: a very heavy momentum.

    The rate rises from zero over the first `warm_up` updates.
    """

    mean: Tensor
    square: Tensor
    carried: Tensor
    count: Tensor

    def __init__(
        self,
        weights: Iterable[Tensor],
        rate: float,
        betas: tuple[float, float],
        *,
        decay: float = 1.0,
        clip: float | None = CLIP,
        carry: bool = False,
        warm_up: int = 0,
    ) -> None:
        super().__init__()
        self.weights: list[Tensor] = list(weights)
        self.rate, self.betas, self.decay, self.clip, self.carry = rate, betas, decay, clip, carry
        self.weight_decay, self.warm_up = 0.0, warm_up
        self.sizes = [weight.numel() for weight in self.weights]
        self.register_buffer("mean", torch.zeros(sum(self.sizes)))
        self.register_buffer("square", torch.zeros(sum(self.sizes)))
        self.register_buffer("carried", torch.zeros(sum(self.sizes) if carry else 0))
        self.register_buffer("count", torch.zeros(()))

    @torch.no_grad()
    def defer(self, gradients: Sequence[Tensor]) -> None:
        """Add `gradients` to what is carried into the next update."""
        self.carried += _flat(gradients)

    @torch.no_grad()
    def descend(self, gradients: Sequence[Tensor], step: Tensor) -> None:
        """Move the weights against `gradients`, at the rate for the training step `step`."""
        gradient = _flat(gradients)
        if self.carry:
            gradient = self.carried.add_(gradient)
        if self.clip:
            gradient *= (self.clip / (gradient.norm() + 1e-6)).clamp(max=1)
        first, second = self.betas
        self.count += 1
        self.mean.lerp_(gradient, 1 - first)
        self.square.lerp_(gradient.square(), 1 - second)
        rate = self.rate * self.decay ** (step / DECAY_EVERY).floor() / (1 - first**self.count)
        if self.warm_up:
            rate = rate * (self.count / self.warm_up).clamp(max=1)
        change = rate * self.mean / ((self.square / (1 - second**self.count)).sqrt() + 1e-8)
        if self.weight_decay:
            torch._foreach_mul_(self.weights, 1 - self.rate * self.weight_decay)
        parts = zip(change.split(self.sizes), self.weights, strict=True)
        torch._foreach_sub_(self.weights, [part.view_as(weight) for part, weight in parts])


def _flat(parts: Sequence[Tensor]) -> Tensor:
    return torch.cat([part.reshape(-1) for part in parts])
