"""A table with nothing to learn goes through every call, so that a loop over items never stops."""

import numpy as np
import pandas as pd
import pytest

import lab
from tests.markets import stock

ROWS, AHEAD = 120, 10
STEPS = np.arange(ROWS + AHEAD)
EXACT = {
    "constant": {"sold": 12 + 0 * STEPS},
    "zero": {"sold": 0 * STEPS},
    "rising": {"sold": 3 + 2 * STEPS},
    "falling": {"sold": (4 - 0.1 * STEPS).round(1)},
    "both": {"price": 2.5 + 0 * STEPS, "sold": 7 * STEPS},
}


def dated(columns):
    frame = pd.DataFrame(columns)
    return frame.set_axis(pd.date_range("2021-01-04", periods=len(frame), name="date"))


def fit(data, **choices):
    return lab.fit(data, steps=3, progress=False, **choices)


@pytest.mark.parametrize("name", EXACT)
def test_constants_and_lines_go_on_exactly(name, tmp_path):
    whole = dated(EXACT[name])
    past, channels = whole[:ROWS], list(whole)
    fit(past, out=tmp_path / "model")
    model = lab.load(tmp_path / "model")
    for history in (None, past):
        drawn = model.sample(2, AHEAD, 0, history=history)
        np.testing.assert_allclose(drawn[channels], np.tile(whole[ROWS:], (2, 1)), atol=1e-9)
    gappy = past.astype(float)
    gappy.iloc[[0, 40, 41, -1]] = np.nan
    np.testing.assert_allclose(model.fill(gappy), past, atol=1e-6)
    report = lab.evaluate(past, model.sample(20, ROWS, 0))
    assert report.verdict in ("good", "unsure")
    assert report.to_html()


def test_a_label_is_learnt_beside_a_constant():
    sky = np.random.default_rng(0).choice(["rain", "sun"], ROWS, p=[0.2, 0.8])
    drawn = fit(dated({"sold": np.zeros(ROWS), "sky": sky})).sample(50, AHEAD, 0)
    assert set(drawn["sold"]) == {0}
    assert np.mean(drawn["sky"] == "rain") == pytest.approx(np.mean(sky == "rain"), abs=0.1)


@pytest.mark.parametrize("recipe", ["features", "rgan"])
def test_other_recipes_take_a_constant(recipe):
    model = fit(dated(EXACT["constant"]), recipe=recipe)
    assert set(model.sample(2, seed=0)["sold"]) == {12}


def test_a_sample_that_moves_is_a_poor_one_of_a_constant():
    real = dated({"sold": np.full(1000, 12)})
    noisy = dated({"sold": np.random.default_rng(0).poisson(12, 1000)})
    assert lab.evaluate(real, real).verdict == "good"
    assert lab.evaluate(real, noisy).verdict == lab.evaluate(real, real + 1).verdict == "poor"


@pytest.mark.parametrize("value", [0, 12])
def test_a_varying_model_goes_on_from_a_constant_history(value):
    model = fit(dated({"sold": np.random.default_rng(0).poisson(6, ROWS)}))
    drawn = model.sample(20, AHEAD, 0, history=dated({"sold": np.full(40, value)}))
    assert drawn["sold"].between(0, 25).all()


@pytest.mark.parametrize("empty", [["Close"], ["Open", "High", "Low", "Close"], ["Volume"]])
def test_an_empty_column_of_a_history_is_placed_by_the_others(empty):
    prices = stock(0, 300)
    history = prices * [3, 3, 3, 3, 3, 1]
    drawn = fit(prices).sample(50, 1, 0, history=history.assign(**dict.fromkeys(empty, np.nan)))
    assert drawn["Close"].median() == pytest.approx(history["Close"].iloc[-1], rel=0.1)
    assert 0.3 < drawn["Volume"].median() / prices["Volume"].median() < 3


def test_a_lone_empty_price_starts_where_the_training_data_ended():
    prices = stock(0, 300)[["Close", "Volume"]]
    drawn = fit(prices).sample(50, 1, 0, history=prices.assign(Close=np.nan))
    assert drawn["Close"].median() == pytest.approx(prices["Close"][-6:].median(), rel=0.02)


def test_an_empty_price_of_a_joint_model_starts_at_its_own_series_level():
    each = {str(price): stock(price, 100, price)[["Close", "Volume"]] for price in (10, 100, 1000)}
    prices = pd.concat(each, names=["ticker"]).reset_index()
    drawn = fit(prices, joint=True).sample(20, 1, 0, history=prices.assign(Close=np.nan))
    ends = prices.groupby("ticker")["Close"].last().to_numpy()
    np.testing.assert_allclose(drawn.groupby("ticker")["Close"].median(), ends, rtol=0.1)
