"""One row of the report, and the rule that grades a gap."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from lab.scores.samples import REAL, SYNTHETIC
from lab.scores.strict import Score

Status = Literal["ok", "differs", "fails", "unknown"]
STATUSES: tuple[Status, ...] = ("ok", "differs", "fails")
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
    `panels` what there is to draw, the worst first.
    """

    title: str
    meaning: str
    scores: dict[str, Score]
    status: Status
    finding: str = ""
    by_channel: dict[str, float] = field(default_factory=dict)
    panels: list[Panel] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.status in ("ok", "unknown"):
            self.finding = ""

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(replace(self, panels=[]))
        del fields["panels"]
        return fields


class Gaps(NamedTuple):
    """For each of `names`, a row of signed gaps between sample and real data, with their errors.

    A gap counts if it is significant and over `matters`. It fails if it is over `fails` as well.
    """

    names: Sequence[str]
    values: np.ndarray
    errors: np.ndarray
    matters: ArrayLike
    fails: ArrayLike
    critical: ArrayLike | None = None  # in standard errors; by default Bonferroni's

    def grades(self) -> np.ndarray:
        """For each gap, its place in `STATUSES` plus a fraction that ranks gaps of one status."""
        critical = self.critical
        if critical is None:
            critical = scipy.stats.t.isf(_FALSE_ALARMS / 2 / self.values.size, _FREEDOM)
        size = np.nan_to_num(np.abs(self.values))
        least = np.maximum(np.nan_to_num(self.errors, nan=np.inf) * critical, self.matters)
        return (size > least) * (1 + (size > self.fails)) + size / (size + least)

    def order(self) -> np.ndarray:
        """The rows, from the worst to the best."""
        return np.argsort(-self.grades().max(axis=1), kind="stable")

    def first_fault(self, row: int) -> int:
        """The first column that has the row's worst status."""
        return int(self.grades()[row].astype(int).argmax())

    def measure(
        self, title: str, meaning: str, finding: Callable[[int, int], str], panels: list[Panel]
    ) -> Measure:
        """The worst gap, beside the size that chance alone gives it. `finding` words a gap."""
        grades, sizes = self.grades(), np.nan_to_num(np.abs(self.values))
        row, column = map(int, np.unravel_index(grades.argmax(), grades.shape))
        error = float(np.nan_to_num(self.errors[row, column], posinf=0))
        # These are the mean and the standard deviation of the size of a normal error.
        scores = {SYNTHETIC: Score(float(sizes[row, column]), error)}
        scores[REAL] = Score(0.8 * error, 0.6 * error)
        worst = sizes[np.arange(len(sizes)), grades.argmax(axis=1)]
        by_channel = dict(zip(self.names, worst.tolist(), strict=True))
        status = STATUSES[min(int(grades[row, column]), 2)]
        others = [
            self.names[i] for i in self.order()[1:] if int(grades[i].max()) == int(grades.max())
        ]
        text = finding(row, column) + (f" The same goes for {quoted(others)}." if others else "")
        return Measure(title, meaning, scores, status, text, by_channel, panels)


def quoted(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"“{name}”" for name in names[:most]) + more


def rounded(value: float, extent: float) -> str:
    """`value` to about a fiftieth of `extent`: enough to read, and too little to give one away."""
    places = int(-np.floor(np.log10(max(extent, 1e-12) / 20)))
    return f"{round(float(value), places) + 0.0:,.10g}"
