"""Scenario reduction: a few weighted paths that stand for many, by kernel quadrature.

With f the path kernel's features less their mean over all paths, the chosen paths and their
weights make |sum_i w_i f(x_i)|^2 + RIDGE sum_i w_i^2 small. The first term is the squared MMD, and
the second stands for what the features miss.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy
import torch
from torch import Tensor

from lab.arrays import as_tensor
from lab.checks import whole
from lab.errors import InputError
from lab.frames import as_pandas
from lab.paths.kernel import PathKernel

# Many small maps see every channel, and a wide kernel puts means and spreads before fine detail.
N_MAPS, ORDER, BANDWIDTH = 96, 2, 2.0
TOTALS_SHARE = 0.3  # of the kernel sees running totals; the rest sees paths with their extremes
RIDGE = 0.003  # as a share of the features' variance
CANDIDATES = 4000  # paths that may be chosen; all of them count in the mean
ROUNDS, REPLACED = 40, 1 / 8  # each round chooses this share of the paths afresh
EVEN_SHARE = 0.01  # of the weight is spread evenly, so that no chosen path has none
VALUES_AT_ONCE = 500_000


@dataclass(frozen=True, eq=False)
class Selection:
    """What `lab.select` gives: a few paths, and their weights.

    Attributes
    ----------
    index : ndarray (n,)
        The chosen paths in rising order, as positions in an array or values of a frame's `path`
        column.
    weights : ndarray (n,)
        Their positive weights, which sum to 1.
    """

    index: np.ndarray
    weights: np.ndarray

    def rows_of(self, sample: Any) -> pd.DataFrame:
        """Return the chosen paths' rows as a DataFrame, with a last column `weight`.

        Parameters
        ----------
        sample : DataFrame
            The frame that the paths were chosen from.
        """
        sample = as_pandas(sample)
        weights = sample.iloc[:, 0].map(pd.Series(self.weights, self.index))
        name = "weight" + "_" * ("weight" in sample)
        return sample.assign(**{name: weights})[weights.notna()].reset_index(drop=True)


def select(paths: Any, n: int = 32, seed: int = 0) -> Selection:
    """Choose `n` of the `paths` and weight them, so that their weighted means are those of all.

    The method is kernel quadrature: it makes the MMD between the weighted paths and all paths
    small, under a path kernel that also sees running extremes and totals.

    Parameters
    ----------
    paths : array (B, T, d) or DataFrame
        The paths, or a frame from `Model.sample`. If each of its paths holds several series, they
        are chosen together.
    n : int
        How many to choose, at most B.
    seed : int
        Draws the kernel's maps and the candidates.

    Returns
    -------
    Selection
        The `index` and the `weights` of the chosen paths.

    Examples
    --------
    >>> paths = np.random.default_rng(0).normal(size=(50, 10, 1)).cumsum(1)
    >>> chosen = lab.select(paths, 4)
    >>> paths[chosen.index].shape, round(float(chosen.weights.sum()), 6)
    ((4, 10, 1), 1.0)
    """
    paths = as_pandas(paths)
    names, paths = _path_array(paths) if isinstance(paths, pd.DataFrame) else (None, paths)
    values = as_tensor(paths, "paths", ("B", "T", "d")).detach().cpu()
    n, rng = whole(n, "n"), np.random.default_rng(whole(seed, "seed", 0))
    if n > len(values):
        raise InputError(f"`n` is {n:,}, but there are only {len(values):,} paths to choose from.")
    pool = rng.permutation(len(values))[: max(CANDIDATES, 2 * n)]
    gram = (1 - TOTALS_SHARE) * _gram(values, pool, _with_extremes, seed)
    gram += TOTALS_SHARE * _gram(values, pool, _running_totals, seed + 1)
    gram.flat[:: len(pool) + 1] += RIDGE
    chosen: list[int] = []
    for _ in range(ROUNDS):
        chosen = _completed(gram, chosen[int(np.ceil(REPLACED * n)) :], n)
    chosen.sort(key=pool.__getitem__)
    index = pool[chosen]
    return Selection(index if names is None else names[index], _weights(gram[chosen][:, chosen]))


def _with_extremes(paths: Tensor) -> Tensor:
    return torch.cat([paths, paths.cummax(1).values, paths.cummin(1).values], dim=2)


def _running_totals(paths: Tensor) -> Tensor:
    return paths.cumsum(1)


def _gram(values: Tensor, pool: np.ndarray, view: Callable[[Tensor], Tensor], seed: int) -> Any:
    """The centred Gram matrix of a `view` of the paths in `pool`, with a mean diagonal of 1."""
    # What all paths share, such as a season, tells none apart. This takes it off without rounding.
    mean_path = values[0] + (values[pool] - values[0]).mean(0)
    candidates = view(values[pool] - mean_path)
    kernel = PathKernel(candidates.shape[2], N_MAPS, ORDER, step_sizes=True, seed=seed)
    kernel.calibrate(candidates)
    size = max(1, VALUES_AT_ONCE // max(candidates[0].numel(), kernel.width))

    def developed(some: Tensor) -> Tensor:
        return kernel.features(view(some - mean_path), BANDWIDTH).double()

    mean = sum(developed(some).sum(0) for some in values.split(size)) / len(values)
    features = (torch.cat([developed(some) for some in values[pool].split(size)]) - mean).numpy()
    return features @ features.T / max(np.square(features).sum(1).mean(), 1e-12)


def _completed(gram: np.ndarray, kept: list[int], n: int) -> list[int]:
    """Add to the `kept` paths, each time the one that helps most with a positive weight.

    Under the best weights the error is 1 / (1' K^-1 1), for the chosen paths' Gram matrix K. A step
    of Cholesky's method adds residual^2 / variance to that sum.
    """
    chosen, factor = list(kept), np.empty((n, len(gram)))
    residual, variance = np.ones(len(gram)), gram.diagonal().copy()
    for step in range(n):
        if step == len(chosen):
            gains = residual / np.sqrt(variance.clip(RIDGE))
            gains[chosen] = -np.inf
            chosen.append(int(gains.argmax()))
        path = chosen[step]
        spread = np.sqrt(variance[path])
        factor[step] = (gram[path] - factor[:step, path] @ factor[:step]) / spread
        residual -= residual[path] / spread * factor[step]
        variance -= factor[step] ** 2
    return chosen


def _weights(gram: np.ndarray) -> np.ndarray:
    """The w >= 0 with sum 1 that minimises w' K w, by non-negative least squares."""
    n = len(gram)
    design = np.vstack([scipy.linalg.cholesky(gram), np.ones(n)])
    weights = scipy.optimize.nnls(design, np.append(np.zeros(n), 1))[0]
    return (1 - EVEN_SHARE) * weights / weights.sum() + EVEN_SHARE / n


def _path_array(sample: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The names of a sample's paths, and their (B, T, series * channels) numbers."""
    if sample.empty or sample.shape[1] < 3 or str(sample.columns[0]).rstrip("_") != "path":
        raise InputError(
            "A sample has rows, and the columns `path`, the series if there are several, the time "
            f"and the channels. This table begins with {list(sample.columns[:3])}."
        )
    path, second, third = sample.columns[:3]
    # Within a path, a series' name comes again and a time does not.
    keys = [path, second, third] if sample.duplicated([path, second]).any() else [path, second]
    rows = sample.sort_values(keys)
    sizes, numbers = rows.groupby(path).size(), rows.drop(columns=keys).select_dtypes("number")
    series = rows[second].nunique() if len(keys) == 3 else 1
    if sizes.nunique() > 1 or sizes.iloc[0] % series or rows.duplicated(keys).any():
        raise InputError("Every path must have the same series and steps, and each of them once.")
    if numbers.empty:
        raise InputError(f"The sample has no column of numbers after {keys[-1]!r}.")
    if len(gapped := numbers.columns[numbers.isna().any()]):
        raise InputError(f"The sample has empty cells in {gapped[0]!r}. Leave that column out.")
    values = numbers.to_numpy(float).reshape(len(sizes), series, -1, numbers.shape[1])
    return sizes.index.to_numpy(), values.swapaxes(1, 2).reshape(len(sizes), values.shape[2], -1)
