import numpy as np
import pandas as pd
import pytest

import lab
from lab.tables.stack import Stack, bridged
from tests.markets import autoregression, stock


def fit(data, **options):
    return lab.fit(data, steps=20, progress=False, device="cpu", **options)


def test_a_bridge_is_the_conditional_mean_of_an_autoregression():
    column = np.array([np.nan, 2, np.nan, np.nan, np.nan, -1, np.nan, np.nan])
    known, stack = np.isfinite(column), Stack.of_windows(column[None, :, None])
    covariance = 0.7 ** np.abs(np.subtract.outer(np.arange(8), np.arange(8)))
    expected = covariance[:, known] @ np.linalg.solve(covariance[known][:, known], column[known])
    np.testing.assert_allclose(bridged(column, stack, 0.7), expected)
    np.testing.assert_allclose(
        bridged(column, stack), [2, 2, 1.25, 0.5, -0.25, -1, -1, -1], rtol=1e-6
    )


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
