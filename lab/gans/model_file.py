"""The model file: safetensors, with one JSON header. Nothing in it is ever executed."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from lab.errors import InputError
from lab.files import PathLike, atomic_path, check_output
from lab.gans.objectives import Shape
from lab.gans.recipe import Recipe
from lab.tables.space import ModelSpace

FORMAT_VERSION = 1
_KEY = "divergence-lab"


class Header(BaseModel, frozen=True):
    """All of a model but its tensors. `data` is a digest of the training windows."""

    version: int = FORMAT_VERSION
    recipe: Recipe
    space: ModelSpace
    window: int = Field(ge=2)
    aligned: bool
    returns: Literal["table", "array", "tensor"]
    float32: bool = False  # of the array or tensor that was given
    seed: int = Field(ge=0)
    step: int = Field(ge=0)
    data: str
    seconds: float = 0.0  # spent on training steps, over all sittings
    cpu_seconds: float = 0.0

    @property
    def shape(self) -> Shape:
        return Shape(self.window, self.space.width, self.aligned)

    def differences(self, other: "Header") -> list[str]:
        """What makes `other` a different run. How far a run has got, or will go, does not."""
        mine, theirs = (
            {"window": run.window, "seed": run.seed} | run.recipe.model_dump(exclude={"steps"})
            for run in (self, other)
        )
        changed = [f"{k} {mine[k]}, not {theirs[k]}" for k in mine if mine[k] != theirs[k]]
        if changed or self.data != other.data:
            return changed or ["other data"]
        return [] if self.space == other.space else ["other kinds of channel"]


def write(path: PathLike, header: Header, tensors: dict[str, Tensor], *, overwrite: bool) -> None:
    """Write atomically. Unless told to, replace only an earlier state of the same run."""
    check_output(path, overwrite=overwrite or _holds_earlier_state(path, header))
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(tensors, {_KEY: header.model_dump_json()}))


def read(path: PathLike) -> tuple[Header, dict[str, Tensor]]:
    with _opened(path) as file:
        header = _header(path, file)
        return header, {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118


def _holds_earlier_state(path: PathLike, header: Header) -> bool:
    try:
        with _opened(path) as file:
            found = _header(path, file)
    except InputError:
        return False
    return not found.differences(header) and found.step <= header.step


@contextmanager
def _opened(path: PathLike) -> Iterator[Any]:
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    try:
        with safe_open(path, framework="pt") as file:
            yield file
    except SafetensorError as error:
        raise InputError(
            f"{path} is not a model file from `lab fit`, or it was cut short ({error})."
        ) from None


def _header(path: PathLike, file: Any) -> Header:
    text = (file.metadata() or {}).get(_KEY)
    if text is None:
        raise InputError(f"{path} is a safetensors file, but not a model from `lab fit`.")
    try:
        if (version := json.loads(text)["version"]) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade divergence-lab."
            )
        return Header.model_validate_json(text)
    except (json.JSONDecodeError, ValidationError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: its header cannot be read.") from error
