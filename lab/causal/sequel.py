"""The usual course of short series, past the last row that any of them had.

In a panel such as states by years, the course holds all that the series went through together:
their growth, and each year's common shock. Neither stops where the table does. So the course's own
change is forecast, and what that could not foresee widens later rows.

The candidates are no change, and running means of the past changes. Each is weighed by how well it
has lately foretold the course several rows ahead, since the next row alone favours the latest
change, even in a wave that is about to turn.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

DAMPING = 0.9  # of a level's slope, in each row
_GAINS = (1e-3, 0.3)  # of the running means; the first is all but a plain mean
_AHEAD = 5  # knots
_RECENT = 0.1  # the gain of the running mean of errors
_SHARPNESS = 4  # a weight is the error to minus this power


class Sequel(nn.Module):
    """After `last_step`, a walk's mean change takes a `jump`, and a level goes on at a `slope`.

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
        if knots.shape[1] < 4:  # there is no course, or too little of one to try a forecast on
            return
        apart = (length - 1) / (knots.shape[1] - 1)
        changes = np.where(walks[:, None], knots[:, 1:], np.diff(knots) / apart)
        change, size = np.transpose([_next_change(pd.Series(own)) for own in changes])
        self.last_step.fill_(length - 1)
        self.jump[:, 0] = torch.from_numpy((change - knots[:, -1]) * walks)
        self.slope[:, 0] = torch.from_numpy(change * ~walks)
        self.size[:, 0] = torch.from_numpy(size * np.sqrt(apart))


def _next_change(changes: pd.Series) -> tuple[float, float]:
    """The forecast of the changes that follow these, and the size of its error in one of them."""
    forecasts = pd.concat([0 * changes, *(changes.ewm(alpha=g).mean() for g in _GAINS)], axis=1)

    def errors(ahead: int) -> np.ndarray:
        misses = forecasts.shift(ahead).sub(changes.rolling(ahead).mean(), axis=0)
        return misses.abs().ewm(alpha=_RECENT).mean().to_numpy(float)[-1] + 1e-9

    weights = errors(min(_AHEAD, len(changes) // 3)) ** -_SHARPNESS
    weights /= weights.sum()
    return weights @ forecasts.to_numpy()[-1], weights @ errors(1)
