"""Filling a table's gaps with the causal generator, and giving it back as it came."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lab.gans.draws import Draws
from lab.gans.objectives.causal.generator import Generator
from lab.gans.objectives.causal.particles import complete
from lab.tables.table import Table


def drawn_columns(
    generator: Generator, table: Table, draws: Draws, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each of the model's channels and labels that `table` has, with its missing cells drawn."""
    space, stack = generator.space, table.stack_of(generator.space.names)
    z, codes = complete(generator, space.rows(table), draws)
    firsts = np.array(
        [stack.per_series(part.origins(stack, pinned=True), "first") for part in space.parts]
    )
    start = space.start_at(stack, np.flatnonzero(stack.step == 0))
    origins = np.where(np.isnan(firsts), space.origins.draw(len(table.series), rng), firsts)
    unrounded = replace(start, step=start.step[:1], pinned=True, places=[None] * len(space.names))
    decoded, times = [], stack.split(table.times)
    for series, own in enumerate(stack.split(z)):
        exact = replace(unrounded, origins=origins[:, [series]], times=times[series])
        decoded.append(space.to_values(space.from_model_space(own[None]), exact, rng)[0])
    values = space.filled(stack, np.concatenate(decoded), start.places)

    columns = dict(zip(space.names, values.T, strict=True))
    for drawn, (name, levels) in zip(codes.T, space.labels.items(), strict=True):
        if name in table.labels:
            columns[name] = np.array(levels, object)[drawn]
    return columns


def with_gaps_filled(data: Any, table: Table, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """`data` if it is a frame that kept its shape in reading, or else `table`, with gaps filled."""
    frame = table.frame()
    gaps = {name: frame[name].isna().to_numpy() for name in columns}
    places = [series.source_rows for series in table.series]
    rows = np.concatenate([np.empty(0, int), *(own for own in places if own is not None)])
    is_mapped = len(np.unique(rows)) == len(frame)
    if is_mapped and isinstance(data, pd.DataFrame) and _kept_columns(data, frame[list(columns)]):
        filled, names = data.copy(), _names(data)
        for name, column in columns.items():
            if gaps[name].any():
                own = data.iloc[:, names.index(name)]
                own = own.astype(float if own.dtype.kind == "f" else own.dtype).copy()
                own.iloc[rows[gaps[name]]] = column[gaps[name]]
                filled.isetitem(names.index(name), own)
        return filled
    for name, column in columns.items():
        frame[name] = frame[name].mask(gaps[name], column)
    return frame.iloc[np.argsort(rows)].reset_index(drop=True) if is_mapped else frame


def _names(data: pd.DataFrame) -> list[str]:
    return [str(name).strip() for name in data.columns]


def _kept_columns(data: pd.DataFrame, read: pd.DataFrame) -> bool:
    """Whether reading left each column's name and type alone, so that values can go back in."""
    names = _names(data)
    return all(
        names.count(name) == 1
        and (data.dtypes.iloc[names.index(name)].kind in "iuf") == (read[name].dtype.kind == "f")
        for name in read.columns
    )
