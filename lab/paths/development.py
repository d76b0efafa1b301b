"""The unitary development of paths, as a function and as a trainable layer."""

from typing import Any

import torch
from torch import Tensor, nn

from lab.arrays import Array, all_finite, as_tensor, is_traced, like_inputs
from lab.checks import whole
from lab.errors import InputError
from lab.paths.backends import Backend
from lab.paths.operators import anti_hermitian, develop_real
from lab.paths.torch_backend import needs_float64, running_products


def develop(paths: Array, maps: Array, *, prefixes: bool = False, backend: Backend = "auto") -> Any:
    """Develop each path by each map into a unitary matrix.

        U = exp(M(x_1 - x_0)) exp(M(x_2 - x_1)) ... exp(M(x_(T-1) - x_(T-2))),  M(v) = sum v_c A_c

    The gradient with respect to `maps` is the one within the anti-Hermitian matrices. Second
    derivatives are refused.

    Parameters
    ----------
    paths : array (..., B, T, d)
        Real paths x.
    maps : array (k, d, m, m)
        For each of k maps, an anti-Hermitian matrix A_c for each channel c.
    prefixes : bool
        Give the development of x_0, ..., x_t for every t, and not only for the last.
    backend : {"auto", "numba", "triton", "torch"}
        "auto" is the numba kernel on a CPU, the Triton kernels on an NVIDIA GPU that can run them,
        and batched torch operations elsewhere.

    Returns
    -------
    array (..., B, k, m, m)
        Complex matrices in the precision of `paths`, as a tensor if either input is one. With
        `prefixes` the shape is (..., B, T, k, m, m).

    Examples
    --------
    >>> path = np.array([[[0.0], [1.0], [np.pi]]])
    >>> u = lab.develop(path, np.full((1, 1, 1, 1), 1j))  # exp(i pi)
    >>> u.shape, np.allclose(u, -1)
    ((1, 1, 1, 1), True)
    """
    points = as_paths(paths, "paths")
    matrices = as_tensor(maps, "maps", ("k", "d", "m", "m"), real=False)
    if isinstance(maps, Tensor) and not isinstance(paths, Tensor):
        points = points.to(maps.device, torch.float32 if maps.is_mps else points.dtype)
    precision = torch.complex128 if points.dtype == torch.float64 else torch.complex64
    matrices = matrices.to(points.device, precision)
    _check_maps(matrices.detach(), points.shape[-1])
    developments = (_develop_prefixes if prefixes else develop_unchecked)(points, matrices, backend)
    if not (is_traced() or all_finite(developments)):
        raise InputError("The increments of `paths`, times `maps`, overflow. Rescale `paths`.")
    return like_inputs(developments, paths, maps)


def develop_unchecked(paths: Tensor, maps: Tensor, backend: Backend = "auto") -> Tensor:
    """`develop` for tensors known to be well formed, as in a training loop. NaN passes through."""
    weight = torch.view_as_real(maps.resolve_conj())
    return torch.view_as_complex(develop_real(paths, weight, backend))


def as_paths(paths: Array, name: str, channels: int | None = None) -> Tensor:
    """A checked (..., B, T, d) tensor, in float32 or float64."""
    tensor = as_tensor(paths, name, ("...", "B", "T", "d"))
    if channels is not None and tensor.shape[-1] != channels:
        raise InputError(
            f"`{name}` has {tensor.shape[-1]} channel(s), but this module takes {channels}."
        )
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def random_maps(
    n_maps: int, channels: int, order: int, generator: torch.Generator | None = None
) -> Tensor:
    """(n_maps, channels, order, order) matrices (Z - Z*) / 2, with Z standard complex normal."""
    z = torch.randn(n_maps, channels, order, order, dtype=torch.complex64, generator=generator)
    return anti_hermitian(torch.view_as_real(z))


class TrainableMaps(nn.Module):
    """A module whose one parameter, `weight`, holds maps for `channels` and `extra` more channels.

    Without a `seed` they come from torch's global generator, as any module's weights do.
    """

    def __init__(
        self, channels: int, n_maps: int, order: int, seed: int | None, backend: Backend, extra: int
    ) -> None:
        super().__init__()
        self.channels, self.backend = whole(channels, "channels"), backend
        self.n_maps, self.order = whole(n_maps, "n_maps"), whole(order, "order")
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        initial = random_maps(n_maps, channels + extra, order, generator)
        # Real and imaginary parts as a last axis, so that .double() and optimisers just work.
        self.weight = nn.Parameter(torch.view_as_real(initial).clone())

    @property
    def maps(self) -> Tensor:
        """The (k, d, m, m) anti-Hermitian matrices that `weight` stands for."""
        return anti_hermitian(self.weight.to(torch.promote_types(self.weight.dtype, torch.float32)))

    def extra_repr(self) -> str:
        return f"channels={self.channels}, n_maps={self.n_maps}, order={self.order}"


class Development(TrainableMaps):
    """A layer that develops (..., B, T, channels) paths by `n_maps` trainable maps.

    Calling it on paths gives what `lab.develop` gives for its maps: complex matrices of shape (...,
    B, n_maps, order, order).

    Parameters
    ----------
    channels : int
        The number of channels of the paths.
    order, n_maps : int
        The size of the unitary matrices, and the number of maps.
    prefixes : bool
        Give a matrix for each step, (..., B, T, n_maps, order, order), from the past alone.
    seed : int, optional
        Draws the maps. Without it they come from torch's global generator.
    backend : str
        As for `lab.develop`.

    Examples
    --------
    >>> layer = lab.Development(channels=2, order=4, n_maps=3)
    >>> layer(torch.randn(8, 10, 2)).shape
    torch.Size([8, 3, 4, 4])
    """

    def __init__(
        self,
        channels: int,
        order: int = 10,
        n_maps: int = 1,
        *,
        prefixes: bool = False,
        seed: int | None = None,
        backend: Backend = "auto",
    ) -> None:
        super().__init__(channels, n_maps, order, seed, backend, extra=0)
        self.prefixes = prefixes

    def forward(self, paths: Array) -> Any:
        as_paths(paths, "paths", self.channels)
        found = develop(paths, self.maps, prefixes=self.prefixes, backend=self.backend)
        return like_inputs(found, paths)


def _develop_prefixes(paths: Tensor, maps: Tensor, backend: Backend) -> Tensor:
    """Develop each step as a path of its own, and take the running products."""
    before = torch.cat([paths[..., :1, :], paths[..., :-1, :]], dim=-2)
    steps = develop_unchecked(torch.stack([before, paths], dim=-2), maps, backend).movedim(-4, 0)
    exact = steps.to(torch.complex128) if paths.is_cuda and needs_float64(paths) else steps
    return running_products(exact).movedim(0, -4).to(steps.dtype)


def _check_maps(maps: Tensor, channels: int) -> None:
    if maps.shape[1] != channels or maps.shape[2] != maps.shape[3]:
        raise InputError(
            f"`maps` must have shape (k, {channels}, m, m), since `paths` has {channels} "
            f"channel(s), but its shape is {tuple(maps.shape)}."
        )
    if is_traced():
        return
    fault, size = (torch.view_as_real(z).abs().max() for z in (maps + maps.mH, maps.resolve_conj()))
    if fault > 1e-5 * size:
        raise InputError("`maps` must be anti-Hermitian. For any Z, (Z - Z.mH) / 2 is.")
