"""Values: against references, dense oracles, closed forms and the divergences' known properties."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group

import lab
from lab.clouds import shape
from tests.benchmarks.dense_clouds import dense_kale, dense_kkl

pytestmark = pytest.mark.usefixtures("either_method")
every_loss = pytest.mark.parametrize("loss", [lab.mmd, lab.kale, lab.kkl])


@st.composite
def clouds(draw, most=40):
    n, m = draw(st.integers(1, most)), draw(st.integers(1, most))
    d, rng = draw(st.sampled_from([1, 2, 3, 7])), np.random.default_rng(draw(st.integers(0, 999)))
    return rng.normal(size=(n, d)), rng.normal(0.4, 1.2, (m, d))


def with_gradient(loss, x, y, *settings):
    x = torch.as_tensor(np.array(x)).requires_grad_()
    value = loss(x, y, *settings)
    return value.item(), torch.autograd.grad(value, x)[0].numpy()


@pytest.mark.parametrize(
    ("name", "setting", "answer"),
    [("kkl", "alpha", "value_60_digits"), ("kale", "lam", "value_dual_newton")],
)
def test_reference_values_and_gradients(reference, name, setting, answer):
    data = reference["clouds"]
    for case in data[name]:
        settings = case[setting], case["bandwidth"]
        value, gradient = with_gradient(getattr(lab, name), data["x"], data["y"], *settings)
        assert value == pytest.approx(case[answer], abs=1e-9)
        np.testing.assert_allclose(gradient, case["gradient_wrt_x"], atol=1e-9)


def test_reference_mmd(reference):
    data = reference["clouds"]
    for case in data["mmd"]:
        value = lab.mmd(data["x"], data["y"], case["bandwidth"])
        assert value == pytest.approx(case["squared_value"], abs=1e-14)


@pytest.mark.parametrize(("loss", "dense"), [(lab.kkl, dense_kkl), (lab.kale, dense_kale)])
@given(pair=clouds(150), setting=st.sampled_from([1e-3, 0.3]), h=st.sampled_from([0.05, 0.7, 20]))
def test_values_and_gradients_equal_the_dense_ones(loss, dense, pair, setting, h):
    value, gradient = with_gradient(loss, *pair, setting, h)
    true_value, true_gradient = dense(*map(torch.from_numpy, pair), setting, h)
    assert value == pytest.approx(float(true_value), abs=1e-8)
    np.testing.assert_allclose(gradient, true_gradient, atol=1e-6)


@pytest.mark.parametrize("lam", [1e-4, 3e-4, 1e-3])
@pytest.mark.parametrize("shift", [0.5, 2.0])
def test_kale_is_right_where_full_newton_steps_would_run_away(lam, shift):
    for seed in range(5):
        x, y = torch.from_numpy(np.random.default_rng(seed).normal(size=(2, 100, 2)))
        value, gradient = with_gradient(lab.kale, (x + shift).numpy(), y, lam, 1.0)
        true_value, true_gradient = dense_kale(x + shift, y, lam, 1.0)
        assert value == pytest.approx(float(true_value), rel=1e-9)
        np.testing.assert_allclose(gradient, true_gradient, atol=1e-6 * float(true_value))


@pytest.mark.parametrize("d", [2, 6])
@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        ("gaussian", lambda r: np.exp(-(r**2) / 2)),
        ("laplace", lambda r: np.exp(-r)),
        ("matern", lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)),
        ("imq", lambda r: (1 + r**2) ** -0.5),
        ("energy", lambda r: -r),
    ],
)
def test_mmd_over_several_blocks_follows_each_kernels_formula(kernel, formula, d):
    x, y = np.split(np.random.default_rng(0).normal(100, 1, (570, d)), [300])
    h = None if kernel == "energy" else 0.8
    xx, yy, xy = (formula(cdist(a, b) / (h or 1)).mean() for a, b in ((x, x), (y, y), (x, y)))
    assert lab.mmd(x, y, h, kernel=kernel) == pytest.approx(xx + yy - 2 * xy, abs=1e-13)


@every_loss
@given(pair=clouds())
def test_zero_between_a_cloud_and_itself(loss, pair):
    assert 0 <= loss(pair[0], np.roll(pair[0], 1, axis=0)) < 1e-11


@every_loss
@given(pair=clouds())
def test_unchanged_by_a_rigid_motion(loss, pair):
    d = pair[0].shape[1]
    turn = ortho_group.rvs(d, random_state=0) if d > 1 else -np.eye(1)
    assert loss(*(points @ turn + 50 for points in pair)) == pytest.approx(loss(*pair), abs=1e-8)


@given(pair=clouds())
def test_kkl_decreases_in_alpha(pair):
    assert (np.diff([lab.kkl(*pair, alpha) for alpha in (1e-6, 1e-3, 0.1, 0.9)]) < 0).all()


@given(seed=st.integers(0, 999), alpha=st.floats(0.001, 0.9))
def test_narrow_kernels_give_the_discrete_kl(seed, alpha):
    p, q = np.random.default_rng(seed).dirichlet(np.full(6, 3.0), size=2)
    atoms, settings = np.arange(6), {"bandwidth": 0.01, "x_weights": p, "y_weights": q}
    skewed = p @ np.log(p / (alpha * p + (1 - alpha) * q))
    assert lab.kkl(atoms, atoms, alpha, **settings) == pytest.approx(skewed, abs=1e-12)
    assert lab.kale(atoms, atoms, 1e-9, **settings) == pytest.approx(p @ np.log(p / q), abs=1e-6)


@given(pair=clouds())
def test_kale_tends_to_half_of_mmd(pair):
    assert lab.kale(*pair, lam=1e9) == pytest.approx(lab.mmd(*pair) / 2, rel=1e-7)


def test_kale_grows_like_one_over_lam_between_distant_supports():
    x, y = shape("heart", 60), shape("spiral", 50)
    assert lab.kale(x, y, 1e-10, 0.07) / lab.kale(x, y, 1e-8, 0.07) == pytest.approx(100, rel=1e-3)


def test_kale_raises_when_its_solve_does_not_converge(monkeypatch):
    monkeypatch.setattr("lab.clouds.divergences.kale.MAX_STEPS", 2)
    monkeypatch.setattr("lab.clouds.divergences.kale._DUAL_STEPS", 2)
    with pytest.raises(lab.DivergedError, match="did not converge"):
        lab.kale(shape("blob", 20), shape("rings", 30))
