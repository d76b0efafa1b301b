"""The arrays that users really pass, and the ones that must be refused."""

import numpy as np
import pytest
import torch

import lab
from lab.clouds import default_bandwidth, flow_steps, path_shape, shape, w2

every_loss = pytest.mark.parametrize("loss", [lab.mmd, lab.kale, lab.kkl])
X, Y = shape("heart", 20), shape("moons", 15)


@every_loss
def test_points_of_zero_weight_change_nothing(loss):
    far = np.array([[1e3, 0.0], [0.1, 0.2]])
    x, y = (torch.tensor(np.vstack([far, a]), requires_grad=True) for a in (X, Y))
    p, q = (torch.tensor([0.0, 0.0] + [1.0] * len(a), requires_grad=True) for a in (X, Y))
    value = loss(x, y, x_weights=p, y_weights=q)
    assert value.item() == pytest.approx(loss(X, Y), abs=1e-10)
    gradients = torch.autograd.grad(value, (x, y, p, q))
    assert all(gradient.isfinite().all() for gradient in gradients)
    assert not gradients[0][:2].any()


@every_loss
def test_a_doubled_weight_is_a_repeated_point(loss):
    repeated = loss(np.vstack([X[:1], X]), Y)
    assert loss(X, Y, x_weights=[2] + [1] * 19) == pytest.approx(repeated, abs=1e-10)


@every_loss
@pytest.mark.parametrize("shift", [0, 1e4])
@pytest.mark.parametrize("d", [2, 8])
def test_nearly_equal_float32_clouds(loss, shift, d):
    base, noise = np.random.default_rng(0).normal(size=(2, 50, d))
    x, y = (torch.tensor(a + shift, dtype=torch.float32) for a in (base, base + 1e-3 * noise))
    value = loss(x, y)
    assert value.dtype == torch.float32
    assert value > 0
    exact = loss(x.double() - shift, y.double() - shift).item()
    assert value.item() == pytest.approx(exact, rel=1e-4)


@every_loss
@pytest.mark.parametrize("scale", [1e-89, 1e-6, 1000, 1e89])
def test_the_default_bandwidth_follows_the_units_and_can_be_read(loss, scale):
    h = default_bandwidth(X, Y)
    assert default_bandwidth(scale * X, scale * Y) == pytest.approx(scale * h)
    assert loss(scale * X, scale * Y) == pytest.approx(loss(X, Y, bandwidth=h), rel=1e-8)


def test_the_default_bandwidth_ignores_an_outlier():
    spoilt = np.vstack([X, [[1e7, 0]]])
    assert default_bandwidth(spoilt, Y) == pytest.approx(default_bandwidth(X, Y))


@every_loss
def test_integers_lists_and_mixed_precisions(loss):
    x, y = np.arange(10).reshape(5, 2), np.arange(10)[::-1].reshape(5, 2) ** 2 // 9
    expected = loss(x.astype(float), y.astype(float))
    assert isinstance(expected, float)
    assert loss(x, y.tolist()) == expected
    assert loss(torch.tensor(x), y).item() == pytest.approx(expected)
    mixed = loss(torch.tensor(x).float(), torch.tensor(y).double())
    assert (mixed.dtype, mixed.item()) == (torch.float64, expected)
    fifths = np.full(5, 1 / 5)
    assert loss(x, y, x_weights=fifths.astype("f4"), y_weights=fifths) == pytest.approx(expected)


@every_loss
def test_inference_mode(loss):
    with torch.inference_mode():
        assert loss(torch.tensor(X), Y).item() == pytest.approx(loss(X, Y))


@every_loss
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": X * np.nan}, "`x` holds NaN"),
        ({"y": Y[:0]}, "`y` must be a non-empty"),
        ({"y": np.ones((4, 3))}, "`x` and `y` must have the same dimension"),
        ({"x": [[1, 2], [3]]}, "`x` must be a rectangular"),
        ({"x": np.ones((2, 2, 2))}, "`x` must be"),
        ({"x_weights": [1, 2]}, "`x_weights` holds 2 weights for 20"),
        ({"y_weights": -np.ones(15)}, "`y_weights` must be non-negative"),
        ({"bandwidth": 0}, "`bandwidth` must be a positive"),
        ({"bandwidth": 1e-200}, "`bandwidth` must lie between"),
        ({"kernel": "box"}, "`kernel` must be one of"),
        ({"kernel": "energy", "bandwidth": 1}, "`bandwidth` does not apply"),
        ({"kernel": lambda a, b: a}, "must return a float64 tensor of shape"),
        ({"kernel": lambda a, b: 1 + torch.cdist(a, b)}, "not positive definite"),
    ],
)
def test_bad_input_is_named(loss, changes, message):
    with pytest.raises(lab.InputError, match=message):
        loss(**{"x": X, "y": Y, **changes})


@pytest.mark.parametrize(
    ("loss", "settings", "message"),
    [
        (lab.kkl, {"alpha": 1}, "`alpha` must be strictly between 0 and 1"),
        (lab.kkl, {"alpha": torch.tensor(0.1, requires_grad=True)}, "cannot be differentiated"),
        (lab.kkl, {"alpha": 1e-320}, "`alpha` must be at least"),
        (lab.kale, {"lam": float("nan")}, "`lam` must be a positive"),
        (lab.kale, {"kernel": "energy"}, "suits MMD"),
        (lab.kkl, {"kernel": lambda a, b: a @ b.T}, r"k\(a, a\) = 1"),
        (lab.kkl, {"features": 7}, "`features` must be even"),
    ],
)
def test_bad_settings_are_named(loss, settings, message):
    with pytest.raises(lab.InputError, match=message):
        loss(X, Y, **settings)


@pytest.mark.parametrize("function", [flow_steps, lab.mmd, lab.kkl, w2])
@pytest.mark.parametrize(("x", "y"), [(X, Y), (path_shape("waves", 4), path_shape("forks", 4))])
def test_values_whose_squares_overflow_or_vanish_are_refused(function, x, y):
    for first, second in ((x, 1e200 * y), (-1e200 * x, y)):
        with pytest.raises(lab.InputError, match=r"reach .*e\+(199|200).* Rescale"):
            function(first, second)
    with pytest.raises(lab.InputError, match=r"span only .*e-200"):
        function(1e-200 * x, 1e-200 * y)


@pytest.mark.parametrize("scale", [1e-320, 1e308])
def test_so_is_a_scale_that_makes_them_so(scale):
    with pytest.raises(lab.InputError, match="divided by `scale`"):
        flow_steps(X, Y, scale=[scale, scale])


@pytest.mark.parametrize("unit", [1e-89, 1e89])
def test_a_flow_is_the_same_in_any_units_within_the_limits(unit):
    moved = lab.flow(unit * X, unit * Y, "mmd", steps=5).particles
    np.testing.assert_allclose(moved / unit, lab.flow(X, Y, "mmd", steps=5).particles, atol=1e-8)


def test_weights_whose_sum_overflows():
    assert lab.kkl(X, Y, x_weights=[1e308] * 20) == pytest.approx(lab.kkl(X, Y))
