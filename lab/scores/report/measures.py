"""One row of the report, and the rule that grades a gap."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from lab.errors import some
from lab.scores.samples import REAL, SYNTHETIC
from lab.scores.strict import Score

Status = Literal["ok", "differs", "fails", "unknown"]
STATUSES: tuple[Status, ...] = ("ok", "differs", "fails")
Finding = Callable[[int, int], str]  # words for the gap in a row and a column
_FALSE_ALARMS = 0.005  # for each measure
_FREEDOM = 15  # a standard error comes from about a dozen blocks on each side


class Panel(NamedTuple):
    """A real and a synthetic curve over `x`, or two matrices. `band` has a low and a high one."""

    title: str
    x: Sequence | np.ndarray
    real: np.ndarray
    synthetic: np.ndarray
    band: np.ndarray | None = None


@dataclass
class Measure:
    """`scores` has an entry for each rival. `finding` says in words what is wrong, if anything.

    `by_channel` holds the sample's figure for each channel, where the measure has one, and
    `panels` what there is to draw, the worst first. The sample's figure passes up to `limit`,
    unless a test decides instead.
    """

    title: str
    meaning: str
    scores: dict[str, Score]
    status: Status
    finding: str = ""
    by_channel: dict[str, float] = field(default_factory=dict)
    panels: list[Panel] = field(default_factory=list)
    limit: float | None = None

    def __post_init__(self) -> None:
        if self.status in ("ok", "unknown"):
            self.finding = ""

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(replace(self, panels=[]))
        del fields["panels"]
        return fields


@dataclass(frozen=True)
class Gaps:
    """For each of `names`, a row of signed gaps between sample and real data, with their errors.

    Even real data has a gap of size `usual`. An excess over that counts if it is `critical` times
    its error, by default Bonferroni's number, and over `matters`. It fails if it is over `fails`.
    """

    names: Sequence[str]
    values: np.ndarray
    errors: np.ndarray
    matters: ArrayLike
    fails: ArrayLike
    critical: ArrayLike | None = None
    usual: float = 0.0

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.nan_to_num(np.abs(self.values))

    @cached_property
    def limits(self) -> np.ndarray:
        """The size up to which each gap passes."""
        critical = self.critical
        if critical is None:
            critical = scipy.stats.t.isf(_FALSE_ALARMS / 2 / self.values.size, _FREEDOM)
        chance = np.nan_to_num(self.errors, nan=np.inf) * critical
        return self.usual + np.maximum(chance, self.matters)

    @cached_property
    def grades(self) -> np.ndarray:
        """Each gap's place in `STATUSES`."""
        return (self.sizes > self.limits) * (1 + (self.sizes - self.usual > self.fails))

    @cached_property
    def ranked(self) -> list[tuple[int, int]]:
        """Each row with its worst column: the gravest row first, and among equals the largest."""
        columns = np.argmax(self.grades + self.sizes / (self.sizes + self.limits), axis=1)
        cells = enumerate(columns.tolist())
        return sorted(cells, key=lambda at: (-self.grades[at], -self.sizes[at]))

    def measure(
        self, title: str, meaning: str, finding: Finding, panels: Sequence[Panel] = ()
    ) -> Measure:
        """The worst gap, beside the size that chance alone gives it. `panels` are one to a row."""
        worst, *rest = self.ranked
        error, limit = float(np.nan_to_num(self.errors[worst], posinf=0)), self.limits[worst]
        # These are the mean and the standard deviation of the size of a normal error.
        scores = {SYNTHETIC: Score(float(self.sizes[worst]), error)}
        scores[REAL] = Score(0.8 * error, 0.6 * error)
        others = [self.names[at[0]] for at in rest if self.grades[at] == self.grades[worst]]
        return Measure(
            title,
            meaning,
            scores,
            STATUSES[self.grades[worst]],
            finding(*worst) + (f" The same check flags {quoted(others)}." if others else ""),
            {self.names[at[0]]: float(self.sizes[at]) for at in sorted(self.ranked)},
            [panels[row] for row, _ in self.ranked if panels],
            float(limit) if np.isfinite(limit) else None,
        )


def quoted(names: Sequence[str]) -> str:
    return some((f"“{name}”" for name in names), 5)


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def rounded(value: float, extent: float) -> str:
    """`value` to about a fiftieth of `extent`: enough to read, and too little to give one away."""
    places = int(-np.floor(np.log10(max(extent, 1e-12) / 20)))
    return f"{round(float(value), places) + 0.0:,.10g}"
