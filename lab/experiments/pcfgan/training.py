"""Training and scoring one model on one of the PCF-GAN paper's data sets."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import plotly.graph_objects as go
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from lab.datasets import paper_windows
from lab.experiments.notebook import Fraction, StepParameters
from lab.gans import RECIPES, Model, Recipe, Training, load
from lab.paths.figures import reconstructions, sample_grid
from lab.scores.paper import EFFORTS, as_metrics, paper_scores
from lab.scores.strict import strict_auc

ModelName = Literal["pcfgan", "rgan", "timegan", "cotgan", "default", "features"]
Ablation = Literal["no_recovery", "no_regularisation", "no_embedding", "tied", "carried"]
LAB_MODELS = ("default", "features")  # these keep their own settings
RECIPE_SETTINGS = {"order", "n_maps", "batch", "learning_rate"}
RECIPE_SETTINGS |= {"recovery_weight", "regularisation_weight"}
PROCESS_SETTINGS = {"mu", "theta", "sigma", "hurst", "eta"}
TRAINING_SHARE = 0.8
SEARCHED_WINDOWS, SHOWN_PATHS = 16, 24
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
    "carried": "PCF-GAN, the authors' embedding gradient",
    "default": "The lab's default recipe",
    "features": "The lab's feature recipe",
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
    "carried": _PCFGAN.with_(embedding_gradient="carried"),
    "no_recovery": _PCFGAN,
    "no_regularisation": _PCFGAN,
    "no_embedding": RECIPES["basic"],
} | {name: RECIPES[name] for name in ("rgan", "timegan", "cotgan")}
_DROPPED_WEIGHT = {"no_recovery": "recovery_weight", "no_regularisation": "regularisation_weight"}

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
    """None stands for the profile's setting. `checkpoint` is a file to save to and resume from."""

    checkpoint: str | None = None
    sample_size: int | None = Field(default=None, ge=100)  # windows, with those held out
    order: PositiveInt | None = None
    n_maps: PositiveInt | None = None
    batch: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None


class GanParameters(TrainingParameters):
    """Each score takes `draws` windows a side, `repeats` times."""

    model: Literal[ModelName, Ablation] = "pcfgan"
    recovery_weight: NonNegativeFloat | None = None
    regularisation_weight: NonNegativeFloat | None = None
    draws: PositiveInt | None = None
    repeats: PositiveInt | None = None

    def model_post_init(self, _: object) -> None:
        if (name := _DROPPED_WEIGHT.get(self.model)) and getattr(self, name):
            raise ValueError(f"the model {self.model} has no such loss, so it takes no `{name}`")


class RoughParameters(GanParameters):
    hurst: Fraction | None = None
    eta: PositiveFloat | None = None  # the volatility of the variance


def paper_recipe(data: str, model: str) -> Recipe:
    """The paper's settings, for windows that are already scaled as the paper scales them."""
    if model in LAB_MODELS:
        return RECIPES[model]
    dropped = {_DROPPED_WEIGHT[model]: 0} if model in _DROPPED_WEIGHT else {}
    return _RECIPES[model].with_(scaling="none", **_SETTINGS.get(data, {}) | dropped)


