import numpy as np
import pytest
import torch

import lab
from lab.paths.epcfd import with_time_and_origin
from lab.paths.kernel import path_features
from tests.paths.oracle import by_matrix_exp, problem

X, Y = problem(5, 6, 2, 1, 3.0)[0], problem(7, 4, 2, 1, 5.0, seed=1)[0]


def test_is_the_normalised_trace_of_developments():
    kernel = lab.PathKernel(2, 3, 4, scale=1).double()
    u, v = (by_matrix_exp(with_time_and_origin(z / 20), kernel.maps) for z in (X, Y))
    expected = torch.einsum("akij,bkij->ab", u, v.conj()).real / 12
    torch.testing.assert_close(kernel(X / 20, Y / 20), expected)
    np.testing.assert_allclose(kernel(X.numpy() / 20, Y.numpy() / 20), expected)
    torch.testing.assert_close(kernel.features(X, bandwidth=20), kernel.features(X / 20))


@pytest.mark.parametrize("step_sizes", [False, True])
def test_its_diagonal_is_one_and_its_gradient_matches_finite_differences(step_sizes):
    kernel = lab.PathKernel(2, 2, 3, step_sizes=step_sizes)
    torch.testing.assert_close(kernel(X, X).diagonal(), torch.ones(5).double())
    assert kernel.features(X).shape == (5, kernel.width) and not kernel(X, Y).requires_grad
    assert torch.autograd.gradcheck(kernel, [z[:2].clone().requires_grad_() for z in (X, Y)])


def test_its_squared_mmd_is_epcfd_over_the_order():
    kernel = lab.PathKernel(2, seed=3)
    squared_mmd = -2 * kernel(X, Y).mean() + kernel(X, X).mean() + kernel(Y, Y).mean()
    torch.testing.assert_close(10 * squared_mmd, lab.EPCFD(2, seed=3)(X, Y))


def test_step_sizes_show_a_roughness_that_the_plain_kernel_misses():
    smooth = torch.linspace(0, 1, 40)[None, :, None] * torch.linspace(1, 2, 8)[:, None, None]
    rough = smooth + 0.04 * (-1) ** torch.arange(40)[:, None]
    plain, told = (lab.PathKernel(1, step_sizes=s)(rough, smooth).diagonal() for s in (False, True))
    assert plain.min() > 0.95 and told.max() < 0.5


def test_the_stateless_features_are_the_default_kernels():
    expected = lab.PathKernel(2).calibrate(Y).features(X)
    compiled = torch.compile(path_features, fullgraph=True, backend="aot_eager")
    mapped = torch.vmap(path_features, (0, None))
    for function in (path_features, compiled, mapped):
        torch.testing.assert_close(function(X, Y), expected)


@pytest.mark.parametrize(
    ("a", "message"),
    [(X[..., :1], "`a` has 1 channel"), (X[0], "`a` must be a non-empty"), (X * 1e200, "finite")],
)
def test_bad_arguments_are_named(a, message):
    with pytest.raises(lab.InputError, match=message):
        lab.PathKernel(2, 1, 3)(a, Y)
