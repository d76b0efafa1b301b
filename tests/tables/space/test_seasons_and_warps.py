import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.tables.space import ModelSpace
from lab.tables.space.seasons import Seasons
from lab.tables.space.warp import Warp
from lab.tables.stack import Stack
from tests.markets import autoregression, stock, table


def warp_of(column, series=1, is_walk=False):
    return Warp.fit(column, Stack.of_windows(column.reshape(series, -1, 1)), is_walk)


def cycles(frame):
    data = table(frame)
    return {c.name: (c.means, c.spreads) for c in Seasons.fit(data, data.stack.values).cycles}


@settings(max_examples=25)
@given(st.sampled_from([0.25, 1, 20 / 39, 100]), st.integers(-500, 500), st.integers(0, 100))
def test_a_grid_is_found_though_it_is_printed_to_two_decimals(step, offset, seed):
    ticks = offset + np.round(15 * autoregression(np.random.default_rng(seed), 0.5, 2000))
    column = (step * ticks).round(2)
    warp = warp_of(column)
    assert warp.step == pytest.approx(step, rel=1e-4)
    np.testing.assert_allclose(warp.decode(warp.encode(column)), column, atol=0.0101)


def test_a_skewed_level_is_warped_to_a_logarithm_and_a_walks_steps_are_not():
    logs = autoregression(np.random.default_rng(0), 0.9, 5000)
    column = np.exp(logs)
    assert np.corrcoef(warp_of(column).encode(column), logs)[0, 1] > 0.995
    assert np.corrcoef(warp_of(column, is_walk=True).encode(column), column)[0, 1] > 0.9999


def test_a_value_that_one_series_repeats_is_not_stored():
    column = np.random.default_rng(0).normal(50, 10, 1000)
    column[:40] = 123.456
    assert warp_of(column).atom == 123.456
    assert "123.456" not in warp_of(column, series=20).model_dump_json()


def test_irregular_levels_come_back_exactly():
    column = np.random.default_rng(0).choice([0, 5, 10, 25.5], 500)
    warp = warp_of(column)
    np.testing.assert_array_equal(warp.decode(warp.encode(column) + 0.1), column)


def test_each_cycle_is_found_in_the_channel_that_has_it():
    rng, times = np.random.default_rng(0), pd.date_range("2020", "2022", freq="2h")
    noise = autoregression(rng, 0.9, (4, len(times)))
    frame = pd.DataFrame(
        {
            "day": noise[0] + np.sin(2 * np.pi * times.hour / 24),
            "week": noise[1] + (times.day_of_week > 4),
            "year": noise[2] + 2 * np.sin(2 * np.pi * times.day_of_year / 365),
            "none": noise[3],
        },
        times,
    )
    assert {name: means for name, (means, _) in cycles(frame).items()} == {
        "day": (0,),
        "week": (1,),
        "year": (2,),
    }


@pytest.mark.parametrize("memory", [0, 0.9, 0.995])
@pytest.mark.parametrize("days", [370, 1500])
def test_hardly_any_pattern_is_invented(memory, days):
    noise = autoregression(np.random.default_rng(0), memory, (100, days)).T
    found = cycles(pd.DataFrame(noise, pd.date_range("2020", periods=days)))
    # In a single year, a very slow level can look just like a season.
    assert sum(len(means) for means, _ in found.values()) <= (
        1 if days > 730 or memory < 0.99 else 15
    )


def test_the_smooth_space_undoes_itself():
    data = table(stock(0, 300))
    space = ModelSpace.fit(data, "smooth")
    (rows,) = space.encode(data, np.random.default_rng(0))
    restored = space.restore(rows[None, 1:], data, np.array([1]))
    np.testing.assert_allclose(restored[0], data.series[0].values[1:], rtol=1e-5)


def test_a_detection_limit_is_a_floor_despite_strays_but_rare_rain_is_kept():
    rng = np.random.default_rng(0)
    readings = np.maximum(np.round(np.exp(rng.normal(2.5, 1, 5000))), 3)
    readings[:4] = 2
    assert warp_of(readings).low == 3
    rain = np.where(np.arange(5000) % 500, 0, rng.exponential(5, 5000))
    assert warp_of(rain).low == 0 and warp_of(rain).high >= np.sort(rain)[-2]


@pytest.mark.parametrize("curve", [lambda x: (x + 7) / 311, lambda x: np.tanh(x / 60)])
def test_scaled_readings_are_drawn_as_exactly_those_readings(curve):
    ticks = np.round(15 * autoregression(np.random.default_rng(0), 0.5, 6000))
    column = curve(ticks).astype(np.float32).astype(float)
    warp = warp_of(column, series=20)
    drawn = warp.decode(np.linspace(-1.5, 1.5, 1000))
    assert np.isin(drawn.astype(np.float32), column.astype(np.float32)).all()
    errors = abs(warp.decode(warp.encode(column)) - column)
    assert errors[abs(ticks) < 30].max() < 1e-6 and errors.max() < 0.01


@pytest.mark.parametrize("curve", [np.exp, lambda x: 1 / (1 + np.exp(-2 * x))])
def test_a_curved_lattice_keeps_its_sign_and_its_tails(curve):
    ticks = np.round(15 * autoregression(np.random.default_rng(0), 0.5, 6000))
    column = curve(ticks / 15)
    warp = warp_of(column, series=20)
    assert warp.lattice and 0 < warp.limits[0] < column.min()
    drawn, tails = warp.decode(np.random.default_rng(0).normal(size=50_000)), [0.01, 0.99]
    assert np.quantile(drawn, tails) == pytest.approx(np.quantile(column, tails), rel=0.3)


def test_a_reading_that_few_series_hold_is_no_mark_of_a_lattice():
    column = np.round(15 * np.random.default_rng(0).normal(size=6000)) / 311
    column[:40] = 150 / 311
    assert max(warp_of(column, series=20).lattice.marks) < 100 / 311
