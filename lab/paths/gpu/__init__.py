"""The development as fused Triton kernels, for NVIDIA GPUs."""

from importlib.util import find_spec

from lab.errors import LabError

if find_spec("triton") is None:
    raise LabError(
        "The back end 'triton' needs the package triton: pip install triton "
        "(Linux only). The back end 'torch' runs on any GPU without it."
    )

from lab.paths.gpu.backend import backward, forward

__all__ = ["backward", "forward"]
