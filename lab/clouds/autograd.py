"""Joins the divergences' closed-form derivatives to autograd, `torch.func` and `torch.compile`.

The value and its gradients are computed together, on plain tensors, and are then tied to the
inputs. The solvers branch on values, which traced code cannot do, so there they run inside a
custom operator.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lab.arrays import all_finite, is_traced
from lab.clouds.cloud import Cloud
from lab.clouds.divergences import make_divergence
from lab.clouds.divergences.base import ClosedFormComparison
from lab.clouds.kernels import KERNELS, Kernel, Linear
from lab.errors import InputError, LabError

DivergenceArguments = tuple[str, float, float, int | None, int]  # those of `make_divergence`

_NAMED: dict[str, Callable[[], Kernel]] = {**KERNELS, "linear": Linear}


def differentiable_value(
    divergence: DivergenceArguments, kernel: str | Kernel, p: Cloud, q: Cloud, weighted: bool
) -> Tensor:
    """D(p || q), differentiable once in the points, in the kernel and, if `weighted`, the weights.

    A kernel given by name has a bandwidth of 1. Traced code must give one by name.
    """
    inputs, recording = [p.points, q.points, p.weights, q.weights], torch.is_grad_enabled()
    plain = [tensor.detach() for tensor in inputs]
    if is_traced():
        # Under vmap a tensor does not show whether it requires gradients, so all are computed.
        wanted = [recording, recording, recording and weighted, recording and weighted]
        value, *gradients = _operator(*divergence, kernel, wanted, *plain)
        if torch.compiler.is_compiling():
            pairs = zip(gradients, inputs, strict=True)
            return value + sum((g * (tensor - tensor.detach())).sum() for g, tensor in pairs)
        return _WithGradients.apply(value, *gradients, *inputs)

    wanted = [recording and tensor.requires_grad for tensor in inputs]
    comparison, (value, *gradients) = _evaluate(divergence, kernel, wanted, *plain)
    if recording and isinstance(kernel, Kernel) and kernel.is_learnt(p.points):
        with torch.no_grad():
            inputs.append(comparison.kernel_term())
        gradients.append(torch.ones_like(value))
    return _WithGradients.apply(value, *gradients, *inputs)


@torch.no_grad()
def _evaluate(
    divergence: DivergenceArguments, kernel: str | Kernel, wanted: list[bool], *inputs: Tensor
) -> tuple[ClosedFormComparison, list[Tensor]]:
    """The value, then its gradients in x, y and their weights. An unwanted gradient is zero."""
    x, y, x_weights, y_weights = inputs
    if not all(map(all_finite, inputs)) or min(x_weights.min(), y_weights.min()) < 0:
        raise InputError("`x`, `y` or their weights give NaN, infinite values or negative mass.")
    p, q = Cloud(x, x_weights), Cloud(y, y_weights)
    kernel = _NAMED[kernel]() if isinstance(kernel, str) else kernel
    comparison = make_divergence(*divergence).compare(p.support(), q.support(), kernel)
    assert isinstance(comparison, ClosedFormComparison)
    gradients = [tensor.new_zeros(tensor.shape) for tensor in inputs]
    for side in (0, 1):
        cloud = (p, q)[side]
        if wanted[side]:
            gradients[side][cloud.weights > 0] = comparison.gradient(side)
        if wanted[2 + side]:
            gradients[2 + side] = comparison.first_variation(cloud.points, side)
    return comparison, [comparison.value(), *gradients]


@torch.library.custom_op("lab::divergence", mutates_args=())
def _operator(
    name: str,
    alpha: float,
    lam: float,
    features: int | None,
    seed: int,
    kernel: str,
    wanted: list[bool],
    x: Tensor,
    y: Tensor,
    x_weights: Tensor,
    y_weights: Tensor,
) -> list[Tensor]:
    divergence = name, alpha, lam, features, seed
    return _evaluate(divergence, kernel, wanted, x, y, x_weights, y_weights)[1]


@_operator.register_fake
def _shapes(*arguments: Any) -> list[Tensor]:
    inputs = arguments[-4:]
    return [inputs[0].new_empty(()), *(tensor.new_empty(tensor.shape) for tensor in inputs)]


@_operator.register_vmap
def _one_by_one(info: Any, axes: Any, *arguments: Any) -> tuple[list[Tensor], list[int]]:
    batches = [
        [tensor] * info.batch_size if axis is None else tensor.unbind(axis)
        for tensor, axis in zip(arguments[-4:], axes[-4:], strict=True)
    ]
    outputs = [_operator(*arguments[:-4], *inputs) for inputs in zip(*batches, strict=True)]
    return [torch.stack(column) for column in zip(*outputs, strict=True)], [0] * 5


def _refuse() -> Any:
    raise LabError("mmd, kale and kkl have first derivatives only, so a second one is refused.")


class _WithGradients(torch.autograd.Function):
    """`value`, as a function of some inputs. Call it with (value, *gradients, *inputs)."""

    generate_vmap_rule = True

    @staticmethod
    def forward(value: Tensor, *gradients_and_inputs: Tensor) -> Tensor:
        return value.clone()

    @staticmethod
    def setup_context(ctx: Any, arguments: Any, output: Tensor) -> None:
        ctx.count, ctx.traced = len(arguments) // 2, is_traced()
        ctx.save_for_backward(output, *arguments[1 : 1 + ctx.count])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        value, *gradients = ctx.saved_tensors
        if torch.is_grad_enabled():
            # torch.func always builds a graph, so there the refusal waits until that is used.
            upstream = _Undifferentiable.apply(upstream, value) if ctx.traced else _refuse()
        return *[None] * (1 + ctx.count), *(upstream * gradient for gradient in gradients)


class _Undifferentiable(torch.autograd.Function):
    """A copy of the first argument that depends on the second, and refuses to be differentiated."""

    generate_vmap_rule = True

    @staticmethod
    def forward(tensor: Tensor, dependency: Tensor) -> Tensor:
        return tensor.clone()

    @staticmethod
    def setup_context(ctx: Any, arguments: Any, output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return _refuse()
