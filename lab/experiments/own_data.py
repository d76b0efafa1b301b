"""A user's own table, from file to results: what its notebook and the demo share."""

from pathlib import Path

import pandas as pd
from pydantic import Field

from lab.datasets import stock_sample_path
from lab.experiments.notebook import StepParameters
from lab.files import PathLike, check_output
from lab.gans import Model
from lab.scores import Report
from lab.tables.writing import write_table

QUICK_STEPS = 1_000
RESULTS = ("model.safetensors", "synthetic.csv", "report.html")


class OwnDataParameters(StepParameters):
    data: str | None = None
    window: int = Field(20, ge=4)
    out: str | None = None

    def model_post_init(self, _: object) -> None:
        for name in RESULTS if self.out else ():  # refused now, and not after training
            check_output(Path(self.out or "") / name, overwrite=False)

    @property
    def source(self) -> PathLike:
        return self.data or stock_sample_path()

    @property
    def training_steps(self) -> int | None:
        return self.steps or (QUICK_STEPS if self.profile == "quick" else None)


def save_results(folder: PathLike, model: Model, synthetic: pd.DataFrame, report: Report) -> None:
    """Write the three `RESULTS` into `folder`, replacing nothing but this run's own model."""
    model_file, samples, page = (Path(folder) / name for name in RESULTS)
    model.save(model_file)
    check_output(samples, overwrite=False)
    report.to_html(page)
    write_table(synthetic, samples)
