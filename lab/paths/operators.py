"""The back ends as one torch operation, for autograd, `torch.func` and `torch.compile`.

Complex numbers travel as a last axis of two reals, which the compiler handles well. A call goes
through an `autograd.Function`, which keeps the back end's work for the backward pass. Under the
compiler it goes through a custom operator, which can keep only tensors and so redoes that work.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lab.arrays import is_traced
from lab.errors import LabError
from lab.paths.backends import backend_module
from lab.paths.torch_backend import dagger

PullBack = Callable[[Tensor, bool, bool], tuple[Tensor | None, Tensor | None]]


class SecondDerivativeError(LabError, NotImplementedError):
    """Asked for a derivative of the development's gradient."""


def develop_real(paths: Tensor, weight: Tensor, backend: str = "auto") -> Tensor:
    """Develop (..., T, d) paths into (..., k, m, m, 2), with no checks. NaN passes through.

    The maps are the anti-Hermitian parts of `weight`, which is (k, d, m, m, 2).
    """
    if paths.ndim != 3:
        flat = develop_real(paths.reshape(-1, *paths.shape[-2:]), weight, backend)
        return flat.reshape(*paths.shape[:-2], *flat.shape[1:])
    if paths.shape[1] == 1:
        paths = paths.expand(-1, 2, -1)
    weight = weight.to(paths)
    if torch.compiler.is_compiling():
        return develop_operator(paths, weight, backend)
    for_backward = torch.is_grad_enabled() and (paths.requires_grad or weight.requires_grad)
    return _Development.apply(paths, weight, backend, for_backward)[0]


def anti_hermitian(weight: Tensor) -> Tensor:
    """(Z - Z*) / 2, for the complex matrices Z in a real tensor (..., m, m, 2)."""
    z = torch.view_as_complex(weight.contiguous())
    return (z - dagger(z)) / 2


def _forward(
    paths: Tensor, weight: Tensor, backend: str, for_backward: bool
) -> tuple[Tensor, PullBack]:
    module = backend_module(backend, paths.device)
    developments, saved = module.forward(paths, anti_hermitian(weight), for_backward)
    # The back end keeps the original, so the caller gets a copy.
    return _copy(torch.view_as_real(developments), paths), partial(module.backward, saved)


def _backward(
    gradient: Tensor,
    paths: Tensor,
    weight: Tensor,
    backend: str,
    for_paths: bool,
    for_weight: bool,
    pull_back: PullBack | None = None,
) -> tuple[Tensor, Tensor]:
    """The gradients at the paths and at the weight. One that is not wanted is empty."""
    pull_back = pull_back or _forward(paths, weight, backend, True)[1]
    at_paths, at_maps = pull_back(torch.complex(*gradient.unbind(-1)), for_paths, for_weight)
    return (
        paths.new_empty(0) if at_paths is None else at_paths.to(paths.dtype).contiguous(),
        paths.new_empty(0) if at_maps is None else _copy(torch.view_as_real(at_maps), weight),
    )


def _copy(tensor: Tensor, like: Tensor) -> Tensor:
    return tensor.to(like.dtype, copy=True, memory_format=torch.contiguous_format)


def _vmap_forward(function: Callable[..., Tensor], info: Any, axes: Any, *arguments: Any) -> Any:
    if axes[1] is not None:
        return torch.stack(_each(function, info, axes[:3], *arguments)), 0
    paths = arguments[0].movedim(axes[0], 0)  # with one set of maps, these are just more paths
    return function(paths.flatten(0, 1), *arguments[1:]).unflatten(0, paths.shape[:2]), 0


def _vmap_backward(function: Callable[..., Any], info: Any, axes: Any, *arguments: Any) -> Any:
    at_paths, at_weight = zip(*_each(function, info, axes, *arguments), strict=True)
    return (torch.stack(at_paths), torch.stack(at_weight)), (0, 0)


def _each(function: Callable[..., Any], info: Any, axes: Any, *arguments: Any) -> list[Any]:
    pairs = list(zip(arguments, axes, strict=True))
    return [
        function(*(value if axis is None else value.select(axis, i) for value, axis in pairs))
        for i in range(info.batch_size)
    ]


def _save_inputs(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.backend = inputs[2]


def _input_gradients(function: Callable[..., Any], ctx: Any, gradient: Tensor, *more: Any) -> Any:
    wanted = ctx.needs_input_grad[:2]
    at_paths, at_weight = function(gradient, *ctx.saved_tensors, ctx.backend, *wanted, *more)
    return at_paths if wanted[0] else None, at_weight if wanted[1] else None, None


def _refuse(ctx: Any, *grad_outputs: Any) -> Any:
    raise SecondDerivativeError("The development has no second derivative.")


class _Development(torch.autograd.Function):
    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _forward(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        _save_inputs(ctx, inputs, output)
        ctx.pull_back = output[1]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: None) -> Any:
        function = _Gradient.apply if torch.is_grad_enabled() or is_traced() else _backward
        return *_input_gradients(function, ctx, gradient, ctx.pull_back), None

    @staticmethod
    def vmap(info: Any, axes: Any, *arguments: Any) -> Any:
        developments, axis = _vmap_forward(develop_real, info, axes, *arguments[:3])
        return (developments, None), (axis, None)


class _Gradient(torch.autograd.Function):
    """The first derivative as a node of its own, so that nothing mistakes it for a constant."""

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _backward(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    backward = staticmethod(_refuse)

    @staticmethod
    def vmap(info: Any, axes: Any, *arguments: Any) -> Any:
        return _vmap_backward(_Gradient.apply, info, axes, *arguments)


@torch.library.custom_op("lab::develop", mutates_args=())
def develop_operator(paths: Tensor, weight: Tensor, backend: str) -> Tensor:
    return _forward(paths, weight, backend, False)[0]


@torch.library.custom_op("lab::develop_backward", mutates_args=())
def gradient_operator(
    gradient: Tensor, paths: Tensor, weight: Tensor, backend: str, for_paths: bool, for_weight: bool
) -> tuple[Tensor, Tensor]:
    return _backward(gradient, paths, weight, backend, for_paths, for_weight)


@develop_operator.register_fake
def _development_shape(paths: Tensor, weight: Tensor, backend: str) -> Tensor:
    return paths.new_empty(paths.shape[0], weight.shape[0], *weight.shape[2:])


@gradient_operator.register_fake
def _gradient_shapes(
    gradient: Tensor, paths: Tensor, weight: Tensor, backend: str, for_paths: bool, for_weight: bool
) -> tuple[Tensor, Tensor]:
    return (
        paths.new_empty(paths.shape if for_paths else 0),
        paths.new_empty(weight.shape if for_weight else 0),
    )


develop_operator.register_autograd(
    partial(_input_gradients, gradient_operator), setup_context=_save_inputs
)
develop_operator.register_vmap(partial(_vmap_forward, develop_operator))
gradient_operator.register_autograd(_refuse)
gradient_operator.register_vmap(partial(_vmap_backward, gradient_operator))
