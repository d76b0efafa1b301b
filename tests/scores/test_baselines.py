import numpy as np
import pytest
from scipy import stats

from lab.scores.baselines import Garch, block_rows, gaussian_copula, resampled_rows
from tests.markets import autoregression
from tests.scores.report.processes import garch


def test_the_simple_baselines_keep_what_they_promise():
    rng = np.random.default_rng(0)
    real = np.exp(autoregression(rng, 0.8, (2000, 6)))[..., None]
    copula, rows = gaussian_copula(real, 2000, rng), resampled_rows(real, 2000, rng)
    for made, memory in ((copula, 0.8), (rows, 0.0)):
        assert stats.ks_2samp(made.ravel(), real.ravel()).statistic < 0.03
        assert np.corrcoef(np.log(made[:, 2:4, 0].T))[0, 1] == pytest.approx(memory, abs=0.06)


def test_bootstrap_blocks_have_the_mean_length_and_keep_their_series_and_hour():
    series, midnights = np.repeat([0, 1], 24_000), np.arange(0, 48_000, 24)
    rows = block_rows(midnights, series, (500, 100), 10, np.random.default_rng(0))
    assert np.mean(np.diff(rows) != 1) == pytest.approx(0.1, abs=0.01)
    assert (rows % 24 == np.arange(100) % 24).all()
    assert (series[rows] == series[rows[:, :1]]).all()


def test_filtered_simulation_finds_the_garch_and_replays_it():
    returns = np.diff(np.log(garch(np.random.default_rng(0), (1, 40_000), None)["Close"][0]))
    model = Garch.fit(returns, np.zeros(len(returns), int))
    np.testing.assert_allclose(model.parameters, [0.03, 0.09, 0, 0.88], atol=0.025)
    # Rows in their own order already have the path's volatility.
    np.testing.assert_allclose(model.scales(np.arange(500, 800)[None]), 1)
    rows = np.random.default_rng(1).integers(len(returns), size=(300, 100))
    sizes = np.abs(returns[rows] * model.scales(rows))
    assert np.corrcoef(sizes[:, 1:].ravel(), sizes[:, :-1].ravel())[0, 1] > 0.1
