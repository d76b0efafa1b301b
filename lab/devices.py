"""Choosing a torch device, and naming it."""

import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Lock

import torch

from lab.errors import InputError

Device = str | torch.device

_DTYPE_LOCK = Lock()
_outer_dtypes: list[torch.dtype] = []


def available_devices() -> list[str]:
    """The devices of this machine, best first."""
    # The count alone includes cards that torch cannot start, as when their driver is too old.
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [f"cuda:{index}" for index in range(count)]
    # Torch's complex products have had silent faults on Apple GPUs, so those come last.
    return [*gpus, "cpu", *(["mps"] if torch.backends.mps.is_available() else [])]


def resolve_device(device: Device = "auto", *, small: bool = False) -> torch.device:
    """Return the named device, or the best one for "auto". An absent device is an error.

    The best for `small` work is the CPU, which is done before a GPU has been sent its orders.
    """
    present = available_devices()
    best = "cpu" if small else present[0]
    aliases = {"auto": best, "cuda": "cuda:0", "mps:0": "mps", "cpu:0": "cpu"}
    name = aliases.get(str(device), str(device))
    if name not in present:
        raise InputError(
            f"The device {str(device)!r} is not available here. "
            f"Choose 'auto' or one of: {', '.join(present)}."
        )
    return torch.device(name)


def float64_device(device: torch.device, work: str) -> torch.device:
    """Return where to do `work` that needs float64: `device`, unless that is an Apple GPU."""
    if device.type != "mps":
        return device
    warnings.warn(f"{work} needs float64, which Apple GPUs lack; it runs on the CPU.", stacklevel=2)
    return torch.device("cpu")


@contextmanager
def single_precision() -> Iterator[None]:
    """Compute in float32, whatever default dtype or autocast the caller has set.

    The default dtype belongs to the process, so the last thread to leave puts it back.
    """
    with _DTYPE_LOCK:
        _outer_dtypes.append(torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
    try:
        with ExitStack() as casts:
            for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
                casts.enter_context(torch.autocast(kind, enabled=False))
            yield
    finally:
        with _DTYPE_LOCK:
            torch.set_default_dtype(_outer_dtypes.pop())


def device_name(device: torch.device) -> str:
    """The hardware's own name, such as "NVIDIA H100" or "AMD EPYC"."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple GPU"
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return model[1] if model else platform.processor() or platform.machine()
