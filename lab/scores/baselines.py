"""Two cheap generators. A model that does no better than these has not earned its training."""

import numpy as np
from scipy.special import ndtr, ndtri


def resampled_rows(windows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` windows of rows drawn at random from (B, T, d) `windows`: all but time is right."""
    _, length, width = windows.shape
    return rng.choice(windows.reshape(-1, width), size=(count, length))


def gaussian_copula(windows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` windows with the marginals of (B, T, d) `windows` at each step, joined by one
    Gaussian copula over all T d values."""
    cells = windows.reshape(len(windows), -1).T
    size = cells.shape[1]
    levels = (np.arange(size) + 0.5) / size
    ranks = np.lexsort((rng.random(cells.shape), cells)).argsort()
    scores = ndtri(levels)[ranks]
    scores /= np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1e-12)
    # With scores' = QR, the rows of R' noise have the scores' correlation, even if it is singular.
    root = np.asarray(np.linalg.qr(scores.T, mode="r"))
    drawn = ndtr(root.T @ rng.standard_normal((len(root), count)))
    values = [np.interp(u, levels, cell) for u, cell in zip(drawn, np.sort(cells), strict=True)]
    return np.transpose(values).reshape(count, *windows.shape[1:])


BASELINES = {"resampled rows": resampled_rows, "Gaussian copula": gaussian_copula}
