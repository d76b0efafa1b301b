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


def random_walks(
    n: int, length: int, channels: int, generator: torch.Generator, momentum: float = 0.0
) -> Tensor:
    """(n, length, channels) walks. With `momentum`, each step shares some noise with the last."""
    noise = torch.randn(n, length + 1, channels, generator=generator)
    return (noise[:, 1:] + momentum * noise[:, :-1]).cumsum(1) * 0.1 / (1 + momentum)


def ascend_maps(distance: EPCFD, steps: int, generator: torch.Generator) -> pd.DataFrame:
    """Train the maps to tell walks with momentum from plain ones, on fresh samples each step."""
    optimiser = torch.optim.Adam(distance.parameters(), 0.1, maximize=True)
    rows = []
    for _ in range(steps):
        plain, twin, other = (
            random_walks(128, 20, distance.channels, generator, momentum).to(distance.weight.device)
            for momentum in (0, 0, 1)
        )
        apart = distance(plain, other)
        with torch.no_grad():
            rows.append((apart.item(), distance(plain, twin).item()))
        optimiser.zero_grad()
        apart.backward()
        optimiser.step()
    return pd.DataFrame(
        rows, pd.RangeIndex(1, steps + 1, name="step"), ["different laws", "the same law"]
    )
