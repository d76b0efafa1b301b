"""Which back end develops the paths on a device."""

import os
import shutil
import subprocess
import sysconfig
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Literal

import torch

from lab.errors import InputError, LabError

Backend = Literal["auto", "numba", "torch", "triton"]

LARGEST_TRITON_ORDER = 16  # one tile of a tensor core; larger orders go to the torch back end
_MODULES = {"numba": "cpu", "torch": "torch_backend", "triton": "gpu"}


def resolve_backend(backend: str, device: torch.device) -> str:
    """The named back end, or for "auto" the fastest that runs on `device`."""
    if backend == "auto":
        if device.type == "cuda" and not triton_obstacle(device):
            return "triton"
        return "numba" if device.type == "cpu" else "torch"
    if backend not in _MODULES:
        raise InputError(f"`backend` must be auto or one of {', '.join(_MODULES)}: {backend!r}.")
    if backend == "numba" and device.type != "cpu":
        raise InputError(f"`backend` 'numba' runs on the CPU, but `paths` is on {device}.")
    if backend == "triton" and (obstacle := triton_obstacle(device)):
        raise LabError(f"The back end 'triton' needs {obstacle}. The back end 'torch' does not.")
    return backend


def backend_module(backend: str, device: torch.device) -> ModuleType:
    """The module that has the back end's `forward` and `backward`."""
    return import_module(f"lab.paths.{_MODULES[resolve_backend(backend, device)]}")


@cache
def triton_obstacle(device: torch.device) -> str | None:
    """What the Triton kernels need in order to run on this device, and do not have."""
    try:
        triton = import_module("triton")
    except ImportError as error:
        return f"a working triton ({error}): pip install triton, on Linux only"
    if tuple(map(int, triton.__version__.split(".")[:2])) < (3, 6):
        return "triton 3.6 or later"
    if device.type != "cuda":  # only Triton's interpreter runs there, and it builds nothing
        return None
    folder = Path(triton.knobs.cache.dir).absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        return f"to write to {folder}, which TRITON_CACHE_DIR moves"
    # Triton builds its launcher in C on first use.
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    headers = Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h")
    if not (any(map(shutil.which, compilers)) and headers.exists()):
        return (
            f"a C compiler ({' or '.join(compilers)}) and {headers} "
            "(on Debian or Ubuntu: apt install gcc python3-dev)"
        )
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return "an NVIDIA GPU of compute capability 8.0 or more"
    try:  # torch loads the driver without Triton's search, which can fail where that succeeds
        import_module("triton.backends.nvidia.driver").libcuda_dirs()
    except (AssertionError, OSError, subprocess.CalledProcessError):
        return "to find libcuda.so.1: set TRITON_LIBCUDA_PATH to its folder"
    return None
