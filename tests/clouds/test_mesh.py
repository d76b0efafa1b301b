"""Very many points: flows on a mesh, and the estimate of W2."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import lab
from lab.clouds import DIVERGENCES, FlowDivergedError, estimated_w2, flow_steps, shape, w2
from lab.clouds.flows.mesh import Stencils

SOURCE, TARGET = shape("gaussian", 300), shape("moons", 400)


def start(source, name, **options):
    target = TARGET[:, : source.shape[1]]
    return next(flow_steps(source, target, name, bandwidth=0.6, **options))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.integers(1, 2), st.floats(0.01, 10), st.floats(-1e4, 1e4))
def test_the_nodes_keep_the_mean_and_add_a_known_variance(seed, dimensions, spacing, centre):
    points = torch.tensor(np.random.default_rng(seed).normal(centre, 1, (50, dimensions)))
    nodes = Stencils(points, points.new_zeros(dimensions), spacing).deposit()
    mean = nodes.weights @ nodes.points
    torch.testing.assert_close(mean, points.mean(0))
    variance = nodes.weights @ (nodes.points - mean) ** 2
    torch.testing.assert_close(variance, points.var(0, correction=0) + spacing**2 / 4)


@pytest.mark.parametrize("dimensions", [1, 2])
@pytest.mark.parametrize("name", DIVERGENCES)
def test_the_velocity_is_the_slope_of_the_value_and_near_the_exact_one(name, dimensions):
    x = SOURCE[:, :dimensions]
    meshed, exact = start(x, name, mesh=True), start(x, name)
    velocity, truth = meshed.velocity(x), exact.velocity(x)
    np.testing.assert_allclose(-len(x) * meshed.comparison.gradient(), velocity, atol=1e-9)
    ahead, behind = (start(x + step * velocity, name, mesh=True).value for step in (1e-5, -1e-5))
    assert (behind - ahead) / 2e-5 == pytest.approx(np.square(velocity).sum(1).mean(), rel=1e-3)
    assert meshed.value == pytest.approx(exact.value, rel=0.1)
    assert np.linalg.norm(velocity - truth) < 0.2 * np.linalg.norm(truth)
    potentials = [one.first_variation(x) for one in (meshed, exact)]
    assert np.corrcoef(potentials)[0, 1] > 0.99


def test_a_wide_kernel_stretches_the_cloud_nearly_as_the_exact_flow_does():
    """On a mesh the stretch jumps from one cell to the next, and large jumps fold the cloud."""
    clouds, line = (shape("blob", 300), shape("heart", 400)), np.linspace([-1, 0], [1, 0], 400)
    starts = (next(flow_steps(*clouds, "mmd", bandwidth=1.1, mesh=mesh)) for mesh in (True, False))
    meshed, exact = (np.gradient(one.velocity(line)[:, 0]) for one in starts)
    assert np.abs(meshed - exact).max() < 0.1 * np.abs(exact).max()


def test_a_flow_on_a_mesh_ends_nearer_than_a_fresh_sample():
    target = shape("moons", 500)
    moved = lab.flow(shape("blob", 500), target, "mmd", mesh=True).particles
    assert w2(moved, target) < w2(shape("moons", 500, seed=1), target)


def test_what_a_mesh_cannot_take_is_refused_with_its_cause():
    for clouds, options in (
        (np.ones((2, 5, 3)), {}),
        (np.ones((2, 5, 4, 2)), {}),
        (np.ones((2, 5, 2)), {"kernel": "energy"}),
    ):
        with pytest.raises(lab.InputError, match="one or two coordinates"):
            lab.flow(*clouds, "mmd", mesh=True, **options)
    many = shape("gaussian", 1000)
    with pytest.raises(lab.InputError, match="Widen `bandwidth`"):
        lab.flow(many, TARGET, "mmd", bandwidth=1e-4, mesh=True)
    with pytest.raises(FlowDivergedError, match="shorter steps"):
        lab.flow(many, TARGET, "mmd", bandwidth=0.6, step_size=1e6, mesh=True)


def test_the_estimate_of_w2_meets_closed_forms():
    x, y = np.random.default_rng(0).normal(size=(2, 30_000, 2))
    assert estimated_w2(x, x) == 0
    assert estimated_w2(x, x + np.array([0.003, 0.004])) == pytest.approx(0.005)
    assert estimated_w2(x, 2 * y[:20_001] + [1, 0]) == pytest.approx(3**0.5, rel=0.02)


def test_the_estimate_of_w2_sees_a_collapse_in_many_dimensions():
    x = np.random.default_rng(0).normal(size=(10_000, 50))
    assert estimated_w2(0.1 * x[::-1], x) == pytest.approx(0.9 * 50**0.5, rel=0.02)


def test_the_estimate_of_w2_is_exact_with_a_group_for_each_point_or_path():
    x, y = np.random.default_rng(0).normal(size=(2, 40, 5, 2))
    assert estimated_w2(x, y[:30]) == pytest.approx(w2(x, y[:30]))
