"""Bayesian regression on a time series whose noise may wander, by Whittle's likelihood.

    y = X b + noise,    b_g ~ N(0, variance_g) for each group g of terms that is there at all

The cosine transform makes the noise nearly independent, even for a random walk. Its spectrum is a
mix of first-order autoregressions and a drifting slope. That mix and the groups' variances are set
to maximise the marginal likelihood (MacKay, 1992). So a trend is not taken for a season, and a
group is shrunk as far as the evidence for it is weak.
"""

from itertools import pairwise

import numpy as np
import scipy

PRIOR_LOG_ODDS = -5.0  # that a group is there; the channels share these odds
_MEMORIES = np.array([0, 0.5, 0.8, 0.95, 0.99, 0.999, 1])  # of the autoregressions
_BANDS, _ROUNDS, _STEPS = 60, 12, 100
_ENDS = 6  # the terms for the two ends fade within a sixth of the rows
_FLOOR = 1e-9  # under every variance; the data is standardised


def shrunk_effects(terms: np.ndarray, groups: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The (channels, p) posterior means of b, for (n, p) `terms` and (n, channels) `columns`.

    `groups` numbers each term's group from 0. A group that is very unlikely gets exactly 0.
    """
    # A curved trend leaves a trace of its end slopes in every cosine, which a season could cancel.
    # A last group of two terms takes that up.
    place = np.linspace(0, 1, len(terms))
    terms = np.column_stack([terms, np.exp(-_ENDS * place), np.exp(-_ENDS * place[::-1])])
    groups = np.append(groups, [groups.max() + 1] * 2)
    design, target = (scipy.fft.dct(x, axis=0, norm="ortho")[1:] for x in (terms, columns))
    edges = np.unique(np.geomspace(1, len(terms), _BANDS).round().astype(int)) - 1
    bands, counts = [slice(*ends) for ends in pairwise(edges)], np.diff(edges)
    grams = np.array([design[band].T @ design[band] for band in bands])
    moments = np.array([target[band].T @ design[band] for band in bands])
    cosines = np.cos(np.pi * (edges[:-1] + edges[1:] + 1) / (2 * len(terms)))
    spectra = 1 / (1 - 2 * _MEMORIES[:, None] * cosines + _MEMORIES[:, None] ** 2)
    spectra = np.vstack([spectra, spectra[-1] ** 2])

    totals = (counts * spectra).T
    members = groups == np.arange(groups.max() + 1)[:, None]
    power = np.add.reduceat(target**2, edges[:-1]).T / counts + _FLOOR
    mix = np.median(power[:, None] / spectra, axis=2) / len(spectra)
    variances = np.ones((len(power), len(members)))
    for _ in range(_ROUNDS):
        for _ in range(_STEPS):  # multiplicative steps on Whittle's likelihood
            weights = 1 / (mix @ spectra + _FLOOR)
            mix *= (power * weights**2) @ totals / (weights @ totals)
        weights, prior = 1 / (mix @ spectra + _FLOOR), variances[:, groups]
        precision = np.tensordot(weights, grams, 1) + np.eye(len(groups)) / prior[:, None]
        covariance = np.linalg.inv(precision)
        effects = np.einsum("cpq,cq->cp", covariance, np.einsum("cb,bcp->cp", weights, moments))
        power = np.add.reduceat((target - design @ effects.T) ** 2, edges[:-1]).T
        power = (power + np.tensordot(covariance, grams, ((1, 2), (1, 2)))) / counts + _FLOOR
        determined = 1 - covariance.diagonal(0, 1, 2) / prior
        variances = effects**2 @ members.T / (determined @ members.T).clip(1e-6) + _FLOOR

    for own in members:  # the Bayes factor of each group, by Savage and Dickey's ratio
        block, mean = covariance[:, own][..., own], effects[:, own]
        distance = (mean * np.linalg.solve(block, mean[..., None])[..., 0]).sum(1)
        log_factor = (distance + np.linalg.slogdet(block / prior[:, own, None])[1]) / 2
        probability = scipy.special.expit(log_factor + PRIOR_LOG_ODDS - np.log(len(effects)))
        effects[:, own] *= (probability * (probability > 0.25))[:, None]
    return effects[:, :-2]
