"""The boundary between users' arrays and torch: numpy in gives numpy out, torch gives torch."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from lab.errors import InputError

Array = ArrayLike | Tensor


def as_tensor(array: Array, name: str, axes: tuple[str, ...], *, real: bool = True) -> Tensor:
    """Return `array` as a non-empty, finite tensor with one dimension for each name in `axes`.

    A first name of "..." allows any leading dimensions. Floating tensors pass through with their
    gradients; integers become float64. Values are not checked while the code `is_traced`.
    """
    if isinstance(array, Tensor):
        tensor = array
    else:
        try:
            values = np.require(array, requirements=["C", "W"])
            # numpy calls a reversed axis of length one contiguous, but torch refuses its stride.
            tensor = torch.from_numpy(
                values if min(values.strides, default=0) >= 0 else values.copy()
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"`{name}` must be a rectangular array of numbers.") from error
    fits = tensor.ndim >= len(axes) - 1 if axes[0] == "..." else tensor.ndim == len(axes)
    if not fits or tensor.numel() == 0:
        raise InputError(
            f"`{name}` must be a non-empty array of shape ({', '.join(axes)}), "
            f"but its shape is {tuple(tensor.shape)}."
        )
    if real and tensor.is_complex():
        raise InputError(f"`{name}` must be real, but it is complex.")
    if not (tensor.is_floating_point() or tensor.is_complex()):
        tensor = tensor.to(torch.float32 if tensor.device.type == "mps" else torch.float64)
    if not (is_traced() or all_finite(tensor)):
        raise InputError(f"`{name}` holds NaN or infinite values.")
    return tensor


def is_traced() -> bool:
    """Whether this runs under `torch.compile` or `torch.func`, where no value can be read."""
    return torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()


def all_finite(tensor: Tensor) -> bool:
    """Like `isfinite().all()`, but in one pass and with no copy: NaN carries into the extremes."""
    values = tensor.detach().resolve_conj()
    least, most = (torch.view_as_real(values) if values.is_complex() else values).aminmax()
    return math.isfinite(least) and math.isfinite(most)


def like_inputs(result: Tensor, *inputs: object) -> Any:
    """Return `result` as it is if any input was a tensor, and otherwise as numpy or a float."""
    if any(isinstance(array, Tensor) for array in inputs):
        return result
    return result.item() if result.ndim == 0 else result.detach().cpu().numpy()
