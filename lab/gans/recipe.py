"""Everything that defines a training run, apart from its data, window and seed."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, JsonValue, NonNegativeFloat, PositiveFloat, ValidationError

from lab.checks import known_names
from lab.errors import InputError

Scaling = Literal["auto", "smooth", "minmax", "none"]
Beta = Annotated[float, Field(ge=0, lt=1)]


class Recipe(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The settings of a training run, to pass to `lab.fit` as its `recipe`.

    The defaults are the PCF-GAN paper's for its Stock data, apart from `embedding_gradient`.
    `lab.gans.RECIPES` holds each model's own, and `help(lab.gans.MODELS[name])` says which fields
    it uses. No schedule depends on `steps`, so a run that is stopped and extended equals a longer
    one.

    Parameters
    ----------
    objective : str
        The name of the model, as its file records it.
    scaling : {"auto", "smooth", "minmax", "none"}
        The step to model space, as for `lab.tables.space.ModelSpace.fit`.
    steps, batch : int
        The number of training steps, and the examples in each.
    width : int
        The hidden units in each layer.
    noise_channels, noise_scale : int and float
        The channels of the noise that drives the generator, and the size of its steps.
    squash : bool
        Whether a tanh comes before the generator's last layer.
    first_state : {"fresh", "tied"}
        Whether the generator's first state is fresh noise, or is tied to the noise path.
    n_maps, order : int
        The number of maps that develop paths, and the size of their unitary matrices.
    recovery_weight, regularisation_weight : float
        The weights of those two losses in the embedding's loss.
    embedding_gradient : {"cleared", "carried", "shared"}
        What the embedding adds to each new gradient: nothing; its last one, as the authors' code
        does; or that and its gradient of the generator's loss.
    noise_maps : {"ascend", "descend"}
        Which way the maps of the regularisation loss move on it.
    critic_steps : int
        The critic's updates for each of the generator's.
    pretraining : int
        The steps of each of TimeGAN's first two phases.
    learning_rate, map_learning_rate, betas : float, float and pair of floats
        Adam's rates for the networks and for the maps, and its two memories.
    decay : float
        The factor on the networks' rate, every 500 steps.
    average_from : int or None
        The step from which weights get a plain mean, and not a running one.
    extra : dict
        An objective's own settings, which its `defaults` declare.

    Examples
    --------
    >>> recipe = lab.gans.RECIPES["paper"].with_(order=8)
    >>> recipe.order, recipe.steps
    (8, 30000)
    """

    objective: str = "autoencoder"
    scaling: Scaling = "minmax"
    steps: int = Field(default=30_000, ge=1, le=10**8)
    batch: int = Field(default=64, ge=2, le=65_536)

    width: int = Field(default=32, ge=1, le=2048)
    noise_channels: int = Field(default=5, ge=1, le=2048)
    noise_scale: PositiveFloat = 0.05
    squash: bool = True
    first_state: Literal["fresh", "tied"] = "fresh"

    n_maps: int = Field(default=6, ge=1, le=1024)
    order: int = Field(default=10, ge=1, le=128)
    recovery_weight: NonNegativeFloat = 400.0
    regularisation_weight: NonNegativeFloat = 1.0
    embedding_gradient: Literal["cleared", "carried", "shared"] = "shared"
    noise_maps: Literal["ascend", "descend"] = "ascend"

    critic_steps: int = Field(default=2, ge=1)
    pretraining: int = Field(default=1_000, ge=0)
    learning_rate: PositiveFloat = 1e-3
    map_learning_rate: PositiveFloat = 5e-3
    betas: tuple[Beta, Beta] = (0.0, 0.9)
    decay: float = Field(default=0.97, gt=0, le=1)
    average_from: int | None = Field(default=25_000, ge=0)
    extra: dict[str, JsonValue] = {}  # an objective's own settings, which its `defaults` declare

    def with_(self, **changes: Any) -> "Recipe":
        """Return a checked copy with some settings changed.

        Parameters
        ----------
        **changes
            Fields of `Recipe`, with their new values.
        """
        known_names(changes, Recipe.model_fields, "a setting")
        try:
            return Recipe(**self.model_dump() | changes)
        except ValidationError as error:
            faults = (f"`{fault['loc'][0]}`: {fault['msg'].lower()}" for fault in error.errors())
            raise InputError(f"{'; '.join(faults)}.") from None
