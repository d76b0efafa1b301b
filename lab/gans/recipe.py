"""Everything that defines a training run, apart from its data, window and seed."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, JsonValue, NonNegativeFloat, PositiveFloat, ValidationError

from lab.checks import known_names
from lab.errors import InputError

Scaling = Literal["auto", "smooth", "minmax", "none"]
Beta = Annotated[float, Field(ge=0, lt=1)]


class Recipe(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The defaults are the paper's settings for its Stock data, apart from `embedding_gradient`.

    Each model uses some of these fields: `help(lab.gans.MODELS[name])` says which, and what for.
    No schedule depends on `steps`, so a run that is stopped and extended equals a longer one.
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
        """A checked copy with some settings changed."""
        known_names(changes, Recipe.model_fields, "a setting")
        try:
            return Recipe(**self.model_dump() | changes)
        except ValidationError as error:
            faults = (f"`{fault['loc'][0]}`: {fault['msg'].lower()}" for fault in error.errors())
            raise InputError(f"{'; '.join(faults)}.") from None
