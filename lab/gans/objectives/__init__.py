"""The lab's own objectives, a file each, and how a recipe is matched with an objective's class."""

from collections.abc import Mapping
from typing import Any

from lab.draws import seeded_weights
from lab.errors import InputError
from lab.gans.objectives.base import Objective, Shape
from lab.gans.objectives.causal import Causal
from lab.gans.objectives.cotgan import COTGAN
from lab.gans.objectives.features import FeatureGAN
from lab.gans.objectives.kkl import KKLGAN
from lab.gans.objectives.pcfgan import Autoencoder, Basic
from lab.gans.objectives.rgan import RGAN
from lab.gans.objectives.timegan import TimeGAN
from lab.gans.recipe import Recipe

_BY_RECIPE: dict[str, type[Objective]] = {
    "default": Causal,
    "features": FeatureGAN,
    "kkl": KKLGAN,
    "paper": Autoencoder,
    "basic": Basic,
    "rgan": RGAN,
    "timegan": TimeGAN,
    "cotgan": COTGAN,
}
RECIPES = {name: kind.defaults for name, kind in _BY_RECIPE.items()}
OBJECTIVES = {kind.defaults.objective: kind for kind in _BY_RECIPE.values()}
OUTSIDE = "user:"  # marks a stored name, so that a user's class is never taken for one of ours


def objective_name(objective: type[Objective]) -> str:
    """The name under which a model file records this class."""
    if not (isinstance(objective, type) and issubclass(objective, Objective)):
        raise InputError(
            "`objective` must be a subclass of lab.gans.Objective, and not an instance of one, "
            f"but it is {objective!r}. The lab's own models are chosen by name with `recipe`."
        )
    name = objective.defaults.objective
    return name if OBJECTIVES.get(name) is objective else OUTSIDE + objective.__name__


def objective_class(recipe: Recipe, given: type[Objective] | None = None) -> type[Objective]:
    """The class that `recipe` names: one of ours, or else `given`. Nothing is ever imported."""
    name = recipe.objective.removeprefix(OUTSIDE)
    if given is not None and objective_name(given) != recipe.objective:
        raise InputError(f"This model's objective is {name!r}, not {given.__name__!r}.")
    if found := given or OBJECTIVES.get(recipe.objective):
        return found
    if name == recipe.objective:
        raise InputError(f"There is no objective {name!r}. The lab has {', '.join(OBJECTIVES)}.")
    raise InputError(
        f"This model's objective, {name!r}, is not part of the lab, and a model file holds no "
        f"code. In Python, import that class and pass it as `objective={name}`."
    )


def choose_recipe(
    recipe: str | Recipe | None, objective: type[Objective] | None, changes: Mapping[str, Any]
) -> Recipe:
    """Start from `recipe`, or else the objective's defaults, and refuse changes that do nothing."""
    named = {} if objective is None else {"objective": objective_name(objective)}
    if recipe is None:
        # Settings such as `n_maps` or `scaling` ask for the model that has them.
        own = FeatureGAN.settings - Causal.settings
        recipe = objective.defaults if objective else "features" if own & {*changes} else "default"
    if not isinstance(recipe, Recipe):
        if not isinstance(recipe, str) or recipe not in RECIPES:
            raise InputError(
                f"There is no recipe {recipe!r}. Choose one of {', '.join(RECIPES)}, or pass a "
                "class of your own as `objective`."
            )
        recipe = RECIPES[recipe]
    chosen = recipe.with_(**changes, **named)
    kind = objective_class(chosen, objective)
    extra = kind.defaults.extra | recipe.extra | chosen.extra
    unused = (changes.keys() - kind.settings - {"extra"}) | (extra.keys() - kind.defaults.extra)
    if unused:
        raise InputError(f"This recipe has no use for `{min(unused)}`.")
    if (chosen.scaling == "smooth") != issubclass(kind, Causal):
        raise InputError('The scaling "smooth" goes with the default recipe, and with no other.')
    return chosen.with_(extra=extra)


def build_objective(
    recipe: Recipe, shape: Shape, seed: int, objective: type[Objective] | None = None
) -> Objective:
    """A freshly initialised model, on the CPU."""
    with seeded_weights(seed):
        return objective_class(recipe, objective)(recipe, shape)
