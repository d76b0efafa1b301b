"""The Triton back end, for NVIDIA GPUs. It reads nothing back, so a CUDA graph can capture it."""

from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor
from torch.nn.functional import pad

from lab.errors import InputError
from lab.paths import torch_backend
from lab.paths.gpu import kernels

TILE = kernels.SIZE.value

# With 168 registers a thread, twelve programs share a multiprocessor and hide each other's waits.
_REGISTERS = {torch.float32: 168, torch.float64: 255}


class Saved(NamedTuple):
    """The arguments that both kernels share, as `kernels.forward` describes them."""

    paths: Tensor
    maps: Tensor
    bits: Tensor
    developments: Tensor


def forward(
    paths: Tensor, maps: Tensor, for_backward: bool
) -> tuple[Tensor, Saved | torch_backend.Saved]:
    if not (paths.is_cuda or triton.knobs.runtime.interpret):
        raise InputError(f"`backend` 'triton' runs on CUDA, but `paths` is on {paths.device}.")
    n_maps, _, order, _ = maps.shape
    if order > TILE:
        return torch_backend.forward(paths, maps, for_backward)
    planes = torch.view_as_real(maps.resolve_conj()).movedim(-1, 2)
    saved = Saved(
        paths.contiguous(),
        pad(planes, (0, TILE - order, 0, TILE - order)).contiguous(),
        bits=paths.new_full((len(paths), n_maps), 8 * paths.itemsize, dtype=torch.int32),
        developments=paths.new_empty(len(paths), n_maps, order, order, 2),
    )
    _launch(kernels.forward, saved)
    return torch.view_as_complex(saved.developments), saved


def backward(
    saved: Saved | torch_backend.Saved, gradient: Tensor, for_paths: bool, for_maps: bool
) -> tuple[Tensor | None, Tensor | None]:
    if isinstance(saved, torch_backend.Saved):
        return torch_backend.backward(saved, gradient, for_paths, for_maps)
    paths, (batch, n_maps, order, _) = saved.paths, gradient.shape
    _, length, channels = paths.shape
    # Each pair of a path and a map has its own sums, so the totals do not depend on scheduling.
    at_steps = paths.new_zeros((batch, n_maps, length + 1, channels) if for_paths else 1)
    at_hermitian = paths.new_zeros((batch, n_maps, channels, order, TILE) if for_maps else 1)
    interleaved = torch.view_as_real(gradient.resolve_conj().contiguous())
    wanted = int(for_paths), int(for_maps)
    _launch(kernels.backward, saved, interleaved, at_steps, at_hermitian, *wanted)

    at_maps = None
    if for_maps:
        half = at_hermitian.sum(0)[..., :order] / 2
        at_maps = torch.complex(half.mT - half, half.mT + half)
    return at_steps.sum(1).diff(dim=1) if for_paths else None, at_maps


def _launch(kernel: Any, saved: Saved, *more: Tensor | int) -> None:
    """Run `kernel` in the paths' precision, and then in float64 where that was not enough."""
    paths = saved.paths
    sizes = len(saved.maps), *paths.shape[1:], saved.developments.shape[2]
    with torch.cuda.device_of(paths):  # Triton launches on the current device
        for dtype in dict.fromkeys([paths.dtype, torch.float64]):
            rules = kernels.rule_table(dtype, paths.device)
            options = {"num_warps": 1, "num_stages": 1, "maxnreg": _REGISTERS[dtype]}
            kernel[(saved.bits.numel(),)](rules, *saved, *more, *sizes, **options)
