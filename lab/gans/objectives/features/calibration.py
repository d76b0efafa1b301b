"""In the default model space every channel is standard normal, so a sample's should be too.

Averaging a generator's weights narrows its output by a few percent. A rising map of each channel
takes that out, and leaves the ranks alone, which hold all that the model has learnt.
"""

import torch
from torch import Tensor

REACH, KNOTS = 3.0, 13


class Calibration:
    """Sends the quantiles of a (B, T, d) pilot sample to the normal's, with linear tails."""

    def __init__(self, pilot: Tensor) -> None:
        scores = torch.linspace(-REACH, REACH, KNOTS)
        ordered = pilot.flatten(0, 1).T.cpu().sort().values
        ranks = (torch.special.ndtr(scores) * (ordered.shape[1] - 1)).long()
        self.knots = ordered[:, ranks].to(pilot.device)

    def __call__(self, paths: Tensor) -> Tensor:
        values = paths.flatten(0, 1).T.contiguous()
        above = torch.searchsorted(self.knots, values).clamp(1, KNOTS - 1)
        low, high = self.knots.gather(1, above - 1), self.knots.gather(1, above)
        position = above - 1 + (values - low) / (high - low).clamp(min=1e-6)
        return (REACH * (2 * position / (KNOTS - 1) - 1)).T.reshape(paths.shape)
