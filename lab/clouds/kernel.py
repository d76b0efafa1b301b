"""What a divergence asks of a kernel. Points may have any shape that the kernel understands."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from lab.errors import InputError


class Kernel(ABC):
    """A symmetric kernel. Only `__call__` is required; the rest can be overridden for speed."""

    positive_definite = True

    @abstractmethod
    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        """The Gram matrix k(a_i, b_j), from (n, ...) and (m, ...) to (n, m)."""

    def diagonal(self, a: Tensor) -> Tensor:
        """k(a_i, a_i), of shape (n,)."""
        return torch.cat([self(part, part).diagonal().clone() for part in a.split(128)])

    def pull_back(self, a: Tensor, b: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The Gram matrix, and the gradients in a and in b of sum_ij weights_ij k(a_i, b_j)."""
        with torch.inference_mode(False), torch.enable_grad():
            a, b = a.clone().requires_grad_(), b.clone().requires_grad_()
            gram = self(a, b)
            if not gram.requires_grad:
                raise InputError("`kernel` has no gradient. Write it with torch operations.")
            # The graph is kept because part of it, such as a learnt bandwidth, is the caller's.
            in_a, in_b = torch.autograd.grad(
                gram, (a, b), weights.expand_as(gram), retain_graph=True
            )
        if not (in_a.isfinite().all() and in_b.isfinite().all()):
            raise InputError("`kernel` has a NaN or infinite gradient, perhaps where a equals b.")
        return gram.detach(), in_a, in_b


class FunctionKernel(Kernel):
    """A user's function or module `(a, b) -> Gram matrix`, with its answers checked."""

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        self.function = function

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        gram = self.function(a, b)
        shape = (len(a), len(b))
        if not (isinstance(gram, Tensor) and gram.shape == shape and gram.dtype == a.dtype):
            raise InputError(
                f"`kernel(a, b)` must return a float64 tensor of shape (len(a), len(b)) = {shape}."
            )
        if not gram.isfinite().all():
            raise InputError("`kernel(a, b)` returned NaN or infinite values.")
        return gram
