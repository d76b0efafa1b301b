import numpy as np
import ot
import pytest
import torch

from lab.gans.objectives.cotgan import transport_cost


def test_the_entropic_cost_is_pots():
    cost, uniform = 3 * np.random.default_rng(0).random((7, 7)), np.full(7, 1 / 7)
    expected = ot.sinkhorn2(uniform, uniform, cost, reg=1)
    assert transport_cost(torch.from_numpy(cost)).item() == pytest.approx(expected, rel=1e-6)
