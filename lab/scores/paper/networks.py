"""The two scores that train a small recurrent network. Inputs are windows (B, T, d)."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from lab.gans.lstm import lstm_states
from lab.scores.paper.gru import last_state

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
        if isinstance(self.recurrent, nn.LSTM):
            return self.head(lstm_states(self.recurrent, windows)[:, -1])
        if windows.is_cpu:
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
