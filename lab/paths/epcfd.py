"""EPCFD: the distance between the characteristic functions of two samples of paths."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lab.arrays import Array, as_tensor, like_inputs
from lab.checks import whole
from lab.errors import InputError
from lab.paths.development import Backend, as_paths, develop_unchecked


def random_maps(
    n_maps: int, channels: int, order: int, generator: torch.Generator | None = None
) -> Tensor:
    """(n_maps, channels, order, order) matrices (Z - Z*) / 2, with Z standard complex normal."""
    z = torch.randn(n_maps, channels, order, order, dtype=torch.complex64, generator=generator)
    return (z - z.mH) / 2


def with_time_and_origin(paths: Tensor, times: Tensor | None = None) -> Tensor:
    """(B, T, d) -> (B, T + 1, d + 1): a time channel in front, then a zero point before the first.

    The development sees neither speed nor starting level; these two additions show it both.
    `times` is (T,) or (B, T), and defaults to 1/T, 2/T, ..., 1.
    """
    batch, length, channels = paths.shape
    if times is None:
        times = torch.arange(1, length + 1, dtype=paths.dtype, device=paths.device) / length
    augmented = paths.new_zeros(batch, length + 1, channels + 1)
    augmented[:, 1:, 0] = times
    augmented[:, 1:, 1:] = paths
    return augmented


class EPCFD(nn.Module):
    """The squared empirical path characteristic function distance, with k trainable maps.

        EPCFD^2(X, Y) = (1/k) sum_j |mean_x U_j(x) - mean_y U_j(y)|_F^2

    U_j is the development, by map j, of a path with time and origin added. `first_point` adds that
    multiple of the same distance between the first points alone; PCF-GAN uses 0.1. `unbiased`
    takes off what a finite sample adds on average; the result can then be slightly negative.
    Without a `seed` the maps come from torch's global generator, as any module's weights do.
    """

    def __init__(
        self,
        channels: int,
        n_maps: int = 6,
        order: int = 10,
        *,
        first_point: float = 0.0,
        unbiased: bool = False,
        seed: int | None = None,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        for name, size in {"channels": channels, "n_maps": n_maps, "order": order}.items():
            whole(size, name)
        self.channels, self.first_point, self.backend = channels, first_point, backend
        self.unbiased = unbiased
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        # Real and imaginary parts as a last axis, so that .double() and optimisers just work.
        initial = random_maps(n_maps, channels + 1, order, generator)
        self.weight = nn.Parameter(torch.view_as_real(initial).clone())

    @property
    def maps(self) -> Tensor:
        """(k, channels + 1, m, m), anti-Hermitian. Channel 0 is time."""
        z = torch.view_as_complex(
            self.weight.to(torch.promote_types(self.weight.dtype, torch.float32))
        )
        return (z - z.mH) / 2

    def forward(
        self,
        x: Array,
        y: Array,
        *,
        x_times: Array | None = None,
        y_times: Array | None = None,
        x_lengths: Array | None = None,
        y_lengths: Array | None = None,
    ) -> Any:
        """The squared distance between x (B, T, d) and y (B', T', d).

        Time stamps, (T,) or (B, T), replace the time channel. With lengths, (B,), each path ends
        after its own number of points, and whatever pads it is ignored.
        """
        first = self._prepared("x", x, x_times, x_lengths)
        second = self._prepared("y", y, y_times, y_lengths)
        dtype = torch.promote_types(first.dtype, second.dtype)
        device = next((a.device for a in (x, y) if isinstance(a, Tensor)), self.weight.device)
        dtype = torch.float32 if device.type == "mps" else dtype
        with torch.set_grad_enabled(
            torch.is_grad_enabled() and any(isinstance(a, Tensor) for a in (x, y))
        ):
            distance = self._between(first.to(device, dtype), second.to(device, dtype))
        if not torch.isfinite(distance):
            raise InputError("The increments of `x` or `y`, times the maps, are not finite.")
        return like_inputs(distance, x, y)

    def unchecked(self, x: Tensor, y: Tensor) -> Tensor:
        """The distance between well-formed tensors, without reading any value from the device."""
        return self._between(with_time_and_origin(x), with_time_and_origin(y))

    def _between(self, x: Tensor, y: Tensor) -> Tensor:
        maps = self.maps.to(x.device, x.dtype.to_complex())

        def distance(x: Tensor, y: Tensor) -> Tensor:
            phi_x, phi_y = (develop_unchecked(z, maps, self.backend).mean(0) for z in (x, y))
            value = _mean_square(phi_x - phi_y)
            if self.unbiased:  # every development has squared norm m
                for phi, count in ((phi_x, len(x)), (phi_y, len(y))):
                    value = value - (maps.shape[-1] - _mean_square(phi)) / (count - 1)
            return value

        total = distance(x, y)
        if self.first_point:
            # A series of one point has time 1.
            starts = (with_time_and_origin(z[:, 1:2, 1:]) for z in (x, y))
            total = total + self.first_point * distance(*starts)
        return total

    def _prepared(
        self, name: str, paths: Array, times: Array | None, lengths: Array | None
    ) -> Tensor:
        if lengths is not None:
            paths, times = _padded_with_last_point(name, paths, times, lengths)
        points = as_paths(paths, name)
        if points.shape[2] != self.channels:
            raise InputError(
                f"`{name}` has {points.shape[2]} channel(s), but this EPCFD takes {self.channels}."
            )
        if self.unbiased and len(points) < 2:
            raise InputError(f"`{name}` needs at least two paths for an unbiased distance.")
        if times is None:
            return with_time_and_origin(points)
        stamps = as_tensor(_per_path(name, times, points), f"{name}_times", ("B", "T"))
        if (stamps.diff() < 0).any():
            raise InputError(f"`{name}_times` must not decrease along a path.")
        return with_time_and_origin(points, stamps)


def _mean_square(matrices: Tensor) -> Tensor:
    return torch.view_as_real(matrices).square().sum() / len(matrices)


def _per_path(name: str, times: Array, paths: Tensor) -> Tensor:
    stamps = torch.as_tensor(times, dtype=paths.dtype, device=paths.device)
    if stamps.shape not in (paths.shape[1:2], paths.shape[:2]):
        raise InputError(
            f"`{name}_times` must have shape (T,) or (B, T) = {tuple(paths.shape[:2])}, "
            f"but its shape is {tuple(stamps.shape)}."
        )
    return stamps.expand(paths.shape[:2])


def _padded_with_last_point(
    name: str, paths: Array, times: Array | None, lengths: Array
) -> tuple[Tensor, Tensor]:
    """Repeat each path's last point and time, which leaves its development exactly as it is."""
    points = paths if isinstance(paths, Tensor) else torch.from_numpy(np.array(paths))
    points = points if points.is_floating_point() else points.double()
    counts = as_tensor(lengths, f"{name}_lengths", ("B",)).to(points.device)[:, None]
    if points.ndim != 3 or len(counts) != len(points):
        raise InputError(f"`{name}` must have shape (B, T, d), and `{name}_lengths` shape (B,).")
    if ((counts < 1) | (counts > points.shape[1]) | (counts % 1 != 0)).any():
        raise InputError(f"`{name}_lengths` must be whole numbers from 1 to {points.shape[1]}.")
    index = torch.arange(points.shape[1], device=points.device).minimum(counts.long() - 1)
    if times is None:
        stamps = (index + 1) / counts.to(points.dtype)
    else:
        stamps = _per_path(name, times, points).gather(1, index)
    return points.take_along_dim(index[..., None], dim=1), stamps
