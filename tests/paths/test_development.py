import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

import lab
from lab.paths import cpu, torch_backend
from tests.paths.oracle import by_matrix_exp, problem, relative_errors, with_gradients

BACKENDS = ["numba", "torch"]
each_backend = pytest.mark.parametrize("backend", BACKENDS)

problems = st.builds(
    problem,
    batch=st.integers(1, 19),
    length=st.integers(2, 9),
    channels=st.integers(1, 4),
    order=st.integers(1, 17),
    scale=st.sampled_from([1e-3, 0.05, 0.3, 2.0]),
    seed=st.integers(0, 1000),
)


@each_backend
def test_matches_the_reference_case(reference, backend):
    case = {key: np.array(value) for key, value in reference["epcfd"].items()}
    length = case["x"].shape[1]
    path = np.column_stack([np.arange(1, length + 1) / length, case["x"][0]])
    path = np.vstack([np.zeros(3), path])
    found = lab.develop(path[None], case["maps_real"] + 1j * case["maps_imag"], backend=backend)
    expected = case["development_of_x0_real"] + 1j * case["development_of_x0_imag"]
    assert isinstance(found, np.ndarray)
    np.testing.assert_allclose(found[0], expected, atol=1e-12)


@each_backend
@pytest.mark.parametrize(
    ("dtype", "values", "gradients"), [(torch.float64, 1e-11, 1e-11), (torch.float32, 1e-5, 1e-4)]
)
@given(problems)
def test_values_and_gradients_match_float64_autograd(backend, dtype, values, gradients, case):
    errors = relative_errors(*case, dtype=dtype, backend=backend)
    assert errors[0] < values
    assert max(errors[1:]) < gradients


@each_backend
@pytest.mark.parametrize("scale", [0.01, 0.1, 0.5, 1.5, 30, 3e3, 1e6])
def test_increments_of_any_size_keep_float32_accuracy(backend, scale):
    errors = relative_errors(*problem(9, 21, 6, 10, scale), dtype=torch.float32, backend=backend)
    assert errors[0] < 2e-5
    assert max(errors[1:]) < 1e-4


@pytest.mark.parametrize("taped", [True, False])
@pytest.mark.parametrize("scale", [2, 4, 9])
def test_large_steps_are_accurate_without_redoing_the_rest(scale, taped, monkeypatch):
    monkeypatch.setattr(cpu, "TAPE_BYTES", cpu.TAPE_BYTES * taped)
    paths, maps = problem(21, 21, 6, 10, scale)
    paths[16:] /= 64  # blocks with no large step, beside those that have them
    norms = cpu.forward(paths.float(), maps.cfloat(), False)[1].norms
    assert norms.dtype == np.float32
    assert norms.max() > 32
    errors = relative_errors(paths, maps, dtype=torch.float32, backend="numba")
    assert errors[0] < 1e-5
    assert max(errors[1:]) < 5e-5


@pytest.mark.parametrize("jump", [20, 200, 2e4])
def test_a_large_step_keeps_the_small_gaps_in_its_spectrum(jump):
    paths, maps = problem(5, 6, 3, 10, 0.1)
    maps[:, 0] = 1j * torch.full((10, 10), 0.125)  # of rank one, so nine eigenvalues stay small
    paths[:, 3:, 0] += 0.8 * jump
    errors = relative_errors(paths.float().double(), maps, dtype=torch.float32, backend="numba")
    assert errors[0] < 1e-5
    assert max(errors[1:]) < 1e-4


@each_backend
def test_stays_unitary_when_even_float64_has_lost_the_phase(backend):
    u = lab.develop(*problem(3, 4, 2, 4, 1e20), backend=backend)
    torch.testing.assert_close(u @ u.mH, torch.eye(4).to(u).expand_as(u), atol=1e-9, rtol=0)


@each_backend
def test_a_thousand_steps_stay_accurate(backend):
    errors = relative_errors(*problem(2, 1000, 2, 10, 0.03), dtype=torch.float32, backend=backend)
    assert max(errors) < 2e-4


@each_backend
@given(problems)
def test_is_unitary_multiplicative_and_inverted_by_reversal(backend, case):
    paths, maps = case

    def develop(points):
        return lab.develop(points, maps, backend=backend)

    u, middle = develop(paths), paths.shape[1] // 2
    torch.testing.assert_close(u @ u.mH, torch.eye(u.shape[-1]).to(u).expand_as(u))
    torch.testing.assert_close(develop(paths[:, : middle + 1]) @ develop(paths[:, middle:]), u)
    torch.testing.assert_close(develop(paths.flip(1)), u.mH)


