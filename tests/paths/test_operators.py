"""The development behaves as torch's own operations do."""

import subprocess
import sys
from functools import partial

import pytest
import torch
from torch.func import functional_call, grad, jacrev, vmap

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
