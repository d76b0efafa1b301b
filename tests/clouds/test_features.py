"""The exact factor, its limits, and random features as the way past them."""

import numpy as np
import pytest
import torch

import lab
from lab.clouds import features, shape
from lab.clouds.features import FourierFeatures
from lab.clouds.kernels import KERNELS, Gaussian


class Counting(Gaussian):
    """Notes the shape of every Gram block that is asked for."""

    def __init__(self, bandwidth):
        super().__init__(bandwidth)
        self.shapes = []

    def profile(self, s):
        if s.ndim == 2:
            self.shapes.append(s.shape)
        return super().profile(s)


@pytest.mark.parametrize(("bandwidth", "most"), [(0.3, 200), (0.002, 700)])
def test_block_pivoting_is_exact_in_few_rounds(bandwidth, most):
    points, kernel = torch.tensor(shape("rings", 700)), Counting(bandwidth)
    factor, pivots = features.exact_factor(kernel, points)
    rounds = len(kernel.shapes) // 2
    assert (factor @ factor.T - kernel(points, points)).abs().max() < 2e-12
    assert torch.equal(factor[pivots], factor[pivots].tril())
    assert 8 * rounds < len(pivots) <= most


def test_mmd_never_holds_the_whole_matrix():
    kernel, x = Counting(0.3), torch.tensor(shape("heart", 900), requires_grad=True)
    lab.mmd(x, shape("rings", 900), kernel=kernel).backward()
    assert max(map(max, kernel.shapes)) == 256


@pytest.mark.parametrize("loss", [lab.kale, lab.kkl])
def test_a_large_problem_of_high_rank_is_refused_from_a_sample(loss, monkeypatch):
    monkeypatch.setattr(features, "MAX_DENSE", 300)
    kernel, (x, y) = Counting(1.0), np.random.default_rng(0).normal(size=(2, 2000, 10))
    with pytest.raises(lab.InputError, match=r"too many for the exact method.*features=1024"):
        loss(x, y, kernel=kernel)
    assert max(map(max, kernel.shapes)) < 200
    assert loss(x + 1, y, features=64) > loss(x, y, features=64)
    assert loss(x[:, :1] + 1, y[:, :1]) > 0  # as many points, of low rank


@pytest.mark.parametrize("name", ["gaussian", "laplace", "matern", "imq"])
def test_random_features_approximate_their_kernel(name):
    points, kernel = torch.tensor(shape("heart", 12)), KERNELS[name](0.6)
    phi = FourierFeatures(kernel, points, 6000, seed=0).values
    assert (phi @ phi.T - kernel(points, points)).abs().max() < 0.05


@pytest.mark.parametrize("loss", [lab.kale, lab.kkl])
def test_more_random_features_come_closer(loss):
    x, y = np.random.default_rng(0).normal(size=(2, 40, 5))
    exact = loss(x + 0.5, y)
    few, many = (
        np.mean([abs(loss(x + 0.5, y, features=count, seed=s) / exact - 1) for s in range(3)])
        for count in (16, 400)
    )
    assert many < min(few / 2, 0.15)
