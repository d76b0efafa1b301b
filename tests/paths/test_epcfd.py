import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lab
from lab.paths.epcfd import with_time_and_origin
from tests.paths.oracle import by_matrix_exp, problem


def walks(batch, length=6, channels=2, seed=0, scale=0.3):
    return problem(batch, length, channels, 1, scale, seed)[0]


def test_matches_the_reference_case(reference):
    case = {key: np.array(value) for key, value in reference["epcfd"].items()}
    distance = lab.EPCFD(2, n_maps=2, order=3, scale=1).double()
    distance.weight.data = torch.from_numpy(np.stack([case["maps_real"], case["maps_imag"]], -1))
    found = distance(case["x"], case["y"])
    assert isinstance(found, float)
    assert found == pytest.approx(case["squared_distance_scipy"], rel=1e-12)


@pytest.mark.parametrize("unbiased", [False, True])
@given(st.integers(2, 9), st.integers(2, 9), st.integers(1, 6), st.integers(0, 99))
def test_is_the_squared_mmd_of_the_trace_kernel(unbiased, n, m, order, seed):
    x, y = walks(n, seed=seed), walks(m, length=4, seed=seed + 1, scale=1.0)
    distance = lab.EPCFD(2, 3, order, scale=1, seed=seed, unbiased=unbiased).double()
    u, v = (by_matrix_exp(with_time_and_origin(z), distance.maps) for z in (x, y))

    def mean_kernel(a, b):
        gram = torch.einsum("akij,bkij->ab", a, b.conj()).real / 3
        return gram[~torch.eye(len(a), dtype=bool)].mean() if unbiased and a is b else gram.mean()

    expected = mean_kernel(u, u) + mean_kernel(v, v) - 2 * mean_kernel(u, v)
    found = distance(x, y)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(d, distance.weight) for d in (found, expected))
    )
    assert found <= 4 * order


def test_is_zero_on_equal_samples_and_sees_level_and_speed():
    x, distance = walks(8), lab.EPCFD(2, seed=0)
    assert distance(x, x) == 0
    assert distance(x, x + 1) > 0.1
    assert distance(x, x, y_times=torch.linspace(0.4, 1, 6) ** 2) > 0.01


def test_gradients_match_finite_differences():
    distance = lab.EPCFD(2, 2, 3, first_point=0.1, seed=0)
    x, y = walks(2, 3).requires_grad_(), walks(3, 4, seed=1).requires_grad_()
    assert torch.autograd.gradcheck(distance, (x, y))


def test_the_first_point_term_is_the_distance_between_first_points():
    x, y, plain = walks(5), walks(4, seed=1), lab.EPCFD(2, seed=0)
    expected = plain(x, y) + 0.1 * plain(x[:, :1], y[:, :1])
    torch.testing.assert_close(lab.EPCFD(2, first_point=0.1, seed=0)(x, y), expected)


@pytest.mark.parametrize("times", [None, torch.tensor([0.1, 0.2, 0.5, 0.6, 0.9, 2.0]).double()])
def test_padding_is_ignored_even_if_it_is_nan(times):
    x, y, distance = walks(3), walks(4, seed=1), lab.EPCFD(2, seed=0)
    padded = x.clone()
    padded[:, 4:] = np.nan
    expected = distance(x[:, :4], y, x_times=None if times is None else times[:4])
    torch.testing.assert_close(distance(padded, y, x_times=times, x_lengths=[4] * 3), expected)


def test_each_path_ends_at_its_own_length():
    x, y, distance = walks(2), walks(1, seed=1), lab.EPCFD(2, 1, 4, scale=1, seed=0).double()
    short, long, other = (
        by_matrix_exp(with_time_and_origin(z), distance.maps) for z in (x[:1, :2], x[1:], y)
    )
    expected = ((short + long) / 2 - other).abs().square().sum()
    torch.testing.assert_close(distance(x, y, x_lengths=[2, 6]), expected)


