"""Filling a table's gaps with the causal generator, and giving it back as it came."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from lab.causal.generator import Generator
from lab.causal.particles import complete
from lab.draws import Draws
from lab.tables.table import Table


def drawn_columns(
    generator: Generator, table: Table, draws: Draws, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each of the model's channels and labels that `table` has, with its missing cells drawn."""
    space = generator.space
    stack = table.stack_of(space.names, may_be_empty=True)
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
    for name in table.labels.keys() & set(space.attributes.names):
        columns[name] = table.last_labels(name)[stack.series]
    return columns


def with_gaps_filled(data: Any, table: Table, columns: dict[str, np.ndarray]) -> Any:
    """`data` with its gaps filled, if it is pandas and kept its shape in reading; else `table`."""
    frame = table.frame()
    gaps = {name: frame[name].isna().to_numpy() for name in columns}
    places = [series.source_rows for series in table.series]
    rows = np.concatenate([np.empty(0, int), *(own for own in places if own is not None)])
    is_mapped = len(np.unique(rows)) == len(frame)
    if is_mapped and isinstance(data, pd.Series) and len(columns) == 1:
        return (
            with_gaps_filled(data.to_frame(*columns), table, columns).iloc[:, 0].rename(data.name)
        )
    if is_mapped and isinstance(data, pd.DataFrame):
        names = [str(name).strip().casefold() for name in data.columns]
        found = {n: names.index(n.casefold()) for n in columns if names.count(n.casefold()) == 1}
        if len(found) == len(columns) and all(
            _is_plain(data.iloc[:, at], frame[name]) for name, at in found.items()
        ):
            filled = data.copy()
            for name, at in found.items():
                gap = gaps[name]
                filled.isetitem(at, _with_values(data.iloc[:, at], rows[gap], columns[name][gap]))
            return filled
    for name, column in columns.items():
        frame[name] = frame[name].mask(gaps[name], column)
    return frame.iloc[np.argsort(rows)].reset_index(drop=True) if is_mapped else frame


def _with_values(column: pd.Series, rows: np.ndarray, values: np.ndarray) -> pd.Series:
    """`column` with `values` at the positions `rows`, in its own type if that can hold them."""
    if not len(rows):
        return column
    cells = column.astype(object)
    cells.iloc[rows] = values.astype(bool) if infer_dtype(column) == "boolean" else values
    is_whole = values.dtype.kind == "f" and not (values % 1).any()
    if isinstance(column.dtype, pd.CategoricalDtype):
        new = pd.Index(values).dropna().difference(column.cat.categories)
        return cells.astype(column.cat.add_categories(new).dtype)
    if column.dtype.kind in "iu" and not is_whole:
        return pd.to_numeric(cells)
    return cells.astype(column.dtype)


def _is_plain(given: pd.Series, read: pd.Series) -> bool:
    """Whether reading left a column's type alone, so that drawn values can go back into it."""
    kinds = ("integer", "floating", "mixed-integer-float", "boolean", "empty")
    return (infer_dtype(given) in kinds) == (read.dtype.kind == "f")
