"""Training and scoring one model on one of the PCF-GAN paper's data sets."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from lab.datasets import paper_windows
from lab.experiments.notebook import StepParameters
from lab.gans import RECIPES, Model, Recipe, Training, load
from lab.gans.training.curves import thinned
from lab.scores.paper import EFFORTS, as_metrics, paper_scores
from lab.scores.strict import strict_auc

ModelName = Literal["pcfgan", "rgan", "timegan", "cotgan", "default"]
Ablation = Literal["no_recovery", "no_regularisation", "no_embedding", "tied"]
TRAINING_SHARE = 0.8
KEPT_PATHS, KEPT_RECONSTRUCTIONS = 16, 4  # in a record
_QUICK_ROWS = 10_000  # windows x steps that a quick score draws

MODEL_TITLES = {
    "pcfgan": "PCF-GAN",
    "rgan": "RGAN",
    "timegan": "TimeGAN",
    "cotgan": "COT-GAN",
    "no_recovery": "PCF-GAN, no recovery loss",
    "no_regularisation": "PCF-GAN, no regularisation loss",
    "no_embedding": "Basic PCF-GAN (no embedding)",
    "tied": "PCF-GAN, tied first state",
    "default": "The lab's default recipe",
}
DATA_TITLES = {
    "ou": "simulated Ornstein-Uhlenbeck paths",
    "rough_volatility": "simulated rough volatility",
    "sample": "the shipped sample of five stocks (not the paper's data)",
    "stocks": "the paper's ten stocks",
    "air": "Beijing air quality",
    "eeg": "EEG eye state",
}

_PCFGAN = RECIPES["paper"].with_(first_state="fresh")  # the generator that the baselines have
_RECIPES = {
    "pcfgan": _PCFGAN,
    "tied": RECIPES["paper"],
    "no_recovery": _PCFGAN.with_(recovery_weight=0),
    "no_regularisation": _PCFGAN.with_(regularisation_weight=0),
    "no_embedding": RECIPES["basic"],
} | {name: RECIPES[name] for name in ("rgan", "timegan", "cotgan")}

# Where a data set's settings differ from those for Stock.
_SHORTER = {"steps": 20_000, "average_from": 16_000}
_SETTINGS: dict[str, dict[str, Any]] = {
    "ou": _SHORTER | {"batch": 256, "noise_channels": 2, "noise_scale": 0.3, "squash": False},
    "rough_volatility": {"noise_scale": 0.025, "recovery_weight": 50},
    "air": _SHORTER | {"recovery_weight": 50},
    "eeg": {"noise_channels": 8, "n_maps": 8, "recovery_weight": 50},
}
# What the quick profile changes. It shows the machinery at work, and reproduces nothing.
_LIGHT = {"batch": 32, "n_maps": 3, "first_state": "tied"}
_QUICK: dict[str, dict[str, Any]] = {
    "ou": {
        "steps": 1500,
        "batch": 64,
        "n_maps": 4,
        "order": 3,
        "betas": (0.5, 0.99),
        "learning_rate": 0.005,
        "map_learning_rate": 0.01,
        "decay": 0.6,
        "average_from": None,
    },
    "rough_volatility": _LIGHT | {"steps": 150, "batch": 16, "n_maps": 2},
    "sample": _LIGHT | {"steps": 300},
    "stocks": _LIGHT | {"steps": 300},
    "air": _LIGHT | {"steps": 100},
    "eeg": _LIGHT | {"steps": 100},
}


class TrainingParameters(StepParameters):
    """`checkpoint` is a model file to save to, and to resume from if it exists."""

    checkpoint: str | None = None


class GanParameters(TrainingParameters):
    """Each score takes `draws` windows a side, `repeats` times. None is the profile's number."""

    model: Literal[ModelName, Ablation] = "pcfgan"
    draws: PositiveInt | None = None
    repeats: PositiveInt | None = None


class StockParameters(GanParameters):
    data: Literal["sample", "stocks"] = "sample"


def paper_recipe(data: str, model: str) -> Recipe:
    """The paper's settings, for windows that are already scaled as the paper scales them."""
    if model == "default":
        return RECIPES["default"]
    recipe = _RECIPES[model].with_(scaling="none", **_SETTINGS.get(data, {}))
    return recipe.with_(recovery_weight=0) if model == "no_recovery" else recipe


class Experiment:
    """One model on one of the paper's data sets. It trains on a random 80% of the windows."""

    def __init__(self, data: str, model: str, parameters: TrainingParameters) -> None:
        self.data, self.model, self.parameters = data, model, parameters
        self.windows, self.channels = paper_windows(data, parameters.seed)
        order = np.random.default_rng(parameters.seed).permutation(len(self.windows))
        seen, unseen = np.split(order, [round(TRAINING_SHARE * len(order))])
        self.held_out = self.windows[unseen]

        recipe = paper_recipe(data, model)
        self.full_steps = recipe.steps
        recipe = recipe.with_(**_QUICK[data]) if self.is_quick else recipe
        steps = parameters.steps or recipe.steps
        checkpoint = parameters.checkpoint
        resume = checkpoint is not None and Path(checkpoint).exists()
        if model == "timegan":  # a short run shortens the first phases; an extended one keeps them
            earlier = load(checkpoint, "cpu").header.recipe if checkpoint and resume else None
            first = earlier.pretraining if earlier else min(recipe.pretraining, steps // 5)
            recipe = recipe.with_(pretraining=first)
        self._start = partial(
            Training,
            self.windows[seen],
            seed=parameters.seed,
            recipe=recipe,
            steps=steps,
            device=parameters.device,
        )
        self.training = self._start(out=checkpoint, resume=resume)

    @property
    def is_quick(self) -> bool:
        return self.parameters.profile == "quick"

    @property
    def untrained(self) -> Model:
        return self._start().model()

    def moment_gap(self, model: Model) -> float:
        """The mean absolute error of a model's means and spreads, over steps and channels."""
        real, generated = self.windows, model.sample_array(1000, seed=0)
        gaps = real.mean(0) - generated.mean(0), real.std(0) - generated.std(0)
        return float(np.abs(gaps).mean())

    def describe(self) -> str:
        """Which data, model and profile this is."""
        steps = self.training.header.recipe.steps
        share = f"the full schedule has {self.full_steps:,}"
        smaller = ", at lighter settings" if self.is_quick else ""
        return (
            f"Data: {DATA_TITLES[self.data]}; windows x steps x channels = {self.windows.shape}.\n"
            f"Model: {MODEL_TITLES[self.model]}. Profile: {self.parameters.profile}, "
            f"{steps:,} steps ({share}){smaller}. Seed: {self.parameters.seed}."
        )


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


def figure_data(experiment: Experiment, model: Model) -> dict[str, Any]:
    """The samples, reconstructions and losses that a record keeps for drawing figures."""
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
