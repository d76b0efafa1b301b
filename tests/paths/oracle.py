"""The development by autograd through `matrix_exp`, which every back end is held against."""

from functools import partial, reduce

import torch

import lab
from lab.paths.development import random_maps


def by_matrix_exp(paths, maps):
    steps = torch.einsum("btc,kcij->tbkij", paths.diff(dim=1).to(maps.dtype), maps)
    return reduce(torch.matmul, torch.linalg.matrix_exp(steps.contiguous()))


def problem(batch, length, channels, order, scale, seed=0, n_maps=2):
    """Random walks and maps in float64, whose values float32 holds exactly."""
    generator = torch.Generator().manual_seed(seed)
    paths = scale * torch.randn(batch, length, channels, generator=generator).cumsum(1)
    return paths.double(), random_maps(n_maps, channels, order, generator).cdouble()


def with_gradients(paths, maps, develop=None, backend="auto"):
    """The development, and the gradients of a fixed random projection of it."""
    paths, maps = paths.clone().requires_grad_(), maps.clone().requires_grad_()
    u = (develop or partial(lab.develop, backend=backend))(paths, (maps - maps.mH) / 2)
    generator = torch.Generator().manual_seed(1)
    u.backward(torch.randn(u.shape, dtype=torch.cfloat, generator=generator).to(u))
    return u.detach(), paths.grad, maps.grad


def relative_errors(paths, maps, *, dtype, backend, device="cpu"):
    """Of the value, the gradient at the paths, and the gradient at the maps."""
    expected = with_gradients(paths, maps, by_matrix_exp)
    found = with_gradients(
        paths.to(device, dtype), maps.to(device, dtype.to_complex()), None, backend
    )
    assert [part.dtype.to_real() for part in found] == [dtype] * 3
    pairs = zip(found, expected, strict=True)
    return [float((ours.cpu() - right).abs().max() / right.abs().max()) for ours, right in pairs]
