"""EPCFD: the distance between the characteristic functions of two samples of paths."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from lab.arrays import Array, all_finite, as_tensor, is_traced, like_inputs
from lab.errors import InputError
from lab.paths.backends import Backend
from lab.paths.development import TrainableMaps, as_paths
from lab.paths.operators import develop_real

Scale = Literal["auto"] | Array


def with_time_and_origin(paths: Tensor, times: Tensor | None = None) -> Tensor:
    """(..., T, d) -> (..., T + 1, d + 1): a time channel in front, and a zero point first.

    The development sees neither speed nor starting level; these two additions show it both.
    `times` is (T,) or (..., T), and defaults to 1/T, 2/T, ..., 1.
    """
    length = paths.shape[-2]
    if times is None:
        times = torch.arange(1, length + 1, dtype=paths.dtype, device=paths.device) / length
    timed = torch.cat([times.expand(paths.shape[:-1])[..., None].to(paths), paths], dim=-1)
    return torch.nn.functional.pad(timed, (0, 0, 1, 0))


def centre_and_scale(paths: Tensor, order: int) -> tuple[Tensor, Tensor]:
    """For each channel of (..., T, d) paths, the mean and the unit that suit maps of this order.

        scale^2 = d order sqrt(V (V + Q)) / 4

    V is the channel's variance and Q its mean quadratic variation, so the root is the size of the
    areas that a path sweeps out, whether it is smooth, a walk or noise. In this unit the
    characteristic function is neither near the identity nor near zero. NaN values are skipped.
    """
    paths = paths.detach().reshape(-1, *paths.shape[-2:])
    # Measured from one of its values, a constant is exactly zero and no square overflows.
    origin = paths[0, 0]
    extent = (paths - origin).abs().nan_to_num().amax((0, 1))
    unit = (paths - origin) / extent
    mean = unit.nanmean((0, 1))
    variance = (unit - mean).square().nanmean((0, 1))
    quadratic_variation = unit.diff(dim=1).square().nansum(1).mean(0)
    spread = extent * (variance * (variance + quadratic_variation)) ** 0.25
    spread = spread.where(extent > 0, origin.abs().where(origin != 0, 1))
    return origin + extent * mean.nan_to_num(), spread * (len(origin) * order) ** 0.5 / 2


class ScaledMaps(TrainableMaps):
    """Maps for time (channel 0) and for paths measured as (paths - centre) / scale.

    With `scale=1` the two buffers are None. With "auto" they are zero until a finite sample fills
    them. They are the only state, so `torch.func.functional_call` may swap them for others.
    """

    centre: Tensor | None
    scale: Tensor | None

    def __init__(
        self,
        channels: int,
        n_maps: int,
        order: int,
        scale: Scale,
        seed: int | None,
        backend: Backend,
        added: int = 0,
    ) -> None:
        super().__init__(channels, n_maps, order, seed, backend, extra=added + 1)
        is_auto, zeros = isinstance(scale, str) and scale == "auto", torch.zeros(channels + added)
        given = zeros.clone() if is_auto else _given_scale(scale, len(zeros))
        self.register_buffer("centre", None if given is None else zeros)
        self.register_buffer("scale", given)
        self._known_scale = None if is_auto else given

    @property
    def calibrated(self) -> bool:
        """Whether the buffers are known to be filled. Asking reads nothing from the device."""
        return self.scale is None or self.scale is self._known_scale

    def calibrate(self, real: Array) -> Self:
        """Take the centre and scale from a sample (..., B, T, d), unless they are already set."""
        if not self.calibrated:
            self._calibrate(as_paths(real, "real", self.channels))
        return self

    def _calibrate(self, paths: Tensor, padding: Tensor | None = None) -> None:
        if self.calibrated:
            return
        # Only the padding may be skipped. A NaN of the sample's own must spoil the measurement.
        paths = paths.detach().nan_to_num(torch.inf, torch.inf, -torch.inf)
        paths = paths if padding is None else paths + padding.to(paths)
        if torch.compiler.is_compiling():
            self.centre, self.scale = self._filled(paths, self.centre, self.scale)
        else:
            _OutsideTransforms.apply(self._fill, paths, self.centre, self.scale)

    def _filled(self, paths: Tensor, centre: Any, scale: Any) -> tuple[Tensor, Tensor]:
        """The buffers as they are, or the sample's measures if those are finite and these empty."""
        dtype = torch.float32 if scale.is_mps else paths.dtype
        measures = centre_and_scale(self._with_added_channels(paths), self.order)
        new = torch.stack(measures).to(scale.device, dtype)
        is_taken = (scale == 0) & new.isfinite().all()
        return new[0].where(is_taken, centre), new[1].where(is_taken, scale)

    def _fill(self, paths: Tensor, centre: Tensor, scale: Tensor) -> None:
        """Fill the very tensors, which may be a caller's. Unlike `copy_`, this can widen them."""
        if not scale.all():
            with torch.inference_mode(scale.is_inference()):
                centre.data, scale.data = self._filled(paths, centre, scale)
        self._known_scale = scale if scale.all() else None

    def _with_added_channels(self, paths: Tensor) -> Tensor:
        return paths

    def _scaled(self, paths: Tensor) -> Tensor:
        paths = self._with_added_channels(paths)
        if self.centre is None or self.scale is None:
            return paths
        return (paths - self.centre.to(paths)) / self.scale.to(paths)

    def _placed(self, first: Tensor, second: Tensor, *given: Array) -> tuple[Tensor, Tensor]:
        """Both samples in one precision, on the device of the `given` tensors or of the module."""
        device = next((a.device for a in given if isinstance(a, Tensor)), self.weight.device)
        dtype = torch.promote_types(first.dtype, second.dtype)
        dtype = torch.float32 if device.type == "mps" else dtype
        return first.to(device, dtype), second.to(device, dtype)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *more: Any) -> None:
        """The saved scale replaces this module's. Maps that were saved without one have scale 1."""
        if f"{prefix}weight" in state_dict:
            saved, size = state_dict.get(f"{prefix}scale"), self.weight.shape[1] - 1
            self.centre, self.scale = (
                None if saved is None else self.weight.new_zeros(size, dtype=saved.dtype)
                for _ in range(2)
            )
        super()._load_from_state_dict(state_dict, prefix, *more)
        self._known_scale = self.scale if self.scale is not None and self.scale.all() else None

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        """Moving or casting a module replaces its buffers by copies."""
        was_calibrated = self.calibrated
        super()._apply(*arguments, **options)
        self._known_scale = self.scale if was_calibrated else None
        return self


