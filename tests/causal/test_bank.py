"""The Kalman filters, against the Gaussian process that each of them stands for."""

import numpy as np
import pytest
import torch

from lab.causal.bank import Bank
from lab.causal.kalman import Structure, gains, structures


def covariance(model, period, rows):
    """Of the values, built from the model's parts as sums over its independent noises."""
    now, then = np.meshgrid(np.arange(rows), np.arange(rows), indexing="ij")
    # What a unit of slope at step `then` has added to the level by step `now`.
    added = np.cumsum(np.where(now > then, model.damping ** (now - then - 1).clip(0), 0), axis=0)
    slopes = np.append(model.first_slope, np.full(rows - 1, model.slope))
    rest = (1 - model.level) / (1 - model.persistence**2) * model.persistence ** abs(now - then)
    apart = np.minimum(np.arange(period), period - np.arange(period))
    alike = model.persistence**apart / (1 - model.persistence**2)
    season = (alike - alike.mean())[(now - then) % period]
    season = season * (model.first_season + 2 * model.season / period * np.minimum(now, then))
    return 1e6 + model.level * np.minimum(now, then) + added * slopes @ added.T + rest + season


@pytest.mark.parametrize("model", structures(4)[5::23], ids=str)
def test_a_filter_forecasts_as_its_gaussian_process_does(model):
    values = np.random.default_rng(0).normal(size=30).cumsum()
    values -= values[0]
    factor = np.linalg.cholesky(covariance(model, 4, 30))
    errors = np.linalg.solve(factor, values) * factor.diagonal()
    np.testing.assert_allclose(gains((model,), 4, 30)[1][0], factor.diagonal(), rtol=1e-4)

    bank = Bank(1)
    bank.use(torch.tensor([[[*model, 0.0, 0.0, 0.0]]]), torch.tensor([[0.0], [1.0]]), 4)
    beliefs, forecasts, one = bank.blank(1), [], torch.ones(1, 1)
    for value in values:
        forecasts.append(bank.blend(beliefs)[1].item())
        beliefs = bank.advance(beliefs, float(value) * one, 0 * one, 0 * one, one, one < 0)
    np.testing.assert_allclose(values - forecasts, errors, atol=2e-3)


@pytest.mark.parametrize("is_walk", [False, True])
def test_weight_goes_to_the_expert_that_suits_the_series(is_walk):
    bank, noise = Bank(1), torch.randn(200, 1, 50, generator=torch.Generator().manual_seed(0))
    bank.use(
        torch.tensor([[[*Structure(0.999, 0, 0, 0, 0, 0, 0), 0.0, 0.0, 0.0]]]),
        torch.ones(2, 1) / 2,
        1,
    )
    beliefs, one = bank.blank(50), torch.ones(1, 50)
    for row in noise.cumsum(0) if is_walk else noise:
        beliefs = bank.advance(beliefs, row, 0 * one, 0 * one, one, one > 0)
    assert bank.blend(beliefs)[0].numpy() == pytest.approx(0 if is_walk else 1, abs=0.01)


def test_a_coasting_walk_is_judged_on_errors_of_one_to_seven_steps():
    bank, noise = Bank(1), torch.randn(241, 1, 200, generator=torch.Generator().manual_seed(0))
    bank.use(
        torch.tensor([[[*Structure(0.999, 0, 0, 0, 0, 0, 0), 0, 0, 0]]]), torch.ones(2, 1) / 2, 1
    )
    beliefs, one = bank.blank(200), torch.ones(1, 200)
    for row in noise.cumsum(0):
        beliefs = bank.advance(beliefs, row, 0 * one, 0 * one, one, one > 0)
    mean_size = np.sqrt(2 / np.pi * np.arange(1, 8)).mean()
    assert beliefs.evidence[2, 1].mean() == pytest.approx(mean_size, rel=0.03)


@pytest.mark.parametrize("model", structures(4)[3::29], ids=str)
def test_a_filter_of_summed_steps_forecasts_as_one_of_their_sum_does(model):
    steps, one, forecasts = np.random.default_rng(0).normal(size=30), torch.ones(1, 1), []
    for is_summed, values in ((False, steps.cumsum()), (True, steps)):
        bank = Bank(1)
        bank.use(torch.tensor([[[*model, 0.0, 0.0, 0.0]]]), torch.tensor([[0.0], [1.0]]), 4)
        bank.summed.fill_(is_summed)
        beliefs = bank.blank(1)
        for value in values:
            beliefs = bank.advance(beliefs, float(value) * one, 0 * one, 0 * one, one, one > 0)
        forecasts.append((bank.blend(beliefs)[1] + is_summed * steps.sum(), beliefs.evidence[:, 1]))
    torch.testing.assert_close(*forecasts, atol=1e-3, rtol=0, check_dtype=False)
