import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lab
from tests.markets import autoregression, stock, weather


def fit(data, **options):
    return lab.fit(data, steps=20, progress=False, device="cpu", **options)


def pair(rng, rows, memory=0.4, correlation=0.3):
    first, other = autoregression(rng, memory, rows), autoregression(rng, 0.4, rows)
    return 50 * np.column_stack([first, correlation * first + np.sqrt(1 - correlation**2) * other])


@pytest.fixture(scope="module")
def model():
    return fit(pair(np.random.default_rng(0), 4000))


def test_scores_are_those_of_the_true_autoregression(model):
    rows = pair(np.random.default_rng(1), 400)
    scores = model.score(rows)
    assert list(scores) == ["step", "channel", "value", "quantile", "log_density"]
    first = scores[::2][1:]
    law = stats.norm(0.4 * rows[:-1, 0], 50 * np.sqrt(1 - 0.4**2))
    assert np.abs(first["quantile"] - law.cdf(rows[1:, 0])).mean() < 0.02
    assert np.abs(first.log_density - law.logpdf(rows[1:, 0])).mean() < 0.1


def test_a_price_has_its_density_in_its_own_units():
    steps = np.random.default_rng(0).normal(0, 0.01, 2000)
    prices = pd.DataFrame({"close": 300 * np.exp(steps.cumsum())})
    scores = fit(prices).score(prices)
    exact = stats.lognorm(0.01, scale=prices.close.shift()).logpdf(prices.close)
    assert np.isnan(scores.log_density[0])
    assert (scores.log_density - exact).mean() == pytest.approx(0, abs=0.03)


def test_counts_and_zeros_have_uniform_quantiles_and_probabilities():
    table = weather(0)
    scores = lab.fit(table, steps=150, progress=False, device="cpu").score(table)
    assert list(scores)[:2] == ["time", "channel"]
    for _, own in scores.groupby("channel"):
        assert stats.kstest(own["quantile"], "uniform").statistic < 0.05
    dry = scores[(scores.channel == "rain") & (scores.value == 0)]
    assert dry.log_density.max() <= 1e-6 and dry.log_density.median() > -0.2


def test_an_anomaly_stands_out_and_only_drawn_cells_are_scored():
    bars = stock(0, 600)
    model = fit(bars)
    bars.iloc[400, -1] *= 50
    bars.iloc[100, -1] = np.nan
    scores = model.score(bars).set_index(["channel", "Date"])
    assert scores.loc["Volume", "quantile"].idxmax() == bars.index[400]
    assert scores.loc["Volume", "quantile"].isna().sum() == 1
    assert scores.loc["Adj Close", "quantile"].isna().all()
    assert scores.loc["Close", "log_density"].notna().all()


def test_a_value_far_below_its_bound_has_a_low_quantile():
    bars = stock(0, 600)
    model = fit(bars)
    bars.loc[bars.index[400], "Low"] *= 0.9
    assert model.score(bars).set_index(["channel", "Date"])["quantile"]["Low"].iloc[400] < 0.001

    rng = np.random.default_rng(0)
    air = 15 + 5 * autoregression(rng, 0.9, 600)
    table = pd.DataFrame({"air": air, "dew": air - rng.exponential(1, 600)})
    model = fit(table)
    table.loc[400, "dew"] -= 12
    quantiles = model.score(table).set_index("channel")["quantile"]
    assert quantiles["dew"].iloc[400] < 0.01


@pytest.mark.parametrize(
    ("change", "view"),
    [({}, None), ({"memory": -0.2}, "memory of x0"), ({"correlation": 0.7}, "x0 moves with x1")],
)
def test_the_fit_test_names_what_changed(model, change, view):
    result = model.test_fit(pair(np.random.default_rng(2), 250, **change))
    assert (result.pvalue <= 0.05) == bool(view)
    assert (view or "No misfit") in str(result)


def test_a_long_table_is_tested_to_its_end(model):
    rng = np.random.default_rng(3)
    rows = np.vstack([pair(rng, 16_000), pair(rng, 4000, correlation=0.8)])
    assert model.test_fit(rows).views["how x0 moves with x1"] <= 0.05


def test_a_joint_model_notices_series_that_part():
    def sites(seed, correlation):
        rows = pair(np.random.default_rng(seed), 500, correlation=correlation)
        wide = pd.DataFrame(rows, pd.date_range("2020", periods=500, name="day"), ["a", "b"])
        return wide.reset_index().melt("day", var_name="site", value_name="load")

    model = fit(sites(0, 0.8), joint=True)
    assert list(model.score(sites(1, 0.8)))[:3] == ["site", "day", "channel"]
    view = "how load of a moves with load of b"
    assert model.test_fit(sites(1, 0.8)).views[view] > 0.05
    assert model.test_fit(sites(1, 0.2)).views[view] <= 0.05


def test_too_few_rows_and_other_models_are_refused(model):
    rows = pair(np.random.default_rng(0), 200)
    with pytest.raises(lab.InputError, match="needs 10 rows"):
        model.test_fit(rows[:5])
    with pytest.raises(lab.InputError, match="cannot score"):
        lab.fit(rows, recipe="rgan", steps=1, progress=False, device="cpu").score(rows)
