"""The EPCFD stage, which sets the long-run spread of prices and the long-run mean of levels."""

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