class _OutsideTransforms(torch.autograd.Function):
    """Calls a function on plain tensors from inside `torch.func`, whose tensors cannot be kept."""

    @staticmethod
    def forward(function: Any, paths: Tensor, centre: Tensor, scale: Tensor) -> None:
        function(paths, centre, scale)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, axes: Any, function: Any, paths: Tensor, *buffers: Tensor) -> Any:
        return _OutsideTransforms.apply(function, paths.movedim(axes[1] or 0, 0), *buffers), None


class EPCFD(ScaledMaps):
    """The squared empirical path characteristic function distance, with k trainable maps.

        EPCFD^2(X, Y) = (1/k) sum_j |mean_x U_j(x) - mean_y U_j(y)|_F^2

    U_j is the development, by map j, of a path with time and origin added. This is a torch module,
    whose one parameter holds the maps. Call it on two samples, as `forward` describes.

    Parameters
    ----------
    channels : int
        The number of channels d of the paths.
    n_maps, order : int
        The number of maps k, and the size m of their unitary matrices.
    scale : "auto", float or array (d,)
        With "auto", each channel's centre and scale are taken from the first real sample and kept
        in the module's state, so the data's units do not matter. Numbers divide the paths instead.
        The paper has 1.
    first_point : float
        Adds this multiple of the same distance between the first points alone. PCF-GAN uses 0.1.
    unbiased : bool
        Take off what a finite sample adds on average. The result can then be slightly negative.
    seed : int, optional
        Draws the maps. Without it they come from torch's global generator.
    backend : str
        As for `lab.develop`.

    Examples
    --------
    >>> fake, real = torch.randn(16, 10, 2, requires_grad=True), torch.randn(32, 10, 2)
    >>> distance = lab.EPCFD(channels=2, seed=0)
    >>> distance(fake, real).backward()
    >>> fake.grad.shape
    torch.Size([16, 10, 2])
    >>> round(distance(real, real).item(), 6)
    0.0
    """

    def __init__(
        self,
        channels: int,
        n_maps: int = 6,
        order: int = 10,
        *,
        scale: Scale = "auto",
        first_point: float = 0.0,
        unbiased: bool = False,
        seed: int | None = None,
        backend: Backend = "auto",
    ) -> None:
        super().__init__(channels, n_maps, order, scale, seed, backend)
        self.first_point, self.unbiased = first_point, unbiased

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
        """The squared distance between two samples of paths.

        Parameters
        ----------
        x, y : arrays (..., B, T, d) and (..., B', T', d)
            The samples. The real one, which sets the scale, is `y`, unless `y` alone requires
            gradients.
        x_times, y_times : array (T,) or (..., B, T), optional
            Time stamps that never decrease. By default they are 1/T, 2/T, ..., 1.
        x_lengths, y_lengths : array (..., B), optional
            The number of points in each path. Whatever pads it is ignored.

        Returns
        -------
        array (...)
            EPCFD^2. It is a tensor, with gradients, if either sample is one.
        """
        first, x_stamps, x_padding = self._checked("x", x, x_times, x_lengths)
        second, y_stamps, y_padding = self._checked("y", y, y_times, y_lengths)
        leading = zip(first.shape[-4::-1], second.shape[-4::-1], strict=False)
        if any(a != b and a != 1 and b != 1 for a, b in leading):
            raise InputError(
                "The leading dimensions of `x` and `y` must broadcast, but their shapes are "
                f"{tuple(first.shape)} and {tuple(second.shape)}."
            )
        first, second = self._placed(first, second, x, y)
        self._calibrate(*(first, x_padding) if _is_real(first, second) else (second, y_padding))
        any_tensor = isinstance(x, Tensor) or isinstance(y, Tensor)
        with torch.set_grad_enabled(torch.is_grad_enabled() and any_tensor):
            distance = self._between(first, second, x_stamps, y_stamps)
        if not (is_traced() or all_finite(distance)):
            raise InputError("The increments of `x` or `y`, times the maps, are not finite.")
        return like_inputs(distance, x, y)

    def unchecked(self, x: Tensor, y: Tensor) -> Tensor:
        """The distance between well-formed tensors, without reading any value from the device.

        Parameters
        ----------
        x, y : Tensor
            As for `forward`, in one precision and on one device. NaN passes through.

        Returns
        -------
        Tensor (...)
            EPCFD^2.
        """
        self._calibrate(x if _is_real(x, y) else y)
        return self._between(x, y)

    def _between(
        self, x: Tensor, y: Tensor, x_times: Tensor | None = None, y_times: Tensor | None = None
    ) -> Tensor:
        x, y = self._scaled(x), self._scaled(y)
        x, y = with_time_and_origin(x, x_times), with_time_and_origin(y, y_times)
        total = self._distance(x, y)
        if self.first_point:
            total = total + self.first_point * self._distance(*map(self.first_points, (x, y)))
        return total

    def first_points(self, paths: Tensor) -> Tensor:
        """Cut paths that have time and origin down to their first point, which gets time 1.

        Parameters
        ----------
        paths : Tensor (..., T + 1, d + 1)
            Paths that begin with a zero point, and have time as their first channel.

        Returns
        -------
        Tensor (..., 2, d + 1)
            The zero point and the first point of each.
        """
        return with_time_and_origin(paths[..., 1:2, 1:])

    def _distance(self, x: Tensor, y: Tensor) -> Tensor:
        def mean_square(matrices: Tensor) -> Tensor:
            return matrices.square().sum((-4, -3, -2, -1)) / self.n_maps

        phi_x, phi_y = (developments.mean(-5) for developments in self._develop(x, y))
        value = mean_square(phi_x - phi_y)
        if self.unbiased:  # every development has squared norm m
            for phi, paths in ((phi_x, x), (phi_y, y)):
                value = value - (self.order - mean_square(phi)) / (paths.shape[-3] - 1)
        return value

    def _develop(self, x: Tensor, y: Tensor) -> Sequence[Tensor]:
        """Both samples in one call, unless that would compute a gradient that only one needs."""
        if x.shape == y.shape and x.requires_grad == y.requires_grad:
            return develop_real(torch.stack([x, y]), self.weight, self.backend).unbind()
        return [develop_real(paths, self.weight, self.backend) for paths in (x, y)]

    def _checked(
        self, name: str, paths: Array, times: Array | None, lengths: Array | None
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The points, their time stamps, and the marks of their padding."""
        index = marks = None
        if lengths is not None:
            paths, index, marks = padded_with_last_point(name, paths, lengths)
        points = as_paths(paths, name, self.channels)
        if self.unbiased and points.shape[-3] < 2:
            raise InputError(f"`{name}` needs at least two paths for an unbiased distance.")
        stamps = None if times is None else _time_stamps(name, times, points, index)
        if stamps is None and index is not None:
            stamps = (index + 1) / (index[..., -1:] + 1).to(points.dtype)
        return points, stamps, marks


def padded_with_last_point(
    name: str, paths: Array, lengths: Array
) -> tuple[Tensor, Tensor, Tensor]:
    """Repeat each path's last point, which leaves its development as it is.

    Also returns the (..., B, T) index of the point that now stands at each step, and
    (..., B, T, 1) marks that are NaN on the padding and 0 elsewhere.
    """
    points = paths if isinstance(paths, Tensor) else torch.from_numpy(np.array(paths))
    counts = as_tensor(lengths, f"{name}_lengths", ("...", "B")).to(points.device)[..., None]
    if points.ndim < 3 or counts.shape[:-1] not in (points.shape[:-2], points.shape[-3:-2]):
        raise InputError(f"`{name}` must have shape (B, T, d), and `{name}_lengths` shape (B,).")
    length = points.shape[-2]
    if not is_traced() and ((counts < 1) | (counts > length) | (counts % 1 != 0)).any():
        raise InputError(f"`{name}_lengths` must be whole numbers from 1 to {length}.")
    steps = torch.arange(length, device=points.device)
    index = steps.minimum(counts.long() - 1).expand(points.shape[:-1])
    marks = torch.where(index < steps, torch.nan, 0.0)[..., None]
    return points.gather(-2, index[..., None].expand(points.shape)), index, marks


def _time_stamps(name: str, times: Array, paths: Tensor, index: Tensor | None) -> Tensor:
    stamps, full = torch.as_tensor(times, dtype=paths.dtype, device=paths.device), paths.shape[:-1]
    if stamps.shape not in (full[-1:], full[-2:], full):
        raise InputError(
            f"`{name}_times` must have shape (T,) or (B, T) = {tuple(full[-2:])}, "
            f"but its shape is {tuple(stamps.shape)}."
        )
    stamps = stamps.expand(full) if index is None else stamps.expand(full).gather(-1, index)
    as_tensor(stamps, f"{name}_times", ("...", "T"))
    if not is_traced() and (stamps.diff() < 0).any():
        raise InputError(f"`{name}_times` must not decrease along a path.")
    return stamps


def _is_real(x: Tensor, y: Tensor) -> bool:
    """Whether x, rather than y, is the real sample: a generator's output requires gradients."""
    return y.requires_grad and not x.requires_grad


def _given_scale(scale: Scale, channels: int) -> Tensor | None:
    wanted = f"`scale` must be 'auto', a positive number or {channels} of them, not {scale!r}."
    try:
        given = torch.as_tensor(scale, dtype=torch.get_default_dtype()).expand(channels)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(wanted) from error
    if not ((given > 0) & given.isfinite()).all():
        raise InputError(wanted)
    return None if (given == 1).all() else given.detach().clone()
