"""The Triton kernels against the oracle: on CUDA, or with TRITON_INTERPRET=1 on a CPU.

The interpreter takes a tenth of a second for each step of each path, so its cases are smaller.
"""

from functools import partial

import pytest
import torch

import lab
from lab.paths.development import develop_unchecked
from lab.paths.epcfd import with_time_and_origin
from tests.paths.oracle import by_matrix_exp, problem, relative_errors, with_gradients

INTERPRETED = pytest.importorskip("triton").knobs.runtime.interpret
DEVICE = "cpu" if INTERPRETED else "cuda"
pytestmark = (
    pytest.mark.filterwarnings("ignore::RuntimeWarning") if INTERPRETED else pytest.mark.gpu
)

develop = partial(lab.develop, backend="triton")
errors = partial(relative_errors, backend="triton", device=DEVICE)


def on_device(case, dtype=torch.float32):
    return case[0].to(DEVICE, dtype), case[1].to(DEVICE, dtype.to_complex())


def test_matches_the_reference_case(reference):
    case = {key: torch.tensor(v, dtype=torch.float64) for key, v in reference["epcfd"].items()}
    path = with_time_and_origin(case["x"][:1])
    maps = torch.complex(case["maps_real"], case["maps_imag"])
    expected = torch.complex(case["development_of_x0_real"], case["development_of_x0_imag"])
    found = develop(path.to(DEVICE), maps)
    assert found.device.type == DEVICE
    torch.testing.assert_close(found[0].cpu(), expected, atol=1e-12, rtol=0)


@pytest.mark.parametrize(
    ("dtype", "values", "gradients"), [(torch.float64, 1e-11, 1e-11), (torch.float32, 1e-5, 1e-4)]
)
@pytest.mark.parametrize(
    ("batch", "n_maps", "length", "channels", "order", "scale"),
    [
        (3, 2, 3, 2, 3, 0.05),
        (1, 1, 3, 1, 1, 2.0),
        (1, 1, 2, 4, 5, 1e-3),
        (1, 1, 3, 3, 16, 0.3),
        (1, 1, 30, 1, 4, 1.0),  # long enough for an unstable recursion to show
        (2, 2, 3, 2, 17, 0.3),  # too large for a tile
        pytest.param(128, 6, 21, 6, 10, 0.1, marks=pytest.mark.gpu),
    ],
)
def test_values_and_gradients_match_float64_autograd(
    dtype, values, gradients, batch, n_maps, length, channels, order, scale
):
    found = errors(*problem(batch, length, channels, order, scale, n_maps=n_maps), dtype=dtype)
    assert found[0] < values
    assert max(found[1:]) < gradients


@pytest.mark.parametrize("scale", [0.01, 0.1, 0.5, 1.5, 30, 3e3, 1e6])
def test_increments_of_any_size_keep_float32_accuracy(scale):
    batch, length = (1, 3) if INTERPRETED else (9, 21)
    found = errors(*problem(batch, length, 6, 10, scale, n_maps=1), dtype=torch.float32)
    assert found[0] < 2e-5
    assert max(found[1:]) < 1e-4


def test_only_the_path_with_a_large_increment_is_redone_in_float64():
    from lab.paths import gpu

    paths, maps = problem(3, 3, 2, 4, 0.1, n_maps=1)
    paths[1, 1:] *= 2**14
    paths[1, 2] = paths[1, 1]  # the last step is small again
    assert gpu.forward(*on_device((paths, maps)), False)[1].bits.tolist() == [[32], [64], [32]]
    found = errors(paths, maps, dtype=torch.float32)
    assert found[0] < 1e-5
    assert max(found[1:]) < 1e-4


def test_stays_unitary_when_even_float64_has_lost_the_phase():
    u = develop(*on_device(problem(1, 2, 2, 4, 1e20, n_maps=1), torch.float64))
    torch.testing.assert_close(u @ u.mH, torch.eye(4).to(u).expand_as(u), atol=1e-9, rtol=0)


@pytest.mark.gpu
def test_a_thousand_steps_stay_accurate():
    assert max(errors(*problem(2, 1000, 2, 10, 0.03), dtype=torch.float32)) < 2e-4


def test_is_unitary_multiplicative_and_inverted_by_reversal():
    paths, maps = on_device(problem(1, 4, 2, 6, 0.3, n_maps=1))
    u = develop(paths, maps)
    torch.testing.assert_close(u @ u.mH, torch.eye(6).to(u).expand_as(u))
    torch.testing.assert_close(develop(paths[:, :2], maps) @ develop(paths[:, 1:], maps), u)
    torch.testing.assert_close(develop(paths.flip(1), maps), u.mH)


def test_one_point_develops_to_the_identity():
    case = on_device(problem(1, 1, 2, 3, 1.0, n_maps=1))
    u, at_paths, _ = with_gradients(*case, backend="triton")
    torch.testing.assert_close(u, torch.eye(3).to(u).expand_as(u))
    assert not at_paths.any()


@pytest.mark.parametrize("wanted", [0, 1])
def test_either_gradient_can_be_asked_for_alone_from_strided_tensors(wanted):
    paths, maps = on_device(problem(2, 2, 2, 4, 0.1, n_maps=1), torch.float64)
    case = paths.mT.contiguous().mT, maps.mH
    gradients = []
    for function in (by_matrix_exp, develop):
        inputs = [part.detach().requires_grad_(i == wanted) for i, part in enumerate(case)]
        u = function(inputs[0], (inputs[1] - inputs[1].mH) / 2)
        u.backward(maps[:, 0].mH.expand_as(u))
        gradients.append(inputs[wanted].grad)
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("size", [0, 1e-30, 1e30])
def test_a_gradient_of_any_size_is_pulled_back_in_proportion(size):
    paths, maps = on_device(problem(1, 3, 2, 4, 0.3, n_maps=1))
    u = develop(paths.requires_grad_(), maps)
    usual, found = (
        torch.autograd.grad(u, paths, factor * maps[None, :, 0], retain_graph=True)[0]
        for factor in (1, size)
    )
    torch.testing.assert_close(found, size * usual, atol=1e-5 * size, rtol=0)


@pytest.mark.parametrize("scale", [1e-3, 1e-4, 1e-6, 1e-12])
def test_tiny_increments_keep_their_relative_accuracy(scale):
    paths, maps = problem(1, 3, 2, 4, scale, n_maps=1)
    found, expected = develop(*on_device((paths, maps))).cpu(), by_matrix_exp(paths, maps)
    torch.testing.assert_close(found.imag.double(), expected.imag, atol=2e-6 * scale, rtol=0)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, 3e38])
def test_a_broken_path_ends_in_nan_and_leaves_the_others_alone(bad):
    paths, maps = on_device(problem(2, 2, 2, 3, 0.1, n_maps=1))
    paths[0, 1] = bad
    u, at_paths, _ = with_gradients(paths, 10 * maps, partial(develop_unchecked, backend="triton"))
    assert u[0].isnan().all()
    assert at_paths[0].isnan().all()
    torch.testing.assert_close(u[1:], by_matrix_exp(paths[1:], 10 * maps))
    assert at_paths[1].isfinite().all()


@pytest.mark.gpu
def test_gradients_repeat_exactly():
    case = on_device(problem(128, 21, 6, 10, 0.1, n_maps=6))
    first, second = (with_gradients(*case, backend="triton") for _ in range(2))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
