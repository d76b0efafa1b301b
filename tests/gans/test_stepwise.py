import numpy as np
import pandas as pd
import pytest
import torch
from scipy.signal import lfilter

import lab
from lab.gans.objectives.stepwise import conditional_epcfd

SMALL = {"batch": 32, "width": 16, "progress": False, "device": "cpu"}


@pytest.fixture(scope="module")
def hourly():
    """A daily wave and a sensor with a floor, which share a persistent disturbance."""
    time = pd.date_range("2024-01-01", periods=24 * 150, freq="h")
    shared, own = lfilter([0.6], [1, -0.8], np.random.default_rng(0).normal(size=(2, len(time))))
    heat = 20 + 3 * np.sin(2 * np.pi * time.hour / 24) + shared
    haze = np.maximum(2 + 2 * (0.8 * shared + 0.6 * own), 0).round()
    return pd.DataFrame({"time": time, "heat": heat, "haze": haze})


@pytest.fixture(scope="module")
def model(hourly):
    return lab.fit(hourly, recipe="features", steps=480, **SMALL)


def test_features_means_this_recipe_for_levels_alone_also_on_resuming(model, hourly, bars):
    assert model.header.recipe.objective == "stepwise"
    assert lab.fit(bars, recipe="features", steps=1, **SMALL).header.recipe.objective == "features"
    half = lab.fit(hourly[:600], recipe="features", steps=41, **SMALL)
    resumed, whole = (
        lab.fit(hourly[:600], recipe="features", steps=44, resume=resume, **SMALL)
        for resume in (half, False)
    )
    pd.testing.assert_frame_equal(resumed.sample(3, seed=0), whole.sample(3, seed=0))


def test_samples_follow_their_hour_and_keep_the_datas_law_far_beyond_the_window(model, hourly):
    sample = model.sample(200, 240, seed=0, start_time="any")
    for rows in (sample.groupby("path").head(24), sample.groupby("path").tail(48)):
        anomaly = rows.heat - 20 - 3 * np.sin(2 * np.pi * rows.time.dt.hour / 24)
        assert anomaly.groupby(rows.time.dt.hour).mean().abs().max() < 0.4
        assert anomaly.std() == pytest.approx(1, rel=0.15)
        assert anomaly.corr(anomaly.groupby(rows.path).shift()) == pytest.approx(0.8, abs=0.07)
        assert anomaly.corr(rows.haze) == pytest.approx(0.77, abs=0.1)
        assert (rows.haze == 0).mean() == pytest.approx((hourly.haze == 0).mean(), abs=0.06)


def test_one_pass_gives_windows_back_also_after_a_reload(model, hourly, tmp_path):
    model.save(tmp_path / "model")
    rebuilt = lab.load(tmp_path / "model", "cpu").reconstruct(hourly[:200], steps=0)
    np.testing.assert_allclose(rebuilt[["heat", "haze"]], hourly[["heat", "haze"]][:200], atol=0.01)


def test_windows_that_start_together_keep_their_course():
    course = np.array([0.0, 3, -1, 4, 0, 0, 2, -2])[:, None]
    real = course + np.random.default_rng(0).normal(size=(400, 8, 1))
    model = lab.fit(real, recipe="stepwise", scaling="none", steps=200, **SMALL)
    sample = model.sample(2000, seed=0)
    np.testing.assert_allclose(sample.mean(0), course, atol=0.3)
    np.testing.assert_allclose(sample.std(0), 1, atol=0.2)


def test_the_conditional_loss_is_the_squared_gap_between_characteristic_functions():
    rows = 0.7 * torch.randn(3, 100_000, 2, generator=torch.Generator().manual_seed(0))
    rows[0] = real = torch.tensor([0.5, -1.0])
    maps = torch.tensor([[1.0, 0.3, -2.0], [0.0, 1.5, 0.5]])
    normal = (-(0.7**2) * maps.square().sum(0) / 2).exp()
    expected = (normal - (1j * (real @ maps)).exp()).abs().square().mean()
    assert conditional_epcfd(rows, maps).item() == pytest.approx(expected.item(), abs=0.01)


def test_unrounded_bars_keep_their_share_of_unchanged_closes():
    rng = np.random.default_rng(0)
    gap, change, upper, lower = 0.01 * rng.normal(size=(4, 6000))
    change[np.abs(change) < 4e-4] = 0
    close = 100 * np.exp(change.cumsum())
    open_ = close * np.exp(gap / 2 - change)
    high = np.maximum(open_, close) * np.exp(np.abs(upper))
    low = np.minimum(open_, close) / np.exp(np.abs(lower))
    frame = pd.DataFrame({"Open": open_, "High": high, "Low": low, "Close": close})
    space = lab.fit(frame, recipe="features", steps=1, **SMALL).header.space
    correlation = np.eye(4)
    correlation[0, 1] = correlation[1, 0] = -(0.2**0.5)
    scores = rng.multivariate_normal(np.zeros(4), correlation, (300, 50))
    changes = np.diff(np.log(space.decode(scores, rng)[..., 3]))
    assert np.mean(np.abs(changes) < 1e-12) == pytest.approx(np.mean(change == 0), rel=0.2)


def test_the_critics_curves_part_for_other_data(model, hourly):
    jumbled = hourly.assign(heat=hourly.heat.sample(frac=1, random_state=0).to_numpy())
    own, other = (model.characteristic_curves(data, n=4000).gap for data in (hourly, jumbled))
    assert other > 3 * own
