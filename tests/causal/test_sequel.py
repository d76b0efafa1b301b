"""Futures of a panel of short series, which go on past the last row that any of them had."""

import numpy as np
import pandas as pd
import pytest
import torch

import lab
from lab.causal.sequel import DAMPING, Sequel

STEPS = np.arange(20.0)


def sequel_of(knots, length=20, walk=False):
    """The change of the course and the size of its shocks, from the last row to three rows on."""
    sequel = Sequel(1)
    sequel.fit(knots[None], length, np.array([walk]))
    return (x[0].numpy() for x in sequel(torch.arange(length - 1.0, length + 3)[None]))


@pytest.mark.parametrize("apart", [1, 3])
def test_a_straight_course_goes_on_at_its_damped_slope(apart):
    change, shocks = sequel_of(0.5 * apart * STEPS, 19 * apart + 1)
    expected = 0.5 * np.cumsum([0, DAMPING, DAMPING**2, DAMPING**3])
    np.testing.assert_allclose(change, expected, atol=1e-5)
    np.testing.assert_allclose(shocks, 0, atol=1e-6)


@pytest.mark.parametrize(("length", "left"), [(20, 0.05), (60, 1e-6)])
def test_the_slope_of_a_course_that_has_levelled_off_fades(length, left):
    change, _ = sequel_of(np.minimum(np.arange(float(length)), 10), length)
    np.testing.assert_allclose(np.diff(change), 0, atol=left)


@pytest.mark.parametrize("seed", range(5))
def test_noise_on_a_plateau_is_no_slope(seed):
    noise = np.random.default_rng(seed).normal(0, 0.01, 24)
    change, _ = sequel_of(1 / (1 + np.exp(4 - np.arange(24) / 2)) + noise, 24)
    assert np.abs(change).max() < 0.03


@pytest.mark.parametrize("phase", range(6))
def test_a_wave_that_ends_in_mid_swing_does_not_run_away(phase):
    change, _ = sequel_of(np.sin((np.arange(24) + phase) * np.pi / 6), 24)
    assert np.abs(change).max() < 0.25


def test_the_last_common_shock_of_walks_does_not_repeat():
    steps = np.append(0, np.resize([1.0, -1], 19))
    change, shocks = sequel_of(steps, walk=True)
    last, *later = steps[-1] + change
    assert last == 1 and 0 <= min(later) <= max(later) <= steps[1:].mean()
    assert shocks[0] == 0 and shocks[1:] == pytest.approx(1.1, abs=0.1)


def futures(values, kind, early=None, since=None):
    """The changes in (paths, series, 3) futures, from the last of (series, years) `values`.

    The first series alone may have one more year, whose value is `early`.
    """
    years = pd.date_range("2000", periods=values.shape[1], freq="YS")
    index = pd.MultiIndex.from_product([[f"s{n:02}" for n in range(len(values))], years])
    table = pd.DataFrame({"y": values.ravel()}, index.set_names(["state", "year"])).reset_index()
    if early is not None:
        table.loc[len(table)] = "s00", years[-1] + years.freq, early
    model = lab.fit(table, kinds={"y": kind}, steps=20, seed=0, progress=False, device="cpu")
    last = (values if since is None else since)[:, -1:]
    return model.sample_array(200, 3, seed=0, history=table).reshape(200, -1, 3) - last


def test_states_that_grow_together_keep_growing():
    rng = np.random.default_rng(0)
    steps = 2 + rng.normal(0, 0.7, 20) + rng.normal(0, 0.5, (40, 20))
    changes = futures(rng.normal(0, 30, (40, 1)) + steps.cumsum(1), "level")
    np.testing.assert_allclose(changes.mean((0, 1)), [2, 4, 6], rtol=0.3)


@pytest.mark.parametrize("kind", ["level", "difference"])
def test_futures_allow_for_the_shocks_that_all_states_share(kind):
    rng = np.random.default_rng(0)
    steps = rng.normal(0, 2, 30) + rng.normal(0, 1, (40, 30))
    changes = futures(rng.normal(0, 30, (40, 1)) + steps.cumsum(1), kind)
    assert changes[..., 0].std(0).mean() == pytest.approx(steps.std(), rel=0.3)


def growing_states(years=20):
    rng = np.random.default_rng(1)
    steps = 2 + rng.normal(0, 0.5, years) + rng.normal(0, 0.5, (30, years))
    return rng.normal(0, 20, (30, 1)) + steps.cumsum(1)


@pytest.mark.parametrize("missing", [[18], [17], [13, 14], range(8)])
def test_years_that_no_state_reported_are_no_crash(missing):
    values = growing_states()
    values[:, missing] = np.nan
    changes = futures(values, "level")
    np.testing.assert_allclose(changes.mean((0, 1)), [2, 4, 6], rtol=0.3)
    assert changes[..., 0].std(0).mean() < 2 * np.hypot(0.5, 0.5)


@pytest.mark.parametrize("years", [20, 50])
def test_growth_goes_on_through_a_last_year_that_is_empty(years):
    values = growing_states(years)
    table = values.copy()
    table[:, -1] = np.nan
    changes = futures(table, "level", since=values[:, :-1])
    damped = 2 * np.cumsum(DAMPING ** np.arange(1, 5))
    np.testing.assert_allclose(changes.mean((0, 1)), damped[1:], rtol=0.3)
    assert changes[..., 0].std(0).mean() < 2 * np.hypot(0.5, 0.5) * np.sqrt(2)


@pytest.mark.parametrize("years", [20, 50])
def test_one_state_that_reports_early_leaves_the_others_growing(years):
    values = growing_states(years)
    changes = futures(values, "level", early=values[0, -1] + 2)[:, 1:]
    np.testing.assert_allclose(changes.mean((0, 1)), [2, 4, 6], rtol=0.3)
