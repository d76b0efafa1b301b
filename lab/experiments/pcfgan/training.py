"""The settings of each model on each of the PCF-GAN paper's data sets, and a run's record."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from lab.experiments.notebook import Fraction, StepParameters
from lab.gans import RECIPES, Model, Recipe, Training, load
from lab.scores.paper import EFFORTS, NAMES, as_metrics, paper_scores
from lab.scores.report.copying import closeness
from lab.scores.samples import SYNTHETIC, Samples, read_both
from lab.scores.strict import strict_auc

ModelName = Literal["pcfgan", "rgan", "timegan", "cotgan", "default", "features"]
Ablation = Literal["no_recovery", "no_regularisation", "no_embedding", "tied", "carried"]
LAB_MODELS = ("default", "features")  # these keep their own settings
RECIPE_SETTINGS = {"order", "n_maps", "batch", "learning_rate"}
RECIPE_SETTINGS |= {"recovery_weight", "regularisation_weight"}
PROCESS_SETTINGS = {"mu", "theta", "sigma", "hurst", "eta"}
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
_BRISK = _LIGHT | {
    "steps": 400,
    "order": 4,
    "critic_steps": 1,
    "noise_scale": 0.2,
    "recovery_weight": 25,
    "betas": (0.5, 0.99),
    "learning_rate": 0.003,
    "map_learning_rate": 0.01,
}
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
    "sample": _BRISK,
    "stocks": _BRISK,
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

    @property
    def process(self) -> dict[str, float]:
        """The arguments that were given for a simulator."""
        return self.given(PROCESS_SETTINGS)

    @property
    def resumes(self) -> bool:
        return self.checkpoint is not None and Path(self.checkpoint).exists()

    @property
    def options(self) -> dict[str, Any]:
        """Keywords of `Training`, which refuses any setting that its model has no use for."""
        saving = {"out": self.checkpoint, "resume": self.resumes}
        return self.given(RECIPE_SETTINGS | {"seed", "device"}) | saving

    def is_standard(self, training: Training) -> bool:
        """Whether this is the profile's own run, uninterrupted. Only then are claims asserted."""
        return not self.varied and training.step == training.header.recipe.steps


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


def paper_recipe(data: str, model: str, **changes: Any) -> Recipe:
    """The paper's settings, for windows that are already scaled as the paper scales them."""
    if model in LAB_MODELS:  # `features` draws levels row by row, and only rough volatility walks
        return RECIPES["stepwise" if model == "features" and data != "rough_volatility" else model]
    dropped = {_DROPPED_WEIGHT[model]: 0} if model in _DROPPED_WEIGHT else {}
    return _RECIPES[model].with_(scaling="none", **_SETTINGS.get(data, {}) | changes | dropped)


