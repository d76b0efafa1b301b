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
from lab.gans.objectives.stepwise import StepwiseGAN
from lab.gans.objectives.timegan import TimeGAN
from lab.gans.recipe import Recipe
from lab.tables.space import ModelSpace

MODELS: dict[str, type[Objective]] = {
    "default": Causal,
    "features": FeatureGAN,
    "stepwise": StepwiseGAN,
    "kkl": KKLGAN,
    "paper": Autoencoder,
    "basic": Basic,
    "rgan": RGAN,
    "timegan": TimeGAN,
    "cotgan": COTGAN,
}
RECIPES = {name: kind.defaults for name, kind in MODELS.items()}
OBJECTIVES = {kind.defaults.objective: kind for kind in MODELS.values()}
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
        recipe = objective.defaults if objective else "default"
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
    if unknown := extra.keys() - kind.defaults.extra:
        raise InputError(f"This recipe has no use for `{min(unknown)}`.")
    if unused := _unused(kind, changes, chosen.scaling):
        scaling = changes.get("scaling")
        fitting = [name for name, other in MODELS.items() if not _unused(other, changes, scaling)]
        raise InputError(
            f"This recipe, {kind.title}, has no use for `{unused}`. "
            + (
                f"Name one that has, as in recipe={fitting[0]!r}: {', '.join(fitting)}."
                if fitting
                else "No one recipe takes all of these settings."
            )
        )
    return chosen.with_(extra=extra)


def _unused(kind: type[Objective], changes: Mapping[str, Any], scaling: str | None) -> str | None:
    """A setting that this model does not take, if there is one."""
    if scaling and scaling not in kind.scalings:
        return f"scaling={scaling!r}"
    return min(changes.keys() - {*kind.settings, "extra"}, default=None)


def build_objective(
    recipe: Recipe,
    shape: Shape,
    seed: int,
    objective: type[Objective] | None = None,
    space: ModelSpace | None = None,
) -> Objective:
    """A freshly initialised model, on the CPU."""
    with seeded_weights(seed):
        built = objective_class(recipe, objective)(recipe, shape)
        if space:
            built.use_space(space)
    return built
