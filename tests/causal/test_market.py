"""Correlations that follow the market, against dense formulas and through a whole model."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import lab
from lab.causal import copula, market
from lab.draws import Draws

ASSETS = 5
EVERY = torch.ones(ASSETS, dtype=torch.bool)


def correlation(seed=0):
    rng = np.random.default_rng(seed)
    returns = rng.normal(size=(ASSETS, 30)) + rng.normal(size=30)
    return torch.from_numpy(np.corrcoef(returns)).float()


@pytest.mark.parametrize("excess", [-0.5, 0.0, 3.0])
def test_cell_by_cell_is_the_cholesky_factor_of_the_raised_covariance(excess):
    usual, follower = correlation(), market.Market(ASSETS)
    factor = torch.linalg.cholesky(usual)
    follower.fit(usual, factor.inverse(), EVERY, torch.randn(ASSETS, 50))
    follower.regimes = market.Market(ASSETS).regimes  # a Gaussian market
    means, wider = follower.given(torch.tensor([[excess]]), torch.eye(ASSETS), slice(None))
    whitening = (factor.inverse() - means) / wider
    raised = usual + excess * follower.loadings @ follower.loadings.T
    torch.testing.assert_close(whitening.inverse(), torch.linalg.cholesky(raised))


def test_a_cell_has_the_moments_that_bayes_rule_gives_it_in_a_market_with_rough_days():
    usual, follower, rng = correlation().double(), market.Market(ASSETS), np.random.default_rng(0)
    factor, skewed = torch.linalg.cholesky(usual), -rng.gamma(2, size=(ASSETS, 500))
    follower.double().fit(usual, factor.inverse(), EVERY, torch.from_numpy(skewed))
    errors, v = np.array([-2.5, -1.0, -2.0]), follower.loadings.numpy()[:, 0]
    weights, means, variances = [], [], []
    for log_weight, mean, variance in follower.regimes.numpy().T:
        covariance = usual.numpy() + (variance - 1) * np.outer(v, v)
        earlier, gain = covariance[:3, :3], np.linalg.solve(covariance[:3, :3], covariance[:3, 3])
        weights += [
            np.exp(log_weight) * stats.multivariate_normal(mean * v[:3], earlier).pdf(errors)
        ]
        means += [mean * v[3] + gain @ (errors - mean * v[:3])]
        variances += [covariance[3, 3] - gain @ covariance[:3, 3]]
    mean = np.average(means, weights=weights)
    variance = np.average(variances + (means - mean) ** 2, weights=weights)
    assert means[1] < means[0] - 0.1  # the regimes differ, so the mixture matters

    row = torch.from_numpy(np.append(errors, [0, 0]))[:, None]
    shift, wider = follower.given(torch.zeros(1, 1), row, slice(3, 4))
    assert (factor[3, 3] * (shift - factor.inverse()[3] @ row)).item() == pytest.approx(mean)
    assert (factor[3, 3] * wider).item() ** 2 == pytest.approx(variance)


def test_prices_that_start_late_do_not_make_a_gaussian_market_rough():
    usual, follower = correlation(), market.Market(ASSETS)
    factor = torch.linalg.cholesky(usual)
    errors = factor @ torch.randn(ASSETS, 3000, generator=torch.Generator().manual_seed(0))
    errors[1:, :2000] = errors[:, :100] = torch.nan
    follower.fit(usual, factor.inverse(), EVERY, errors)
    assert follower.regimes[2, 1] <= 1.5 and follower.is_sound()
    follower.regimes[2, 1] = -1
    assert not follower.is_sound()


def test_the_prices_of_a_wide_table_fall_together():
    rng = np.random.default_rng(0)
    common = (2 - rng.gamma(2, size=(3000, 1))) / 2**0.5
    returns = 0.01 * (0.7 * common + 0.7 * rng.normal(size=(3000, 12)))
    closes = pd.DataFrame(100 * np.exp(returns.cumsum(0)), pd.bdate_range("2010", periods=3000))
    model = lab.fit(closes.add_prefix("s"), steps=20, progress=False, device="cpu")
    drawn = np.diff(np.log(model.sample_array(2000, 11, seed=0)), axis=1).mean(-1)
    assert np.quantile(drawn, 0.01) == pytest.approx(np.quantile(returns.mean(1), 0.01), rel=0.12)
    assert stats.skew(drawn.ravel()) < -0.5


def test_the_mean_correlation_goes_halfway_to_the_recent_one_and_variances_stay():
    usual, paths = 0.7 * torch.eye(ASSETS) + 0.3, 40_000
    factor, generator = torch.linalg.cholesky(usual), torch.Generator().manual_seed(0)
    scores = torch.randn(paths, ASSETS, generator=generator) @ factor.T
    as_one = torch.randn(market.ROWS + 1, 1, generator=generator).expand(-1, paths * ASSETS)
    loadings = market.market_loadings(usual, EVERY)
    found = market.followed(scores, loadings, as_one).T.cov()
    assert found.mean().item() == pytest.approx((usual.mean().item() + 1) / 2, abs=0.02)
    torch.testing.assert_close(found.diag(), torch.ones(ASSETS), atol=0.03, rtol=0)
    assert torch.equal(market.followed(scores, loadings, 0 * as_one), scores)


@pytest.mark.parametrize("halted", [1, 2, ASSETS])
def test_a_halted_price_is_not_taken_for_an_unrelated_one(halted):
    lags = torch.randn(24, 1, 1, generator=torch.Generator().manual_seed(0)).repeat(1, ASSETS, 1)
    usual = torch.tensor(0.5)
    expected = market.recent_excess(lags, usual) * (halted < ASSETS)
    lags[:14, :halted] = -0.05
    torch.testing.assert_close(market.recent_excess(lags, usual), expected)


def test_unrelated_prices_have_no_market():
    assert not market.market_loadings(torch.eye(ASSETS), EVERY).any()


@pytest.mark.parametrize("joint", [False, True])
def test_after_weeks_of_moving_together_a_portfolio_is_riskier(joint):
    rng, days = np.random.default_rng(0), pd.bdate_range("2020", periods=600, name="Date")
    own, common = rng.normal(size=(600, ASSETS)), rng.normal(size=(600, 1))

    def prices(last_correlation):
        share = np.where(np.arange(600) < 580, 0.3, last_correlation)[:, None]
        returns = 0.01 * (share**0.5 * common + (1 - share) ** 0.5 * own)
        wide = pd.DataFrame(100 * np.exp(returns.cumsum(0)), days, list("ABCDE"))
        long = wide.melt(var_name="Ticker", value_name="Close", ignore_index=False)
        return long.reset_index() if joint else wide

    model = lab.fit(prices(0.3), joint=joint, steps=20, progress=False, device="cpu")

    def mean_correlation(history):
        drawn = model.sample_array(3000, 1, seed=0, history=history).reshape(3000, ASSETS)
        return np.corrcoef(drawn.T)[np.triu_indices(ASSETS, 1)].mean()

    assert mean_correlation(prices(0.95)) == pytest.approx(0.62, abs=0.08)
    assert mean_correlation(prices(0.0)) == pytest.approx(0.15, abs=0.08)


def test_a_small_table_learns_its_heavy_tails():
    returns = 0.01 * np.random.default_rng(0).standard_t(3, (1000, ASSETS))
    model = lab.fit(100 * np.exp(returns.cumsum(0)), steps=101, progress=False, device="cpu")
    moves = np.abs(np.diff(np.log(model.sample_array(2000, 10, seed=0)), axis=1))
    usual, rare = np.quantile(moves, [0.5, 0.99])
    # The ratio is 7.6 for this law, and 3.8 for a Gaussian.
    assert rare / usual == pytest.approx(stats.t.ppf(0.995, 3) / stats.t.ppf(0.75, 3), rel=0.2)


@pytest.mark.parametrize("theta", [0.05, 0.3])
def test_a_frailty_keeps_margins_and_ties_the_lower_tails(theta):
    draws = Draws(torch.device("cpu")).seed(0)
    levels = copula.frail(draws.uniform(400_000, 2), draws.normal(400_000, 1), theta)
    for u in 0.01, 0.1, 0.6:
        assert (levels < u).float().mean().item() == pytest.approx(u, rel=0.04)
    falls, rises = ((tail < 0.05).all(1).float().mean() for tail in (levels, 1 - levels))
    assert falls > (1 + 2 * theta) * rises


@pytest.mark.parametrize("theta", [0.0, 0.25])
def test_the_copula_finds_how_much_more_falls_coincide(theta):
    rng, days = np.random.default_rng(0), 40_000
    errors = 0.6 * rng.normal(size=(days, 1)) + 0.8 * rng.normal(size=(days, ASSETS))
    if theta:
        frailty = rng.gamma(1 / theta, size=(days, 1))
        errors = stats.norm.ppf((1 - stats.norm.logcdf(errors) / frailty) ** (-1 / theta))
    fitted, walks = copula.Copula(1, ASSETS), torch.tensor([[True]])
    fitted.fit(errors.reshape(1, -1), *np.divmod(np.arange(errors.size), ASSETS), walks)
    assert fitted.contagion.item() == pytest.approx(theta, abs=0.04)
    ties = fitted.among(np.arange(ASSETS), walks)
    levels = ties.uniforms(ties.normals(days, Draws(torch.device("cpu")).seed(0)))
    drawn = stats.norm.ppf(levels.view(days, ASSETS)).mean(1)
    tails = [0.01, 0.99]
    assert np.quantile(drawn, tails) == pytest.approx(np.quantile(errors.mean(1), tails), rel=0.04)


def test_contagion_leaves_a_hedge_intact():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(2000, 1)) * [1, 1, 1, 1, -1] + 0.1 * rng.normal(size=(2000, ASSETS))
    fitted = copula.Copula(1, ASSETS)
    fitted.fit(errors.reshape(1, -1), *np.divmod(np.arange(errors.size), ASSETS), [True])
    assert fitted.contagion.item() < 0.01


def test_many_series_keep_their_own_volatility_with_a_context_that_does_not_grow():
    rng, sizes = np.random.default_rng(0), np.geomspace(0.004, 0.04, 60)
    closes = 100 * np.exp((sizes * rng.normal(size=(300, 60))).cumsum(0))
    wide = pd.DataFrame(closes, pd.bdate_range("2020", periods=300, name="Date"))
    long = wide.rename(columns="s{:02}".format)
    long = long.melt(var_name="Ticker", value_name="Close", ignore_index=False)
    model = lab.fit(long.reset_index(), joint=True, steps=20, progress=False, device="cpu")
    assert model.objective.space.context_width < 10
    moves = np.diff(np.log(model.sample_array(40, 100, seed=0)[..., 0])).reshape(40, 60, -1)
    np.testing.assert_allclose(moves.std((0, 2)), sizes, rtol=0.25)