def test_maps_stay_anti_hermitian_under_any_optimiser():
    x, y, distance = walks(16).float(), walks(16, seed=1, scale=0.4).float(), lab.EPCFD(2, seed=0)
    optimiser, before = torch.optim.Adam(distance.parameters(), 0.05, maximize=True), distance(x, y)
    for _ in range(10):
        optimiser.zero_grad()
        distance(x, y).backward()
        optimiser.step()
    assert distance(x, y) > 1.5 * before
    torch.testing.assert_close(distance.maps, -distance.maps.mH)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": walks(2, channels=3)}, "`y` has 3 channel"),
        ({"x": walks(2) * np.nan}, "`x` holds NaN"),
        ({"x": walks(2)[0]}, "`x` must be a non-empty array of shape"),
        ({"x_times": [1, 2]}, "`x_times` must have shape"),
        ({"y_times": [6, 5, 4, 3, 2, 1]}, "`y_times` must not decrease"),
        ({"x_lengths": [0, 7]}, "`x_lengths` must be whole numbers from 1 to 6"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        lab.EPCFD(2)(**{"x": walks(2), "y": walks(2)} | changes)


@pytest.mark.parametrize("units", [100.0, [1e-12, 1e15]])
def test_the_units_and_origin_of_the_data_do_not_matter(units):
    x, y, units = walks(8), walks(9, seed=1), torch.tensor(units, dtype=torch.float64)
    dollars, cents = (lab.EPCFD(2, first_point=0.1, seed=0) for _ in range(2))
    torch.testing.assert_close(cents((x + 5) * units, (y + 5) * units), dollars(x, y))
    torch.testing.assert_close(cents.scale / units, dollars.scale)


def test_a_constant_channel_is_measured_against_its_own_value():
    y = torch.cat([walks(8), torch.tensor([0.1, 0.0]).expand(8, 6, 2)], dim=2).float()
    x, cents = y * torch.tensor([1, 1, 1.5, 1]), torch.tensor([1, 1, 100, 1])
    found = lab.EPCFD(4, seed=0)(x, y)
    assert found > 0.01
    torch.testing.assert_close(lab.EPCFD(4, seed=0)(x * cents, y * cents), found)


def test_the_scale_comes_from_the_first_real_sample_alone():
    real, fake = walks(8), (9 * walks(8, seed=1)).requires_grad_()
    expected = lab.EPCFD(2).calibrate(real).scale
    padded = torch.cat([real, torch.full_like(real, 99)], dim=1)
    for call in (
        lambda distance: distance(fake, real),
        lambda distance: distance(real, fake),
        lambda distance: distance.unchecked(real, fake),
        lambda distance: distance(fake.detach().numpy(), real.numpy()),
        lambda distance: distance(fake, padded, y_lengths=[6] * 8),
        torch.inference_mode()(lambda distance: distance(fake, real)),
    ):
        call(distance := lab.EPCFD(2))
        distance.calibrate(3 * real)(fake, 3 * real).backward()
        torch.testing.assert_close(distance.scale, expected)


def test_a_given_scale_divides_the_paths():
    x, y, scale = walks(3), walks(4, seed=1), torch.tensor([0.5, 4.0])
    expected = lab.EPCFD(2, scale=1, seed=0)(x / scale, y / scale)
    torch.testing.assert_close(lab.EPCFD(2, scale=[0.5, 4], seed=0)(x, y), expected)


@pytest.mark.parametrize("scale", [0, -1, np.inf, "unit", None, [1, 2, 3]])
def test_a_bad_scale_is_named(scale):
    with pytest.raises(lab.InputError, match="`scale` must be 'auto', a positive number or 2"):
        lab.EPCFD(2, scale=scale)


@pytest.mark.parametrize("saved", ["used", "unused", 1, 3])
@pytest.mark.parametrize("receiver", ["auto", 1])
def test_the_scale_travels_with_the_state(saved, receiver):
    x, y = walks(3), walks(4, seed=1)
    first = lab.EPCFD(2, scale="auto" if isinstance(saved, str) else saved)
    if saved == "used":
        first(x, 7 * y)
    state, second = copy.deepcopy(first.state_dict()), lab.EPCFD(2, scale=receiver)
    assert (list(state) == ["weight"]) == (saved == 1)  # all that version 0.1.0 saved
    second.load_state_dict(state)
    assert second(x, y) == first(x, y)


def test_leading_dimensions_broadcast():
    x, y = walks(24).view(2, 3, 4, 6, 2), walks(15, length=5, seed=1).view(3, 5, 5, 2)
    lengths = torch.arange(24).view(2, 3, 4) % 6 + 1
    distance = lab.EPCFD(2, 2, 3, first_point=0.1, unbiased=True, seed=0)
    found = distance(x, y, x_lengths=lengths)
    assert found.shape == (2, 3)
    for i, j in np.ndindex(2, 3):
        torch.testing.assert_close(found[i, j], distance(x[i, j], y[j], x_lengths=lengths[i, j]))
    with pytest.raises(lab.InputError, match="leading dimensions of `x` and `y` must broadcast"):
        distance(x, y[:2])


def test_the_default_trains_a_generator_on_walks_with_steps_of_size_one():
    torch.manual_seed(0)
    distance, log_size = lab.EPCFD(2, 4, 5, unbiased=True), torch.tensor([-1.2, 0.7])
    optimiser = torch.optim.Adam([log_size.requires_grad_()], 0.03)
    for _ in range(120):
        noise, real = torch.randn(2, 64, 10, 2).cumsum(2)
        optimiser.zero_grad()
        distance(log_size.exp() * noise, real).backward()
        optimiser.step()
    assert log_size.abs().max() < 0.15
