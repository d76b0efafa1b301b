"""Futures of series that grow, shift or leave the training range, against their known laws."""

import numpy as np
import pandas as pd
import pytest
import torch

import lab
from lab.gans import Training
from tests.markets import autoregression

WEEK = np.array([0.9, 0.8, 0.85, 0.9, 0.95, 1.15, 1.45])


def dated(values, frequency="D", name="sold"):
    times = pd.date_range("2019-01-07", periods=len(values), freq=frequency, name="date")
    return pd.DataFrame({name: values}, times)


def fit(data, steps=20):
    return lab.fit(data, steps=steps, progress=False, device="cpu")


def futures(model, history, length):
    return model.sample_array(400, length, seed=0, history=history)[..., 0]


def noisy(means, size, seed):
    return (means * np.exp(size * np.random.default_rng(seed).normal(size=len(means)))).round()


@pytest.mark.parametrize("seed", range(3))
def test_growth_goes_on_with_its_season_in_proportion(seed):
    months = np.arange(96)
    truth = (
        1000
        * 1.15 ** (months / 12)
        * (1 + 0.2 * np.sin(months * np.pi / 6) + 0.4 * (months % 12 == 10))
    )
    past = dated(noisy(truth[:84], 0.02, seed), "MS")
    paths = futures(fit(past), past, 12)
    assert np.abs(np.median(paths, axis=0) / truth[84:] - 1).mean() < 0.03
    assert pd.Series(paths[:, 10]).value_counts().max() < 10  # the peak piles up at no limit


@pytest.mark.parametrize("seed", range(3))
def test_a_line_goes_on(seed):
    truth = (100 + np.arange(560) / 2) * np.resize(WEEK, 560)
    past = dated(noisy(truth[:469], 0.04, seed))
    medians = np.median(futures(fit(past), past, 91), axis=0)
    assert np.abs(medians / truth[469:] - 1).mean() < 0.04


def test_steady_growth_does_not_bend_back_toward_the_mean_of_its_past():
    truth = 1000 * 1.15 ** (np.arange(180) / 12) * (1 + 0.2 * np.sin(np.arange(180) * np.pi / 6))
    past = dated(noisy(truth[:60], 0.02, 0), "MS")
    assert np.median(futures(fit(past), past, 120)[:, -1]) == pytest.approx(truth[-1], rel=0.15)


@pytest.mark.parametrize("learnt_from", [550, 571])
@pytest.mark.parametrize("factor", [0.4, 3])
def test_a_level_stays_where_it_has_shifted_to(factor, learnt_from):
    truth = 450 * np.resize(WEEK, 599) * np.where(np.arange(599) < 550, 1, factor)
    past = dated(noisy(truth[:571], 0.06, 0))
    medians = np.median(futures(fit(past[:learnt_from]), past, 28), axis=0)
    assert np.abs(medians / truth[571:] - 1).mean() < 0.08


