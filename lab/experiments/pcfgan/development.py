"""Small worked examples of the development."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lab.paths import EPCFD, develop

# Moving along x turns a ball about the y axis, and moving along y turns it about the x axis.
ROLLING = np.array(
    [[[[0, 0, 1], [0, 0, 0], [-1, 0, 0]], [[0, 0, 0], [0, 0, 1], [0, -1, 0]]]], float
)


def figure_of_eight(twist: float, points: int = 120) -> np.ndarray:
    """A closed (points, 2) path: a circle at `twist` 0, and a figure of eight at 1."""
    angle = np.linspace(0, 2 * np.pi, points)
    return 0.6 * np.column_stack(
        [1 - np.cos(angle), (1 - twist) * np.sin(angle) + twist * np.sin(2 * angle) / 2]
    )


def rolled(path: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """(T, 3): the north pole under the development of each beginning of a (T, 2) path."""
    steps = np.arange(len(path))
    beginnings = path[np.minimum(steps, steps[:, None])]  # padded with their last point
    return develop(beginnings, scale * ROLLING)[:, 0, :, 2].real


def random_walks(n: int, length: int, channels: int, generator: torch.Generator) -> Tensor:
    return 0.1 * torch.randn(n, length, channels, generator=generator).cumsum(1)


def leader_and_follower(n: int, generator: torch.Generator) -> Tensor:
    """(n, 20, 2) walks whose second channel partly repeats the first one's step, one step late."""
    steps = random_walks(n, 22, 2, generator).diff(dim=1)
    follower = 0.5 * steps[:, :-1, 0] + 0.75**0.5 * steps[:, 1:, 1]
    return torch.stack([steps[:, 1:, 0], follower], dim=2).cumsum(1)


def ascend_maps(distance: EPCFD, steps: int, generator: torch.Generator) -> pd.DataFrame:
    """Train the maps to tell which channel leads, on fresh samples at each step."""
    optimiser = torch.optim.Adam(distance.parameters(), 0.05, maximize=True)
    rows = []
    for _ in range(steps):
        first, twin, other = leader_and_follower(384, generator).to(distance.weight.device).chunk(3)
        apart = distance(first, other.flip(2))
        with torch.no_grad():
            rows.append((apart.item(), distance(first, twin).item()))
        optimiser.zero_grad()
        apart.backward()
        optimiser.step()
    index = pd.RangeIndex(1, steps + 1, name="step")
    return pd.DataFrame(rows, index, ["different laws", "the same law"])
