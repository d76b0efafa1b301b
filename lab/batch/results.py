"""What a batch leaves on disk: a folder and a record for each run, and tables for each notebook."""

import math
from pathlib import Path

import nbformat
import pandas as pd

from lab.batch.execution import NOTEBOOK_FILE
from lab.batch.plan import CHECKPOINT, Notebook, Run
from lab.errors import LabError
from lab.experiments.records import RECORD_MIME, Record
from lab.tables.writing import write_table

RECORD_FILE = "record.json"


def notebook_folder(out: Path, notebook: Notebook) -> Path:
    """Changed code gets a new folder, so that it neither skips nor resumes the old code's runs."""
    return out / f"{notebook.name}-{notebook.version}"


def run_folder(out: Path, run: Run) -> Path:
    return notebook_folder(out, run.notebook) / run.label


def finished_record(folder: Path) -> Record | None:
    """The run's record. It is written last and in one step, so it marks the run as finished."""
    path = folder / RECORD_FILE
    return Record.model_validate_json(path.read_bytes()) if path.exists() else None


def collect(folder: Path, *, resumed: bool) -> Record:
    """Take the record from the executed notebook in `folder`, and save it there."""
    cells = nbformat.read(folder / NOTEBOOK_FILE, as_version=4).cells
    bundles = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    shown = [bundle[RECORD_MIME] for bundle in bundles if RECORD_MIME in bundle]
    if not shown:
        raise LabError("The notebook displayed no record. End it with recorder.finish(metrics).")
    fields = shown[-1]
    if unknown := [name for name, value in fields["metrics"].items() if not _is_finite(value)]:
        raise LabError(f"These figures are not finite: {', '.join(unknown)}.")
    record = Record.model_validate(fields)
    # Where a run kept its checkpoint is no part of the experiment.
    if checkpoint := record.parameters.pop(CHECKPOINT, None):
        record.command = record.command.replace(f" -p {CHECKPOINT} {checkpoint}", "")
    if resumed:
        record.details["resumed"] = True  # its seconds then count the last stretch alone
    record.save(folder / RECORD_FILE)
    return record


def gather(folder: Path) -> pd.DataFrame:
    """Write runs.csv and summary.csv from all finished runs in a notebook's `folder`.

    Returns the summary: for each setting and figure, its mean and standard deviation over seeds.
    """
    records = [r for run in sorted(folder.glob("*/")) if (r := finished_record(run))]
    if not records:
        return pd.DataFrame()
    parameters = pd.DataFrame([record.parameters for record in records], dtype=object)
    figures = pd.DataFrame([{"seconds": record.seconds, **record.metrics} for record in records])
    provenance = pd.DataFrame([r.model_dump(include={"hardware", "command"}) for r in records])
    provenance["resumed"] = [record.details.get("resumed", False) for record in records]

    spelt = parameters.drop(columns="seed", errors="ignore").map(str)
    varied = spelt.loc[:, spelt.nunique() > 1]
    settings = [
        " ".join(f"{k}={v}" for k, v in row.items()) or "all" for _, row in varied.iterrows()
    ]
    long = figures.set_axis(pd.Index(settings, name="setting")).melt(
        var_name="figure", ignore_index=False
    )
    groups = long.dropna().groupby(["setting", "figure"], sort=False)["value"]
    summary = groups.agg(mean="mean", sd="std", seeds="count").reset_index()
    asked = parameters.rename(columns=lambda name: f"asked_{name}" if name in figures else name)
    write_table(pd.concat([asked, figures, provenance], axis=1), folder / "runs.csv")
    write_table(summary, folder / "summary.csv")
    return summary


def as_text(summary: pd.DataFrame) -> str:
    """The summary with a row for each figure and a column for each setting."""
    spread = summary["sd"].map(" ± {:.2g}".format).where(summary["seeds"] > 1, "")
    cells = summary.assign(cell=summary["mean"].map("{:.4g}".format) + spread)
    table = cells.pivot_table("cell", "figure", "setting", "first", fill_value="", sort=False)
    return table.rename_axis(index=None, columns=None).to_string(line_width=100)


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
