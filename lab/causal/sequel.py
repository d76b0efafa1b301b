"""The usual course of short series, past the last row that any of them had.

In a panel such as states by years, the course holds all that the series went through together:
their growth, and each year's common shock. Neither stops where the table does. So the course's own
steps are forecast by exponential smoothing, and what that could not foresee widens later rows.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

DAMPING = 0.9  # of a level's slope, in each row
_GAINS = (1e-3, 0.3, 1.0)  # from the mean of all steps to the last one alone


class Sequel(nn.Module):
    """After `last_step`, a walk's mean step takes a `jump`, and a level goes on at a `slope`.

    `size` is the mean size of the shocks that all series share. Each is (D, 1).
    """

    last_step: Tensor
    jump: Tensor
    slope: Tensor
    size: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("last_step", torch.zeros(1, 1))
        for name in ("jump", "slope", "size"):
            self.register_buffer(name, torch.zeros(channels, 1))

    def forward(self, steps: Tensor) -> tuple[Tensor, Tensor]:
        """The (D, n) change of the course and size of shared shocks, at these (1, n) `steps`."""
        rows = (steps - self.last_step).clamp(min=0)
        damped = (1 - (rows * np.log(DAMPING).item()).exp()) * (DAMPING / (1 - DAMPING))
        is_past = rows.clamp(max=1)
        return self.jump * is_past + self.slope * damped, self.size * is_past

    def fit(self, knots: np.ndarray, length: int, walks: np.ndarray) -> None:
        """From the course at (D, K) evenly spaced `knots`, over series of this `length`."""
        if knots.shape[1] < 4:
            return
        apart = (length - 1) / (knots.shape[1] - 1)
        steps = pd.DataFrame(np.where(walks[:, None], knots[:, 1:], np.diff(knots) / apart).T)
        means = np.array([steps.ewm(alpha=gain).mean() for gain in _GAINS])
        errors = np.abs(steps.to_numpy()[1:] - means[:, :-1]).mean(axis=1)
        step = means[errors.argmin(axis=0), -1, np.arange(len(knots))]
        self.last_step.fill_(length - 1)
        self.jump[:, 0] = torch.from_numpy((step - knots[:, -1]) * walks)
        self.slope[:, 0] = torch.from_numpy(step * ~walks)
        self.size[:, 0] = torch.from_numpy(errors.min(axis=0) * np.sqrt(apart))
