"""The exact factor, its limits, and random features as the way past them."""

import numpy as np
import pytest
import torch

import lab
from lab.clouds import features, shape
from lab.clouds.divergences import mmd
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
    factor, pivots = features.pivoted_cholesky(kernel, points, 700)
    rounds = len(kernel.shapes) // 2
    assert (factor @ factor.T - kernel(points, points)).abs().max() < 2e-12
    assert torch.equal(factor[pivots], factor[pivots].tril())
    assert 8 * rounds < len(pivots) <= most


@pytest.mark.parametrize("loss", [lab.kkl, lab.mmd])
def test_streamed_features_find_the_points_that_their_working_set_missed(loss, monkeypatch):
    x, y = torch.from_numpy(np.random.default_rng(0).normal(size=(2, 6000, 1)))
    y = y + 20 * y.sign()
    x[:3, 0] = torch.tensor([-9.0, 8.0, 12.0])  # alone, and yet not on the outskirts

    def value_and_gradients():
        inputs = x.clone().requires_grad_(), y.clone().requires_grad_()
        value = loss(*inputs, bandwidth=1.0)
        return value, *(len(x) * slopes for slopes in torch.autograd.grad(value, inputs))

    expected, factored, factor = value_and_gradients(), [], features.pivoted_cholesky
    for module, name in ((features, "STREAMED_FROM"), (mmd, "STREAMED_FROM")):
        monkeypatch.setattr(module, name, 1000)
    monkeypatch.setattr(mmd, "_FEATURES_FROM", 1000)
    monkeypatch.setattr(features, "_WORKING_SET", 200)
    monkeypatch.setattr(
        features, "pivoted_cholesky", lambda *a: factored.append(len(a[1])) or factor(*a)
    )
    value, *gradients = value_and_gradients()
    assert value.item() == pytest.approx(expected[0].item(), abs=1e-9)
    torch.testing.assert_close(gradients, list(expected[1:]), atol=1e-4, rtol=0)
    assert len(factored) > 2 and max(factored) < 2000


@pytest.mark.parametrize(("dimension", "expected"), [(2, False), (10, True)])
def test_the_gram_matrix_is_chosen_where_the_rank_is_full(dimension, expected):
    points = torch.from_numpy(np.random.default_rng(0).normal(size=(800, dimension)))
    kernel = Gaussian((dimension / 2) ** 0.5)
    rank = len(features.pivoted_cholesky(kernel, points, 800)[1])
    assert features.suits_gram(kernel, points, few=100, probe=260) == (rank > 600) == expected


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