@given(problems, st.floats(0, 1))
def test_ignores_speed_and_starting_level(case, fraction):
    paths, maps = case
    between = paths[:, :-1].lerp(paths[:, 1:], fraction)
    slower = torch.cat([torch.stack([paths[:, :-1], between], 2).flatten(1, 2), paths[:, -1:]], 1)
    torch.testing.assert_close(lab.develop(slower + 3, maps), lab.develop(paths, maps))


def test_order_one_is_the_ordinary_characteristic_function():
    paths, maps = problem(5, 7, 3, 1, 1.0)
    phase = (paths[:, -1] - paths[:, 0]) @ maps.imag[:, :, 0, 0].T
    torch.testing.assert_close(lab.develop(paths, maps)[..., 0, 0], torch.exp(1j * phase))


@each_backend
def test_one_point_develops_to_the_identity(backend):
    u, at_paths, _ = with_gradients(*problem(2, 1, 2, 3, 1.0), backend=backend)
    torch.testing.assert_close(u, torch.eye(3).to(u).expand_as(u))
    assert not at_paths.any()


@each_backend
@pytest.mark.parametrize("wanted", [0, 1])
def test_either_gradient_can_be_asked_for_alone(backend, wanted):
    case = problem(5, 6, 2, 4, 0.3)
    gradients = []
    for develop in (by_matrix_exp, lambda *pair: lab.develop(*pair, backend=backend)):
        inputs = [part.clone().requires_grad_(i == wanted) for i, part in enumerate(case)]
        develop(inputs[0], (inputs[1] - inputs[1].mH) / 2).mH.real.square().sum().backward()
        gradients.append(inputs[wanted].grad)
    torch.testing.assert_close(*gradients)


@each_backend
def test_saving_memory_changes_nothing(backend, monkeypatch):
    case = problem(11, 9, 2, 10, 0.2)
    roomy = with_gradients(*case, backend=backend)
    monkeypatch.setattr(cpu, "TAPE_BYTES", 0)
    monkeypatch.setattr(torch_backend, "CHUNK_ENTRIES", 7000)
    torch.testing.assert_close(with_gradients(*case, backend=backend), roomy)


