"""Paths that move onto a table, or from one, keep its rules and its columns."""

import numpy as np
import pandas as pd
import pytest

import lab
from lab.clouds import DIVERGENCES
from lab.clouds.sources import pair_paths, read_pair
from lab.clouds.table_paths import TablePaths
from lab.datasets.stocks import load_sample

PRICES = ["Open", "High", "Low", "Close"]


@pytest.fixture(scope="module")
def stocks(tmp_path_factory):
    load_sample().frame().to_csv(file := tmp_path_factory.mktemp("bars") / "a.csv", index=False)
    return pair_paths("brownian", TablePaths.read(file), count=32, most=32)


def plant(path, seed, first_day):
    """Four machines, with an ordered pair, a sum, a meter, the month and two kinds of label."""
    rng, days = np.random.default_rng(seed), pd.date_range(first_day, periods=120)
    index = pd.MultiIndex.from_product([days, ["north", "south"], ["u1", "u2"]])
    frame = index.to_frame(index=False, name=["date", "site", "unit"])
    size, low = len(frame), rng.normal(8, 3, len(frame)).round(1)
    frame = frame.assign(month=frame.date.dt.month, crew=rng.choice(["day", "night"], size))
    frame = frame.assign(cold=low, hot=(low + rng.gamma(2, 1, size)).round(1))
    frame = frame.assign(good=rng.poisson(30, size), bad=rng.poisson(9, size))
    frame["made"], frame["remark"] = frame.good + frame.bad, [f"note {i}" for i in range(size)]
    frame["meter"] = rng.gamma(1, 5, (120, 4)).cumsum(0).round(1).ravel()
    frame.to_csv(path, index=False)
    return frame


@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_every_moment_of_a_flow_onto_bars_is_valid(stocks, divergence):
    for particles in lab.flow(stocks.source, stocks.target, divergence, 12).trajectory:
        table = stocks.table(particles)
        assert (table.High >= table[PRICES].max(axis=1)).all()
        assert (table.Low <= table[PRICES].min(axis=1)).all()
        assert (table.Low > 0).all() and (table.Volume > 0).all()
    real, moved = (np.log(stocks.decode(z)[..., 3]) for z in (stocks.target, particles))
    assert np.diff(moved).std() == pytest.approx(np.diff(real).std(), rel=0.5)
    np.testing.assert_allclose(np.sort(moved[:, 0]), np.sort(real[:, 0]), atol=0.3)


def test_every_channel_counts_alike_in_w2(stocks):
    for shift in 0.01 * np.eye(5):
        assert stocks.distance(stocks.target + shift) == pytest.approx(0.01)
    np.testing.assert_allclose(stocks.target.std((0, 1)), 1)


@pytest.mark.parametrize("target", ["b.csv", "forks"])
def test_a_table_keeps_its_columns_its_times_and_the_rules(tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    source, other = plant("a.csv", 0, "2023-01-01"), plant("b.csv", 1, "2023-06-10")
    other.rename(columns=str.upper).iloc[:, ::-1].to_csv("b.csv", index=False)
    pair = read_pair("a.csv", target, window=12)
    table = pair.table(lab.flow(pair.source, pair.target, "mmd", 5).particles)
    assert list(table) == ["path", *source]
    source = source.sort_values(["site", "unit", "date"])
    for name in ("date", "site", "unit", "month", "crew", "remark"):
        assert table[name].tolist() == source[name].tolist()
    assert (table.cold.to_numpy() != source.cold.to_numpy()).mean() > 0.5
    assert (table.hot >= table.cold).all() and (table.made == table.good + table.bad).all()
    assert table.groupby("path").meter.diff().min() >= 0 and table.bad.dtype == np.int64
