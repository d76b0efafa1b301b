"""Finite feature maps, with phi(a) . phi(b) = k(a, b), which turn operators into small matrices.

The exact features come from a pivoted Cholesky factor of the Gram matrix, which is never formed.
For very many points the factor is not kept either. Random Fourier features approximate the kernel
where its rank is too high.
"""

import math
from abc import ABC, abstractmethod

import numpy as np
import scipy
import torch
from torch import Tensor

from lab.clouds.distances import blocks, subsample
from lab.clouds.kernels import Kernel, Linear, RadialKernel
from lab.errors import InputError

TOLERANCE = 1e-12
MAX_ENTRIES = 250_000_000  # of the factor: 2 GB
MAX_DENSE = 6000  # points at full rank; its cube bounds points x rank^2, which is the work
MAX_STREAMED_RANK = 1024  # allowed however many the points, when their features are not kept
STREAMED_FROM = 50_000  # points

_WORKING_SET = 20_000  # points, among which the pivots of streamed features are first sought
_CANDIDATES = 128
_SLACK = 1e-2  # a pivot must reach this share of the best one outside its round, for stability


class Features(ABC):
    """A feature map fitted to `points` (n, d). Their own features are `values` (n, r), if kept."""

    points: Tensor
    values: Tensor | None

    def own(self, rows: slice = slice(None)) -> Tensor:
        """The features of `points[rows]`."""
        return self.at(self.points[rows]) if self.values is None else self.values[rows]

    @abstractmethod
    def at(self, points: Tensor) -> Tensor:
        """phi(points), from (k, d) to (k, r)."""

    @abstractmethod
    def pull_back(self, points: Tensor, slopes: Tensor) -> Tensor:
        """The gradient of slopes_i . phi(a) at each a = points_i. `slopes` is (k, r) or (1, r)."""

    @abstractmethod
    def kernel_term(self, slopes: Tensor) -> Tensor:
        """A scalar with the gradient of sum(slopes * values) in the kernel's own parameters."""


class ExplicitFeatures(Features):
    """phi(a) = a: the linear kernel's own features."""

    def __init__(self, points: Tensor) -> None:
        self.points = self.values = points

    def at(self, points: Tensor) -> Tensor:
        return points

    def pull_back(self, points: Tensor, slopes: Tensor) -> Tensor:
        return slopes.expand_as(points)

    def kernel_term(self, slopes: Tensor) -> Tensor:
        return slopes.new_zeros(())


class CholeskyFeatures(Features):
    """phi(a) = L^-1 k(anchors, a), where L is the `triangle`. It is exact on `points`."""

    def __init__(
        self,
        kernel: Kernel,
        points: Tensor,
        values: Tensor | None,
        anchors: Tensor,
        triangle: Tensor,
    ) -> None:
        self.kernel, self.points, self.values = kernel, points, values
        self.anchors, self.triangle = anchors, triangle

    def at(self, points: Tensor) -> Tensor:
        gram = self.kernel(points, self.anchors)
        return torch.linalg.solve_triangular(self.triangle, gram.T, upper=False).T

    def pull_back(self, points: Tensor, slopes: Tensor) -> Tensor:
        return self.kernel.pull_back(points, self.anchors, self._on_anchors(slopes))[1]

    def kernel_term(self, slopes: Tensor) -> Tensor:
        weights = self._on_anchors(slopes)
        through_triangle = self._on_anchors(self.own()).T @ weights / 2
        direct = (weights * self.kernel(self.points, self.anchors)).sum()
        return direct - (through_triangle * self.kernel(self.anchors, self.anchors)).sum()

    def _on_anchors(self, rows: Tensor) -> Tensor:
        """Each function rows_i . phi, as coefficients of k(anchors, .)."""
        return torch.linalg.solve_triangular(self.triangle.T, rows.T, upper=True).T


