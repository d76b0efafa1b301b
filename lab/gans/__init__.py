"""Generative models of time series: PCF-GAN and its baselines, on one trainer."""

from lab.gans.model import Model, load
from lab.gans.recipe import RECIPES, Recipe
from lab.gans.training import Training, fit
from lab.gans.training.trainer import Snapshot

__all__ = ["RECIPES", "Model", "Recipe", "Snapshot", "Training", "fit", "load"]
