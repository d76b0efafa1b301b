"""A kernel on paths: the inner product of their normalised developments."""

from typing import Any

import torch
from torch import Tensor

from lab.arrays import Array, all_finite, is_traced, like_inputs
from lab.errors import InputError
from lab.paths.backends import Backend
from lab.paths.development import as_paths, random_maps
from lab.paths.epcfd import Scale, ScaledMaps, centre_and_scale, with_time_and_origin
from lab.paths.operators import develop_real

N_MAPS, ORDER = 6, 10


class PathKernel(ScaledMaps):
    """A kernel between paths, for `mmd`, `kale`, `kkl` and `flow`.

        kernel(a, b) = Re sum_j tr(U_j(a) U_j(b)*) / (k m)

    U_j is the development by map j, as in `lab.EPCFD`. It is unitary, so kernel(a, a) = 1, and the
    squared MMD is the EPCFD^2 of the same arguments, divided by m. This is a torch module, whose
    maps are fixed until `requires_grad_()` is called.

    Parameters
    ----------
    channels : int
        The number of channels d of the paths.
    n_maps, order : int
        The number of maps k, and the size m of their unitary matrices.
    scale, seed, backend
        As for `lab.EPCFD`.
    step_sizes : bool
        Add each channel's running sum of absolute steps as a further channel. This shows roughness
        to the development, which barely sees small wiggles.

    Examples
    --------
    >>> paths = torch.randn(5, 10, 2)
    >>> gram = lab.PathKernel(channels=2)(paths, paths)
    >>> gram.shape, torch.allclose(gram.diagonal(), torch.ones(5), atol=1e-4)
    (torch.Size([5, 5]), True)
    """

    def __init__(
        self,
        channels: int,
        n_maps: int = N_MAPS,
        order: int = ORDER,
        *,
        scale: Scale = "auto",
        step_sizes: bool = False,
        seed: int | None = 0,
        backend: Backend = "auto",
    ) -> None:
        super().__init__(channels, n_maps, order, scale, seed, backend, channels * step_sizes)
        self.step_sizes = step_sizes
        self.requires_grad_(False)

    @property
    def width(self) -> int:
        """The number of features, 2 k m^2."""
        return 2 * self.n_maps * self.order**2

    def features(self, paths: Tensor, bandwidth: float | Tensor = 1.0) -> Tensor:
        """Return unit vectors (..., width) whose inner products are the kernel.

        Parameters
        ----------
        paths : Tensor (..., T, d)
            The paths. Their values are not checked.
        bandwidth : float or Tensor
            Multiplies the scale, so a larger one sees less detail.
        """
        self._calibrate(paths)
        return _features(self._scaled(paths) / bandwidth, self.weight, self.backend)

    def forward(self, a: Array, b: Array) -> Any:
        """Return the Gram matrix (..., n, n') of two samples of paths.

        Parameters
        ----------
        a, b : arrays (..., n, T, d) and (..., n', T', d)
            The samples. If the scale is not yet set, it is taken from `b`.
        """
        pair = as_paths(a, "a", self.channels), as_paths(b, "b", self.channels)
        first, second = self._placed(*pair, a, b)
        right = self.features(second)
        left = right if a is b else self.features(first)
        with torch.autocast(left.device.type, enabled=False):
            gram = left @ right.mT
        if not (is_traced() or all_finite(gram)):
            raise InputError("The increments of `a` or `b`, times the maps, are not finite.")
        return like_inputs(gram, a, b)

    def _with_added_channels(self, paths: Tensor) -> Tensor:
        if not self.step_sizes:
            return paths
        travelled = paths.diff(dim=-2, prepend=paths[..., :1, :]).abs().cumsum(-2)
        return torch.cat([paths, travelled], dim=-1)


def path_features(paths: Tensor, like: Tensor) -> Tensor:
    """`PathKernel(d).calibrate(like).features(paths)`, for code that is being traced.

    A module cannot be built under `torch.compile` or `vmap`, so this keeps no state.
    """
    centre, scale = centre_and_scale(like, ORDER)
    weight = torch.ops.lab.default_maps(paths.shape[-1] + 1)
    return _features((paths - centre) / scale, weight, "auto")


def _features(paths: Tensor, weight: Tensor, backend: Backend) -> Tensor:
    n_maps, _, order, _, _ = weight.shape
    developments = develop_real(with_time_and_origin(paths), weight, backend)
    return developments.flatten(-4) / (n_maps * order) ** 0.5


def _default_maps(channels: int) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return torch.view_as_real(random_maps(N_MAPS, channels, ORDER, generator))


# As an operator, the draw is hidden from the compiler and from vmap's ban on random numbers.
torch.library.define("lab::default_maps", "(int channels) -> Tensor")
torch.library.impl("lab::default_maps", "default", _default_maps)
torch.library.register_fake("lab::default_maps", lambda d: torch.empty(N_MAPS, d, ORDER, ORDER, 2))
