"""What `fit` and `reconstruct` accept: files, frames, and numpy or torch arrays."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from torch import Tensor

from lab.errors import InputError
from lab.tables.reading import ReadOptions, read_table
from lab.tables.table import Table


def kind_of(data: Any) -> Literal["table", "array", "tensor"]:
    """Results come back as the same kind of thing."""
    if isinstance(data, Tensor):
        return "tensor"
    return "array" if isinstance(data, np.ndarray) else "table"


def is_float32(data: Any) -> bool:
    return str(getattr(data, "dtype", "")).endswith("float32")


def table_of(
    data: Any, reading: Mapping[str, Any], channels: tuple[str, ...] | None = None
) -> Table:
    """Read `data`. An array's columns have no names, so they take those in `channels`."""
    table = read_table(
        data.detach().cpu().double().numpy() if isinstance(data, Tensor) else data,
        ReadOptions(**reading),
    )
    if channels is None or kind_of(data) == "table":
        return table
    if len(channels) != len(table.channels):
        raise InputError(
            f"`data` has {len(table.channels)} channel(s), but the model has {len(channels)}."
        )
    return replace(table, channels=channels)
