"""What no window shows: the calendar, levels, rules, long horizons and series together."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lab
from lab.scores import strict_aucs
from lab.scores.report.calendar import Profiles
from lab.scores.report.horizons import Spread, horizon_measures, risk_measure
from lab.scores.report.joint import joint_measures
from lab.scores.report.levels import level_measures
from lab.scores.report.rules import rules_measure
from lab.scores.samples import Samples, read_both
from tests.markets import autoregression
from tests.scores.report.processes import FAULTS, PROCESSES, Process, hourly_weather, price

judge = partial(lab.evaluate, baselines=False)
WEATHER, MARKET, PRICE = map(
    PROCESSES.get, ["hourly weather", "market of five stocks", "GARCH price"]
)


def samples(real, sample):
    return Samples.of(*read_both(real, sample), None, np.random.default_rng(0))


def profiles(real, sample):
    return Profiles(samples(real, sample))


@pytest.mark.parametrize(
    "name",
    [
        "dates shifted by 182 days and 12 hours",
        "dates shifted by 3 days",
        "a sensor near +20, not −21",
        "an odometer that doubles in a year",
        "a volatility index that roams",
        "half the one-year 99% loss",
        "series that never crash together",
        "a label of the wrong frequency",
        "no volatility clustering",
    ],
)
def test_a_planted_fault_is_poor_and_named(name):
    assert FAULTS[name].is_caught(0, 1)


@pytest.mark.parametrize(
    "name",
    [
        "percentages over 100",
        "dew point above temperature in 8% of rows",
        "parts that miss their total",
        "counts that are not whole",
        "an odometer that falls",
    ],
)
def test_a_learnt_rule_is_named_where_it_is_broken(name):
    fault = FAULTS[name]
    real = (process := PROCESSES[fault.process]).history(0)
    assert fault.named in rules_measure(samples(real, fault.plant(process, real, 1))).finding
    assert rules_measure(samples(real, process.history(1))).status == "ok"


def test_the_rows_that_break_a_rule_are_counted():
    real, sample = WEATHER.history(0), WEATHER.history(1, dew_noise=2)
    broken = sample["dew point"] > sample["temperature"]
    measure = rules_measure(samples(real, sample))
    assert measure.finding.startswith(f"{broken.sum():,} of {len(sample):,} rows")
    assert measure.scores["synthetic"].value == pytest.approx(broken.mean())


def test_a_column_that_restates_the_time_must_match_it_or_be_left_out():
    real, sample = (PROCESSES["daily counts"].history(seed) for seed in (0, 1))
    real["month"] = real["Date"].dt.month
    assert rules_measure(samples(real, sample)).status == "ok"
    assert "does not match" in rules_measure(samples(real, sample.assign(month=3))).finding


@pytest.mark.parametrize("name", ["slow sensor", "market of five stocks", "patients"])
def test_an_independent_draw_is_good(name):
    process = PROCESSES[name]
    assert judge(process.history(0), process.history(1)).verdict == "good"


def test_the_profile_by_hour_is_the_simulators():
    found = profiles(WEATHER.history(0), WEATHER.history(1)).measures["calendar"]
    (panel,) = (panel for panel in found.panels if panel.title == "temperature, by hour")
    truth = 12 + 4 * np.cos(2 * np.pi * (np.arange(24) - 15) / 24)
    assert found.status == "ok"
    np.testing.assert_allclose([panel.real, panel.synthetic], [truth, truth], atol=0.6)


def test_no_pattern_is_found_where_there_is_none_and_an_invented_one_is_a_fault():
    real, sample = (PROCESSES["two regimes"].history(seed) for seed in (0, 1))
    assert profiles(real, sample).measures == {}
    sample["load"] += 2 * np.sin(2 * np.pi * sample["Date"].dt.hour / 24)
    assert "by hour" in profiles(real, sample).measures["calendar"].finding


def test_a_sample_of_one_winter_morning_is_compared_with_winter_mornings():
    process = Process(hourly_weather, 3 * 8760 + 24, "h", path_rows=20)
    real, sample = process.history(0), process.paths(1, 100)
    report = judge(real, sample)
    starts = real["Date"][report.samples.real.starts]
    assert report.verdict == "good"
    assert set(starts.dt.hour) == {0}
    assert set(starts.dt.month) == {12, 1}
    assert "at like dates" in report.to_dict()["notes"][0]
    assert strict_aucs(real, sample, references=False)["synthetic"].value < 0.75


def test_a_price_may_start_anywhere_and_a_temperature_may_not():
    steps = np.random.default_rng(0).normal(0, 0.01, (2, 2000))

    def level(name, real, sample):
        frames = (pd.DataFrame({name: values}) for values in (real, sample))
        return level_measures(profiles(*frames)).get("level")

    assert level("Close", price(steps[0]), 9 * price(steps[1])) is None
    assert level("XYZ", price(2 * steps[0]), 9 * price(2 * steps[1])) is None
    kelvin = 290 + 10 * steps.cumsum(axis=1)
    assert level("temperature", *kelvin).status == "ok"
    assert level("temperature", kelvin[0], kelvin[1] + 60).status == "fails"


@pytest.mark.parametrize(
    ("name", "is_price"),
    [
        *((name, False) for name in ("open_tickets", "days_closed", "tickets_open", "heat_index")),
        *((name, True) for name in ("Adj Close", "PX_LAST", "closePrice", "Schlusskurs")),
        *((name, True) for name in ("AAPL_Close", "btc_close", "Bid.IBM", "MSFT Adj Close")),
        *((name, False) for name in ("close_calls", "days_to_close", "ICU_open", "UV_index")),
    ],
)
def test_only_a_name_that_leaves_no_doubt_frees_a_walk_from_its_level(name, is_price):
    first, second = 290 + 0.1 * np.random.default_rng(0).normal(size=(2, 2000)).cumsum(axis=1)
    tables = read_both(pd.DataFrame({name: first}), pd.DataFrame({name: second + 60}))
    both = Samples.of(*tables, None, np.random.default_rng(0), {name: "difference"})
    measures = level_measures(Profiles(both))
    assert measures == {} if is_price else "too high" in measures["level"].finding


def test_the_error_of_a_mean_allows_for_memory():
    histories = autoregression(np.random.default_rng(0), 0.98, (40, 3000))
    rows = profiles(histories[0], histories[1]).real
    means, errors = rows.mean(histories.T)
    np.testing.assert_allclose(means, histories.mean(axis=1))
    assert errors.mean() == pytest.approx(np.sqrt(1.98 / 0.02 / 3000), rel=0.25)


def test_spread_and_slow_autocorrelation_match_an_autoregressions():
    paths = autoregression(np.random.default_rng(0), 0.97, (2, 400, 100))[..., None]
    found, lags = profiles(*paths), np.array([1, 10, 60])
    spread = Spread.of(found.real, paths[0].ravel(), lags, wanders=False)
    np.testing.assert_allclose(np.exp(2 * spread.value), 2 * (1 - 0.97**lags), rtol=0.1)
    history = autoregression(np.random.default_rng(1), 0.97, 30_000)
    forgetful = autoregression(np.random.default_rng(2), 0.9, (100, 100))[..., None]
    measure = horizon_measures(profiles(history, forgetful), 99)["slow_autocorrelation"]
    np.testing.assert_allclose(measure.panels[0].real, 0.97 ** measure.panels[0].x, atol=0.08)
    assert "too weak" in measure.finding


def test_the_risks_of_a_geometric_brownian_motion_are_the_closed_forms():
    rng, steps, size = np.random.default_rng(0), 50, 0.02
    real = pd.DataFrame({"Close": price(rng.normal(0, size, 4000))})
    sample = price(rng.normal(0, size, (4000, steps + 1)))[..., None]
    measure, table = risk_measure(profiles(real, sample), steps, True, 0)
    quantile = stats.norm.ppf(0.99)
    exact = -np.expm1(
        -size * np.sqrt(steps) * np.array([quantile, stats.norm.pdf(quantile) / 0.01])
    )
    losses = table.loc["Close"][:2]
    assert measure.status == "ok"
    np.testing.assert_allclose(losses["synthetic"], exact, rtol=0.06)
    np.testing.assert_allclose(losses[["block bootstrap", "GARCH"]].T, [exact, exact], rtol=0.15)
    assert (losses["high"] - losses["low"]).between(0.02, 0.1).all()


@pytest.mark.parametrize("names", [["path", "Ticker"], ["shop", "path"]])
def test_a_file_of_joint_paths_is_read_as_paths_of_named_series(names, tmp_path):
    real, sample = MARKET.history(0), MARKET.paths(1, 16, loading=0.3)
    if "shop" in names:
        for frame in (real, sample):
            frame["shop"] = frame.pop("Ticker").str[1].astype(int) + 1
    sample[[*names, "Date", "Close"]].to_csv(tmp_path / "sample.csv", index=False)
    measure = joint_measures(profiles(real, tmp_path / "sample.csv"))["series_correlation"]
    (panel,) = measure.panels
    pairs = np.triu_indices(5, 1)
    assert measure.status == "fails"
    assert panel.real[pairs].mean() == pytest.approx(0.7**2, abs=0.05)
    assert panel.synthetic[pairs].mean() == pytest.approx(0.3**2, abs=0.05)


def test_a_fair_verdict_names_what_differs_and_joint_paths_are_counted_as_paths():
    report = judge(MARKET.history(0), MARKET.paths(1, 40, loading=0.6))
    assert report.headline.endswith("but differs in “Correlation between series”.")
    assert "25,200 rows in 20 paths of 5 series" in report.to_html()


def test_held_out_data_is_scored_against_and_shows_memorising():
    real, holdout = PRICE.history(0)[:1200], PRICE.history(2)[:1200]
    fresh = judge(real, PRICE.history(1)[:1200], holdout=holdout)
    assert fresh.verdict == "good"
    assert {"auc", "training_auc"} <= fresh.measures.keys()
    assert fresh.measures["closeness"].scores["synthetic"].value == pytest.approx(0.5, abs=0.2)
    json.dumps(fresh.to_dict(), allow_nan=False)

    returns = np.diff(np.log(real["Close"]), prepend=np.log(100))
    blurred = returns * (1 + 0.6 * np.random.default_rng(0).normal(size=len(returns))) / 1.17
    assert judge(real, real.assign(Close=price(blurred)), holdout).measures["closeness"].finding


def test_a_sample_that_suits_only_its_training_data_is_not_good():
    real, sample = PRICE.history(0)[:1200], PRICE.history(1)[:1200]
    report = judge(real, sample, holdout=PRICE.history(2, scale=3)[:1200])
    assert report.verdict == "fair"
    assert "the data has changed" in report.findings[0]
