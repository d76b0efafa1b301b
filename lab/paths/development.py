"""The unitary development of paths: one differentiable function in front of the back ends."""

from importlib import import_module
from types import ModuleType
from typing import Any, Literal

import torch
from torch import Tensor

from lab.arrays import Array, all_finite, as_tensor, like_inputs
from lab.errors import InputError, LabError

Backend = Literal["auto", "numba", "torch", "triton"]

_MODULES = {
    "numba": "lab.paths.cpu",
    "torch": "lab.paths.torch_backend",
    "triton": "lab.paths.gpu",
}


def develop(paths: Array, maps: Array, *, backend: Backend = "auto") -> Any:
    """Develop each path by each map into a unitary matrix.

        U = exp(M(x_1 - x_0)) exp(M(x_2 - x_1)) ... exp(M(x_(T-1) - x_(T-2))),  M(v) = sum v_c A_c

    `paths` is (B, T, d) and real; `maps` is (k, d, m, m), each A_c anti-Hermitian. The result is
    (B, k, m, m), complex, in the precision of `paths`. The gradient with respect to `maps` is the
    one within the anti-Hermitian matrices. Second derivatives are refused.

    `backend` "auto" is the numba kernel on a CPU, and batched torch operations elsewhere.
    """
    points = as_paths(paths, "paths")
    matrices = as_tensor(maps, "maps", ("k", "d", "m", "m"), real=False)
    if isinstance(maps, Tensor) and not isinstance(paths, Tensor):
        points = points.to(maps.device, torch.float32 if maps.is_mps else points.dtype)
    matrices = matrices.to(points.device, points.dtype.to_complex())
    _check_maps(matrices.detach(), points.shape[2])
    developments = develop_unchecked(points, (matrices - matrices.mH) * 0.5, backend)
    if not all_finite(developments):
        raise InputError("The increments of `paths`, times `maps`, overflow. Rescale `paths`.")
    return like_inputs(developments, paths, maps)


def as_paths(paths: Array, name: str) -> Tensor:
    """A checked (B, T, d) tensor, in float32 or float64."""
    tensor = as_tensor(paths, name, ("B", "T", "d"))
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def develop_unchecked(paths: Tensor, maps: Tensor, backend: Backend = "auto") -> Tensor:
    """`develop` for tensors known to be well formed, as in a training loop. NaN passes through."""
    if paths.shape[1] == 1:
        paths = paths.expand(-1, 2, -1)
    for_backward = torch.is_grad_enabled() and (paths.requires_grad or maps.requires_grad)
    return _Development.apply(paths, maps, _module(backend, paths), for_backward)


def _check_maps(maps: Tensor, channels: int) -> None:
    if maps.shape[1] != channels or maps.shape[2] != maps.shape[3]:
        raise InputError(
            f"`maps` must have shape (k, {channels}, m, m), since `paths` has {channels} "
            f"channel(s), but its shape is {tuple(maps.shape)}."
        )
    fault, size = (torch.view_as_real(z).abs().max() for z in (maps + maps.mH, maps.resolve_conj()))
    if fault > 1e-5 * size:
        raise InputError("`maps` must be anti-Hermitian. For any Z, (Z - Z.mH) / 2 is.")


def _module(backend: Backend, paths: Tensor) -> ModuleType:
    on_cpu = paths.device.type == "cpu"
    if backend == "auto":
        backend = "numba" if on_cpu else "torch"
    if backend not in _MODULES:
        raise InputError(f"`backend` must be auto or one of {', '.join(_MODULES)}: {backend!r}.")
    if backend == "numba" and not on_cpu:
        raise InputError(f"`backend` 'numba' runs on the CPU, but `paths` is on {paths.device}.")
    return import_module(_MODULES[backend])


class _Development(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, paths: Tensor, maps: Tensor, backend: Any, for_backward: bool) -> Tensor:
        developments, ctx.saved = backend.forward(paths, maps, for_backward)
        ctx.backend = backend
        ctx.save_for_backward(paths, maps)
        return developments.to(maps.dtype, copy=True)  # the back end keeps its own

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *_Gradient.apply(gradient, *ctx.saved_tensors, ctx), None, None


class _Gradient(torch.autograd.Function):
    """The first derivative as a node of its own, so that nothing mistakes it for a constant."""

    @staticmethod
    def forward(ctx: Any, gradient: Tensor, paths: Tensor, maps: Tensor, outer: Any) -> Any:
        return outer.backend.backward(outer.saved, gradient, *outer.needs_input_grad[:2])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        raise SecondDerivativeError("The development has no second derivative.")


class SecondDerivativeError(LabError, NotImplementedError):
    """Asked for a derivative of the development's gradient."""
