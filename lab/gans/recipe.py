"""Everything that defines a training run, apart from its data, window and seed."""

from typing import Annotated, Any, Literal, TypedDict

from pydantic import BaseModel, Field, JsonValue, NonNegativeFloat, PositiveFloat, ValidationError

from lab.errors import InputError

Scaling = Literal["auto", "smooth", "minmax", "none"]
Beta = Annotated[float, Field(ge=0, lt=1)]


class Recipe(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The defaults are the paper's settings for its Stock data, apart from `embedding_gradient`.

    No schedule depends on `steps`, so a run that is stopped and extended equals a longer one.
    """

    objective: str = "autoencoder"
    scaling: Scaling = "minmax"
    steps: int = Field(default=30_000, ge=1, le=10**8)
    batch: int = Field(default=64, ge=2, le=65_536)

    width: int = Field(default=32, ge=1, le=2048)
    noise_channels: int = Field(default=5, ge=1, le=2048)
    noise_scale: PositiveFloat = 0.05
    squash: bool = True  # a tanh before the generator's last layer
    # The generator's first state comes from fresh noise, as in the authors' code, or from the
    # noise path's first point. Only then is a sample a function of its path, which can be undone.
    first_state: Literal["fresh", "tied"] = "fresh"

    n_maps: int = Field(default=6, ge=1, le=1024)
    order: int = Field(default=10, ge=1, le=128)
    recovery_weight: NonNegativeFloat = 400.0
    regularisation_weight: NonNegativeFloat = 1.0
    # What the embedding adds to each new gradient: nothing; its last, clipped gradient, as the
    # authors' code does; or that and its gradient of the generator's loss, which steadies training.
    embedding_gradient: Literal["cleared", "carried", "shared"] = "shared"
    noise_maps: Literal["ascend", "descend"] = "ascend"  # the paper's text, or its authors' code

    critic_steps: int = Field(default=2, ge=1)
    pretraining: int = Field(default=1_000, ge=0)  # steps of each of TimeGAN's two first phases
    learning_rate: PositiveFloat = 1e-3
    map_learning_rate: PositiveFloat = 5e-3
    betas: tuple[Beta, Beta] = (0.0, 0.9)
    decay: float = Field(default=0.97, gt=0, le=1)  # of the networks' rate, every 500 steps
    average_from: int | None = Field(default=25_000, ge=0)  # a plain mean of weights starts here
    extra: dict[str, JsonValue] = {}  # an objective's own settings, which its `defaults` declare

    def with_(self, **changes: Any) -> "Recipe":
        """A checked copy with some settings changed."""
        try:
            return Recipe(**self.model_dump() | changes)
        except ValidationError as error:
            faults = "; ".join(
                f"`{fault['loc'][0]}` is not a setting"
                if fault["type"] == "extra_forbidden"
                else f"`{fault['loc'][0]}`: {fault['msg'].lower()}"
                for fault in error.errors()
            )
            raise InputError(f"{faults}.") from None


class RecipeKeywords(TypedDict, total=False):
    """The fields of `Recipe` that `lab.fit` takes as keywords, besides `steps` and `objective`."""

    scaling: Scaling
    batch: int
    width: int
    noise_channels: int
    noise_scale: float
    squash: bool
    first_state: Literal["fresh", "tied"]
    n_maps: int
    order: int
    recovery_weight: float
    regularisation_weight: float
    embedding_gradient: Literal["cleared", "carried", "shared"]
    noise_maps: Literal["ascend", "descend"]
    critic_steps: int
    pretraining: int
    learning_rate: float
    map_learning_rate: float
    betas: tuple[float, float]
    decay: float
    average_from: int | None
    extra: dict[str, Any]
