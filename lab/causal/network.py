"""The network that turns a row's past into the law of each of its cells and labels."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

COMPONENTS, POINTS = 4, 3  # logistics; and point masses at the last value, the atom and the partner
SUMMARIES = 4  # numbers that a cell passes to the later cells of its row
HEAD = 32  # hidden units for each channel
NEIGHBOURS = 16  # the earlier cells of its row that a cell sees, besides their linear effect
FEW_CHANNELS = 14  # with more, each channel leans more on the weights that all channels share
# A cell's law begins close to a Gaussian, with one rare and wide component.
_FIRST_LOGITS = (0.0, 0.0, 0.0, -2.0, -5.0, -5.0, -5.0)
_FIRST_LOCATIONS = (-0.9, 0.9, 0.0, 0.0)
_FIRST_LOG_SCALES = (-0.7, -0.7, -0.7, 0.2)
# Where even the size of errors is in doubt, tails are heavier. The mean size is just under 1.
_PLAIN = ((-1.19, -1.19, -1.19, -2.39), (-0.75, 0.75, 0.0, 0.0), (-0.73, -0.73, -0.73, 0.55))

Dropout = Callable[[Tensor], Tensor] | None


class Layer(nn.Module):
    """A matrix for each channel: one that all channels share, plus `freedom` times its own."""

    def __init__(
        self, channels: int, outputs: int, inputs: int, size: float, freedom: float
    ) -> None:
        super().__init__()
        self.freedom = freedom
        self.shared = nn.Parameter(torch.randn(outputs, inputs) * size / inputs**0.5)
        self.own = nn.Parameter(torch.zeros(channels, outputs, inputs))

    def forward(self) -> Tensor:
        return self.shared.add(self.own, alpha=self.freedom)


class Network(nn.Module):
    """A trunk that reads the whole past once for each row, and a small head for each channel.

    A head also reads its own channel's past, and summaries from the cells before it in the row.
    """

    plain: Tensor  # the logistics' log weights, locations and log scales in an unfamiliar row

    def __init__(self, channels: int, features: int, inputs: int, width: int) -> None:
        super().__init__()
        self.neighbours = max(1, min(channels - 1, NEIGHBOURS))
        self.freedom = freedom = min(1, FEW_CHANNELS / channels)
        self.trunk = nn.ModuleList(
            [nn.Linear(channels * features + inputs, width), nn.Linear(width, channels * HEAD)]
        )
        first = torch.tensor([*_FIRST_LOGITS, *_FIRST_LOCATIONS, *_FIRST_LOG_SCALES])
        self.heads = nn.ModuleList(
            [
                Layer(channels, HEAD, features, 0.7, freedom),
                Layer(channels, HEAD, self.neighbours * SUMMARIES, 0.5, freedom),
                Layer(channels, HEAD, HEAD, 0.5, freedom),
                Layer(channels, len(first), HEAD, 0.0, freedom),
            ]
        )
        self.register_buffer("plain", torch.tensor(_PLAIN)[..., None, None], persistent=False)
        self.offsets = nn.Parameter(first[:, None].repeat(channels, 1, 1))

    def weights(self) -> list[Tensor]:
        """The heads' matrices, which serve every row until the next update."""
        return [layer() for layer in self.heads]

    def read(
        self, weights: list[Tensor], features: Tensor, inputs: Tensor, dropout: Dropout = None
    ) -> Tensor:
        """(D, HEAD, n) from (features, D, n) and (inputs, n). `dropout` acts on the trunk."""
        hidden = _affine(self.trunk[0], torch.cat([features.flatten(0, 1), inputs]))
        hidden = silu(hidden) * (0.4 * self.freedom)
        hidden = _affine(self.trunk[1], dropout(hidden) if dropout else hidden)
        return hidden.unflatten(0, (-1, HEAD)).baddbmm(weights[0], features.transpose(0, 1))

    def padded(self, summaries: Tensor) -> Tensor:
        """(D, SUMMARIES, n) summaries, after the blanks that stand before a row's first cell."""
        return pad(summaries, (0, 0, 0, 0, self.neighbours, 0))

    def outputs(
        self, weights: list[Tensor], past: Tensor, summaries: Tensor, cells: slice
    ) -> Tensor:
        """(outputs, cells, n) for these cells, from what `read` and `padded` give."""
        before = (
            summaries.flatten(0, 1).unfold(0, self.neighbours * SUMMARIES, SUMMARIES)[:-1][cells].mT
        )
        hidden = silu(past[cells].baddbmm(weights[1][cells], before))
        hidden = hidden + silu(weights[2][cells].bmm(hidden))
        return self.offsets[cells].baddbmm(weights[3][cells], hidden).transpose(0, 1)


class Labeller(nn.Module):
    """The log odds of each label's levels, given the past and the labels before it in the row."""

    def __init__(self, levels: Sequence[int], features: int, context: int) -> None:
        super().__init__()
        self.levels, self.context = levels, context
        sizes = [context + sum(levels[:index]) + sum(levels) for index in range(len(levels))]
        self.hidden = nn.ModuleList(nn.Linear(features + size, 2 * HEAD) for size in sizes)
        self.last = nn.ModuleList(nn.Linear(2 * HEAD, count) for count in levels)
        # The log frequencies of each label's transitions, counted before training.
        for index, count in enumerate(levels):
            self.register_buffer(f"transitions{index}", torch.zeros(count, 1 + count))

    def count(self, inputs: Tensor) -> None:
        """Count each label's transitions in real rows. Column 0 is for a row with none before."""
        flags = inputs[self.context :].split([*self.levels, *self.levels])
        for index, (now, before) in enumerate(zip(flags, flags[len(self.levels) :], strict=False)):
            shares = (now.sum(1, keepdim=True) + 0.5) / (now.sum() + 0.5 * len(now))
            counts = torch.cat([now.sum(1, keepdim=True), now @ before.T], dim=1) + shares
            self.get_buffer(f"transitions{index}").copy_((counts / counts.sum(0)).log())

    def forward(self, index: int, features: Tensor, inputs: Tensor) -> Tensor:
        """(levels, n) log probabilities. The row's labels from number `index` on are not read."""
        earlier, total = self.context + sum(self.levels[:index]), sum(self.levels)
        seen = torch.cat([features, inputs[:earlier], inputs[-total:]])
        before = inputs[earlier + total :][: self.levels[index]]
        previous = torch.cat([1 - before.sum(0, keepdim=True), before])
        counted = self.get_buffer(f"transitions{index}") @ previous
        learnt = _affine(self.last[index], silu(_affine(self.hidden[index], seen)))
        return (counted + 0.5 * learnt).log_softmax(0)


def squashed(x: Tensor) -> Tensor:
    """About x near 0, and its root far out, so that rare large values do not drown the rest."""
    return x * (1 + x.square() / 4).rsqrt().sqrt()


def _affine(layer: nn.Module, columns: Tensor) -> Tensor:
    return torch.addmm(layer.get_parameter("bias")[:, None], layer.get_parameter("weight"), columns)
