"""What the generator's benchmarks share: their options, their fitted models and their tables."""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import lab
from lab.causal.generator import CALIBRATED
from lab.datasets import load_table
from lab.gans import Model, Training
from lab.tables.table import Series, Table

AIR_HELD_OUT_FROM = "2016-03-01"  # the last of its four years
UNLIMITED_STEPS = 1_000_000


class Fit(NamedTuple):
    """A model, and the processor time from the table in memory to the end of its training."""

    model: Model
    seconds: float


def parser(description: str) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = made.add_argument
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add("--cache", type=Path, help="a folder that keeps the fits; empty it when the model changes")
    add("--recipe", default="default")
    add("--likelihood-alone", action="store_true", help="undo the default recipe's EPCFD stage")
    add("--seconds", type=float, help="stop each fit after so much processor time")
    add("--steps", type=int, help="stop each fit after so many steps")
    add("--series", type=int, help="use only the first so many series, for a quick trial")
    return made


def load(name: str, options: argparse.Namespace) -> Table:
    table = load_table(name)
    return replace(table, series=table.series[: options.series])


def rows_of(series: Series, rows: slice | np.ndarray) -> Series:
    return Series(series.name, series.values[rows], series.times[rows])


def split_at(table: Table, date: Any) -> tuple[Table, Table]:
    """The rows before `date`, and the rest."""
    first = pd.Timestamp(date)
    before = tuple(rows_of(one, one.times < first) for one in table.series)
    after = tuple(rows_of(one, one.times >= first) for one in table.series)
    return replace(table, series=before), replace(table, series=after)


def fit(name: str, table: Table, seed: int, options: argparse.Namespace, **keywords: Any) -> Fit:
    """Fit a model, or open the one that the cache holds under `name` for these options."""
    if options.cache is None:
        made = _train(table, seed, options, keywords)
    else:
        made = _cached(name, options, seed, lambda: _train(table, seed, options, keywords))
    if options.likelihood_alone:
        for name in CALIBRATED:
            made.model.objective.generator.get_buffer(name).zero_()
    return made


def _cached(name: str, options: argparse.Namespace, seed: int, train: Callable[[], Fit]) -> Fit:
    settings = {key: getattr(options, key) for key in ("seconds", "steps", "series")}
    words = [f"{key} {value:g}" for key, value in settings.items() if value]
    stem = ", ".join([name, options.recipe, *words, f"seed {seed}"])
    model_file, time_file = (options.cache / f"{stem}.{end}" for end in ("safetensors", "txt"))
    if not time_file.exists():
        model, seconds = train()
        options.cache.mkdir(parents=True, exist_ok=True)
        model.save(model_file, overwrite=True)
        time_file.write_text(str(seconds))
    return Fit(lab.load(model_file, "cpu"), float(time_file.read_text()))


def _train(table: Table, seed: int, options: argparse.Namespace, keywords: dict[str, Any]) -> Fit:
    _warm_up(options.recipe)
    steps = options.steps or (UNLIMITED_STEPS if options.seconds else None)
    began = time.process_time()
    # A copy of the table has worked nothing out yet, so every seed pays for that.
    training = Training(
        replace(table), seed=seed, steps=steps, recipe=options.recipe, device="cpu", **keywords
    )
    for _ in training:
        if options.seconds and time.process_time() - began > options.seconds:
            break
    return Fit(training.model(), time.process_time() - began)


@cache
def _warm_up(recipe: str) -> None:
    """Keep imports and compilation out of the times."""
    noise = np.random.default_rng(0).normal(size=(200, 2))
    lab.fit(noise, steps=2, recipe=recipe, device="cpu", progress=False)


def by_seed(values: Sequence[float], form: str = ".3f") -> str:
    """The mean, and each seed's value after it."""
    each = ", ".join(format(value, form) for value in values)
    return each if len(values) == 1 else f"{np.mean(values):{form}} ({each})"


def print_heading(*names: Any) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells: Any) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