class FourierFeatures(Features):
    """Cosines and sines at `count` / 2 random frequencies, so that k(a, a) = 1 holds exactly."""

    def __init__(self, kernel: Kernel, points: Tensor, count: int, seed: int) -> None:
        if not isinstance(kernel, RadialKernel):
            raise InputError("`features` needs one of the built-in kernels on points.")
        most = min(MAX_DENSE, MAX_ENTRIES // len(points))
        if count > most or count % 2:
            raise InputError(
                f"`features` must be even, and at most {most:,} for {len(points):,} points."
            )
        rng = np.random.default_rng(seed)
        draws = rng.standard_normal((points.shape[1], count // 2))
        draws *= kernel.spectral_scales(count // 2, rng)
        self.directions = torch.from_numpy(draws).to(points)
        self.kernel, self.points = kernel, points
        self.values = points.new_empty(len(points), count)
        for part in blocks(points, 1024):
            self.values[part] = self.at(points[part])

    def at(self, points: Tensor) -> Tensor:
        angles = (points - self.points[0]) @ self._frequencies()
        return torch.cat([angles.cos(), angles.sin()], 1) / math.sqrt(angles.shape[1])

    def pull_back(self, points: Tensor, slopes: Tensor) -> Tensor:
        (cos, sin), (on_cos, on_sin) = self.at(points).chunk(2, 1), slopes.chunk(2, 1)
        return (on_sin * cos - on_cos * sin) @ self._frequencies().T

    def kernel_term(self, slopes: Tensor) -> Tensor:
        return (slopes * self.at(self.points)).sum()

    def _frequencies(self) -> Tensor:
        return self.directions * self.kernel.precision(self.points) ** 0.5


def fit_features(
    kernel: Kernel, points: Tensor, count: int | None, seed: int, *, may_stream: bool = False
) -> Features:
    """`count` random features, or if that is None, the fewest exact ones.

    A caller that reads the features only once or twice lets them be streamed, and not kept.
    """
    if not kernel.positive_definite:
        raise InputError("KKL and KALE need a positive definite `kernel`. This one suits MMD.")
    if count is not None:
        return FourierFeatures(kernel, points, count, seed)
    if isinstance(kernel, Linear) and points.shape[1] < len(points):
        return ExplicitFeatures(points)
    size = len(points)
    limit = min(size, math.isqrt(MAX_DENSE**3 // size))
    streamed = may_stream and size >= STREAMED_FROM and not kernel.is_learnt(points)
    limit = max(limit, MAX_STREAMED_RANK) if streamed else min(limit, MAX_ENTRIES // size)
    if found := exact_features(kernel, points, limit, streamed=streamed):
        return found
    affordable = min(1024, MAX_ENTRIES // size // 2 * 2)
    raise InputError(
        f"These {size:,} points are too many for the exact method: their kernel matrix has "
        f"a rank above {limit:,}. Approximate it with random features (features={affordable}), "
        "widen the bandwidth or use fewer points."
    )


def exact_features(
    kernel: Kernel, points: Tensor, limit: int, *, streamed: bool
) -> CholeskyFeatures | None:
    """Exact features, or None if that takes more than `limit`. A sample often tells so quickly."""
    sample = 3 * limit // 2
    if 2 * sample <= len(points) and not pivoted_cholesky(kernel, subsample(points, sample), limit):
        return None
    if streamed:
        return _streamed_features(kernel, points, limit)
    if found := pivoted_cholesky(kernel, points, limit):
        factor, pivots = found
        return CholeskyFeatures(kernel, points, factor, points[pivots], factor[pivots])
    return None


def _streamed_features(kernel: Kernel, points: Tensor, limit: int) -> CholeskyFeatures | None:
    """Factor a working set, and add the points that it does not explain until there are none."""
    rows = torch.arange(len(points), device=points.device)
    radii = (points - points.mean(0)).flatten(1).norm(dim=1)
    is_working = torch.zeros_like(rows, dtype=torch.bool)
    is_working[subsample(rows, _WORKING_SET)] = True
    is_working[radii.topk(_WORKING_SET // 8).indices] = True  # the outskirts need most pivots
    # A tighter tolerance leaves a margin for the points in between.
    while found := pivoted_cholesky(kernel, points[is_working], limit, TOLERANCE / 4):
        factor, pivots = found
        features = CholeskyFeatures(
            kernel, points, None, points[is_working][pivots], factor[pivots]
        )
        residuals = torch.empty_like(radii)
        for part in blocks(points, 1024):
            explained = torch.linalg.vector_norm(features.own(part), dim=1).square()
            residuals[part] = 1 - explained / kernel.diagonal(points[part])
        worst = residuals.masked_fill_(is_working, 0).topk(_WORKING_SET // 4)
        if worst.values[0] <= TOLERANCE:
            return features
        is_working[worst.indices] = True
    return None


def suits_gram(kernel: Kernel, points: Tensor, few: int, probe: int) -> bool:
    """Whether features would save nothing: the points are `few`, or `probe` have full rank.

    A kernel of the user's own always goes through features, which check that it is definite.
    """
    if isinstance(kernel, Linear):
        return len(points) <= min(points.shape[1], MAX_DENSE)
    if not (isinstance(kernel, RadialKernel) and kernel.positive_definite):
        return False
    if not few < len(points) <= MAX_DENSE:
        return len(points) <= few
    # Where so many eigenvalues exceed 1e-6, two or three times as many exceed the tolerance.
    sample = subsample(points, probe)
    _, _, rank, _ = scipy.linalg.lapack.dpstf2(kernel(sample, sample).cpu().numpy(), tol=1e-6)
    return bool(rank > 0.9 * len(sample))


def pivoted_cholesky(
    kernel: Kernel, points: Tensor, limit: int, tolerance: float = TOLERANCE
) -> tuple[Tensor, Tensor] | None:
    """F (n, r) with k(points, points) = F F' to `tolerance`, and the r pivots' row numbers.

    F[pivots] is lower triangular. The result is None as soon as r would pass `limit`.

    Each round draws candidates in proportion to their residuals, picks pivots among them on the
    host, and extends the factor by matrix products on the points' device. This keeps transfers
    few, and on a CPU too it is faster than taking one pivot at a time.
    """
    residual = kernel.diagonal(points).clone()
    scale = float(residual.abs().max())
    columns = points.new_empty(min(limit, 512), len(points))  # F', which grows by whole rows
    pivots = torch.empty(0, dtype=torch.long, device=points.device)
    generator = torch.Generator(points.device).manual_seed(0)
    while True:
        lowest, highest = torch.stack(residual.aminmax()).tolist()
        if not lowest > -1e-6 * scale:
            raise InputError("`kernel` is not positive definite on these points.")
        rank = len(pivots)
        if highest <= tolerance * scale:
            return columns[:rank].T, pivots
        least = tolerance * scale / 2
        chosen, corner = _choose_pivots(kernel, points, columns[:rank], residual, least, generator)
        end = rank + len(chosen)
        if end > limit:
            return None
        if end > len(columns):
            grown = columns.new_empty(min(limit, 2 * end), len(points))
            grown[:rank] = columns[:rank]
            columns = grown
        known, anchors = columns[:rank, chosen].T, points[chosen]
        for part in blocks(points, 4096):
            missing = kernel(anchors, points[part]).addmm(known, columns[:rank, part], alpha=-1)
            new = torch.linalg.solve_triangular(corner.T, missing.T, upper=True, left=False).T
            columns[rank:end, part] = new
            residual[part] -= new.square().sum(0)
        # The pivots' rows are known exactly, so their rounding errors are removed.
        columns[rank:end, pivots] = 0
        columns[rank:end, chosen] = corner.T
        residual[chosen] = 0
        pivots = torch.cat([pivots, chosen])


def _choose_pivots(
    kernel: Kernel,
    points: Tensor,
    columns: Tensor,
    residual: Tensor,
    least: float,
    generator: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """One round's pivots, none below `least`, and the Cholesky factor of their residuals."""
    count = min(len(points), _CANDIDATES)
    keys = residual / torch.empty_like(residual).exponential_(generator=generator)
    candidates = keys.index_fill(0, residual.argmax()[None], math.inf).topk(count).indices
    known, sample = columns[:, candidates], points[candidates]
    missing = kernel(sample, sample).addmm(known.T, known, alpha=-1)
    missing.diagonal().copy_(residual[candidates])
    best_outside = float(residual.index_fill(0, candidates, 0).max())
    threshold = max(least, _SLACK * best_outside)
    factor, order, rank, _ = scipy.linalg.lapack.dpstf2(
        missing.cpu().numpy().T, tol=threshold, lower=True, overwrite_a=True
    )
    corner = torch.from_numpy(factor[:rank, :rank]).tril().to(points.device)
    return candidates[torch.from_numpy(order[:rank] - 1).to(points.device)], corner
