"""The PCF-GAN paper's tables and figures, from the recorded runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from pydantic import PositiveInt

from lab.datasets import is_cached, paper_windows
from lab.experiments.notebook import Record, StepParameters, recorded
from lab.experiments.pcfgan.training import (
    DATA_TITLES,
    KEPT_PATHS,
    MODEL_TITLES,
    PROCESS_SETTINGS,
    RECIPE_SETTINGS,
    split,
)
from lab.paths.figures import reconstructions, sample_grid
from lab.style import MUTED, PALETTE

NOTEBOOKS = {
    "rough_volatility": "04_rough_volatility_pcfgan",
    "stocks": "03_stock_pcfgan",
    "air": "05_air_quality_pcfgan",
    "eeg": "06_eeg_pcfgan",
}
MODELS = ("rgan", "cotgan", "timegan", "pcfgan")
WITH_OURS = (*MODELS, "features", "default")
ABLATIONS = ("no_embedding", "no_recovery", "no_regularisation", "tied", "carried", "pcfgan")
GENERATION = {
    "discriminative": "discriminative",
    "predictive": "predictive",
    "sig_mmd": "Sig-MMD",
    "strict_auc": "strict AUC",
}
COSTS = {
    "steps": "steps",
    "fit_cpu_seconds": "processor seconds",
    "copied": "share that looks copied",
}
RECONSTRUCTION = {
    "reconstruction_discriminative": "discriminative",
    "reconstruction_sig_mmd": "Sig-MMD",
    "reconstruction_error": "mean absolute error, unseen windows",
}
MOMENTS = {
    "autocorrelation_lag1": "autocorrelation, lag 1",
    "autocorrelation_lag5": "autocorrelation, lag 5",
    "cross_correlation_lag0": "cross-correlation, lag 0",
    "cross_correlation_lag5": "cross-correlation, lag 5",
    "marginal": "marginal",
}


class TimingParameters(StepParameters):
    """The settings at which a step is timed. The maps are PCF-GAN's alone."""

    batch: PositiveInt = 64
    order: PositiveInt = 10
    n_maps: PositiveInt = 6


def recorded_runs(data: str, models: Sequence[str]) -> list[Record]:
    """The recorded runs of these models on one data set, by model and then by length."""
    found = [run for run in recorded(NOTEBOOKS[data]) if run.parameters["model"] in models]
    found = [run for run in found if run.parameters.get("data", data) == data]
    found = [run for run in found if run.parameters["profile"] == "paper"]
    return sorted(found, key=lambda r: (models.index(r.parameters["model"]), r.metrics["steps"]))


def recorded_table(
    scores: Mapping[str, str], models: Sequence[str], data: Sequence[str] = tuple(NOTEBOOKS)
) -> pd.DataFrame:
    """A row for each model, pooled over its seeds, and rows for real against real."""
    rows = {}
    for name in data:
        found = [run for run in recorded_runs(name, models) if scores.keys() & run.metrics.keys()]
        alike = defaultdict(list)
        for run in found:
            steps, full = run.metrics["steps"], run.metrics["full_steps"]
            cut = f", cut to {steps:,.0f} of {full:,.0f} steps" if steps < full else ""
            alike[_title(run) + cut, f"{run.metrics['draws']:,.0f}"].append(run)
        for (title, draws), runs in alike.items():
            rows[name, title, str(len(runs)), draws] = [_pooled(runs, score) for score in scores]
        for (_, draws), runs in alike.items():  # the floor depends on the draws
            if any(floors := [_pooled(runs, f"{score}_floor") for score in scores]):
                rows.setdefault((name, "real against real", "", draws), floors)
    if not rows:
        return pd.DataFrame({"recorded runs": "none"}, index=list(data))
    index = pd.MultiIndex.from_tuples(rows, names=["data", "model", "seeds", "draws"])
    return pd.DataFrame(list(rows.values()), index, list(scores.values()))


def data_table() -> pd.DataFrame:
    """The paper's Table 1: each data set's size and persistence, as the runs recorded them."""
    rows = {name: run.details["data"] for name in NOTEBOOKS for run in recorded_runs(name, MODELS)}
    return pd.DataFrame(list(rows.values()), list(rows))


def recorded_arrays(data: str, key: str) -> dict[str, np.ndarray]:
    """Each model's "samples" or "reconstructions", from its longest run with seed 0."""
    return {
        _title(run): np.array(run.details[key])
        for run in recorded_runs(data, MODELS)
        if key in run.details and run.parameters["seed"] == 0
    }


def recorded_figures() -> Iterator[go.Figure]:
    """Each data set's recorded samples and reconstructions, in its second channel.

    Real windows are drawn too, if they are at hand without a download.
    """
    for data in NOTEBOOKS:
        channels = recorded_runs(data, MODELS)[0].details["channels"]
        shown, samples = channels[1:2], recorded_arrays(data, "samples")
        if is_cached(data):
            windows = paper_windows(data)[0]
            samples = {"real": np.random.default_rng(0).permutation(windows)[:KEPT_PATHS]} | samples
        title = f"Recorded runs on {DATA_TITLES[data]}"
        yield sample_grid(
            samples, channels, shown, count=10, title=title, colours=_colours(samples), opacity=0.7
        )
        if is_cached(data):
            unseen, rebuilt = split(windows, seed=0)[1], recorded_arrays(data, "reconstructions")
            title = f"Unseen windows of {DATA_TITLES[data]}, rebuilt in one pass"
            colours = _colours(["real", *rebuilt])
            yield reconstructions(unseen, rebuilt, channels, shown, title=title, colours=colours)


def _colours(titles: Iterable[str]) -> list[str]:
    """A model keeps its colour from figure to figure. A varied run is grey."""
    usual = ["real", *(MODEL_TITLES[name] for name in MODELS[::-1])]
    return [PALETTE[usual.index(title)] if title in usual else MUTED for title in titles]


def _title(run: Record) -> str:
    """The model's name, with any setting in which the run departs from the paper's."""
    names = sorted({"sample_size", *RECIPE_SETTINGS, *PROCESS_SETTINGS})
    varied = [f"{k}={run.parameters[k]}" for k in names if run.parameters.get(k) is not None]
    return ", ".join([MODEL_TITLES[run.parameters["model"]], *varied])


def _pooled(runs: Sequence[Record], name: str) -> str:
    """A score's mean and its spread over the seeds, or over its repeats if there is one seed."""
    values = [run.metrics[name] for run in runs if name in run.metrics]
    if not values:
        return ""
    mean = np.mean(values)
    spread = np.std(values, ddof=1) if len(values) > 1 else runs[0].metrics.get(f"{name}_spread")
    places = 0 if mean >= 100 else 1 if mean >= 4 else 3 if mean >= 0.05 else 4
    return f"{mean:,.{places}f}" + (f" ± {spread:,.{places}f}" if spread else "")
