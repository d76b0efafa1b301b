"""The effects and gates of `lab.tables.space.drivers`, for the generator's (columns, n) tensors."""

import torch
from torch import Tensor, nn

from lab.tables.space.drivers import Drivers
from lab.tables.space.warp import CELL


class Effects(nn.Module):
    """`followers` are the channels that the earlier channels of their row move or hold."""

    columns: Tensor
    knots: Tensor
    weights: Tensor
    offsets: Tensor
    switches: Tensor
    levels: Tensor
    gates: Tensor

    def __init__(self, drivers: Drivers, channels: int, labels: int) -> None:
        super().__init__()
        terms, gates = drivers.terms, drivers.gates
        self.exist = bool(terms or gates)
        for name, tensor in {
            "columns": torch.tensor([column for column, _ in terms], dtype=torch.int64),
            "knots": torch.tensor([knot for _, knot in terms])[:, None],
            "weights": torch.tensor(drivers.weights).view(channels, len(terms)),
            "offsets": torch.tensor(drivers.offsets or [0.0] * channels)[:, None],
            "switches": torch.tensor([gate.column for gate in gates], dtype=torch.int64),
            "levels": torch.tensor([gate.level for gate in gates])[:, None],
            "gates": torch.eye(channels)[:, [gate.channel for gate in gates]],
        }.items():
            self.register_buffer(name, tensor, persistent=False)
        follows = self.weights[:, self.columns >= labels].any(1) | self.gates.any(1)
        self.followers = set(follows.nonzero()[:, 0].tolist())

    def forward(self, labels: Tensor, row: Tensor) -> Tensor:
        """The (D, n) effects of a row and its one-hot labels."""
        terms = torch.cat([labels, row])[self.columns].maximum(self.knots)
        return torch.addmm(self.offsets, self.weights, terms)

    def held(self, labels: Tensor, row: Tensor) -> Tensor:
        """(D, n) flags of the cells that a gate holds at their atom."""
        is_set = (torch.cat([labels, row])[self.switches] - self.levels).abs() < CELL
        return self.gates @ is_set.to(row.dtype) > 0
