"""What the classifier makes of a sample, and whether the sample beats the baselines."""

from dataclasses import replace
from typing import Any

import numpy as np

from lab.scores.baselines import BOOTSTRAP
from lab.scores.report.calendar import Profiles
from lab.scores.report.measures import Measure, Status, listed
from lab.scores.samples import REAL, SYNTHETIC, Pairs, Samples, read_both
from lab.scores.strict import MIN_WINDOWS, Score, blocked_auc, viewed_auc
from lab.scores.view import View

ENOUGH_WINDOWS = 50  # with fewer, an AUC of 0.7 cannot be told from chance
_NOTICEABLE, _EASY = 0.6, 0.85
_VAGUE = 0.05  # a standard error at which AUCs that look far apart count as level
_PRECISIONS = {SYNTHETIC: 0, REAL: 0.04}  # references stop at such a standard error


def strict_aucs(
    real: Any, synthetic: Any, window: int | None = None, seed: int = 0, *, references: bool = True
) -> dict[str, Score]:
    """The `strict_auc` of a sample, from tables that are first cut into disjoint windows.

    If the real data has calendar patterns, its windows are those at dates like the sample's.

    Parameters
    ----------
    real, synthetic, window, seed
        As for `lab.evaluate`.
    references : bool
        Also score "real against real", "resampled rows" and "Gaussian copula".

    Returns
    -------
    dict of str to Score
        The AUC of "synthetic", and of any references.

    Examples
    --------
    >>> real, synthetic = np.random.default_rng(0).normal(size=(2, 20, 8, 1))
    >>> list(lab.scores.strict_aucs(real, synthetic, references=False))
    ['synthetic']
    """
    rng = np.random.default_rng(seed)
    samples = Samples.of(*read_both(real, synthetic), window, rng)
    samples = replace(samples, real=Profiles(samples).at_like_dates(samples.real, rng))
    own = {SYNTHETIC: (samples.real.viewed, samples.synthetic.viewed)}
    pairs = samples.pairs(rng) if references else own
    return {name: viewed_auc(*pair, samples.view, seed) for name, pair in pairs.items()}


def classifier_measure(
    view: View, pairs: Pairs, seed: int, data: str, in_order: tuple[np.ndarray, np.ndarray] | None
) -> Measure:
    """The strict AUC of each of `pairs`, on "real", "training" or "held-out" `data`.

    If the sample's pair is also given `in_order`, a high AUC counts only if it holds up when
    neighbouring windows are in the same fold.
    """
    scores = {
        name: viewed_auc(*pair, view, seed, _PRECISIONS.get(name, 0.03))
        for name, pair in pairs.items()
        if min(map(len, pair)) >= MIN_WINDOWS
    }
    size, own, finding = min(map(len, pairs[SYNTHETIC])), scores.get(SYNTHETIC), ""
    status: Status = "ok" if size >= ENOUGH_WINDOWS else "unknown"
    title = "Classifier AUC" if data == "real" else f"Classifier AUC, {data} data"
    meaning = f"How often a classifier picks the synthetic window from a pair with a {data} one."
    limit = max(_NOTICEABLE, 0.5 + 1.8 / size**0.5)  # a chance AUC has a third of that as its error
    if own and own.value > limit:
        check = blocked_auc(*in_order, view, seed) if in_order else Score(own.value, 0)
        if check.value <= 0.5 + 1.3 * check.spread:
            meaning += (
                " Here it only knows windows by their neighbours: on stretches that it never saw, "
                f"it scores {check}."
            )
            return Measure(title, meaning, scores, status)
        is_easy = own.value > _EASY and check.value > max(0.7, 0.5 + 3 * check.spread)
        status, ease = ("fails", "easily") if is_easy else ("differs", "more often than not")
        finding = f"A classifier tells the sample from {data} data {ease}."
        if data == "held-out" and REAL in scores and _lead(scores[REAL], own) < 2:
            status = "differs"
            finding += " It tells the training data from that as well, so the data has changed."
    return Measure(title, meaning, scores, status, finding, limit=limit if own else None)


def against_baselines(scores: dict[str, Score], copies: dict[str, Score]) -> str:
    """In words, which baselines the classifier finds more or less real than the sample, and which
    of those that it does not beat owe that to their share of `copies`."""
    standings: dict[str, list[str]] = {"beats": [], "is level with": [], "loses to": []}
    own, copiers = scores[SYNTHETIC], []
    for name, score in scores.items():
        if name not in (SYNTHETIC, REAL):
            lead, called = _lead(own, score), "the " * name.endswith(("copula", BOOTSTRAP)) + name
            standing = "beats" if lead > 2 else "loses to" if lead < -2 else "is level with"
            standings[standing].append(f"{called} ({score.value:.2f})")
            share, usual = copies[name], copies[REAL]
            if lead <= 2 and share.value - usual.value > 2 * np.hypot(share.spread, usual.spread):
                copiers.append(f"{share.value:.0%} of the windows of {called}")
    clauses = [f"{verb} {listed(names)}" for verb, names in standings.items() if names]
    if not clauses:
        return ""
    summary = f"By that measure it {'; it '.join(clauses)}."
    if copiers:
        summary += f" But {listed(copiers)} are copies of real data, which could not be shared."
    if own.spread > _VAGUE and standings["is level with"]:
        summary += f" With so few windows, an AUC may be off by {2 * own.spread:.2f} either way."
    return summary


def _lead(own: Score, rival: Score) -> float:
    """How much lower `own` is, in standard errors. An AUC under 0.5 is no better than chance."""
    gap = max(rival.value, 0.5) - max(own.value, 0.5)
    return gap / max(np.hypot(own.spread, rival.spread), 1e-3)
