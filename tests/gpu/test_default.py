"""The default model's history, joint series, labels and gaps on each device.

The CPU case keeps this test itself true on machines without a GPU.
"""

import numpy as np
import pandas as pd
import pytest

import lab

LEVELS = {"A": 20, "B": 300}


@pytest.fixture(scope="module")
def market():
    """Two prices whose returns have a correlation of 0.8, a label, and a gap."""
    rng, days = np.random.default_rng(0), pd.bdate_range("2020-01-06", periods=400)
    shocks = 0.01 * (np.sqrt(0.8) * rng.normal(size=400) + np.sqrt(0.2) * rng.normal(size=(2, 400)))
    frame = pd.DataFrame({"Ticker": np.repeat(list(LEVELS), 400), "Date": np.tile(days, 2)})
    frame["Close"] = frame.Ticker.map(LEVELS) * np.exp(shocks.cumsum(1)).ravel()
    frame["venue"] = rng.choice(["lit", "dark"], 800)
    frame.loc[100:102, "Close"] = np.nan
    return frame


@pytest.fixture(
    scope="module",
    params=[
        ("cpu", "cpu"),
        *(
            pytest.param(devices, marks=pytest.mark.gpu)
            for devices in (("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda"))
        ),
    ],
    ids="-to-".join,
)
def model(request, market, tmp_path_factory):
    """Trained through its last stage on one device, and opened on the other."""
    (trained, opened), path = request.param, tmp_path_factory.mktemp("joint") / "model"
    lab.fit(market, joint=True, steps=500, batch=32, device=trained, out=path, progress=False)
    model = lab.load(path, opened)
    assert {weight.device.type for weight in model.objective.parameters()} == {opened}
    return model


def test_joint_series_move_together_and_a_seed_repeats_them(model):
    sample = model.sample(200, 10, seed=0, start_time="any")
    pd.testing.assert_frame_equal(sample, model.sample(200, 10, seed=0, start_time="any"))
    returns = np.diff(np.log(sample.Close.to_numpy().reshape(200, 2, 10)))
    assert np.corrcoef(returns[:, 0].ravel(), returns[:, 1].ravel())[0, 1] == pytest.approx(
        0.8, abs=0.1
    )
    assert set(sample.venue) == {"lit", "dark"}


def test_paths_go_on_from_a_history(model, market):
    history = market.assign(Close=10 * market.Close)
    firsts = model.sample(200, 1, seed=0, history=history).groupby("Ticker").Close.median()
    np.testing.assert_allclose(firsts, history.groupby("Ticker").Close.last(), rtol=0.01)


def test_a_gap_is_filled_between_its_neighbours(model, market):
    filled = model.fill(market)
    pd.testing.assert_frame_equal(filled.mask(market.isna()), market)
    np.testing.assert_allclose(filled.Close[100:103], market.Close[[99, 103]].mean(), rtol=0.06)
