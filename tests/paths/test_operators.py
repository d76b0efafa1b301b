"""The development behaves as torch's own operations do."""

import subprocess
import sys
from copy import deepcopy
from functools import partial

import pytest
import torch
from torch.func import functional_call, grad, jacrev, stack_module_state, vmap

import lab
from lab.paths.operators import develop_operator, gradient_operator
from tests.paths.oracle import by_matrix_exp, problem, with_gradients

PATHS, MAPS = problem(12, 4, 2, 3, 0.5)
X, Y = PATHS.view(3, 4, 4, 2), problem(15, 5, 2, 1, 1.0, seed=1)[0].view(3, 5, 5, 2)
compiled = partial(torch.compile, fullgraph=True, backend="aot_eager")


def new_distance(**options):
    return lab.EPCFD(2, 2, 3, first_point=0.1, unbiased=True, seed=0, **options).double()


def by_autograd(distance):
    x = X.clone().requires_grad_()
    return torch.autograd.grad(distance(x, Y).sum(), x)[0]


def loss(develop, paths, weight):
    z = torch.view_as_complex(weight)
    return develop(paths, (z - z.mH) / 2)[..., 0, 1].real.sum()


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("axes", [(0, None), (None, 0), (1, 0)])
def test_grad_under_vmap_matches_autograd_through_matrix_exp(backend, axes):
    weights = torch.stack([torch.view_as_real(size * MAPS) for size in (1, 2, 3, 4)])
    paths = X[0] if axes[0] is None else X
    weight = weights[0] if axes[1] is None else weights
    found, expected = (
        vmap(grad(partial(loss, develop), (0, 1)), axes)(paths, weight)
        for develop in (partial(lab.develop, backend=backend), by_matrix_exp)
    )
    torch.testing.assert_close(found, expected)


def test_jacobians_match_autograd_through_matrix_exp():
    found, expected = (
        jacrev(lambda paths, develop=develop: develop(paths, MAPS).imag)(PATHS[:2])
        for develop in (lab.develop, by_matrix_exp)
    )
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(
    "gradient",
    [
        lambda distance: grad(lambda x: distance(x, Y).sum())(X),
        lambda distance: vmap(grad(distance))(X, Y),
        lambda distance: grad(lambda x: vmap(distance)(x, Y).sum())(X),
        lambda distance: by_autograd(vmap(distance)),
        lambda distance: by_autograd(compiled(distance)),
    ],
    ids=["grad", "vmap of grad", "grad of vmap", "vmap", "compile"],
)
def test_epcfd_finds_its_scale_and_gradient_under_any_transform(gradient):
    plain, transformed = new_distance(), new_distance()
    for _ in range(2):
        torch.testing.assert_close(gradient(transformed), by_autograd(plain))
    torch.testing.assert_close(transformed.state_dict(), plain.state_dict())


def test_the_maps_have_a_functional_gradient():
    distance = new_distance()
    found = grad(lambda w: functional_call(distance, {"weight": w}, (X[0], Y[0])))(distance.weight)
    distance(X[0], Y[0]).backward()
    torch.testing.assert_close(found, distance.weight.grad)


def gradient_by(module, buffers, x, y):
    def total(weights, buffers):
        return functional_call(module, (weights, buffers), (x, y)).sum()

    return grad(total)(dict(module.named_parameters()), buffers)["weight"]


@pytest.mark.parametrize("module", [lab.EPCFD, lab.PathKernel])
@pytest.mark.parametrize("call", ["plain", "grad"])
def test_a_functional_call_fills_the_buffers_that_it_is_given_once(module, call):
    plain, used = module(2, 2, 3, seed=0), module(2, 2, 3, seed=0)
    buffers = {name: buffer.clone() for name, buffer in used.named_buffers()}
    for y in Y[0], 5 * Y[1]:
        expected = plain(X[0], y)
        if call == "grad":
            assert gradient_by(used, buffers, X[0], y).isfinite().all()
        else:
            torch.testing.assert_close(functional_call(used, ({}, buffers), (X[0], y)), expected)
        torch.testing.assert_close(buffers, dict(plain.named_buffers()))
    torch.testing.assert_close(used(X[0], 9 * Y[2]), module(2, 2, 3, seed=0)(X[0], 9 * Y[2]))


