"""The model file: safetensors, with one JSON header. Nothing in it is ever executed."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from lab.arrays import all_finite
from lab.errors import InputError
from lab.files import PathLike, atomic_path, check_output
from lab.gans.objectives.base import Shape
from lab.gans.recipe import Recipe
from lab.tables.space import ModelSpace

FORMAT_VERSION = 3
_KEY = "divergence-lab"


class Header(BaseModel, frozen=True):
    """All of a model but its tensors. `data` is a digest of the training windows."""

    version: int = Field(default=FORMAT_VERSION, ge=1)
    recipe: Recipe
    space: ModelSpace
    kinds: dict[str, str] = Field(default_factory=dict)  # as asked for; `space` has the outcome
    window: int = Field(ge=2)
    aligned: bool
    returns: Literal["table", "array", "tensor"]
    float32: bool = False  # of the array or tensor that was given
    seed: int = Field(ge=0)
    step: int = Field(ge=0)
    data: str
    seconds: float = 0.0  # spent on training steps, including those before a resume
    cpu_seconds: float = 0.0

    @property
    def shape(self) -> Shape:
        return Shape(self.window, self.space.width, self.aligned, tuple(self.space.changes))

    def differences(self, other: "Header") -> list[str]:
        """What makes `other` a different run. How far a run has got, or will go, does not."""
        mine, theirs = (
            {"window": run.window, "seed": run.seed, "joint": run.space.joint}
            | {"holidays": run.space.calendar.holidays}
            | run.recipe.model_dump(exclude={"steps"})
            for run in (self, other)
        )
        changed = [f"{k} {mine[k]}, not {theirs[k]}" for k in mine if mine[k] != theirs[k]]
        if changed or self.data != other.data:
            return changed or ["other data"]
        return [] if self.space == other.space else ["other kinds of channel"]


def write(path: PathLike, header: Header, tensors: dict[str, Tensor], *, overwrite: bool) -> None:
    """Write the file in one step, in the current format."""
    if all(map(for_sampling, tensors)):  # it would cost its own run the means to resume
        check_output(path, overwrite=overwrite)
    check_replacing(path, header, overwrite=overwrite)
    text = header.model_copy(update={"version": FORMAT_VERSION}).model_dump_json()
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(tensors, {_KEY: text}))


def check_replacing(path: PathLike, header: Header, *, overwrite: bool) -> None:
    """Without `overwrite`, a model may replace only an earlier state of its own run."""
    with suppress(InputError), _opened(path) as file:
        found = _header(path, file)
        overwrite |= not found.differences(header) and found.step <= header.step
    check_output(path, overwrite=overwrite)


def for_sampling(name: str) -> bool:
    """Whether a tensor is part of the finished model. The rest serve to resume training."""
    return name == "history" or name.startswith("kept.")


def read(path: PathLike, *, resumable: bool = True) -> tuple[Header, dict[str, Tensor]]:
    """Read a file, and refuse one that could not be sampled from."""
    with _opened(path) as file:
        header = _header(path, file)
        names = file.keys() if resumable else filter(for_sampling, file.keys())
        tensors = {name: file.get_tensor(name).clone() for name in names}
    if not all(all_finite(tensor) for tensor in tensors.values() if tensor.numel()):
        raise InputError(f"{path} is damaged: it holds NaN or infinite weights.")
    try:  # an edited header can have valid fields that contradict each other
        z, space = np.zeros((1, 2, header.shape.channels)), header.space
        values = space.decode(z, np.random.default_rng(0))
        space.frame(values.reshape(1, 2, len(space.channels)))
    except Exception as error:
        raise InputError(f"{path} is damaged: the fields of its header do not agree.") from error
    return header, tensors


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
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].lower()}"
        raise InputError(f"{path} is damaged: its header cannot be read ({cause}).") from None
    except (json.JSONDecodeError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged: its header cannot be read.") from error
