import numpy as np
import pytest
import torch
from sklearn.datasets import make_moons

import lab
from lab.clouds import FlowDivergedError, column_scale, flow_steps, shape, w2

every_divergence = pytest.mark.parametrize("name", ["kkl", "kale", "mmd"])
BLOB, RINGS = shape("blob", 30), shape("rings", 30)


@pytest.mark.parametrize("name", ["kkl", "kale"])
@pytest.mark.parametrize(
    ("source", "target"),
    [
        (1000 * shape("blob", 90) + 5e4, 1000 * shape("rings", 90) + 5e4),
        (np.zeros((90, 2)), 1e-3 * make_moons(90, noise=0.05, random_state=0)[0]),
    ],
    ids=["rings", "moons"],
)
def test_no_settings_carry_a_collapsed_source_onto_its_target(name, source, target):
    assert w2(lab.flow(source, target, name).particles, target) < 0.05 * w2(source, target)


@every_divergence
def test_a_fixed_step_follows_the_gradient(name):
    x = torch.tensor(shape("heart", 12), requires_grad=True)
    value = getattr(lab, name)(x, RINGS, bandwidth=0.4)
    result = lab.flow(x, RINGS, name, steps=1, bandwidth=0.4, step_size=1e-4)
    torch.testing.assert_close(result.particles, x - 12e-4 * torch.autograd.grad(value, x)[0])
    assert result.values[0].item() == pytest.approx(value.item())


@every_divergence
@pytest.mark.parametrize("optimizer", ["lbfgs", "descent"])
def test_searched_steps_never_raise_the_value(name, optimizer):
    result = lab.flow(BLOB, RINGS, name, steps=40, bandwidth=0.4, optimizer=optimizer)
    assert (np.diff(result.values) < 0).all()
    assert result.values[-1] < result.values[0] / 20
    recomputed = getattr(lab, name)(result.particles, RINGS, bandwidth=0.4)
    assert result.values[-1] == pytest.approx(recomputed, abs=1e-10)


@every_divergence
@pytest.mark.parametrize("optimizer", ["lbfgs", "descent"])
def test_a_restart_leaves_settled_particles_in_place(name, optimizer):
    settled = RINGS + np.random.default_rng(0).normal(0, 0.005, RINGS.shape)
    result = lab.flow(settled, RINGS, name, steps=15, optimizer=optimizer)
    assert np.abs(result.trajectory - settled).max() < 0.05


def test_a_fixed_step_keeps_the_bandwidth_wide_enough_for_it():
    result = lab.flow(BLOB, RINGS, "kkl", steps=60, step_size=0.05)
    assert result.bandwidth > 2 * lab.flow(BLOB, RINGS, "mmd", steps=60).bandwidth
    assert w2(result.particles, RINGS) < w2(BLOB, RINGS) / 2


def test_the_result_describes_the_run():
    result = lab.flow(torch.tensor(BLOB).float(), RINGS, "mmd", steps=20)
    assert (result.status, result.steps) == ("finished", 20)
    assert (result.trajectory.shape, result.values.shape) == ((21, 30, 2), (21,))
    assert result.particles.dtype == torch.float32
    assert torch.equal(result.trajectory[0], torch.tensor(BLOB).float())
    assert torch.equal(result.trajectory[-1], result.particles)
    assert result.bandwidths[0] > result.bandwidths[-1] == result.bandwidth


def test_a_long_trajectory_is_thinned(monkeypatch):
    monkeypatch.setattr("lab.clouds.flows.result._TRAJECTORY_ENTRIES", 5 * BLOB.size)
    result = lab.flow(BLOB, RINGS, "mmd", steps=30)
    assert result.trajectory_steps == [0, 8, 16, 24, 30]
    assert (len(result.trajectory), len(result.values)) == (5, 31)


@every_divergence
def test_why_a_flow_stops_early(name):
    arrived = lab.flow(RINGS, RINGS, name)
    assert arrived.status == "converged"
    np.testing.assert_allclose(arrived.particles, RINGS, atol=1e-6)
    assert lab.flow([[50.0, 0.0]], RINGS, name, bandwidth=0.1).status == "stalled"


@every_divergence
@pytest.mark.parametrize("step_size", [30, 1e300])
def test_a_step_that_diverges_stops_with_a_message(name, step_size):
    with pytest.raises(FlowDivergedError, match=r"at step \d+.*step") as caught:
        lab.flow(BLOB, RINGS, name, steps=50, bandwidth=0.3, step_size=step_size)
    assert caught.value.result.status == "diverged"
    assert np.isfinite(caught.value.result.trajectory).all()


def test_a_step_that_shakes_settled_particles_loose_is_caught():
    with pytest.raises(FlowDivergedError, match="the value rose"):
        lab.flow(RINGS + 0.01, RINGS, "kkl", steps=50, bandwidth=0.3, step_size=0.1)


@every_divergence
def test_noise_is_seeded_and_leaves_the_callers_random_state_alone(name):
    state = torch.get_rng_state()
    first, again, other = (
        lab.flow(BLOB, RINGS, name, steps=15, bandwidth=0.4, noise=0.05, seed=seed)
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first.particles, again.particles)
    assert not np.allclose(first.particles, other.particles)
    assert first.values[-1] < first.values[0]
    assert torch.equal(state, torch.get_rng_state())


def test_a_stranded_particle_is_fetched_back():
    target = make_moons(100, noise=0.06, random_state=100)[0]
    sources = [np.random.default_rng(seed).normal([0.5, 0.25], 1e-3, (100, 2)) for seed in range(3)]
    assert max(w2(lab.flow(source, target, "mmd").particles, target) for source in sources) < 0.1


@pytest.mark.parametrize(
    ("name", "options"),
    [("mmd", {"kernel": "energy"}), ("kale", {"kernel": "imq"}), ("kkl", {"features": 64})],
)
def test_other_kernels_in_five_dimensions_with_unequal_sizes(name, options):
    source, target = np.split(np.random.default_rng(0).normal(size=(45, 5)), [20])
    result = lab.flow(source + 5, target, name, steps=60, **options)
    assert w2(result.particles, target) < w2(source + 5, target) / 5
    assert result.features == options.get("features")


def test_columns_in_unlike_units_all_arrive():
    units = np.array([10, 1e4])
    source, target = (shape(name, 30) * units + [40, 5e4] for name in ("gaussian", "moons"))
    result = lab.flow(source, target, steps=100)
    assert w2(result.particles / units, target / units) < w2(source / units, target / units) / 4
    assert result.scale == column_scale(source, target)
    assert lab.flow(source, target, steps=0, bandwidth=1e4).scale == [1, 1]


def test_the_iterator_is_lazy_and_leaves_gradients_on():
    snapshots = flow_steps(BLOB, RINGS, "mmd", steps=10**9)
    assert [next(snapshots).step for _ in range(3)] == [0, 1, 2]
    assert torch.is_grad_enabled()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"divergence": "kl"}, "`divergence` must be one of"),
        ({"steps": 2.5}, "`steps` must be a whole"),
        ({"optimizer": "lbfgs", "noise": 0.1}, "are for the optimizer 'descent'"),
        ({"scale": [1, 0]}, "`scale` must be 2 positive numbers"),
        ({"step_size": -1}, "`step_size` must be"),
        ({"device": "cuda:99"}, "not available"),
        ({"source": BLOB * np.nan}, "`source` holds NaN"),
    ],
)
def test_bad_settings_are_refused_before_the_first_step(settings, message):
    with pytest.raises(lab.InputError, match=message):
        flow_steps(**{"source": BLOB, "target": RINGS, **settings})
