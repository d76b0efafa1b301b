"""Walks, slow levels, seasons, angles and sparse channels are told apart with no option set."""

import numpy as np
import pandas as pd
import pytest

from lab.errors import InputError
from lab.tables.space import ModelSpace
from lab.tables.space.analysis import Analysis
from tests.markets import autoregression, stock, table


def series(values, name="x", step="D"):
    return table(
        pd.DataFrame({name: values}, pd.date_range("2015", periods=len(values), freq=step))
    )


def sample(data, count, length, **choices):
    space, rng = ModelSpace.fit(data, **choices), np.random.default_rng(0)
    return space.decode(rng.normal(size=(count, length, space.width)), rng)


def season(rng, days, memory):
    return np.sin(2 * np.pi * np.arange(days) / 365) + 0.1 * autoregression(rng, memory, days)


def price(rng, days, size=0.015):
    return 50 * np.exp(size * rng.normal(size=days).cumsum())


LEVELS = {
    "river": lambda rng: series(20 * np.exp(1.5 * season(rng, 1095, 0.95))),
    "two years in kelvin": lambda rng: series(285 + 10 * season(rng, 730, 0.95)),
    "unnamed index": lambda rng: series(
        18 * np.exp(0.35 * autoregression(rng, 0.98, 750)), "x", "B"
    ),
    "half a year": lambda rng: series(np.linspace(0, 25, 180) + 4 * rng.normal(size=180)),
    "slow sensor": lambda rng: series(-21.5 + autoregression(rng, 0.999, 2000), "x", "h"),
    # These grow, but their steps foretell each other. The model's filters follow such a level.
    "growing visits": lambda rng: series(
        rng.poisson((50 + np.arange(1500) / 10) * np.where(np.arange(1500) % 7 > 4, 0.6, 1))
    ),
    "trend and season": lambda rng: series(300 + np.arange(2000) / 50 + season(rng, 2000, 0.9)),
}
WALKS = {
    "close": lambda rng: series(price(rng, 1500), "Close"),
    "ticker": lambda rng: series(price(rng, 750), "ACME", "B"),
    "coin": lambda rng: series(price(rng, 1000, 0.04), "price"),
}


@pytest.mark.parametrize("name", LEVELS | WALKS)
def test_persistent_levels_and_walks_are_told_apart(name):
    tables = ((LEVELS | WALKS)[name](np.random.default_rng(seed)) for seed in range(20))
    assert sum(Analysis(data).parts[0].wanders == (name in WALKS) for data in tables) >= 19


def test_every_ticker_of_a_wide_table_is_a_price():
    prices = np.transpose([price(np.random.default_rng(seed), 500) for seed in range(40)])
    assert all(part.wanders for part in Analysis(table(pd.DataFrame(prices).add_prefix("t"))).parts)


def test_bars_of_a_volatility_index_stay_in_its_range_for_ten_years():
    bars = stock(0)[["Open", "High", "Low", "Close"]]
    index = 18 * np.exp(0.35 * autoregression(np.random.default_rng(0), 0.97, len(bars)))
    made = sample(table(bars.mul(index / bars["Close"], axis=0)), 50, 2520)
    assert np.log(made[:, -1, 3]).std() == pytest.approx(np.log(index).std(), rel=0.3)
    assert np.median(made[:, -1, 3]) == pytest.approx(np.median(index), rel=0.15)


@pytest.mark.parametrize(("low", "period"), [(0, 360), (-180, 360), (-np.pi, 2 * np.pi)])
def test_a_heading_that_wraps_is_found_without_a_name_and_turns_smoothly(low, period):
    turns = 0.03 * np.random.default_rng(0).normal(size=3000)
    made = sample(series((low + period * (turns.cumsum() % 1)).round(2)), 20, 1000)[..., 0]
    assert low - 0.01 <= made.min() < made.max() <= low + period + 0.01
    shortest = (np.diff(made) / period + 0.5) % 1 - 0.5
    assert shortest.std() == pytest.approx(0.03, rel=0.1)
    assert np.sum(np.abs(np.diff(made)) > 0.8 * period) > 100


def test_a_prevailing_north_wind_is_one_direction_and_not_two():
    real = ((35 * autoregression(np.random.default_rng(0), 0.9, 3000)).round(-1) - 10) % 360 + 10
    data = series(real, "wind_dir")
    (coordinate,) = Analysis(data).parts[0].coordinates(data.stack)
    assert np.abs(np.diff(coordinate)).max() < 90
    made = sample(data, 20, 500)
    assert set(np.unique(made)) <= set(range(10, 361, 10))
    assert np.mean(made == 360) == pytest.approx(np.mean(real == 360), abs=0.02)


def test_a_count_that_only_spans_360_is_no_angle_unless_asked():
    data = series(np.random.default_rng(0).uniform(0, 360, 500).round())
    assert "angle" not in Analysis(data).describe()[0]
    assert "angle" in Analysis(data, {"x": "angle"}).describe()[0]
    with pytest.raises(InputError, match="no angle"):
        Analysis(series(np.arange(500.0)), {"x": "angle"}).describe()


def test_sparse_and_retired_channels_keep_all_their_values():
    rng = np.random.default_rng(0)
    bid, rows = price(rng, 1400), np.arange(1400)
    frame = pd.DataFrame(
        {
            "retired": np.where(rows < 700, bid, np.nan),
            "ask": bid * rng.uniform(1.001, 1.002, 1400),
            "weekly": np.where(rows % 5 == 0, price(rng, 1400), np.nan),
            "late": np.where(rows > 697, price(rng, 1400), np.nan),
        }
    )
    data = table(frame)
    (z,) = ModelSpace.fit(data).encode(data, rng)
    np.testing.assert_allclose(np.isfinite(z).sum(axis=0), frame.count(), atol=1)
    assert np.isfinite(sample(data, 2, 50)).all()


def test_paths_go_on_from_the_last_known_values_of_a_history():
    real = stock(0).round(2)
    history = table(real[:700], stock(1, 300, price=7).round(2).shift(-1))
    transform, rng = ModelSpace.fit(table(real)).transform, np.random.default_rng(0)
    start = transform.start_after(history.stack, np.array([0, 1]))
    values = transform.to_values([np.zeros((2, 1))] * len(transform.summed), start, rng)
    closes = [history.series[0].values[-1, 3], history.series[1].values[-2, 3]]
    assert values[:, 0, 3].tolist() == closes


@pytest.mark.parametrize(
    ("scale", "cell", "message"),
    [
        *((1, cell, "'x' has the value .* usual size") for cell in (1e307, -1e200, 1e45)),
        *((scale, 0, "values of 'x' reach .* Rescale") for scale in (1e-320, 1e-80, 1e140)),
    ],
)
def test_values_that_floating_point_cannot_model_are_named(scale, cell, message):
    walk = scale * np.random.default_rng(0).normal(size=300).cumsum()
    walk[5] = cell
    with pytest.raises(InputError, match=message):
        ModelSpace.fit(series(walk), "smooth")


@pytest.mark.parametrize("scale", [1e-65, 1e40, 1e65])
def test_a_walk_is_modelled_alike_in_any_unit(scale):
    walk = np.random.default_rng(0).normal(size=300).cumsum()
    plain, scaled = (sample(series(walk * s), 20, 5, scaling="smooth") for s in (1, scale))
    np.testing.assert_allclose(scaled / scale, plain, rtol=1e-3)
