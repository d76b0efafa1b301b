"""Scoring a trained model as the paper does, with the strict AUC beside it."""

from dataclasses import replace
from typing import Any

import numpy as np

from lab.experiments.pcfgan.runs import Experiment, GanParameters
from lab.gans import Model
from lab.gans.training.curves import thinned
from lab.scores.paper import EFFORTS, as_metrics, paper_scores
from lab.scores.strict import strict_auc

KEPT_PATHS, KEPT_RECONSTRUCTIONS = 16, 4
_QUICK_ROWS = 10_000  # windows x steps that a quick score draws


def measure(experiment: Experiment, model: Model, parameters: GanParameters) -> dict[str, float]:
    """Every score by name, with `_spread` and `_floor` beside it, and the cost of training."""
    real, seed, header = experiment.windows, parameters.seed, model.header
    effort = EFFORTS[parameters.profile]
    draws = parameters.draws or (
        _QUICK_ROWS // real.shape[1] if experiment.is_quick else effort.draws
    )
    repeats = parameters.repeats or effort.repeats
    effort = replace(effort, draws=draws, repeats=repeats, floor_repeats=repeats)
    protocol: dict[str, Any] = {"effort": effort, "seed": seed, "device": parameters.device}

    generated = model.sample_array(draws, seed=seed)
    metrics = as_metrics(paper_scores(real, generated, **protocol))
    if model.objective.reconstructs:
        protocol |= {"names": ["discriminative", "sig_mmd"], "paired": True, "floor_repeats": 0}
        scores = paper_scores(real, model.reconstruct(real), **protocol)
        metrics |= as_metrics(scores, "reconstruction_")
        unseen = experiment.held_out
        metrics["reconstruction_error"] = float(np.abs(model.reconstruct(unseen) - unseen).mean())

    some = np.random.default_rng(seed).permutation(real)[: 2 * min(draws, 2000)]
    auc = strict_auc(some[: min(draws, 2000)], generated, seed=seed)
    floor = strict_auc(some[::2], some[1::2], seed=seed)
    return metrics | {
        "strict_auc": auc.value,
        "strict_auc_spread": auc.spread,
        "strict_auc_floor": floor.value,
        "strict_auc_floor_spread": floor.spread,
        "draws": draws,
        "steps": header.step,
        "full_steps": experiment.full_steps,
        "training_seconds": header.seconds,
        "cpu_ms_per_step": 1000 * header.cpu_seconds / header.step,
    }


def keepsakes(experiment: Experiment, model: Model) -> dict[str, Any]:
    """A few samples, reconstructions and losses: what figures of a recorded run are drawn from."""
    arrays = {"samples": model.sample_array(KEPT_PATHS, seed=0)}
    if model.objective.reconstructs:
        arrays["reconstructions"] = model.reconstruct(experiment.held_out[:KEPT_RECONSTRUCTIONS])
    losses = thinned(model.history, 100).astype(float).round(5).reset_index().to_dict("list")
    return {name: values.round(3).tolist() for name, values in arrays.items()} | {
        "losses": losses,
        "channels": experiment.channels,
        "data": _summary(experiment.windows),
    }


def _summary(windows: np.ndarray) -> dict[str, float]:
    summary: dict[str, float] = dict(
        zip(("windows", "steps", "channels"), windows.shape, strict=True)
    )
    centred = windows - windows.mean((0, 1))
    for lag in (1, 5):
        memory = (centred[:, lag:] * centred[:, :-lag]).mean((0, 1)) / centred.var((0, 1))
        summary[f"autocorrelation, lag {lag}"] = round(float(memory.mean()), 3)
    return summary


def score_lines(metrics: dict[str, float]) -> list[str]:
    """Each score with its spread, beside what real against real gets."""
    return [
        f"{name + ':':24}≈ {metrics[name]:.3f} "
        f"(spread ≈ {metrics.get(f'{name}_spread', np.nan):.3f}); "
        f"real against real ≈ {metrics[f'{name}_floor']:.3f}"
        for name in metrics
        if f"{name}_floor" in metrics
    ]