def test_a_smooth_load_keeps_the_daily_shape_that_it_has_lately_had():
    rng, rows = np.random.default_rng(0), 60 * 48
    is_peak = np.resize(np.isin(np.arange(48), [14, 15, 34, 35, 36]), rows)
    height = np.where(np.arange(rows) // 48 % 30 < 15, 10, 30)  # the last fifteen days are high
    noise = pd.Series(autoregression(rng, 0.9, rows)).ewm(alpha=0.3).mean().to_numpy()
    past = dated(height * is_peak + 3 * noise, "30min")
    model = fit(past)
    assert model.objective.generator.linear.period == 48
    assert np.median(futures(model, past, 48)[:, 34]) == pytest.approx(30, abs=5)


def test_series_a_million_times_apart_in_size_have_fans_in_proportion():
    rng, sizes = np.random.default_rng(0), np.geomspace(1, 1e6, 40)
    values = sizes[:, None] * np.exp(0.05 * rng.normal(size=(40, 30)))
    past = pd.concat({f"s{n:02}": dated(own, "YS") for n, own in enumerate(values)}, names=["shop"])
    paths = futures(fit(past.reset_index()), past.reset_index(), 3).reshape(400, 40, 3)
    low, middle, high = np.quantile(paths[..., -1] / sizes, [0.1, 0.5, 0.9], axis=0)
    assert middle == pytest.approx(1, abs=0.1)
    assert high - low == pytest.approx(2 * 1.28 * 0.05, rel=0.6)


@pytest.mark.parametrize("counted", [False, True])
def test_a_history_ten_times_as_large_has_futures_to_match(counted):
    rng = np.random.default_rng(0)
    values = rng.poisson(2, 600) if counted else 50 + 3 * autoregression(rng, 0.6, 600)
    larger = rng.poisson(20, 600) if counted else 10 * values
    paths = futures(fit(dated(values)), dated(larger), 14)
    assert paths.mean() == pytest.approx(larger.mean(), rel=0.1)
    assert paths[:, 3].std() == pytest.approx(larger.std(), rel=0.3)


def test_a_name_does_not_change_a_lone_columns_law():
    values = (60 + 3.7 * autoregression(np.random.default_rng(0), 0.95, 700)).round(2)
    tables = [dated(values, name=name) for name in ("y", "heat_index", "humidity_pct", "volume")]
    first, *others = (futures(fit(table), table, 200) for table in tables)
    assert all(np.array_equal(first, other) for other in others)
    assert np.quantile(first[:, -1], [0.05, 0.95]) == pytest.approx([53.9, 66.1], abs=1.5)


def test_each_series_of_a_panel_keeps_its_own_slope_and_season():
    rng, quarters = np.random.default_rng(0), np.arange(88)
    slopes, seasons = rng.uniform(-0.01, 0.02, (30, 1)), rng.normal(0, 0.2, (30, 4))
    truth = rng.uniform(200, 900, (30, 1)) * np.exp(slopes * quarters + seasons[:, quarters % 4])
    each = {f"s{n:02}": dated(noisy(own[:80], 0.03, n), "QS") for n, own in enumerate(truth)}
    past = pd.concat(each, names=["shop"]).reset_index()
    medians = np.median(futures(fit(past), past, 8).reshape(400, 30, 8), axis=0)
    assert np.abs(medians / truth[:, 80:] - 1).mean() < 0.03


@pytest.mark.parametrize("seed", range(3))
def test_a_shop_that_shuts_at_night_and_on_odd_days_does_not_run_away(seed):
    rng, hours = np.random.default_rng(seed), np.arange(24 * 200)
    is_open = np.repeat(rng.random(200) > 0.03, 24) & (hours % 24 > 7) & (hours % 24 < 21)
    is_open[-24:] = False
    past = dated(is_open * rng.poisson(100 * (1.2 + np.sin(hours * np.pi / 12))), "h")
    paths = futures(fit(past, 200), past, 168)
    assert paths.mean() == pytest.approx(past.sold.mean(), rel=0.1)
    assert np.quantile(paths, 0.999) < 1.5 * past.sold.max() and paths.max() < 4 * past.sold.max()
    assert (paths[:, hours[:168] % 24 < 7] > 20).mean() < 0.002


def test_windows_that_were_scaled_to_a_range_stay_in_it():
    windows = np.tanh(0.4 * np.random.default_rng(0).normal(size=(200, 20, 2)).cumsum(1) / 3)
    sample = fit(windows).sample(2000, seed=0)
    assert np.abs(sample).max() <= 1
    assert sample.std() == pytest.approx(windows.std(), rel=0.1)


def test_intermittent_demand_keeps_its_mean_after_a_history_that_begins_with_zeros():
    rng = np.random.default_rng(0)
    table = dated(rng.poisson(3, 500) * (rng.random(500) < 0.15))
    history = table[-250:].copy()
    history[:20] = 0
    assert futures(fit(table), history, 60).mean() == pytest.approx(table.sold.mean(), rel=0.4)


def test_the_network_shapes_the_first_row_of_short_series():
    """The channels begin together at any level, though their later noises are unrelated."""
    rng = np.random.default_rng(0)
    windows = rng.normal(size=(1500, 1, 1)) + 0.03 * rng.normal(size=(1500, 10, 2))
    first = lab.fit(windows, kinds={"x0": "level", "x1": "level"}, steps=400, progress=False)
    assert np.corrcoef(first.sample(1000, seed=0)[:, 0].T)[0, 1] > 0.9


def monthly_panel(rows):
    return pd.concat({f"s{i}": dated(row, "MS") for i, row in enumerate(rows)}, names=["shop"])


def test_a_series_without_the_tables_season_is_not_given_it():
    season = np.resize([0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 10, 30], 60)
    rows = 100 + np.random.default_rng(0).normal(size=(12, 60)) + season * (np.c_[:12] >= 4)
    model = fit(monthly_panel(rows).reset_index())
    flat, peaked = (np.median(futures(model, dated(rows[i], "MS"), 12), 0) for i in (0, 11))
    assert np.abs(flat - 100).max() < 1.2
    assert peaked[-1] == pytest.approx(130, abs=3)
    # A path without a history has shown nothing, so it has the table's season.
    assert model.sample_array(400, 12, seed=0)[:, -1].mean() > 112


def test_one_seasonal_series_among_walks_keeps_its_season():
    logs = 0.04 * np.random.default_rng(0).normal(size=(10, 240)).cumsum(1)
    logs[0] += 0.12 * np.sin(np.arange(240) * np.pi / 6)
    rows = 100 * np.exp(logs)
    model = fit(monthly_panel(rows).reset_index())
    own, other = (np.log(np.median(futures(model, dated(x, "MS"), 12), 0)) for x in rows[:2])
    assert own[3] - own[9] == pytest.approx(0.24, abs=0.08)
    assert abs(other[3] - other[9]) < 0.05


@pytest.mark.parametrize("stamps", ["MS", "ME"])
def test_monthly_sales_follow_the_working_days_of_each_month(stamps):
    months = np.arange("2019-02", "2028-03", dtype="M8[M]").astype("M8[D]")
    truth = 500 * np.busday_count(months[:-1], months[1:])
    times = pd.date_range("2019-02-01", periods=96, freq=stamps, name="date")
    past = pd.DataFrame({"sold": noisy(truth[:96], 0.01, 0)}, times)
    medians = np.median(futures(fit(past), past, 12), axis=0)
    assert np.abs(medians / truth[96:] - 1).mean() < 0.01  # the month's name alone leaves 3%


def test_futures_follow_a_product_that_has_stopped_selling():
    sold = np.random.default_rng(0).poisson(6, 400)
    assert futures(fit(dated(sold)), dated(np.append(sold, [0] * 40)), 10).mean() < sold.mean() / 3


@pytest.mark.parametrize("seed", range(3))
def test_a_swing_of_fixed_size_does_not_grow_with_the_level(seed):
    months = np.arange(228)
    level, swing = 400 + 6 * months, 60 * np.sin(months * np.pi / 6)
    past = dated(noisy((level + swing)[:216], 0.02, seed), "MS")
    medians = np.median(futures(fit(past[:96]), past, 12), axis=0)
    assert (medians - level[216:]) @ swing[216:] / (swing[216:] @ swing[216:]) < 1.35


def test_a_season_is_followed_as_it_drifts_from_that_of_training():
    months, misses = np.arange(168), []
    for rng in map(np.random.default_rng, range(6)):
        season = 15 * rng.normal(size=12) + 1.5 * rng.normal(size=(14, 12)).cumsum(0)
        truth = 200 + 0.2 * months + season.ravel()
        past = dated(truth[:156] + 3 * rng.normal(size=156), "MS")
        medians = np.median(futures(fit(past[:60]), past, 12), axis=0)
        misses.append(medians - truth[156:])
    assert np.sqrt(np.mean(np.square(misses))) < 1.3 * 2.4  # a filter that knew the law has 2.4


def panel(columns, frequency):
    table = dated(columns[0], frequency).assign(**{f"s{k}": own for k, own in enumerate(columns)})
    return table.drop(columns="sold").melt(var_name="series", ignore_index=False).reset_index()


def test_a_smooth_series_among_noisy_ones_keeps_the_slope_that_it_has_lately_had():
    rng = np.random.default_rng(0)
    others = [500 + 20 * autoregression(rng, 0.5, 300) for _ in range(20)]
    slopes = np.where(np.arange(310) < 260, -0.3, 2) + 0.05 * rng.normal(size=310)
    smooth = 500 + slopes.cumsum()
    paths = futures(fit(panel(others, "7D")), panel([smooth[:300]], "7D"), 10)
    assert np.median(paths[:, -1]) - smooth[299] == pytest.approx(20, rel=0.4)


def test_the_regression_does_not_take_one_trend_for_the_cause_of_another():
    rng, rows = np.random.default_rng(0), np.arange(100)
    table = dated(100 + 0.2 * rows + 2 * rng.normal(size=100), "QS")
    table["costs"] = 20 + rows + 0.3 * rng.normal(size=100)
    linear = Training(table, device="cpu").loop.live.generator.linear
    assert linear.cross[0].sum().abs() < 0.1  # least squares gives 0.7


def test_training_gains_nothing_by_a_far_component_where_the_mean_is_held():
    table = dated(100 * np.exp(0.01 * np.random.default_rng(0).normal(size=300).cumsum()), "B")
    training = Training(table, kinds={"sold": "log_return"}, device="cpu")
    estimator = training.loop.live
    generator, rows = estimator.generator, estimator._examples(torch.arange(200))
    with torch.no_grad():
        generator.network.offsets[0, [3, 10], 0] = torch.tensor([-2.0, 20.0])  # weight and place
    bulk = generator.law(rows).locations[0].sum()
    [slopes] = torch.autograd.grad(bulk, generator.network.offsets)
    assert slopes[0, 10] == 0 and slopes[0, 8] < 0


def test_a_level_among_walks_returns_to_its_mean_while_they_wander():
    rng = np.random.default_rng(0)
    walks = [rng.normal(size=500).cumsum() + 100 for _ in range(12)]
    levels = [rng.normal(size=500) + 100 for _ in range(2)]
    levels[0][-1] = 103
    table = panel([*levels, *walks], "D")
    model = lab.fit(table, kinds={"value": "difference"}, steps=20, progress=False, device="cpu")
    level, walk = (futures(model, panel([own], "D"), 25)[:, -1] for own in (levels[0], walks[0]))
    assert (level.mean(), level.std()) == pytest.approx((100, 1), abs=0.6)
    assert (walk.mean(), walk.std()) == pytest.approx((walks[0][-1], 5), abs=1)
