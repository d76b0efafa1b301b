"""One row of the report: a figure for the sample, beside real data and the baselines."""

from dataclasses import dataclass, field
from typing import Literal

from lab.scores.strict import Score

Status = Literal["ok", "differs", "fails", "unknown"]


@dataclass
class Measure:
    """`scores` has an entry for each rival. `finding` says in words what is wrong, if anything.

    `by_channel` holds the sample's figure for each channel, where the measure has one.
    """

    title: str
    meaning: str
    scores: dict[str, Score]
    status: Status
    finding: str = ""
    by_channel: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.status in ("ok", "unknown"):
            self.finding = ""
