"""The losses as torch functions: batch axes, torch.func, torch.compile and autocast."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.func import grad, jacrev, vmap

import lab
from lab.clouds import autograd

every_loss = pytest.mark.parametrize("loss", [lab.mmd, lab.kale, lab.kkl])
close = torch.testing.assert_close


def random(*size, seed=0):
    return torch.rand(size, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def gaussian(a, b):
    return (-(a[:, None] - b).square().sum(2)).exp()


def by_autograd(function, *inputs):
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    value = function(*inputs)
    return value.detach(), torch.autograd.grad(value.sum(), inputs)


KINDS = {"points": ((2,), {}), "paths": ((4, 2), {}), "own": ((2,), {"kernel": gaussian})}
every_kind = pytest.mark.parametrize(("point", "options"), KINDS.values(), ids=KINDS)


@every_loss
@pytest.mark.parametrize("options", [{"kernel": "gaussian"}, {"bandwidth": 0.5}])
def test_with_a_kernel_or_a_bandwidth_leading_axes_are_batches_that_broadcast(loss, options):
    x, y, weights = random(2, 1, 5, 2), random(3, 4, 2, seed=1), random(3, 5, seed=2)
    each = [
        loss(a[0], b, x_weights=w, **options) for a in x for b, w in zip(y, weights, strict=True)
    ]
    close(loss(x, y, x_weights=weights, **options), torch.stack(each).view(2, 3))
    against_one = loss(y.numpy(), x[0, 0].numpy(), **options)
    np.testing.assert_allclose(against_one, [loss(b, x[0, 0], **options) for b in y])


@every_loss
def test_with_neither_three_axes_are_paths_and_four_are_a_batch_of_them(loss):
    x, y = random(2, 5, 4, 2), random(3, 4, 2, seed=1)
    assert loss(x[0], y).shape == ()
    close(loss(x, y), torch.stack([loss(paths, y) for paths in x]))


def test_batch_axes_that_do_not_broadcast_are_named():
    with pytest.raises(lab.InputError, match=r"'x': \(2,\), 'y': \(3,\)"):
        lab.mmd(random(2, 5, 2), random(3, 5, 2), kernel="gaussian")


@every_loss
@every_kind
def test_func_grad_and_vmap_agree_with_autograd_in_either_order(loss, point, options):
    def value(x, y, weights):
        return loss(x, y, x_weights=weights, reference=reference, **options)

    x, y, reference = random(2, 5, *point), random(4, *point, seed=1), random(4, *point, seed=2)
    weights, axes = 1 + random(5), (0, None, None)
    values, expected = by_autograd(
        lambda x, *a: torch.stack([value(b, *a) for b in x]), x, y, weights
    )
    close(vmap(value, axes)(x, y, weights), values)
    close(vmap(grad(value), axes)(x, y, weights), expected[0])
    close(grad(lambda *a: vmap(value, axes)(*a).sum(), (0, 1, 2))(x, y, weights), expected)
    close(by_autograd(vmap(value, axes), x, y, weights)[1], expected)


@every_loss
def test_torch_func_reaches_the_bandwidth_and_refuses_second_derivatives(loss):
    x, y, h = random(5, 2), random(4, 2, seed=1), random()
    close(
        jacrev(lambda h: loss(x, y, bandwidth=h))(h),
        by_autograd(lambda h: loss(x, y, bandwidth=h), h)[1][0],
    )
    with pytest.raises(lab.LabError, match="first derivatives only"):
        grad(lambda x: grad(loss)(x, y).square().sum())(x)


@pytest.mark.parametrize(
    ("loss", "kind"), [(lab.kkl, "points"), (lab.mmd, "paths"), (lab.kale, "own")]
)
def test_a_whole_graph_compiles(loss, kind):
    point, options = KINDS[kind]
    value = partial(loss, **options)
    x, y = random(5, *point), random(4, *point, seed=1)
    compiled = torch.compile(value, fullgraph=True, backend="aot_eager")
    close(by_autograd(compiled, x, y), by_autograd(value, x, y))


def test_compiled_code_takes_a_changing_size_and_bandwidth():
    compiled = torch.compile(lab.kkl, fullgraph=True, backend="eager", dynamic=True)
    for count, h in [(5, 0.7), (6, 0.9)]:
        arguments = random(count, 2), random(4, 2, seed=1), 0.1, h
        close(compiled(*arguments), lab.kkl(*arguments))


def test_the_operator_keeps_its_contract():
    inputs = (
        random(5, 2),
        random(4, 2, seed=1),
        torch.full((5,), 0.2).double(),
        torch.full((4,), 0.25).double(),
    )
    torch.library.opcheck(
        autograd._operator, ("kkl", 0.1, 0.1, None, 0, "imq", [True] * 4, *inputs)
    )


def test_bad_values_are_refused_under_a_transform_too():
    with pytest.raises(lab.InputError, match="NaN"):
        grad(lab.kkl)(random(5, 2) * torch.nan, random(4, 2))


@every_loss
@every_kind
def test_autocast_gives_the_exact_value_in_float32(loss, point, options):
    layer, y = torch.nn.Linear(2, 2), random(4, *point).bfloat16()
    with torch.autocast("cpu"):
        x = layer(random(5, *point).float())
        value = loss(x, y, **options)
    value.backward()
    assert (x.dtype, value.dtype) == (torch.bfloat16, torch.float32)
    close(value, loss(x.double(), y.double(), **options).float())
    assert layer.weight.grad.abs().sum() > 0
