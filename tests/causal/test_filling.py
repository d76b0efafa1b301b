import numpy as np
import pandas as pd
import pytest

import lab
from lab.tables.stack import Stack, bridged
from tests.markets import autoregression, stock


def fit(data, **options):
    return lab.fit(data, steps=20, progress=False, device="cpu", **options)


def test_a_bridge_is_straight_across_a_gap_and_level_beyond_the_ends():
    column = np.array([np.nan, 2, np.nan, np.nan, np.nan, -1, np.nan, np.nan])
    stack = Stack.of_windows(column[None, :, None])
    np.testing.assert_allclose(bridged(column, stack), [2, 2, 1.25, 0.5, -0.25, -1, -1, -1])


@pytest.mark.parametrize("gap", [1, 12])
def test_the_last_cell_of_a_gap_is_drawn_given_the_row_after_it(gap):
    truth = autoregression(np.random.default_rng(0), 0.95, 6000)
    holed = np.where(
        (np.arange(6000) % 30 >= 10) & (np.arange(6000) % 30 < 10 + gap), np.nan, truth
    )
    filled = fit(holed).fill(holed)
    np.testing.assert_array_equal(filled[np.isfinite(holed)], truth[np.isfinite(holed)])
    # Two independent draws from the exact conditional law differ by this much.
    variance = (1 - 0.95**2) * (1 - 0.95 ** (2 * gap)) / (1 - 0.95 ** (2 * gap + 2))
    assert (filled - truth)[9 + gap :: 30].std() == pytest.approx(np.sqrt(2 * variance), rel=0.17)


def test_a_gap_is_drawn_given_the_later_cells_of_its_rows():
    rng = np.random.default_rng(0)
    first = rng.normal(size=2000)
    holed = np.column_stack([first, first + 0.3 * rng.normal(size=2000)])
    holed[5::10, 0] = np.nan
    assert np.corrcoef(fit(holed).fill(holed)[5::10, 0], first[5::10])[0, 1] > 0.85


def test_filled_bars_are_valid_and_meet_the_prices_on_both_sides():
    truth = stock(0, 800)
    holed = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.03)
    holed.iloc[300:340] = holed.iloc[:2] = np.nan
    holed["note"] = [f"row {row}" for row in range(800)]
    filled = fit(holed).fill(holed.iloc[::-1]).iloc[::-1]
    pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed, check_freq=False)
    assert filled.notna().all().all()
    assert (filled.Low <= filled[["Open", "Close"]].min(axis=1)).all()
    assert (filled.High >= filled[["Open", "Close"]].max(axis=1)).all()
    moves = np.log(filled.Close).diff().abs()
    assert moves.iloc[299:342].max() < np.log(truth.Close).diff().abs().max()
    assert moves.iloc[300:340].mean() > 0.3 * moves.mean()


def test_sums_totals_and_labels_are_kept_in_filling():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(
        rng.poisson([30, 80], (600, 2)), columns=["casual", "members"], dtype=float
    )
    truth["total"], truth["meter"] = truth.sum(axis=1), np.cumsum(rng.gamma(2, 2, 600)).round(1)
    truth["sky"] = np.array(["clear", "cloud"])[np.cumsum(rng.random(600) < 0.1) % 2]
    truth.index = pd.date_range("2020", periods=600, name="day")
    holed = truth.mask(rng.random(truth.shape) < 0.08)
    model = fit(holed)
    filled = model.fill(holed)
    assert filled.notna().all().all() and filled.meter.is_monotonic_increasing
    assert (filled.casual + filled.members == filled.total).all()
    assert (filled.sky == truth.sky)[holed.sky.isna()].mean() > 0.8
    assert filled.equals(model.fill(holed)) and not filled.equals(model.fill(holed, seed=1))


def test_a_retired_column_and_a_weekly_one_are_modelled():
    rng = np.random.default_rng(0)
    values = 10 + autoregression(rng, 0.8, (3, 900))
    values[1, 450:] = values[2, np.arange(900) % 7 > 0] = np.nan
    frame = pd.DataFrame(
        values.T, pd.date_range("2020", periods=900), ["daily", "retired", "weekly"]
    )
    sample = fit(frame).sample(200, 50, seed=0)[list(frame)]
    assert sample.mean().tolist() == pytest.approx(frame.mean().tolist(), abs=0.3)
    assert sample.std().tolist() == pytest.approx(frame.std().tolist(), rel=0.25)


def test_gaps_beyond_the_training_range_fit_their_neighbours():
    heat = (
        20
        + autoregression(np.random.default_rng(0), 0.8, 900)
        + np.clip(np.arange(-600, 300) / 10, 0, 13)
    )
    holed = np.where(np.arange(900) % 25 == 10, np.nan, heat)
    errors = (fit(heat[:600]).fill(holed) - heat)[760::25]
    assert abs(errors.mean()) < 1 and np.abs(errors).max() < 3


def test_a_joint_model_fills_a_series_from_the_others():
    shared, own = autoregression(np.random.default_rng(0), 0.5, (2, 800))
    days = pd.date_range("2020", periods=800, name="day")
    wide = pd.DataFrame({"a": shared, "b": shared + 0.2 * own}, days)
    truth = wide.reset_index().melt("day", var_name="site", value_name="load")
    truth = truth.drop([*range(800, 820), *range(1000, 1003)])  # b starts late, and lacks some rows
    holed = truth.assign(load=truth.load.mask(truth.index % 97 < 6))
    errors = (fit(truth, joint=True).fill(holed).load - truth.load)[holed.load.isna()]
    assert errors.notna().all() and errors.abs().median() < 0.3


def test_a_price_meets_the_far_end_of_a_gap_longer_than_a_probe_reaches():
    steps = np.random.default_rng(0).normal(0, 0.01, 1200)
    truth = pd.DataFrame({"close": 100 * np.exp(steps.cumsum())})
    holed = truth.mask((truth.index.to_series() // 300 == 2), axis=0)
    holed[900:] *= 1.3
    moves = np.log(fit(truth).fill(holed).close).diff()[600:901]
    assert moves.std() == pytest.approx(0.01, rel=0.2) and moves.abs().max() < 0.05


def test_a_gap_that_is_left_is_named():
    prices = stock(0, 100)
    with pytest.warns(UserWarning, match="left gaps in Yield") as caught:
        fit(prices).fill(prices.assign(Yield=prices.Close.shift() / 50))
    assert caught[-1].filename == __file__
