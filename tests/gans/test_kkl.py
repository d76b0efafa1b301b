import numpy as np
import pytest
import torch

import lab
from lab.gans import RECIPES, Draws, Shape
from lab.gans.objectives import build_objective


def test_the_generator_learns_a_trend_a_spread_and_a_correlation():
    noise = np.random.default_rng(0).normal(size=(500, 5, 2)) @ [[0.5, 0.4], [0, 0.3]]
    real = noise + np.linspace(-0.5, 0.5, 5)[:, None]
    small = {"batch": 32, "width": 16, "n_maps": 4, "order": 3, "learning_rate": 0.01}
    model = lab.fit(real, recipe="kkl", scaling="none", steps=120, progress=False, **small)
    sample = model.sample(2000, seed=0)
    assert np.abs(sample.mean(0) - real.mean(0)).mean() < 0.1
    residuals = (sample - sample.mean(0)).reshape(-1, 2)
    assert residuals.std(0) == pytest.approx([0.5, 0.5], rel=0.15)
    assert np.corrcoef(residuals.T)[0, 1] == pytest.approx(0.8, abs=0.15)


def test_the_loss_is_kkl_less_its_reference_at_the_recipes_own_settings():
    recipe = RECIPES["kkl"].with_(n_maps=2, order=3, extra={"alpha": 0.3, "bandwidth": 2.0})
    objective = build_objective(recipe, Shape(length=4, channels=2), seed=0)
    fake, real, reference = Draws(torch.device("cpu")).seed(0).normal(3, 6, 4, 2)
    to_real, to_reference = (
        lab.kkl(fake, other, 0.3, 2.0, kernel=objective.kernel) for other in (real, reference)
    )
    torch.testing.assert_close(objective.divergence(fake, real, reference), to_real - to_reference)
