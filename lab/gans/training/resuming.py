"""Taking up a run from its model file, and making sure that it is the same run."""

import hashlib

import numpy as np

from lab.errors import InputError
from lab.files import PathLike, check_output
from lab.gans.model import Model, load
from lab.gans.model_file import Header
from lab.gans.training.trainer import Trainer
from lab.tables.table import Table
from lab.tables.windows import Windows

PROGRESS = ("step", "seconds", "cpu_seconds")  # what the header records of the trainer


def digest(table: Table, windows: Windows) -> str:
    """Tells training data apart, and gives none of it away."""
    hashed = hashlib.sha256(windows.starts.tobytes())
    for series in table.series:
        hashed.update(np.nan_to_num(series.values).tobytes())
    return hashed.hexdigest()


def earlier_run(out: PathLike | None, resume: bool, overwrite: bool) -> Model | None:
    """The model to resume, if any. An output that cannot be written is refused now."""
    if out is None:
        if resume:
            raise InputError("`resume` needs `out`, the model file to continue.")
        return None
    check_output(out, overwrite=overwrite or resume)
    return load(out, "cpu") if resume else None


def take_over(trainer: Trainer, header: Header, earlier: Model, path: PathLike | None) -> None:
    """Put `trainer`, which is set up as `header` says, where `earlier` stopped."""
    if differences := earlier.header.differences(header):
        raise InputError(f"{path} cannot be resumed: it was trained with {'; '.join(differences)}.")
    if earlier.header.step > header.recipe.steps:
        raise InputError(
            f"{path} already has {earlier.header.step:,} steps. The number of steps counts them "
            f"all, so {header.recipe.steps:,} is too few to resume."
        )
    state = dict(earlier.tensors)
    trainer.history = state.pop("history").numpy()
    trainer.load_state_dict(state)
    for name in PROGRESS:
        setattr(trainer, name, getattr(earlier.header, name))
