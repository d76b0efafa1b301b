import numpy as np
import ot
import pytest
import torch

from lab.draws import Draws
from lab.gans import RECIPES
from lab.gans.objectives import Shape, build_objective
from lab.gans.objectives.cotgan import transport_cost


def test_the_entropic_cost_is_pots():
    cost, uniform = 3 * np.random.default_rng(0).random((7, 7)), np.full(7, 1 / 7)
    expected = ot.sinkhorn2(uniform, uniform, cost, reg=1)
    assert transport_cost(torch.from_numpy(cost)).item() == pytest.approx(expected, rel=1e-6)


def test_the_critics_cannot_raise_the_loss_by_growing():
    recipe, draws = RECIPES["cotgan"], Draws(torch.device("cpu")).seed(0)
    objective = build_objective(recipe, Shape(length=5, channels=2), seed=0)
    with torch.no_grad():
        for weight in (*objective.h.parameters(), *objective.m.parameters()):
            weight *= 100
        loss, _ = objective._losses(*draws.normal(4, 16, 5, 2).sigmoid())
    # Each of the four costs is within 5 x 2 for the squares, plus 1 for each feature.
    assert loss.abs() <= 4 * (10 + recipe.width)
