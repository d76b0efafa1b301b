"""What stays constant within a series, such as a patient's age and region: drawn, or given."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, model_validator

from lab.errors import InputError
from lab.tables.space.analysis import Analysis
from lab.tables.space.marginal import Marginal
from lab.tables.space.parts import Fixed
from lab.tables.space.stored import Share, Stored, require
from lab.tables.space.support import MIN_HOLDERS, Support
from lab.tables.table import Table

_CANDIDATES = 4000  # labels are picked from so many draws, by how well they suit given numbers
_PRIOR_SERIES = 5


class Category(Stored, frozen=True):
    """A label, or a numeric channel with a few shared values, which is then part number `part`."""

    name: str
    levels: tuple[str, ...] | tuple[float, ...]
    part: NonNegativeInt | None = None

    def code(self, value: Any) -> int:
        value = str(value) if self.part is None else as_number(value, repr(self.name))
        if value not in self.levels:
            levels = ", ".join(x if isinstance(x, str) else f"{x:g}" for x in self.levels)
            raise InputError(f"The model knows no {self.name} {value!r}. It knows {levels}.")
        return self.levels.index(value)


class Number(Stored, frozen=True):
    """The origin of part number `part`. Its `name` is empty if it is where a short series begins,
    which is drawn along with the attributes but is not one."""

    name: str
    part: NonNegativeInt
    law: Marginal


class Attributes(Stored, frozen=True):
    """The joint law of a series' attributes. It holds nothing that only a few series have.

    Categories come from a mixture of cells with these `weights`: one for each combination that
    several series share, and one for all other series, in which categories are independent.
    `shares[c]` is (cells, levels of category c). Given the one-hot categories h, the numbers'
    normal scores have the mean h @ `effects` and a fixed `covariance`.

    Attributes are passed around as (n, categories + numbers) values: the position of each level,
    then each number, with NaN for what is not known.
    """

    categories: tuple[Category, ...] = ()
    numbers: tuple[Number, ...] = ()
    weights: tuple[Share, ...] = (1.0,)
    shares: tuple[tuple[tuple[Share, ...], ...], ...] = ()
    effects: tuple[tuple[float, ...], ...] = ()
    covariance: tuple[tuple[float, ...], ...] = ()

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.shares or self.covariance:  # a draft has neither
            sizes = [(len(self.weights), len(category.levels)) for category in self.categories]
            require([*map(np.shape, self.shares)] == sizes, "its shares do not match its levels")
            covariance = np.reshape(self.covariance, (len(self.numbers),) * 2)
            require(all(np.linalg.eigvalsh(covariance) > 0), "its covariance is not positive")
        return self

    @classmethod
    def fit(cls, analysis: Analysis) -> Self:
        stack, table = analysis.stack, analysis.table
        categories = [
            Category(name=n, levels=kept) for n, kept in analysis.attribute_labels.items()
        ]
        numbers, starts = [], []
        for index, part in enumerate(analysis.parts):
            name = table.channels[part.channel]
            if isinstance(part, Fixed):
                constants = stack.per_series(stack.values[:, part.channel], "first")
                support = Support.of(constants, np.arange(len(constants)))
                if len(levels := support.distinct.tolist()) == 1:
                    continue
                if support.is_discrete and support.shared.all():
                    categories.append(Category(name=name, levels=levels, part=index))
                else:
                    numbers.append(Number(name=name, part=index, law=part.origin_law(stack, True)))
            elif table.short and not (law := part.origin_law(stack, True)).is_constant:
                starts.append(Number(name="", part=index, law=law))
        if not categories and not numbers:
            return cls()

        draft = cls(categories=tuple(categories), numbers=(*numbers, *starts))
        values = draft.of(table)
        for column, number in enumerate(starts, len(categories) + len(numbers)):
            origins = analysis.parts[number.part].origins(stack, pinned=True)
            values[:, column] = stack.per_series(origins, "first")
        weights, shares = _cells(values[:, : len(categories)], categories)
        hot, scores = draft._one_hot(values), draft._scores(values, np.random.default_rng(0))
        effects = np.linalg.solve(hot.T @ hot + np.eye(hot.shape[1]), hot.T @ scores)
        residuals = scores - hot @ effects
        # The scores' variances are set to 1, so that each number keeps its own law.
        covariance = residuals.T @ residuals / len(values) + 1e-3 * np.eye(scores.shape[1])
        sizes = np.sqrt(np.diag(covariance) + np.mean((hot @ effects) ** 2, axis=0))
        return cls(
            categories=draft.categories,
            numbers=draft.numbers,
            weights=weights.tolist(),
            shares=tuple(share.tolist() for share in shares),
            effects=(effects / sizes).round(3).tolist(),
            covariance=(covariance / np.outer(sizes, sizes)).round(6).tolist(),
        )

    @property
    def _all(self) -> tuple[Category | Number, ...]:
        return (*self.categories, *self.numbers)

    @property
    def names(self) -> list[str]:
        """The attributes that `given` may fix."""
        return [one.name for one in self._all if one.name]

    @property
    def width(self) -> int:
        """The size of the encoding."""
        return len(self.names) + sum(len(category.levels) - 1 for category in self.categories)

    def of(self, table: Table) -> np.ndarray:
        """The values of each series of a table, which may lack some."""
        stack = table.stack
        labels = {one.name: [*map(str, one.levels)] for one in self.categories if one.part is None}
        columns = dict(zip(table.channels, stack.values.T, strict=True))
        if (codes := table.codes(stack.labels, labels)) is not None:
            columns |= zip(labels, np.where(codes < 0, np.nan, codes).T, strict=True)
        values = np.full((len(table.series), len(self._all)), np.nan)
        for index, name in enumerate(self.names):
            if name in columns:
                values[:, index] = stack.per_series(columns[name], "last")
        for column, category in zip(values.T, self.categories, strict=False):
            if category.part is not None:
                column[:] = pd.Index(category.levels).get_indexer(column)
                column[column < 0] = np.nan
        return values

    def draw(
        self, count: int, rng: np.random.Generator, given: Mapping[str, Any] | None = None
    ) -> np.ndarray:
        """The values of `count` new series. Those not `given` follow their law given the others."""
        given = self._checked(given)
        fixed = [index for index, number in enumerate(self.numbers) if number.name in given]
        numbers = [as_number(given[n.name], repr(n.name)) for n in self.numbers if n.name in given]
        codes = self._draw_categories(max(count, _CANDIDATES) if fixed else count, rng, given)
        if not self.numbers:
            return codes
        covariance = np.array(self.covariance)
        means = self._one_hot(codes) @ np.reshape(self.effects, (-1, len(covariance)))
        scores = rng.multivariate_normal(np.zeros(len(covariance)), covariance, len(means)) + means
        if fixed:
            laws = [self.numbers[index].law for index in fixed]
            pairs = zip(laws, numbers, strict=True)
            columns = [law.to_scores(np.full(len(means), x), rng) for law, x in pairs]
            wanted = np.transpose(columns).clip(-3, 3)
            precision = np.linalg.inv(covariance[np.ix_(fixed, fixed)])
            scores += (wanted - scores[:, fixed]) @ precision @ covariance[fixed]
            errors = wanted - means[:, fixed]
            distances = np.sum(errors @ precision * errors, axis=1)
            likelihood = np.exp((distances.min() - distances) / 2)
            picked = rng.choice(len(means), count, p=likelihood / likelihood.sum())
            codes, scores = codes[picked], scores[picked]
        drawn = np.transpose(
            [n.law.from_scores(s) for n, s in zip(self.numbers, scores.T, strict=True)]
        )
        drawn[:, fixed] = numbers
        return np.hstack([codes, drawn])

    def encode(self, values: np.ndarray) -> np.ndarray:
        """(n, width) float32 for a generator to condition on: one-hot categories less their mean,
        then the numbers' normal scores. What is not known is 0."""
        named = len(self.names) - len(self.categories)
        return np.hstack([self._one_hot(values), self._scores(values)[:, :named]], dtype=np.float32)

    def origins(self, values: np.ndarray) -> dict[int, np.ndarray]:
        """The origins that drawn values set, by part, for `CoordinateMap.draw_start`."""
        columns = self._columns(values)
        return {a.part: c for a, c in zip(self._all, columns, strict=True) if a.part is not None}

    def labels(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """The (n,) text of each label, with None where it is not known."""
        pairs = zip(self.categories, self._columns(values), strict=False)
        return {category.name: column for category, column in pairs if category.part is None}

    def _columns(self, values: np.ndarray) -> list[np.ndarray]:
        columns = list(values.T)
        for index, category in enumerate(self.categories):
            levels = np.array([*category.levels, None], object if category.part is None else float)
            columns[index] = levels[np.nan_to_num(columns[index], nan=-1).astype(int)]
        return columns

    def _checked(self, given: Mapping[str, Any] | None) -> Mapping[str, Any]:
        if not isinstance(given or {}, Mapping):
            raise InputError("`given` must map names to values, as in {'region': 'north'}.")
        for name in given or {}:
            if name not in self.names:
                names = ", ".join(self.names)
                known = f"They are {names}." if names else "This model has none."
                raise InputError(
                    f"{name!r} cannot be given: only attributes can, which are constant within "
                    f"each series and differ between series. {known}"
                )
        return given or {}

    def _draw_categories(
        self, count: int, rng: np.random.Generator, given: Mapping[str, Any]
    ) -> np.ndarray:
        weights, shares = np.array(self.weights), [np.array(share) for share in self.shares]
        for category, share in zip(self.categories, shares, strict=True):
            if category.name in given:
                code = category.code(given[category.name])
                weights = weights * share[:, code]
                share[:] = np.arange(share.shape[1]) == code
        cells = rng.choice(len(weights), count, p=weights / weights.sum())
        codes = [rng.multinomial(1, share[cells]).argmax(axis=1) for share in shares]
        return np.reshape(codes, (len(shares), count)).T.astype(float)

    def _one_hot(self, values: np.ndarray) -> np.ndarray:
        columns = [np.empty((len(values), 0))]
        for index, category in enumerate(self.categories):
            hot = values[:, [index]] == np.arange(len(category.levels))
            if self.shares:
                mean = np.dot(self.weights, self.shares[index])
            else:  # during the fit
                mean = hot.sum(0) / hot.sum()
            columns.append(np.where(hot.any(axis=1, keepdims=True), hot - mean, 0))
        return np.hstack(columns)

    def _scores(self, values: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        columns = zip(self.numbers, values.T[len(self.categories) :], strict=True)
        scores = [number.law.to_scores(column, rng) for number, column in columns]
        return np.nan_to_num(np.reshape(scores, (len(self.numbers), len(values))).T).clip(-3, 3)


def _cells(codes: np.ndarray, categories: list[Category]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The weight of each cell, and each category's (cells, levels) shares."""
    codes = np.nan_to_num(codes, nan=-1).astype(int)
    cells, cell, counts = np.unique(codes, axis=0, return_inverse=True, return_counts=True)
    enough = min(MIN_HOLDERS, len(codes))
    is_kept = (counts >= enough) & (cells >= 0).all(axis=1)
    is_other, shares = ~is_kept[cell.ravel()], []
    for index, category in enumerate(categories):
        levels = np.arange(len(category.levels))
        hot = codes[:, [index]] == levels
        # The labels of a few other series would show in their own shares.
        others = hot[is_other].sum(axis=0) * (is_other.sum() >= enough)
        others = others + _PRIOR_SERIES * hot.mean(axis=0)
        shares.append(np.vstack([cells[is_kept, index, None] == levels, others / others.sum()]))
    # The last cell is never quite empty, so that any combination can be given.
    weights = np.append(counts[is_kept], is_other.sum() + 1e-6)
    return weights / weights.sum(), shares


def as_number(value: Any, what: str) -> float:
    """A value that a user gave, which may be text from the command line."""
    value = {"true": 1, "false": 0}.get(str(value).lower(), value)
    number = float(pd.to_numeric(value, errors="coerce")) if np.isscalar(value) else np.nan
    if not np.isfinite(number):
        raise InputError(f"{what} must be a number, not {value!r}.")
    return number
