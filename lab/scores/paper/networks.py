"""The two scores that train a small recurrent network. Inputs are windows (B, T, d)."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

BATCH = 128
_READ_BATCH = 512


class _Reader(nn.Module):
    """Two recurrent layers, and a linear map of their last state."""

    def __init__(self, cell: type[nn.GRU | nn.LSTM], channels: int, width: int, out: int) -> None:
        super().__init__()
        self.width = width
        # Built without storage, so that torch's own initialisation draws no global random number.
        self.recurrent = cell(channels, width, num_layers=2, batch_first=True, device="meta")
        self.head = nn.Linear(width, out, device="meta")

    def initialise(self, generator: torch.Generator) -> None:
        for weights in self.to_empty(device="cpu").parameters():
            nn.init.uniform_(weights, -(self.width**-0.5), self.width**-0.5, generator)

    def forward(self, windows: Tensor) -> Tensor:
        if isinstance(self.recurrent, nn.GRU) and windows.is_cpu:
            return self.head(last_state(self.recurrent, windows))
        return self.head(self.recurrent(windows)[0][:, -1])

    @torch.no_grad()
    def read(self, windows: Tensor) -> Tensor:
        return torch.cat([self(batch) for batch in windows.split(_READ_BATCH)])


def discriminative_score(
    real: Tensor, synthetic: Tensor, epochs: int, generator: torch.Generator
) -> Tensor:
    """|accuracy - 1/2| of a GRU of width 16 on the last fifth of each sample, at its best epoch.

    The samples are of one size and in random order.
    """
    windows = torch.stack([real, synthetic], dim=1).flatten(0, 1)
    labels = torch.arange(len(windows), device=real.device) % 2
    cut = 2 * (len(real) * 4 // 5)
    network = _Reader(nn.GRU, real.shape[2], 16, 2)
    training = _train(network, windows[:cut], labels[:cut], functional.cross_entropy, generator)
    accuracies = [
        (network.read(windows[cut:]).argmax(1) == labels[cut:]).float().mean()
        for _ in zip(range(epochs), training, strict=False)
    ]
    return (torch.stack(accuracies).max() - 0.5).abs()


def predictive_score(
    real: Tensor, synthetic: Tensor, epochs: int, generator: torch.Generator
) -> Tensor:
    """Mean absolute error on the last tenth of the real windows, at the best epoch.

    The forecaster is an LSTM of width 32, trained on the synthetic windows alone.
    """
    horizon = max(1, real.shape[1] // 10)
    network = _Reader(nn.LSTM, real.shape[2], 32, horizon * real.shape[2])
    past, future = synthetic[:, :-horizon].contiguous(), synthetic[:, -horizon:].flatten(1)
    training = _train(network, past, future, functional.l1_loss, generator)
    errors = [
        functional.l1_loss(network.read(real[:, :-horizon]), real[:, -horizon:].flatten(1))
        for _ in zip(range(epochs), training, strict=False)
    ]
    return torch.stack(errors).min()


def _train(
    network: _Reader,
    inputs: Tensor,
    targets: Tensor,
    loss: Callable[[Tensor, Tensor], Tensor],
    generator: torch.Generator,
) -> Iterator[None]:
    """Train with Adam, pausing after each epoch. As the authors do, it shuffles only once."""
    network.initialise(generator)
    optimiser = torch.optim.Adam(network.to(inputs.device).parameters(), lr=1e-3, fused=True)
    order = torch.randperm(len(inputs), generator=generator).to(inputs.device)
    batches = list(zip(inputs[order].split(BATCH), targets[order].split(BATCH), strict=True))
    while True:
        with torch.enable_grad():
            for batch, target in batches:
                optimiser.zero_grad()
                loss(network(batch), target).backward()
                optimiser.step()
        yield


def last_state(gru: nn.GRU, windows: Tensor) -> Tensor:
    """`gru(windows)[0][:, -1]`, with the gradient written out for the CPU.

    There torch records a dozen small operations for each step and layer, whose overhead is half
    of the classifier's cost. Sequences are (T, features, B), so that gates are contiguous.
    """
    sequence = windows.permute(1, 2, 0).contiguous()
    for weights in gru.all_weights:
        sequence = _GruLayer.apply(sequence, *weights)
    return sequence[-1].T


class _GruLayer(torch.autograd.Function):
    """With a = W x + b and c = U h + e, each split in three:

    r = sigmoid(a_r + c_r),  z = sigmoid(a_z + c_z),  n = tanh(a_n + r c_n),  h' = n + z (h - n).
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, u: Tensor, b: Tensor, e: Tensor) -> Tensor:
        steps, width = len(x), u.shape[1]
        # Rows 0-3 begin as (a_n, a_r + e_r, a_z + e_z, e_n), and end as (n, r, z, c_n).
        weights = torch.cat([w.roll(width, 0), w.new_zeros(width, w.shape[1])])
        biases = torch.cat([b[-width:], (b + e)[:-width], e[-width:]])
        gates = torch.baddbmm(biases[:, None], weights.expand(steps, -1, -1), x)
        n, r, z, c_n = gates.chunk(4, dim=1)
        states = x.new_zeros(steps + 1, width, x.shape[2])
        h = states[0]
        parts = (gates[:, width:], gates[:, width:-width], n, r, z, c_n, states[1:])
        for c_t, rz_t, n_t, r_t, z_t, c_n_t, out in zip(*parts, strict=True):
            c_t.addmm_(u, h)
            rz_t.sigmoid_()
            h = torch.lerp(n_t.addcmul_(r_t, c_n_t).tanh_(), h, z_t, out=out)
        ctx.save_for_backward(x, w, u, gates, states)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, w, u, gates, states = ctx.saved_tensors
        steps, width, batch = gradient.shape
        n, r, z, c_n = gates.chunk(4, dim=1)
        # The derivatives of h' by (a_n, c_r, c_z, c_n). The loop multiplies in the loss's by h'.
        slopes = x.new_empty(steps, 4, width, batch)
        by_n, by_r, by_z, by_c_n = slopes.unbind(1)
        torch.mul(1 - z, 1 - n * n, out=by_n)
        torch.mul(by_n, r, out=by_c_n)
        torch.mul(by_c_n, c_n * (1 - r), out=by_r)
        torch.mul(states[1:] - n, 1 - z, out=by_z)
        by_a, by_c = slopes[:, :3].flatten(1, 2), slopes[:, 1:].flatten(1, 2)

        total, u_t = gradient.clone(memory_format=torch.contiguous_format).unbind(), u.T
        for t, slope, by_c_t, z_t in reversed(
            list(zip(range(steps), slopes, by_c, z, strict=True))
        ):
            slope.mul_(total[t])
            if t:
                total[t - 1].addcmul_(total[t], z_t).addmm_(u_t, by_c_t)

        sums = slopes.sum(0).sum(-1).flatten()
        return (
            w.roll(width, 0).T.expand(steps, -1, -1) @ by_a if ctx.needs_input_grad[0] else None,
            (by_a @ x.mT).sum(0).roll(-width, 0),
            (by_c @ states[:-1].mT).sum(0),
            sums[:-width].roll(-width),
            sums[width:],
        )
