"""The divergences between samples of paths, and flows of paths."""

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck

import lab
from lab.clouds import flow_steps, path_shape, w2

every_loss = pytest.mark.parametrize("loss", [lab.mmd, lab.kale, lab.kkl])
X, Y = path_shape("brownian", 12, 6), path_shape("circles", 10, 6, seed=1)


def roughness(paths, order):
    return np.sqrt(np.mean(np.diff(paths, order, axis=1) ** 2))


def test_with_no_option_mmd_is_epcfd_over_the_order():
    assert lab.mmd(X, Y) == pytest.approx(lab.EPCFD(2, seed=0)(X, Y) / 10)


@every_loss
def test_the_default_is_a_path_kernel_in_the_targets_units_at_any_length(loss):
    value = loss(X, Y[:, :4])
    assert value == pytest.approx(loss(X, Y[:, :4], kernel=lab.PathKernel(2)))
    assert value == pytest.approx(loss(100 * X + 7, 100 * Y[:, :4] + 7))


@every_loss
@pytest.mark.parametrize("n_maps", [1, 4], ids=["explicit features", "Gram matrix"])
def test_either_route_gives_what_the_kernel_gives_as_a_function(loss, n_maps):
    kernel = lab.PathKernel(2, n_maps, 3).calibrate(Y)
    x, y = torch.tensor(X, requires_grad=True), torch.tensor(Y, requires_grad=True)
    fast, plain = loss(x, y, kernel=kernel), loss(x, y, kernel=kernel.forward)
    torch.testing.assert_close(fast, plain)
    gradients = (torch.autograd.grad(value, (x, y)) for value in (fast, plain))
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=1e-5)


@every_loss
def test_gradients_in_the_paths_the_weights_the_bandwidth_and_the_maps(loss):
    kernel = lab.PathKernel(2, 1, 3).calibrate(Y)
    maps = kernel.weight.double()
    del kernel.weight

    def value(x, y, weights, h, maps):
        kernel.weight = maps
        return loss(x, y, bandwidth=h, kernel=kernel, x_weights=weights)

    inputs = [torch.tensor(a).double() for a in (X[:3, :3], Y[:2, :3], [1, 2, 3], 0.7)]
    assert gradcheck(
        value, [a.requires_grad_() for a in (*inputs, maps)], atol=1e-6, fast_mode=True
    )


def test_the_limits_in_alpha_and_lambda():
    assert lab.kale(X, Y, lam=1e9) == pytest.approx(lab.mmd(X, Y) / 2, rel=1e-7)
    alphas = np.array([1e-6, 1e-2, 0.5, 1 - 1e-9])
    values = np.array([lab.kkl(X, Y, alpha) for alpha in alphas])
    assert (np.diff(values) < 0).all()
    assert (values <= -np.log(alphas) + 1e-12).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": Y[..., :1]}, r"same dimension.*\(12, 6, 2\) and \(10, 6, 1\)"),
        ({"y": Y[0]}, "3 and 2 axes"),
        ({"kernel": lab.PathKernel(3)}, "2 channel"),
        ({"x": X[0], "kernel": lab.PathKernel(2)}, r"`x` must be.*\(paths, steps, channels\)"),
        ({"x": X + 0j}, "`x` must be real"),
        ({"features": 64}, "built-in kernels on points"),
    ],
)
def test_paths_that_make_no_sense_are_named(changes, message):
    with pytest.raises(lab.InputError, match=message):
        lab.kkl(**{"x": X, "y": Y, **changes})


def test_w2_between_paths_is_a_root_mean_square_over_time():
    assert w2(X, X + np.array([3, 4])) == pytest.approx(5)


@pytest.mark.parametrize(("start", "end"), [("brownian", "circles"), ("waves", "brownian")])
def test_a_flow_reaches_the_target_and_its_roughness_in_any_units(start, end):
    units = np.array([1e-3, 1e3])
    source, target = path_shape(start, 24, 16), path_shape(end, 24, 16, seed=1)
    moved = lab.flow(source * units + 5, target * units + 5, steps=150).particles
    moved = (moved - 5) / units
    assert w2(moved, target) < w2(source, target) / 4
    for order in (1, 2):
        assert roughness(moved, order) == pytest.approx(roughness(target, order), rel=0.25)


@pytest.mark.parametrize("name", ["mmd", "kale", "kkl"])
def test_a_flow_with_a_given_kernel_descends_that_loss(name):
    kernel, x = lab.PathKernel(2, 2, 3), torch.tensor(X)
    with torch.inference_mode():
        result = lab.flow(x, Y, name, steps=5, bandwidth=2, kernel=kernel)
    assert result.trajectory.shape == (6, 12, 6, 2)
    torch.testing.assert_close(result.trajectory[0], x)
    assert (result.values.diff() < 0).all()
    torch.testing.assert_close(
        result.values[-1], getattr(lab, name)(result.particles, Y, bandwidth=2, kernel=kernel)
    )


def test_a_fixed_step_follows_the_snapshots_velocity():
    first, second = flow_steps(X, Y, steps=1, bandwidth=2, step_size=1e-4)
    torch.testing.assert_close(
        (second.particles - first.particles) / 1e-4, first.velocity(first.particles)
    )
    assert first.first_variation(Y).shape == (10,)


def test_a_users_own_divergence_and_kernel_are_given_the_paths():
    def mean_path(p, q, kernel):
        return (p.points.mean(0) - q.points.mean(0)).square().sum()

    def flat(a, b):
        return a.flatten(1) @ b.flatten(1).T

    for result in (lab.flow(X, Y, mean_path), lab.flow(X, Y, "mmd", kernel=flat)):
        np.testing.assert_allclose(result.particles.mean(0), Y.mean(0), atol=1e-5)
