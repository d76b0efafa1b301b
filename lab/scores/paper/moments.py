"""Gaps in correlations and in marginals (the paper's Table 4). Inputs are windows (B, T, d)."""

import torch
from torch import Tensor

BINS = 80


def lagged_correlations(windows: Tensor, lag: int) -> Tensor:
    """C[i, j] = the correlation of channel i at t + lag with channel j at t: (d, d).

    Means and variances are pooled over windows and time. A constant channel gives zeros.
    """
    shifted = windows - windows[0, 0]  # makes a constant channel exactly zero
    centred = shifted - shifted.mean((0, 1))
    spread = centred.square().mean((0, 1)).sqrt()
    standard = centred / spread.where(spread > 0, 1)
    late = standard[:, lag:].flatten(0, 1)
    early = standard[:, : windows.shape[1] - lag].flatten(0, 1)
    return late.T @ early / len(late)


def autocorrelation_gap(real: Tensor, synthetic: Tensor, lag: int) -> Tensor:
    """The sum over channels i of |C_real[i, i] - C_synthetic[i, i]|."""
    return _gaps(real, synthetic, lag).diagonal().sum()


def cross_correlation_gap(real: Tensor, synthetic: Tensor, lag: int) -> Tensor:
    """The sum over channels i >= j of |C_real[i, j] - C_synthetic[i, j]|."""
    return _gaps(real, synthetic, lag).tril().sum()


def marginal_gap(real: Tensor, synthetic: Tensor) -> Tensor:
    """The mean over steps, channels and 80 bins of |real density - synthetic density|.

    The bins span the real values of each step and channel, so the score is in 1 / units. Where
    all real values are equal there is no density; such a step and channel is left out.
    """
    low, high = real.flatten(1).aminmax(dim=0)
    varies = high > low
    low, high = low[varies], high[varies]

    def shares(windows: Tensor) -> Tensor:
        values = windows.flatten(1)[:, varies]
        bins = ((values - low) / (high - low) * BINS).clamp(0, BINS - 1).long()
        inside = ((low <= values) & (values <= high)).to(values.dtype)
        return values.new_zeros(BINS, len(low)).scatter_add_(0, bins, inside) / len(values)

    gaps = (shares(real) - shares(synthetic)).abs().sum(0) / (high - low)
    return torch.nan_to_num(gaps.mean())


def _gaps(real: Tensor, synthetic: Tensor, lag: int) -> Tensor:
    return (lagged_correlations(real, lag) - lagged_correlations(synthetic, lag)).abs()
