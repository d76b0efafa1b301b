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
        for name in ("last_step", "jump", "slope", "size"):
            self.register_buffer(name, torch.zeros(channels, 1))

    def forward(self, steps: Tensor) -> tuple[Tensor, Tensor]:
        """The (D, n) change of the course and size of shared shocks, at these (1, n) `steps`."""
        rows = (steps - self.last_step).clamp(min=0)
        damped = (1 - (rows * np.log(DAMPING).item()).exp()) * (DAMPING / (1 - DAMPING))
        is_past = rows.clamp(max=1)
        return self.jump * is_past + self.slope * damped, self.size * is_past

    def fit(self, knots: np.ndarray, length: int, walks: np.ndarray) -> None:
        """From the course at (D, K) evenly spaced `knots`, over series of this `length`.

        A channel's knots are NaN before its first row and after its last.
        """
        for channel, is_walk in enumerate(walks):
            own = pd.Series(knots[channel], dtype=float).dropna()
            if len(own) < 4:  # there is no course, or too little of one to try a forecast on
                continue
            apart = (length - 1) / (knots.shape[1] - 1)
            changes = own if is_walk else own.diff() / apart
            change, size = _next_change(changes[changes.index > 0].dropna())
            self.last_step[channel] = own.index[-1] * apart
            self.jump[channel] = (change - own.iloc[-1]) * is_walk
            self.slope[channel] = change * (not is_walk)
            self.size[channel] = size * np.sqrt(apart)


def bridge(weights: Tensor, is_seen: np.ndarray) -> np.ndarray:
    """Mend, in place, the knots that a regression had too few rows for, by (K, D) `is_seen`.

    The knots follow the intercept in the (D, 1 + terms) `weights`. They become straight across a
    gap, and level after the last seen one. Returns them as (D, K), with NaN beyond the seen ones.
    """
    knots = weights[:, 1 : 1 + len(is_seen)].numpy()
    inner = pd.DataFrame(knots.T).where(is_seen).interpolate(limit_area="inside")
    knots[:] = inner.ffill().fillna(pd.DataFrame(knots.T)).to_numpy().T
    return inner.to_numpy().T


def _next_change(changes: pd.Series) -> tuple[float, float]:
    """The forecast of the changes that follow these, and the size of its error in one of them."""
    forecasts = pd.concat([0 * changes, *(changes.ewm(alpha=g).mean() for g in _GAINS)], axis=1)

    def errors(ahead: int) -> np.ndarray:
        misses = forecasts.shift(ahead).sub(changes.rolling(ahead).mean(), axis=0)
        return misses.abs().ewm(alpha=_RECENT).mean().to_numpy(float)[-1] + 1e-9

    weights = errors(min(_AHEAD, len(changes) // 3)) ** -_SHARPNESS
    weights /= weights.sum()
    return weights @ forecasts.to_numpy()[-1], weights @ errors(1)
