"""The EPCFD stage, which corrects the spread and the mean of whole paths."""

import numpy as np
import pytest
import torch

import lab
from lab.causal.calibration import calibrate
from lab.gans import Draws
from lab.tables.reading import read_table
from tests.markets import autoregression


@pytest.mark.parametrize("bias", [0.92, 1.1])
def test_it_undoes_a_bias_in_the_size_of_moves(bias):
    returns = 0.01 * np.random.default_rng(0).normal(size=3000)
    prices = 100 * np.exp(returns.cumsum())
    model = lab.fit(prices, kinds={"x0": "log_return"}, steps=100, progress=False, device="cpu")
    generator = model.objective.generator
    generator.linear.left *= bias

    def error():
        moves = np.diff(np.log(model.sample_array(300, 200, seed=0)[..., 0]))
        return abs(moves.std() / returns.std() - 1)

    before, rows = error(), generator.space.training_rows(read_table(prices))
    calibrate(generator, rows, Draws(torch.device("cpu")).seed(0))
    assert error() < 0.025 < before / 2


@pytest.mark.parametrize("bias", [-0.15, 0.15])
def test_it_brings_a_slow_level_back_to_its_mean(bias):
    level = autoregression(np.random.default_rng(0), 0.95, 3000)
    model = lab.fit(level, steps=20, progress=False, device="cpu")
    generator = model.objective.generator
    generator.network.offsets[:, 7:11] += bias  # the logistics' locations

    def error():
        return abs(model.sample_array(200, 300, seed=0)[:, 100:].mean() - level.mean())

    before, rows = error(), generator.space.training_rows(read_table(level))
    calibrate(generator, rows, Draws(torch.device("cpu")).seed(0))
    assert error() < 0.15 < before / 3


def test_short_series_spread_as_far_as_the_real_ones_and_forecasts_are_left_alone():
    rng = np.random.default_rng(0)
    level = rng.normal(0, 3, (400, 1)) + rng.normal(0.1, 0.2, (400, 1)) * np.arange(40)
    real = (level + rng.normal(size=(400, 40)))[..., None]
    model = lab.fit(real, progress=False, device="cpu")

    def drawn():
        futures = model.sample_array(50, 5, seed=0, history=real[:10, :20])
        return model.sample_array(2000, seed=0).std() / real.std(), futures

    sample = model.sample_array(2000, seed=0)[..., 0]
    assert np.polyfit(sample[:, 0], sample[:, -1], 1)[0] == pytest.approx(1, abs=0.2)
    high = model.sample_array(500, seed=0, start={"x0": 6})
    assert high[:, -1].mean() == pytest.approx(6 + 0.1 * 39, abs=2)

    ratio, futures = drawn()
    model.objective.generator.reversion.zero_()
    model.objective.generator.bias.zero_()
    plain_ratio, plain_futures = drawn()
    assert 0.9 < ratio < 1.1 < 1.4 < plain_ratio
    np.testing.assert_array_equal(futures, plain_futures)


def test_rough_volatility_keeps_its_first_row_and_its_last():
    real = lab.datasets.rough_volatility(600, length=100, seed=0)
    sample = lab.fit(real, progress=False, device="cpu").sample_array(2000, seed=0)
    real, sample = real[:, [0, -1]], sample[:, [0, -1]]
    np.testing.assert_allclose(sample.std(0), real.std(0), rtol=0.15)
    assert (abs(sample.mean(0) - real.mean(0)) < 0.25 * real.std(0)).all()


def test_a_first_value_that_few_series_have_is_not_where_samples_begin():
    real = 50 + 10 * np.random.default_rng(0).normal(size=(60, 20, 2))
    real[1:, 0, 1], real[0, 0, 1] = np.nan, 71.2345
    firsts = lab.fit(real, steps=1, progress=False, device="cpu").sample_array(500, seed=0)[:, 0, 1]
    assert abs(firsts.mean() - 50) < 3 and firsts.std() > 7
