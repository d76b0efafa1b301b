"""The market that prices follow: how closely they move together, and how they fall together.

Prices that have lately moved together go on doing so. With C the usual correlation of k returns,
v = C 1 / sqrt(1' C 1) is each one's correlation with their sum. The next row has the correlation of
C + excess v v', where the excess is such that the mean correlation lies halfway between the usual
one and that of the last rows.
"""

import torch
from torch import Tensor, nn

ROWS, RATE = 16, 0.9  # the last rows, and how their weights fall
RESPONSE = 0.5
LEAST_ASSETS, LEAST_CORRELATION = 3, 0.1  # below either there is no market
ROUGH_DAYS = 0.15  # the share of rows on which the market has another mean and variance
_USUAL_FALL, _FALL_SD = -0.3, 0.3  # the prior of that mean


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


def followed(scores: Tensor, v: Tensor, lags: Tensor, added: float = 0.0) -> Tensor:
    """Give (paths, k) normal `scores` with the loadings `v` the correlation that follows `lags`.

    A share of what separates their correlation from 1 is still to be `added`.
    """
    if not v.any():
        return scores
    usual = added + (1 - added) * v.mean().square()
    excess = recent_excess(lags.unflatten(1, scores.shape).mT, usual).T
    move = scores.sum(1, keepdim=True) / v.sum()
    return (scores + ((1 + excess).sqrt() - 1) * move * v) * (1 + excess * v.square()).rsqrt()


class Market(nn.Module):
    """The market among the channels of one table, whose cells are drawn one after another.

    Its move is a mixture of two Gaussians, for ordinary and for rough days, with a mean of 0 and a
    variance of 1 in all. `regimes` holds their log weights, means and variances. Each cell tells
    more of the move and of its regime, as in a Gaussian sum filter. `gains` is v in the coordinates
    of independent errors, and `moves @ errors` is the move that earlier cells show.
    """

    loadings: Tensor
    gains: Tensor
    moves: Tensor
    regimes: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("loadings", torch.zeros(channels, 1))
        self.register_buffer("gains", torch.zeros(channels, 1))
        self.register_buffer("moves", torch.zeros(channels, channels))
        self.register_buffer("regimes", _regimes(torch.zeros(1), torch.ones(1))[..., 0])

    def fit(self, correlation: Tensor, whitening: Tensor, assets: Tensor, errors: Tensor) -> None:
        """From (D, n) `errors` with gaps, which the lower triangular `whitening` decorrelates."""
        self.loadings[:, 0] = market_loadings(correlation, assets)
        self.gains.copy_(whitening @ self.loadings)
        self.moves[1:] = (self.gains * whitening).cumsum(0)[:-1]
        if self.loadings.any():
            known = (errors.isfinite() & assets[:, None]).to(correlation)
            moves = errors[assets].nansum(0) / (known * (correlation @ known)).sum(0).sqrt()
            self.regimes.copy_(_likeliest_regimes(moves[moves.isfinite()]))

    def is_sound(self) -> bool:
        log_weights, _, variances = self.regimes
        return bool((variances > 0).all() and log_weights.logsumexp(0).abs() < 1e-3)

    def excess(self, lags: Tensor, assets: Tensor) -> Tensor | None:
        """(1, n) from the (lags, D, n) latest rows, or None if there is no market."""
        if not self.loadings.any():
            return None
        usual = self.loadings[assets].mean().square()
        return recent_excess(lags[:, assets], usual)

    def given(self, excess: Tensor, errors: Tensor, cells: slice) -> tuple[Tensor, Tensor]:
        """The (cells, n) means and standard deviations of these cells' whitened errors, given the
        earlier ones of the row's (D, n) `errors`, which have a variance of 1."""
        squares, move = self.gains.square(), self.moves[cells] @ errors
        known = (squares.cumsum(0) - squares)[cells]  # the share of the move that has been seen
        log_weights, means, variances = self.regimes[..., None, None]
        means, extra = means * (1 + excess).sqrt(), variances * (1 + excess) - 1
        spread = 1 + extra * known
        rest = means.addcmul(extra, move) / spread  # the mean of what is left of the move
        evidence = move * rest + means * (move - means * known) / spread - spread.log()
        weights = (log_weights + evidence / 2).softmax(0)
        mean = (weights * rest).sum(0)
        variance = (weights * (extra / spread + (rest - mean).square())).sum(0)
        return self.gains[cells] * mean, (1 + squares[cells] * variance).sqrt()


def _likeliest_regimes(moves: Tensor) -> Tensor:
    """The most probable of a grid of `Market.regimes`, given the market's (n,) `moves`."""
    moves = (moves - moves.mean()) / moves.std()
    falls, rough = torch.cartesian_prod(torch.linspace(-1, 1, 11), torch.linspace(1, 4, 7)).T
    choices = _regimes(falls, rough)
    log_weights, means, variances = choices[..., None]
    densities = log_weights - ((moves - means).square() / variances + variances.log()) / 2
    log_prior = -((falls - _USUAL_FALL) / _FALL_SD).square() / 2
    return choices[..., (densities.logsumexp(0).sum(1) + log_prior).argmax()]


def _regimes(means: Tensor, variances: Tensor) -> Tensor:
    """(3, 2, k) `Market.regimes`, for each of k means and variances of the rough days."""
    odds = ROUGH_DAYS / (1 - ROUGH_DAYS)
    usual_means = -odds * means
    usual_variances = 1 - odds * (variances + means.square() - 1) - usual_means.square()
    weights = torch.tensor([[1 - ROUGH_DAYS], [ROUGH_DAYS]]).expand(-1, len(means))
    both = torch.stack([usual_means, means]), torch.stack([usual_variances, variances])
    return torch.stack([weights.log(), *both])
