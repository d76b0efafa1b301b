"""What EPCFD compares, as two curves: the samples' characteristic functions along one map."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lab.arrays import Array, all_finite, as_tensor
from lab.errors import InputError
from lab.paths.development import as_paths
from lab.paths.epcfd import ScaledMaps, with_time_and_origin
from lab.paths.operators import develop_real

if TYPE_CHECKING:
    import plotly.graph_objects as go

SCALES = np.linspace(0, 2, 41)


class CharacteristicCurves(NamedTuple):
    """What `characteristic_curves` gives: two samples' characteristic functions along one map.

    Attributes
    ----------
    scales : ndarray (S,)
        The multiples s of the map.
    real, generated : ndarray (S,)
        Each sample's curve at those scales.
    error : ndarray (S,)
        The standard error of their difference.
    map_index : int
        Which of the maps was chosen.
    direction : ndarray (m,)
        The complex unit vector v along which the curves are read.
    """

    scales: np.ndarray
    real: np.ndarray
    generated: np.ndarray
    error: np.ndarray
    map_index: int
    direction: np.ndarray

    @property
    def gap(self) -> float:
        """The largest difference between the curves, from 0 to 2."""
        return float(np.abs(self.real - self.generated).max())

    def figure(self) -> "go.Figure":
        """A plotly figure of both curves, with two standard errors about the real one."""
        from lab.paths.figures import characteristic_functions

        return characteristic_functions({"": self})


@torch.no_grad()
def characteristic_curves(
    distance: ScaledMaps, real: Array, generated: Array, scales: Array | None = None
) -> CharacteristicCurves:
    """Two samples' characteristic functions along the map that best tells them apart.

        curve(s) = Re v* Phi(s M) v,    Phi(s M) = the mean development of the paths by s M

    M is the map at which the two Phi are furthest apart, and v is the unit vector along which the
    curves then differ most at s = 1, where `distance` itself looks. A curve starts at 1, and stays
    between -1 and 1. For order 1 it is the real part of the classical characteristic function.

    Every other path chooses M and v, and the rest draw the curves. So samples of one law give
    curves that differ only by their standard error.

    Parameters
    ----------
    distance : EPCFD or PathKernel
        Holds the maps to choose from.
    real, generated : arrays (B, T, d) and (B', T', d)
        The samples, of at least four paths each.
    scales : array (S,), optional
        The values of s. By default, 41 from 0 to 2.

    Returns
    -------
    CharacteristicCurves
        Both curves. Its `figure()` draws them.

    Examples
    --------
    >>> from lab.paths import characteristic_curves
    >>> real, generated = torch.randn(2, 16, 10, 1)
    >>> curves = characteristic_curves(lab.EPCFD(1), real, generated)
    >>> curves.real.shape, round(float(curves.real[0]), 4)
    ((41,), 1.0)
    """
    pair = (
        as_paths(real, "real", distance.channels),
        as_paths(generated, "generated", distance.channels),
    )
    if any(paths.ndim != 3 or len(paths) < 4 for paths in pair):
        raise InputError("`real` and `generated` must each be (B, T, d), with at least four paths.")
    x, y = distance._placed(*pair, real, generated)
    x, y = (with_time_and_origin(distance.calibrate(x)._scaled(paths)) for paths in (x, y))
    grid = as_tensor(SCALES if scales is None else scales, "scales", ("S",)).cpu()

    def developed(paths: Tensor, weight: Tensor) -> Tensor:
        matrices = develop_real(paths, weight, distance.backend)
        if not all_finite(matrices):
            raise InputError("The increments of the paths, times the maps, are not finite.")
        return torch.view_as_complex(matrices).cpu()

    weight = distance.weight.to(x)
    apart = developed(x[::2], weight).mean(0) - developed(y[::2], weight).mean(0)
    best = int(torch.linalg.matrix_norm(apart).argmax())
    gaps, directions = torch.linalg.eigh(apart[best] + apart[best].mH)
    v = directions[:, gaps.abs().argmax()]

    ray = grid.to(x).view(-1, 1, 1, 1, 1) * weight[best]
    first, second = ((developed(paths[1::2], ray) @ v @ v.conj()).real for paths in (x, y))
    error = (first.var(0) / len(first) + second.var(0) / len(second)).sqrt()
    means = first.mean(0).numpy(), second.mean(0).numpy()
    return CharacteristicCurves(grid.numpy().copy(), *means, error.numpy(), best, v.numpy())