def split(windows: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A random 80% of the windows to train on, and the rest."""
    order = np.random.default_rng(seed).permutation(len(windows))
    seen, unseen = np.split(order, [round(TRAINING_SHARE * len(order))])
    return windows[seen], windows[unseen]


class Experiment:
    """One model on one of the paper's data sets."""

    def __init__(self, data: str, model: str, parameters: TrainingParameters) -> None:
        self.data, self.model, self.parameters = data, model, parameters
        seed, checkpoint = parameters.seed, parameters.checkpoint
        self.windows, self.channels = paper_windows(
            data, seed, count=parameters.sample_size, process=parameters.given(PROCESS_SETTINGS)
        )
        self.seen, self.held_out = split(self.windows, seed)

        recipe = paper_recipe(data, model)
        self.full_steps = recipe.steps
        if self.is_quick:
            lighter = {"steps": _QUICK[data]["steps"]} if model in LAB_MODELS else _QUICK[data]
            recipe = recipe.with_(**lighter)
        steps = parameters.steps or recipe.steps
        resume = checkpoint is not None and Path(checkpoint).exists()
        if model == "timegan":  # a short run shortens the first phases; an extended one keeps them
            earlier = load(checkpoint, "cpu").header.recipe if checkpoint and resume else None
            first = earlier.pretraining if earlier else min(recipe.pretraining, steps // 5)
            recipe = recipe.with_(pretraining=first)
        # As keywords, the settings that this model has no use for are refused.
        settings = parameters.given(RECIPE_SETTINGS | {"device"})
        settings["steps"] = steps
        self._start = partial(Training, self.seen, seed=seed, recipe=recipe, **settings)
        self.training = self._start(out=checkpoint, resume=resume)

    @property
    def is_quick(self) -> bool:
        return self.parameters.profile == "quick"

    @property
    def is_standard(self) -> bool:
        """Whether this is the profile's own run, uninterrupted. Only then are claims asserted."""
        training = self.training
        return not self.parameters.varied and training.step == training.header.recipe.steps

    @property
    def untrained(self) -> Model:
        return self._start().model()

    def moment_gap(self, model: Model) -> float:
        """The mean absolute error of a model's means and spreads, over steps and channels."""
        real, generated = self.windows, model.sample_array(1000, seed=0)
        gaps = real.mean(0) - generated.mean(0), real.std(0) - generated.std(0)
        return float(np.abs(gaps).mean())

    def beside_real(self, model: Model, shown: Sequence[str]) -> go.Figure:
        """Draw the first held-out windows beside the model's first samples, with none picked."""
        generated = model.sample_array(SHOWN_PATHS, seed=self.parameters.seed)
        samples = {
            "real, not trained on": self.held_out[:SHOWN_PATHS],
            f"generated, after {model.header.step:,} steps": generated,
        }
        return sample_grid(samples, self.channels, shown, title="Real beside generated")

    def reconstruct(self, model: Model) -> dict[str, np.ndarray]:
        """The first unseen windows as each method rebuilds them, if the model has an encoder."""
        if not model.objective.reconstructs:
            return {}
        real = self.held_out[:SEARCHED_WINDOWS]
        return {"one pass": model.reconstruct(real, steps=0), "search": model.reconstruct(real)}

    def draw(self, rebuilt: dict[str, np.ndarray], shown: Sequence[str]) -> go.Figure:
        """Draw reconstructions over the real windows."""
        return reconstructions(self.held_out, rebuilt, self.channels, shown)

    def errors(self, rebuilt: dict[str, np.ndarray]) -> dict[str, float]:
        """Each reconstruction's mean absolute error, and that of a flat line at a window's mean."""
        real = self.held_out[:SEARCHED_WINDOWS]
        guesses = rebuilt | {"flat line": real.mean(1, keepdims=True)}
        return {name: float(np.abs(guess - real).mean()) for name, guess in guesses.items()}

    def describe(self) -> str:
        """Which data, model and profile this is."""
        steps = self.training.header.recipe.steps
        lighter = ", at lighter settings" * (self.is_quick and self.model not in LAB_MODELS)
        return (
            f"Data: {DATA_TITLES[self.data]}; windows x steps x channels = {self.windows.shape}.\n"
            f"Model: {MODEL_TITLES[self.model]}, {steps:,} steps of the full schedule's "
            f"{self.full_steps:,}{lighter}.\n{self.parameters.describe()}"
        )


def measure(experiment: Experiment, model: Model, parameters: GanParameters) -> dict[str, float]:
    """Every score by name, with `_spread` and `_floor` beside it, and the cost of training.

    Reconstruction is scored as the paper defines it, in one pass.
    """
    real, seed, header = experiment.windows, parameters.seed, model.header
    effort = EFFORTS[parameters.profile]
    draws = parameters.draws or (
        _QUICK_ROWS // real.shape[1] if experiment.is_quick else effort.draws
    )
    repeats = parameters.repeats or effort.repeats
    effort = replace(effort, draws=draws, repeats=repeats, floor_repeats=repeats)
    protocol: dict[str, Any] = {"effort": effort, "seed": seed, "device": parameters.device}
    shuffled = np.random.default_rng(seed).permutation(real)

    generated = model.sample_array(draws, seed=seed)
    metrics = as_metrics(paper_scores(real, generated, **protocol))
    if model.objective.reconstructs:
        protocol |= {"names": ["discriminative", "sig_mmd"], "paired": True, "floor_repeats": 0}
        given, unseen = real, experiment.held_out
        if experiment.is_quick:  # the scores would draw no more than this
            given, unseen = shuffled[: 2 * draws], unseen[: 2 * draws]
        scores = paper_scores(given, model.reconstruct(given, steps=0), **protocol)
        metrics |= as_metrics(scores, "reconstruction_")
        metrics["reconstruction_error"] = np.abs(model.reconstruct(unseen, steps=0) - unseen).mean()

    some = shuffled[: 2 * min(draws, 2000)]
    auc = strict_auc(some[: min(draws, 2000)], generated, seed=seed)
    floor = strict_auc(some[::2], some[1::2], seed=seed)
    return metrics | {
        "strict_auc": auc.value,
        "strict_auc_spread": auc.spread,
        "strict_auc_floor": floor.value,
        "strict_auc_floor_spread": floor.spread,
        "draws": draws,
        "steps": header.step,
        "full_steps": header.step if experiment.training.finished else experiment.full_steps,
        "training_seconds": header.seconds,
        "cpu_ms_per_step": 1000 * header.cpu_seconds / max(header.step, 1),
    }


def figure_data(experiment: Experiment, model: Model) -> dict[str, Any]:
    """The samples and reconstructions that a record keeps for drawing figures."""
    arrays = {"samples": model.sample_array(KEPT_PATHS, seed=0)}
    if model.objective.reconstructs:
        unseen = experiment.held_out[:KEPT_RECONSTRUCTIONS]
        arrays["reconstructions"] = model.reconstruct(unseen, steps=0)
    return {name: values.round(3).tolist() for name, values in arrays.items()} | {
        "channels": experiment.channels,
        "data": _summary(experiment.windows),
    }


def _summary(windows: np.ndarray) -> dict[str, float]:
    summary = dict[str, float](zip(("windows", "steps", "channels"), windows.shape, strict=True))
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
