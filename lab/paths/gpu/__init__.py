"""The Triton back end, for NVIDIA GPUs. It reads nothing back, so a CUDA graph can capture it."""

import os
import shutil
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lab.errors import InputError, LabError
from lab.paths import torch_backend

if find_spec("triton") is None:
    raise LabError(
        "The back end 'triton' needs the package triton: pip install triton "
        "(Linux only). The back end 'torch' runs on any GPU without it."
    )

import triton

from lab.paths.gpu import kernels

# One warp spills registers. Four load each operand twice as often, and fewer programs fit at once.
# Without `maxnreg`, the assembler may spill a little in order to fit one more.
_OPTIONS = {"num_warps": 2, "maxnreg": 255, "enable_fp_fusion": True}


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
    if order > kernels.SIZE.value:
        return torch_backend.forward(paths, maps, for_backward)
    if paths.is_cuda:
        require_compiler()
    saved = Saved(
        paths.contiguous(),
        _interleaved(maps),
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
    paths, maps = saved.paths, saved.maps
    batch, length, channels = paths.shape
    # Each pair of a path and a map has its own sums, so the totals do not depend on scheduling.
    at_steps = paths.new_zeros((batch, len(maps), length + 1, channels) if for_paths else 1)
    at_hermitian = paths.new_zeros((batch, *maps.shape[:-1]) if for_maps else 1)
    wanted = int(for_paths), int(for_maps)
    _launch(kernels.backward, saved, _interleaved(gradient), at_steps, at_hermitian, *wanted)

    at_maps = None
    if for_maps:
        half = at_hermitian.sum(0) / 2
        at_maps = torch.complex(half.mT - half, half.mT + half)
    return at_steps.sum(1).diff(dim=1) if for_paths else None, at_maps


def _interleaved(matrices: Tensor) -> Tensor:
    return torch.view_as_real(matrices.resolve_conj().contiguous())


def _launch(kernel: Any, saved: Saved, *more: Tensor | int) -> None:
    """Run `kernel` in the paths' precision, and then in float64 where that was not enough."""
    paths = saved.paths
    sizes = len(saved.maps), *paths.shape[1:], saved.maps.shape[2]
    with torch.cuda.device_of(paths):  # Triton launches on the current device
        for dtype in dict.fromkeys([paths.dtype, torch.float64]):
            rules = kernels.rule_table(dtype, paths.device)
            kernel[(saved.bits.numel(),)](rules, *saved, *more, *sizes, **_OPTIONS)


@cache
def require_compiler() -> None:
    """Triton builds its launcher in C on first use, with $CC, gcc or clang and Python's headers."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    headers = Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h")
    if not (any(map(shutil.which, compilers)) and headers.exists()):
        raise LabError(
            f"The back end 'triton' needs a C compiler ({' or '.join(compilers)}) and {headers}. "
            "On Debian or Ubuntu: apt install gcc python3-dev. The back end 'torch' needs neither."
        )
