"""One file for each model: its networks and its losses."""

from lab.gans.draws import seeded_weights
from lab.gans.objectives.autoencoder import Autoencoder
from lab.gans.objectives.base import Objective, Shape
from lab.gans.objectives.basic import Basic
from lab.gans.objectives.cotgan import COTGAN
from lab.gans.objectives.features import Features
from lab.gans.objectives.rgan import RGAN
from lab.gans.objectives.timegan import TimeGAN
from lab.gans.recipe import Recipe

OBJECTIVES: dict[str, type[Objective]] = {
    "features": Features,
    "autoencoder": Autoencoder,
    "basic": Basic,
    "rgan": RGAN,
    "timegan": TimeGAN,
    "cotgan": COTGAN,
}


def build_objective(recipe: Recipe, shape: Shape, seed: int) -> Objective:
    """A freshly initialised model, on the CPU."""
    with seeded_weights(seed):
        return OBJECTIVES[recipe.objective](recipe, shape)
