"""Prices, returns and yields, when their volatility or their level has left that of training."""

import numpy as np
import pandas as pd
import pytest

import lab
from lab.tables.reading import read_table
from lab.tables.space.analysis import Analysis


def daily(values):
    frame = pd.DataFrame(values).add_prefix("x")
    return frame.set_index(pd.bdate_range("2010", periods=len(frame), name="date"))


def prices(returns):
    return daily(100 * np.exp(returns.cumsum(0)))


def fit(table, steps=100):
    return lab.fit(table, steps=steps, seed=0, progress=False, device="cpu")


def parts(table):
    return Analysis(read_table(table)).parts


CALM = 0.007 * np.random.default_rng(0).normal(size=1000)


@pytest.fixture(scope="module")
def calm_model():
    return fit(prices(CALM))


def after_a_storm(size):
    return prices(np.append(CALM, size * np.random.default_rng(1).choice([-1, 1], 40)))


@pytest.mark.parametrize("size", [0.03, 0.07])
def test_a_model_of_calm_years_follows_a_storm(calm_model, size):
    history = after_a_storm(size)
    drawn = calm_model.sample_array(10_000, 1, seed=0, history=history)
    assert np.log(drawn).std() == pytest.approx(size, rel=0.15)


def test_a_storm_does_not_raise_the_expected_return(calm_model):
    history = after_a_storm(0.06)  # over 20 days, half the variance is over 3%
    drawn = calm_model.sample_array(20_000, 20, seed=0, history=history)[:, -1]
    expected = np.exp(20 * CALM.var() / 2)  # the calm returns were drawn with a mean of 0
    assert drawn.mean() / history.iloc[-1, 0] == pytest.approx(expected, abs=0.01)


def test_a_column_of_returns_has_sane_tails_in_a_storm():
    returns = 0.006 * np.random.default_rng(0).standard_t(3, 1530)
    returns[1500:] = 0.05 * np.sign(returns[1500:])
    drawn = fit(daily(returns[:1500])).sample_array(2000, 10, seed=0, history=daily(returns))
    assert 0.025 < drawn.std() < 0.075
    assert np.abs(drawn).max() < 20 * drawn.std()


def test_stocks_that_are_stormy_when_low_or_partly_revert_are_in_log_returns():
    rng, days = np.random.default_rng(0), np.linspace(0, 1, 2200)[:, None]
    shocks = 0.025 * (1 - 0.7 * days) * rng.normal(size=(2200, 20))
    passing = pd.DataFrame(shocks).ewm(alpha=0.1).mean().shift(fill_value=0).to_numpy()
    table = prices(0.0004 + shocks - 0.3 * passing)
    found = [*parts(table), *(parts(table[[name]])[0] for name in table)]
    is_log_return = [part.moves and part.log and not part.power for part in found]
    assert all(is_log_return[:20]) and sum(is_log_return[20:]) >= 18


@pytest.mark.parametrize("last", [0.25, 0.0])
def test_a_yield_near_zero_moves_as_its_square_root(last):
    walk = 0.012 * np.random.default_rng(0).normal(size=2000).cumsum()
    roots = np.interp(np.arange(2000), [0, 1200, 2000], [2.2, last**0.5, last**0.5])
    table = daily(((roots + walk - walk[-1]) ** 2).round(2))
    assert 0.25 <= parts(table)[0].power <= 0.75
    drawn = fit(table).sample_array(1000, 252, seed=0, history=table)
    assert drawn.min() >= 0 and last + 0.1 < drawn.max() < 3


@pytest.mark.parametrize(("errors", "kept"), [(1, 0), (-1, 0), (2, 0.75), (6, 1)])
def test_a_drift_is_kept_as_far_as_chance_does_not_explain_it(errors, kept):
    error = CALM.std() / len(CALM) ** 0.5
    table = prices(CALM - CALM.mean() + errors * error)
    model = lab.fit(table, kinds={"x0": "log_return"}, steps=20, progress=False, device="cpu")
    drawn = model.sample_array(2000, 100, seed=0, history=table)[:, -1] / table.iloc[-1, 0]
    assert np.log(drawn).mean() / 100 / error == pytest.approx(kept * errors, abs=0.3)


def test_a_drift_that_many_prices_share_is_kept():
    noise = 0.01 * np.random.default_rng(0).normal(size=(900, 9))
    table = prices(noise - noise.mean(0) + 0.01 / 30 * 1.3)  # 1.3 standard errors in each
    kinds = dict.fromkeys(table, "log_return")
    model = lab.fit(table, kinds=kinds, steps=20, progress=False, device="cpu")
    drawn = model.sample_array(300, 100, seed=0, history=table)[:, -1] / table.to_numpy()[-1]
    assert np.log(drawn).mean() == pytest.approx(1.3 / 30, rel=0.15)


def test_a_plain_price_keeps_no_filters(calm_model):
    assert not len(calm_model.objective.generator.linear.bank.channels)
