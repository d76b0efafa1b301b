"""The strict AUC: how well gradient-boosted trees tell real windows from synthetic ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from lab.errors import InputError
from lab.scores.samples import windows_table
from lab.scores.view import View

FOLDS = 5
MIN_WINDOWS = 2 * FOLDS
_BINS = 63
_MAX_PAIRS = 200  # of channels, in one block of correlations


@dataclass(frozen=True)
class Score:
    """A figure and its standard error."""

    value: float
    spread: float

    @classmethod
    def of_share(cls, share: float, count: int) -> Self:
        return cls(float(share), float(np.sqrt(share * (1 - share) / count)))

    @classmethod
    def of_repeats(cls, values: np.ndarray) -> Self:
        return cls(float(values.mean()), float(values.std()))

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{self.value:.3f} ± {self.spread:.3f}"


def strict_auc(
    real: np.ndarray, synthetic: np.ndarray, channels: Sequence[str] | None = None, seed: int = 0
) -> Score:
    """How well gradient-boosted trees tell real windows from synthetic ones, as an AUC.

    It is cross-validated in five folds. 0.5 is chance and 1 is always told apart; well under 0.5
    points to copies.

    Parameters
    ----------
    real, synthetic : ndarrays (B, T, d) and (B', T, d)
        Windows in the data's units that do not overlap: at least 10 of each, of 4 steps or more.
    channels : sequence of str, optional
        The channels' names. Price bars are found by them, and are scored as gap, body, wicks and
        log volume.
    seed : int
        Draws the folds and the trees.

    Returns
    -------
    Score
        The AUC as `value`, and its standard error as `spread`.

    Examples
    --------
    >>> real, synthetic = np.random.default_rng(0).normal(size=(2, 20, 8, 1))
    >>> lab.scores.strict_auc(real, 10 * synthetic).value > 0.9
    True
    """
    real, synthetic = np.asarray(real, float), np.asarray(synthetic, float)
    if real.ndim != 3 or real.shape[1:] != synthetic.shape[1:] or real.shape[1] < 4:
        raise InputError(
            "`real` and `synthetic` must be (B, T, d) with the same T >= 4 and d, "
            f"but their shapes are {real.shape} and {synthetic.shape}."
        )
    names = tuple(channels or map(str, range(real.shape[2])))
    if len(names) != real.shape[2]:
        raise InputError(f"{len(names)} channels are named, but the windows have {real.shape[2]}.")
    for name, windows in (("real", real), ("synthetic", synthetic)):
        if not np.isfinite(windows).all():
            raise InputError(f"`{name}` holds NaN or infinite values.")
    view = View.fit(windows_table(real, names))
    return viewed_auc(view(real), view(synthetic), view, seed)


def viewed_auc(
    real: np.ndarray, rival: np.ndarray, view: View, seed: int, precision: float = 0.0
) -> Score:
    """The strict AUC of windows that are already in `view`, on equally many of each.

    Once the folds so far give a standard error under `precision`, the rest are skipped.
    """
    for odds in _test_odds(real, rival, view, seed, rough=precision > 0):
        if (score := _auc(*odds)).spread < precision and odds.shape[1] >= 2 * MIN_WINDOWS:
            break
    return score


def blocked_auc(real: np.ndarray, rival: np.ndarray, view: View, seed: int) -> Score:
    """The AUC when each fold is an unbroken stretch of the windows.

    Two histories of one slow process differ by chance, and the trees recognise a window by its
    neighbours. Here they have not seen those, and the error allows for neighbours being alike.
    """
    *_, (x, y) = _test_odds(real, rival, view, seed, rough=True, in_order=True)
    return max(_auc(x, y), _auc(x, y, blocks=2 * FOLDS), key=lambda score: score.spread)


def _test_odds(
    real: np.ndarray, rival: np.ndarray, view: View, seed: int, rough: bool, in_order: bool = False
) -> Iterator[np.ndarray]:
    """After each fold, the (2, n) log odds of being the rival, for the windows tested so far."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold

    size = min(len(real), len(rival))
    if size < MIN_WINDOWS:
        raise InputError(f"The AUC needs {MIN_WINDOWS} windows of each kind, but has {size}.")
    rng, sides = np.random.default_rng(seed), []
    for side in (real, rival):
        chosen = rng.permutation(len(side))[:size]
        sides.append(side[np.sort(chosen) if in_order else chosen])
    features, labels = summaries(np.concatenate(sides), view), np.repeat([0, 1], size)
    if rough:  # binning once, and not in each fold, saves a quarter of the time
        features = scipy.stats.rankdata(features, "min", axis=0) * _BINS // (2 * size + 1)
    trees = HistGradientBoostingClassifier(
        max_leaf_nodes=8,
        max_bins=_BINS,
        max_features=0.3,
        min_samples_leaf=int(np.clip(size // 10, 2, 20)),
        early_stopping=False,
        random_state=seed,
    )
    if in_order:  # a second opinion can do with fewer, larger steps
        trees.set_params(max_iter=33, learning_rate=0.3)
    odds = np.full((2, size), np.nan)
    for train, test in StratifiedKFold(FOLDS).split(features, labels):
        odds.flat[test] = trees.fit(features[train], labels[train]).decision_function(
            features[test]
        )
        yield odds[:, np.isfinite(odds).all(axis=0)]


def summaries(viewed: np.ndarray, view: View) -> np.ndarray:
    """(B, features): means, spreads, extremes and correlations at lags 0 and 1, of each window's
    channels and absolute returns."""
    changes = np.diff(viewed, axis=1, prepend=viewed[:, 1:2])
    channels = np.concatenate([viewed, changes[..., view.where("walk")]], axis=-1)
    moves = [viewed[..., view.where("return")], changes[..., view.where("level", "walk")]]
    if view.where("wick"):
        moves.append(view.price_returns(viewed)[..., :1])
        moves[-1] = np.pad(moves[-1], ((0, 0), (viewed.shape[1] - moves[-1].shape[1], 0), (0, 0)))
    sizes = np.abs(np.concatenate(moves, axis=-1))
    both = np.concatenate([channels, sizes], axis=-1)
    blocks = [both] if both.shape[2] ** 2 <= _MAX_PAIRS else [channels, sizes]
    # Rounding drops float noise, such as that in the mean of a centred volume.
    means = both.mean(axis=1) * (np.abs(both.mean(axis=1)) > 1e-9 * both.std(axis=1))
    features = [means, both.std(axis=1), both.min(axis=1), both.max(axis=1)]
    features += [_correlations(block) for block in blocks]
    return np.concatenate(features, axis=1).astype(np.float32)


def _correlations(block: np.ndarray) -> np.ndarray:
    """Within each window, at lags 0 and 1. Many channels are paired only with their neighbours."""
    width = block.shape[2]
    centred = (block - block.mean(axis=1, keepdims=True)) * (
        np.ptp(block, axis=1, keepdims=True) > 0
    )
    unit = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)
    features = []
    for shift in range(min(width, max(2, _MAX_PAIRS // max(width, 1)))):
        partner = np.roll(unit, -shift, axis=2)
        features.append(np.einsum("btc,btc->bc", unit[:, :-1], partner[:, 1:]))
        if 0 < shift <= width // 2:
            features.append(np.einsum("btc,btc->bc", unit, partner))
    return np.concatenate(features, axis=1) if features else np.empty((len(block), 0))


def _auc(negatives: np.ndarray, positives: np.ndarray, blocks: int | None = None) -> Score:
    """The Mann-Whitney AUC of two equally large samples, with its standard error.

    DeLong's variance is doubled, since cross-validation both trains and tests on each window.
    With `blocks`, so many stretches of the samples count as its independent units.
    """
    size = len(negatives)
    pooled = scipy.stats.rankdata(np.concatenate([negatives, positives]))
    beats = (pooled[size:] - scipy.stats.rankdata(positives)) / size
    beaten = (pooled[:size] - scipy.stats.rankdata(negatives)) / size
    units = np.array([beats, beaten]).T
    if blocks:
        units = np.array([block.mean(axis=0) for block in np.array_split(units, blocks)])
    variance = 2 * units.var(axis=0, ddof=1).sum() / len(units)
    return Score(float(beats.mean()), float(np.sqrt(variance)))