class RoundedProducts(TorchDispatchMode):
    """What a GPU does with TF32 on: single-precision products keep ten bits of each operand."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        def rounded(a):
            if a.dtype not in (torch.float32, torch.complex64):
                return a
            return (a.resolve_conj().contiguous().view(torch.int32) & -(2**13)).view(a.dtype)

        is_product = operation.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.bmm)
        if is_product and torch.backends.cuda.matmul.fp32_precision == "tf32":
            args = tuple(map(rounded, args))
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize("switched_on", ["before", "between the passes"])
def test_the_torch_back_end_is_exact_with_tf32_on(switched_on, request):
    switch = partial(setattr, torch.backends.cuda.matmul, "fp32_precision")
    request.addfinalizer(partial(switch, torch.backends.cuda.matmul.fp32_precision))
    allow_tf32 = partial(switch, "tf32")

    def develop(paths, maps):
        u = lab.develop(paths, maps, backend="torch")
        allow_tf32()
        return u

    paths, maps = problem(4, 21, 3, 10, 0.3)
    expected = with_gradients(paths, maps, by_matrix_exp)
    if switched_on == "before":
        allow_tf32()
    with RoundedProducts():
        found = with_gradients(paths.float(), maps.cfloat(), develop)
        a = maps.cfloat()
        assert (a @ a - maps @ maps).abs().max() > 1e-3
    for ours, right in zip(found, expected, strict=True):
        assert ours.dtype.to_real() == torch.float32
        assert (ours - right).abs().max() < 2e-5 * right.abs().max()
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


def test_compiled_code_is_not_reused_after_a_change_to_anything_it_imports(tmp_path, monkeypatch):
    (package := tmp_path / "cached").mkdir()
    (package / "middle.py").write_text("from cached.constants import VALUE")
    (package / "kernel.py").write_text(
        "from cached.middle import VALUE\nfrom lab.paths.cpu.simd import entry_point\n"
        "@entry_point\ndef value(): return VALUE"
    )
    monkeypatch.syspath_prepend(tmp_path)
    for value, hits in ((1, 0), (1, 1), (22, 0)):
        (package / "constants.py").write_text(f"VALUE = {value}")
        for name in ("constants", "middle", "kernel"):
            monkeypatch.delitem(sys.modules, f"cached.{name}", raising=False)
        compiled = import_module("cached.kernel").value
        assert (compiled(), compiled.stats.cache_hits.total()) == (value, hits)


@pytest.mark.parametrize("openmp", [True, False])
def test_threads_change_nothing_even_with_two_callers(openmp, monkeypatch):
    cases = [problem(40, 12, 3, 10, 0.2, seed) for seed in range(6)]
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    alone = [with_gradients(*case) for case in cases]
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    if not openmp:
        monkeypatch.setattr(cpu, "_openmp_parallel", None)
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda case: with_gradients(*case), cases))
    torch.testing.assert_close(together, alone, atol=0, rtol=0)


def test_a_failure_in_any_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    with pytest.raises(ZeroDivisionError):
        cpu.in_threads(lambda: 1 / 0, 2)


@each_backend
def test_a_second_derivative_is_refused_even_for_a_linear_loss(backend):
    paths, maps = problem(2, 4, 2, 3, 0.5)
    loss = lab.develop(paths.requires_grad_(), maps, backend=backend).real.sum()
    (gradient,) = torch.autograd.grad(loss, paths, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        (gradient.square().sum() + paths.sum()).backward()


def test_backward_can_run_twice_and_after_the_result_was_changed_in_place():
    paths, maps = problem(3, 4, 2, 3, 0.5)
    loss = lab.develop(paths.requires_grad_(), maps).mul_(2).real.sum()
    expected = torch.autograd.grad(2 * by_matrix_exp(paths, maps).real.sum(), paths)
    for _ in range(2):
        lab.develop(paths + paths.square(), maps)  # would overwrite a buffer that was shared
        torch.testing.assert_close(torch.autograd.grad(loss, paths, retain_graph=True), expected)


@each_backend
@pytest.mark.parametrize("length", [1, 2, 7, 8])
def test_prefixes_are_the_developments_of_each_beginning(backend, length):
    def by_definition(paths, maps):
        held = torch.cat([paths[:, :1], paths], dim=1)
        return torch.stack([by_matrix_exp(held[:, : t + 2], maps) for t in range(length)], dim=1)

    case = problem(3, length, 2, 4, 0.5)
    found = with_gradients(*case, partial(lab.develop, prefixes=True, backend=backend))
    torch.testing.assert_close(found, with_gradients(*case, by_definition))


@pytest.mark.parametrize("prefixes", [False, True])
def test_the_layer_develops_by_its_maps_with_any_leading_dimensions(prefixes):
    layer = lab.Development(2, order=3, n_maps=4, prefixes=prefixes, seed=0).double()
    paths = problem(6, 5, 2, 1, 0.3)[0]
    found = layer(paths.view(2, 3, 5, 2))
    assert found.shape == (2, 3, *[5] * prefixes, 4, 3, 3)
    last = found[:, :, -1] if prefixes else found
    torch.testing.assert_close(last.flatten(0, 1), by_matrix_exp(paths, layer.maps))
    assert isinstance(layer(paths.numpy()), np.ndarray)
    with pytest.raises(lab.InputError, match="`paths` has 1 channel"):
        layer(paths[..., :1])


def test_the_layer_learns_which_way_a_loop_turns():
    torch.manual_seed(0)
    clockwise = torch.rand(64) < 0.5
    angles = torch.linspace(0, 2 * np.pi, 9) * (1 - 2 * clockwise[:, None]) + 7 * torch.rand(64, 1)
    loops = 0.2 * torch.stack([angles.cos(), angles.sin()], dim=2)
    layer = lab.Development(2, order=2)
    optimiser = torch.optim.Adam(layer.parameters(), 0.1)
    for _ in range(60):
        optimiser.zero_grad()
        error = (layer(loops)[:, 0, 0, 0].imag - (clockwise.float() - 0.5)).square().mean()
        error.backward()
        optimiser.step()
    assert error < 0.01


PATHS, MAPS = problem(2, 4, 2, 3, 1.0)


@pytest.mark.parametrize(
    ("paths", "maps", "message"),
    [
        (PATHS[0], MAPS, "`paths` must be a non-empty array of shape"),
        (PATHS[:0], MAPS, "`paths` must be a non-empty"),
        (PATHS * np.nan, MAPS, "`paths` holds NaN"),
        (PATHS * 1e200, MAPS, "`paths`.*overflow"),
        (PATHS * 1j, MAPS, "`paths` must be real"),
        (PATHS, MAPS[0], "`maps` must be a non-empty array of shape"),
        (PATHS, MAPS[:, :1], r"`maps` must have shape \(k, 2, m, m\)"),
        (PATHS, MAPS * np.nan, "`maps` holds NaN"),
        (PATHS, 1j * MAPS, "`maps` must be anti-Hermitian"),
    ],
)
def test_bad_arguments_are_named(paths, maps, message):
    with pytest.raises(ValueError, match=message):
        lab.develop(paths, maps)
