"""Correlations that follow the market: prices that have lately moved together go on doing so.

With C the usual correlation of k returns, v = C 1 / sqrt(1' C 1) is each one's correlation with
their sum. The next row has the correlation of C + excess v v', where the excess is such that the
mean correlation lies halfway between the usual one and that of the last rows.
"""

import torch
from torch import Tensor, nn

ROWS, RATE = 16, 0.9  # the last rows, and how their weights fall
RESPONSE = 0.5
LEAST_ASSETS, LEAST_CORRELATION = 3, 0.1  # below either there is no market


def market_loadings(correlation: Tensor, assets: Tensor) -> Tensor:
    """The (k,) v, for the sum of the returns flagged as `assets`. Without a market it is 0."""
    count, sums = assets.sum(), correlation @ assets.to(correlation)
    total = sums[assets].sum()
    if count < LEAST_ASSETS or total - count < LEAST_CORRELATION * count * (count - 1):
        return torch.zeros_like(sums)
    return sums / total.sqrt()


def recent_excess(lags: Tensor, usual: Tensor) -> Tensor:
    """(1, n), from the (lags, assets, n) latest returns and their usual mean correlation.

    A price that is missing, halted or too new repeats one value in its lags, and is left out.
    """
    is_live = (lags[:ROWS] != lags[1 : ROWS + 1]).sum(0) > 0.75 * ROWS
    live, assets = is_live.sum(0, keepdim=True), lags.shape[1]
    weights = RATE ** torch.arange(ROWS, device=lags.device, dtype=lags.dtype)
    weighted = lags[:ROWS] * weights.sqrt()[:, None, None]
    scores = is_live * weighted / weighted.square().sum(0).sqrt().clamp(min=1e-12)
    between = (scores.sum(1).square().sum(0) - live) / (live * (live - 1)).clamp(min=1)
    recent, usual = (1 + (assets - 1) * between.clamp(min=0)) / assets, usual.clamp(0.01, 0.99)
    wanted = usual.lerp(recent, RESPONSE).where(live >= LEAST_ASSETS, usual)
    return (wanted.logit() - usual.logit()).expm1()


def followed(scores: Tensor, factor: Tensor, lags: Tensor) -> Tensor:
    """Give (paths, k) normal `scores` of correlation factor factor' the one that follows `lags`."""
    every = torch.ones(len(factor), dtype=torch.bool, device=factor.device)
    v = market_loadings(factor @ factor.T, every)
    if not v.any():
        return scores
    excess = recent_excess(lags.unflatten(1, scores.shape).mT, v.mean().square()).T
    move = scores.sum(1, keepdim=True) / v.sum()
    return (scores + ((1 + excess).sqrt() - 1) * move * v) * (1 + excess * v.square()).rsqrt()


class Market(nn.Module):
    """The market among the channels of one table, whose cells are drawn one after another.

    Each cell tells more of the market's move, as in a Kalman filter. `gains` is v in the
    coordinates of independent errors, and `moves @ errors` is the move that earlier cells show.
    """

    loadings: Tensor
    gains: Tensor
    moves: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("loadings", torch.zeros(channels, 1))
        self.register_buffer("gains", torch.zeros(channels, 1))
        self.register_buffer("moves", torch.zeros(channels, channels))

    def fit(self, correlation: Tensor, whitening: Tensor, assets: Tensor) -> None:
        """`whitening` is the lower triangular matrix that makes the errors independent."""
        self.loadings[:, 0] = market_loadings(correlation, assets)
        self.gains.copy_(whitening @ self.loadings)
        self.moves[1:] = (self.gains * whitening).cumsum(0)[:-1]

    def excess(self, lags: Tensor, assets: Tensor) -> Tensor | None:
        """(1, n) from the (lags, D, n) latest rows, or None if there is no market."""
        if not self.loadings.any():
            return None
        usual = self.loadings[assets].mean().square()
        return recent_excess(lags[:, assets], usual)

    def update(self, excess: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's (D, n) factor on its size of error, and its weight on `moves @ errors`."""
        squares = self.gains.square()
        # What is left of the excess once the earlier cells are known.
        remaining = excess / (1 + excess * (squares.cumsum(0) - squares))
        return (1 + remaining * squares).sqrt(), remaining * self.gains
