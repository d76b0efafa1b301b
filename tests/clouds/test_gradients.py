"""Derivatives in everything that has them, against finite differences."""

import pytest
import torch
from torch.autograd import gradcheck

import lab
from lab.clouds import flow_steps, shape

pytestmark = pytest.mark.usefixtures("either_method")
every_loss = pytest.mark.parametrize("loss", [lab.mmd, lab.kale, lab.kkl])


def random(*size, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return (0.5 + torch.rand(size, generator=generator, dtype=torch.float64)).requires_grad_()


def check(function, *inputs):
    assert gradcheck(function, inputs, eps=1e-5, atol=1e-6, rtol=1e-4)


@every_loss
@pytest.mark.parametrize("kernel", ["gaussian", "laplace", "matern", "imq"])
@pytest.mark.parametrize("d", [2, 4])
def test_points_weights_and_bandwidth(loss, kernel, d):
    def value(x, y, p, q, h):
        return loss(x, y, bandwidth=h / 2, kernel=kernel, x_weights=p, y_weights=q)

    check(value, random(4, d), random(3, d, seed=1), random(4), random(3), random())


@pytest.mark.parametrize("loss", [lab.kale, lab.kkl])
def test_random_features(loss):
    def value(x, y, h):
        return loss(x, y, bandwidth=h, features=16)

    check(value, random(4, 2), random(3, 2, seed=1), random())


def test_energy_kernel():
    check(lambda x, y: lab.mmd(x, y, kernel="energy"), random(4, 2), random(3, 2, seed=1))


@every_loss
def test_directional_derivative_at_low_rank_over_many_blocks(loss):
    x, y, h = random(1100, 1), random(300, 1, seed=1) ** 2, random()
    moves = [random(*array.shape, seed=2).detach() for array in (x, y, h)]

    def value(t):
        a, b, c = (array + t * move for array, move in zip((x, y, h), moves, strict=True))
        return loss(a, b, bandwidth=c / 4)

    check(value, torch.zeros((), dtype=torch.float64, requires_grad=True))


@every_loss
def test_a_learnt_kernel_on_paths(loss):
    def value(x, y, mixing):
        def kernel(a, b):
            u, v = (paths.diff(dim=1).flatten(1) @ mixing for paths in (a, b))
            return (-(u[:, None] - v).square().sum(2)).exp()

        return loss(x, y, kernel=kernel)

    check(value, random(3, 3, 2), random(2, 3, 2, seed=1), random(4, 2, seed=2))


@every_loss
def test_single_points(loss):
    check(lambda x, y: loss(x, y, bandwidth=0.5), random(1, 2), random(1, 2, seed=1))


@every_loss
def test_duplicated_points(loss):
    x, y = random(3, 2), random(4, 2, seed=1)
    check(lambda a, b: loss(a[[0, 0, 1, 2]], torch.cat([b, b]), bandwidth=0.5), x, y)


@every_loss
@pytest.mark.parametrize("kernel", ["gaussian", "laplace"])
def test_equal_clouds_have_no_gradient(loss, kernel):
    x = random(30, 2)
    (gradient,) = torch.autograd.grad(loss(x, x.detach(), kernel=kernel), x)
    assert gradient.abs().max() < 1e-7


@every_loss
def test_second_derivatives_are_refused(loss):
    x = random(3, 2)
    with pytest.raises(lab.LabError, match="first derivatives only"):
        torch.autograd.grad(loss(x, random(3, 2, seed=1)) + x.square().sum(), x, create_graph=True)


@pytest.mark.parametrize("name", ["mmd", "kale", "kkl"])
def test_the_velocity_is_minus_n_gradients_and_runs_down_the_first_variation(name):
    x, y = random(6, 2), shape("heart", 9)
    start = next(flow_steps(x, y, name, bandwidth=0.5))
    (gradient,) = torch.autograd.grad(getattr(lab, name)(x, y, bandwidth=0.5), x)
    torch.testing.assert_close(start.velocity(x), -6 * gradient)
    anywhere, step = shape("gaussian", 5), [1e-5, 0]
    fall = start.first_variation(anywhere - step) - start.first_variation(anywhere + step)
    assert start.velocity(anywhere)[:, 0] == pytest.approx(fall / 2e-5, rel=1e-5)
