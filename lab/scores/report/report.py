"""The result of `lab.evaluate`, as text, a dictionary, a table or a page."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from lab.files import PathLike, atomic_path, check_output
from lab.scores.report.baselines import BASELINES
from lab.scores.report.measures import Measure
from lab.scores.samples import REAL, SYNTHETIC, Samples

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Verdict = Literal["good", "fair", "poor", "copied", "unsure"]
RIVALS = (SYNTHETIC, REAL, *BASELINES)
_HEADLINES = {
    "good": "Good: the sample is hard to tell from the real data.",
    "fair": "Fair: the sample is close to the real data, with differences that may matter.",
    "poor": "Poor: the sample is clearly unlike the real data.",
    "copied": "Copied: the sample repeats the real data.",
    "unsure": "Too little data to tell.",
}


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """A verdict, a sentence or two in `summary`, and the `measures` behind them."""

    verdict: Verdict
    summary: str
    measures: dict[str, Measure]
    samples: Samples
    closeness: dict[str, np.ndarray]

    @property
    def headline(self) -> str:
        return _HEADLINES[self.verdict]

    @property
    def findings(self) -> list[str]:
        """What is wrong with the sample, in words, the gravest first."""
        ranked = sorted(
            self.measures.items(), key=lambda m: (m[0] != "copying", m[1].status != "fails")
        )
        return [measure.finding for _, measure in ranked if measure.finding]

    def to_dict(self) -> dict[str, Any]:
        """Everything but the figures, in types that JSON can hold."""
        return {
            "verdict": self.verdict,
            "headline": self.headline,
            "summary": self.summary,
            "findings": self.findings,
            "window": self.samples.real_raw.shape[1],
            "windows": {"real": len(self.samples.real), "synthetic": len(self.samples.synthetic)},
            "channels": list(self.samples.view.channels),
            "measures": {key: asdict(measure) for key, measure in self.measures.items()},
            "notes": list(self.samples.notes),
        }

    def to_frame(self) -> pd.DataFrame:
        """A row for each measure, and a column for the sample and for each reference."""
        rows = {
            measure.title: {name: score.value for name, score in measure.scores.items()}
            for measure in self.measures.values()
        }
        return pd.DataFrame(list(rows.values()), index=list(rows), columns=list(RIVALS))

    def to_html(self, path: PathLike | None = None, *, overwrite: bool = False) -> str:
        """One page that needs no network. It is also written to `path`, if that is given."""
        from lab.scores.report.page import page

        if path is not None:
            check_output(path, overwrite=overwrite)
        html = page(self)
        if path is not None:
            with atomic_path(Path(path)) as scratch:
                scratch.write_text(html, encoding="utf-8")
        return html

    def figures(self) -> dict[str, "Figure"]:
        """The page's figures, by title."""
        from lab.scores.report.figures import figures

        return figures(self)

    def __str__(self) -> str:
        return "\n".join([self.headline, self.summary, *(f"- {text}" for text in self.findings)])

    def __repr__(self) -> str:
        counts = f"{len(self.samples.synthetic)} synthetic and {len(self.samples.real)} real"
        return f"<Report on {counts} windows>"

    def _repr_html_(self) -> str:
        from lab.scores.report.page import overview

        return overview(self)
