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


def loadings(correlation: Tensor, assets: Tensor) -> Tensor:
    """The (k,) v, for the sum of the returns flagged as `assets`. Without a market it is 0."""
    count, sums = assets.sum(), correlation @ assets.to(correlation)
    total = sums[assets].sum()
    if count < LEAST_ASSETS or total - count < LEAST_CORRELATION * count * (count - 1):
        return torch.zeros_like(sums)
    return sums / total.sqrt()


def excess(returns: Tensor, usual: Tensor) -> Tensor:
    """(1, n), from the (ROWS, assets, n) latest returns and their usual mean correlation."""
    weights = RATE ** torch.arange(ROWS, device=returns.device, dtype=returns.dtype)
    weighted = returns * weights.sqrt()[:, None, None]
    norms = weighted.square().sum(0).sqrt()
    recent = (weighted / norms.clamp(min=1e-12)).mean(1).square().sum(0, keepdim=True)
    usual = usual.clamp(0.01, 0.99)
    wanted = usual.lerp(recent, RESPONSE).where(norms.amin(0) > 0, usual)
    return (wanted.logit() - usual.logit()).expm1()


def followed(scores: Tensor, factor: Tensor, lags: Tensor) -> Tensor:
    """Give (paths, k) normal `scores` of correlation factor factor' the one that follows `lags`."""
    every = torch.ones(len(factor), dtype=torch.bool, device=factor.device)
    v = loadings(factor @ factor.T, every)
    if not v.any():
        return scores
    more = excess(lags[:ROWS].unflatten(1, scores.shape).mT, v.mean().square()).T
    move = scores.sum(1, keepdim=True) / v.sum()
    return (scores + ((1 + more).sqrt() - 1) * move * v) * (1 + more * v.square()).rsqrt()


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
        self.loadings[:, 0] = loadings(correlation, assets)
        self.gains.copy_(whitening @ self.loadings)
        self.moves[1:] = (self.gains * whitening).cumsum(0)[:-1]

    def excess(self, lags: Tensor, age: Tensor, assets: Tensor) -> Tensor | None:
        """(1, n) from the (lags, D, n) latest rows of paths that have seen `age` rows."""
        if not self.loadings.any():
            return None
        usual = self.loadings[assets].mean().square()
        return excess(lags[:ROWS, assets], usual) * (age > ROWS)

    def update(self, excess: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's (D, n) factor on its size of error, and its weight on `moves @ errors`."""
        squares = self.gains.square()
        before = 1 + excess * (squares.cumsum(0) - squares)
        return (1 + excess * squares / before).sqrt(), excess * self.gains / before
