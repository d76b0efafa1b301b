"""Generative models of time series: PCF-GAN, its baselines and your own, on one training loop."""

from lab.draws import Draws
from lab.gans.model import Model, load
from lab.gans.objectives import MODELS, RECIPES
from lab.gans.objectives.base import Objective, Shape, Step
from lab.gans.recipe import Recipe
from lab.gans.training import Training, fit
from lab.gans.training.loop import Snapshot

__all__ = [
    "MODELS",
    "RECIPES",
    "Draws",
    "Model",
    "Objective",
    "Recipe",
    "Shape",
    "Snapshot",
    "Step",
    "Training",
    "fit",
    "load",
]