def profile_recipe(data: str, model: str, parameters: TrainingParameters) -> Recipe:
    """The paper's recipe, or the quick profile's lighter one, for the steps that were asked for."""
    lighter = _QUICK[data] if parameters.profile == "quick" else {}
    recipe = paper_recipe(data, model, **lighter)
    steps = parameters.steps or lighter.get("steps", recipe.steps)
    if model == "timegan":  # a short run shortens the first phases; an extended one keeps them
        first = min(recipe.pretraining, steps // 5)
        if parameters.checkpoint and parameters.resumes:
            first = load(parameters.checkpoint, "cpu").header.recipe.pretraining
        recipe = recipe.with_(pretraining=first)
    return recipe.with_(steps=steps)


def use_step(training: Training, train_step: Callable[..., tuple[Tensor, ...]]) -> None:
    """Train by a notebook's own `train_step(gan, step)`, in place of the objective's.

    The networks stay the lab's, so a checkpoint opens without the notebook.
    """
    gan: Any = training.loop.live
    gan.train_step = partial(train_step, gan)


def split(windows: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A random 80% of the windows to train on, and the rest."""
    order = np.random.default_rng(seed).permutation(len(windows))
    seen, unseen = np.split(order, [round(TRAINING_SHARE * len(order))])
    return windows[seen], windows[unseen]


def describe_run(data: str, model: str, training: Training) -> str:
    """The data, the model, and the steps that it has had."""
    full = paper_recipe(data, model).steps
    return (
        f"{MODEL_TITLES[model]} on {DATA_TITLES[data]}: "
        f"{training.step:,} steps are done, of the full schedule's {full:,}."
    )


def moment_gap(real: np.ndarray, generated: np.ndarray) -> float:
    """The mean absolute error of a sample's means and spreads, over steps and channels."""
    return float(np.abs([real.mean(0) - generated.mean(0), real.std(0) - generated.std(0)]).mean())


def moment_lines(
    real: np.ndarray, generated: np.ndarray, channels: Sequence[str], shown: Sequence[str]
) -> list[str]:
    """For each channel in `shown`, the real and the generated mean, spread and spread of steps."""
    lines = []
    for name in shown:
        x, y = (side[..., channels.index(name)] for side in (real, generated))
        lines.append(
            f"{name}, real against generated: mean {x.mean():.2f} and ≈ {y.mean():.2f}, "
            f"spread {x.std():.2f} and ≈ {y.std():.2f}, "
            f"spread of steps {np.diff(x).std():.3f} and ≈ {np.diff(y).std():.3f}"
        )
    return lines


def measure(
    data: str,
    real: np.ndarray,
    training: Training,
    parameters: GanParameters,
    names: Sequence[str] = NAMES,
) -> dict[str, float]:
    """The scores of a run on the windows `real`, its check for copying, and its cost.

    Several repeats give each score a `_spread` and a `_floor`. The paper's models have their
    reconstruction scored as it defines that, in one pass.
    """
    model, seed, is_quick = training.model(), parameters.seed, parameters.profile == "quick"
    header, full_steps = model.header, paper_recipe(data, parameters.model).steps
    effort = EFFORTS[parameters.profile]
    draws = parameters.draws or (_QUICK_ROWS // real.shape[1] if is_quick else effort.draws)
    repeats = parameters.repeats or effort.repeats
    effort = replace(effort, draws=draws, repeats=repeats, floor_repeats=repeats * (repeats > 1))
    protocol: dict[str, Any] = {"effort": effort, "seed": seed, "device": parameters.device}
    shuffled = np.random.default_rng(seed).permutation(real)

    generated = model.sample_array(draws, seed=seed)
    metrics = as_metrics(paper_scores(real, generated, names=names, **protocol))
    if model.objective.reconstructs and parameters.model not in LAB_MODELS:
        protocol |= {"names": ["discriminative", "sig_mmd"], "paired": True, "floor_repeats": 0}
        given, unseen = real, split(real, seed)[1]
        if is_quick:  # the scores would draw no more than this
            given, unseen = shuffled[: 2 * draws], unseen[: 2 * draws]
        scores = paper_scores(given, model.reconstruct(given, steps=0), **protocol)
        metrics |= as_metrics(scores, "reconstruction_")
        metrics["reconstruction_error"] = np.abs(model.reconstruct(unseen, steps=0) - unseen).mean()

    some = shuffled[: 2 * min(draws, 2000)]
    auc = strict_auc(some[: min(draws, 2000)], generated, seed=seed)
    floor = strict_auc(some[::2], some[1::2], seed=seed)
    tables = read_both(split(real, seed)[0], generated[: min(draws, 2000)])
    copying = closeness(Samples.of(*tables, None, np.random.default_rng(seed)), {})[1]["copying"]
    return metrics | {
        "copied": copying.scores[SYNTHETIC].value,
        "fails_copy_check": copying.status != "ok",
        "strict_auc": auc.value,
        "strict_auc_spread": auc.spread,
        "strict_auc_floor": floor.value,
        "strict_auc_floor_spread": floor.spread,
        "draws": draws,
        "steps": header.step,
        "full_steps": header.step if training.finished else full_steps,
        "training_seconds": header.seconds,
        "cpu_ms_per_step": 1000 * header.cpu_seconds / max(header.step, 1),
    }


def figure_data(real: np.ndarray, channels: Sequence[str], model: Model) -> dict[str, Any]:
    """The samples and reconstructions that a record keeps for drawing figures."""
    arrays = {"samples": model.sample_array(KEPT_PATHS, seed=0)}
    if model.objective.reconstructs:
        unseen = split(real, model.header.seed)[1][:KEPT_RECONSTRUCTIONS]
        arrays["reconstructions"] = model.reconstruct(unseen, steps=0)
    return {name: values.round(3).tolist() for name, values in arrays.items()} | {
        "channels": channels,
        "data": _summary(real),
    }


def _summary(windows: np.ndarray) -> dict[str, float]:
    summary = dict[str, float](zip(("windows", "steps", "channels"), windows.shape, strict=True))
    centred = windows - windows.mean((0, 1))
    for lag in (1, 5):
        memory = (centred[:, lag:] * centred[:, :-lag]).mean((0, 1)) / centred.var((0, 1))
        summary[f"autocorrelation, lag {lag}"] = round(float(memory.mean()), 3)
    return summary