@pytest.mark.parametrize("transform", [lambda function: function, compiled])
def test_a_functional_call_goes_by_its_buffers_and_not_by_the_modules(transform):
    fresh, used = new_distance(), new_distance().calibrate(7 * Y)
    empty, filled = ({k: v.clone() for k, v in m.named_buffers()} for m in (fresh, used))
    call = transform(lambda module, buffers: functional_call(module, ({}, buffers), (X, Y)))
    torch.testing.assert_close(call(fresh, filled), used(X, Y))
    torch.testing.assert_close(call(used, empty), fresh(X, Y))


def test_an_ensemble_keeps_each_members_scale():
    members = [new_distance(), new_distance().calibrate(7 * Y)]
    call = vmap(lambda *state: functional_call(members[0], state, (X, Y)))
    found = call(*stack_module_state(members))
    torch.testing.assert_close(found, torch.stack([member(X, Y) for member in members]))


@pytest.mark.parametrize("transform", [vmap, compiled], ids=["vmap", "compile"])
def test_a_sample_that_is_not_finite_sets_no_scale(transform):
    distance, plain = new_distance(), new_distance()
    traced = transform(distance)
    for place, fault in [(0, torch.nan), (7, torch.nan), (7, -torch.inf)]:
        spoilt = 3 * Y
        spoilt.view(-1)[place] = fault
        assert traced(X, spoilt)[0].isnan()
    for y in Y, 5 * Y:
        torch.testing.assert_close(traced(X, y), plain(X, y))
    torch.testing.assert_close(distance.state_dict(), plain.state_dict())


def test_a_scale_that_is_set_is_never_read_from_the_device():
    loaded = new_distance()
    loaded.load_state_dict(new_distance().calibrate(Y).state_dict())
    for distance in new_distance(scale=2), new_distance().calibrate(Y), loaded:
        assert deepcopy(distance).to("meta").calibrated


def test_a_module_can_be_made_in_inference_mode():
    with torch.inference_mode():
        inside, outside = new_distance(), new_distance()
        found = inside(X, Y)
    with torch.no_grad():
        torch.testing.assert_close((found, outside(X, Y)), (new_distance()(X, Y),) * 2)


@pytest.mark.parametrize("prefixes", [False, True])
def test_develop_compiles_to_one_graph(prefixes):
    develop = partial(lab.develop, prefixes=prefixes)
    found = with_gradients(PATHS, MAPS, compiled(develop))
    torch.testing.assert_close(found, with_gradients(PATHS, MAPS, develop))


def test_vmap_compiles():
    distance = new_distance(scale=2)
    torch.testing.assert_close(by_autograd(compiled(vmap(distance))), by_autograd(distance))


def test_lengths_and_times_compile_too():
    distance = new_distance(scale=2)
    more = {"x_lengths": torch.tensor([1, 2, 4, 3]), "y_times": torch.arange(5.0)}
    torch.testing.assert_close(compiled(distance)(X, Y, **more), distance(X, Y, **more))


@pytest.mark.parametrize(("backend", "size"), [("numba", 1), ("numba", 1000), ("torch", 1)])
def test_the_operators_pass_opcheck(backend, size):
    paths, weight = size * PATHS.float(), torch.view_as_real(MAPS).float()
    gradient = torch.ones(12, 2, 3, 3, 2)
    torch.library.opcheck(gradient_operator, (gradient, paths, weight, backend, True, size == 1))
    torch.library.opcheck(develop_operator, (paths.requires_grad_(), weight, backend))


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_leaves_the_work_in_float32(backend, dtype):
    x, y = X[0].to(dtype).requires_grad_(), Y[0].float()
    for module in (lab.EPCFD(2, 2, 3, backend=backend), lab.PathKernel(2, 2, 3, backend=backend)):
        with torch.autocast("cpu", dtype):
            found = module(x, y)
        (at_x,) = torch.autograd.grad(found.sum(), x)
        expected = module(x.float(), y)
        assert found.dtype == torch.float32 and torch.equal(found, expected)
        torch.testing.assert_close(at_x, torch.autograd.grad(expected.sum(), x)[0])


def test_an_ordinary_call_does_not_load_the_compiler():
    code = (
        "import sys, torch, lab; x = torch.randn(4, 3, 2);"
        "lab.EPCFD(2, 1, 3, backend='torch')(x, 2 * x).backward();"
        "assert 'torch._dynamo' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
