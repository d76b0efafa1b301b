"""A whole batch: skip what is finished, execute the rest, and gather the records into tables."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from filecmp import cmp
from glob import escape
from importlib.util import find_spec
from pathlib import Path
from shlex import quote

import nbformat
import pandas as pd
import torch

from lab import datasets
from lab.batch.execution import ERROR_FILE, NOTEBOOK_FILE, Outcome, run_locally
from lab.batch.plan import CHECKPOINT, NotebookRun
from lab.errors import LabError
from lab.experiments.notebook import RECORD_MIME, Record
from lab.files import check_output, write_atomically
from lab.tables.writing import write_table

RECORD_FILE, INPUTS_FILE = "record.json", "inputs.json"
RUNS_TABLE, SUMMARY_TABLE = "runs.csv", "summary.csv"


def reproduce(
    runs: Sequence[NotebookRun],
    out: Path,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    record_in: Path | None = None,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> dict[str, str]:
    """Bring every run to its end under `out`, and return the cause of each failure, by run.

    `record_in` also gets each record, as NOTEBOOK/LABEL.json: the layout of `data/results`.
    """
    folders = {run_folder(out, run): run for run in runs}
    copies = {
        folder: record_in / run.notebook.name / f"{run.label}.json"
        for folder, run in folders.items()
        if record_in is not None
    }
    for folder in folders:
        for path in folder / RECORD_FILE, folder.parent / RUNS_TABLE, folder.parent / SUMMARY_TABLE:
            check_output(path, overwrite=True)
    for folder, copy in copies.items():
        is_ours = copy.is_file() and finished_record(folder) and cmp(copy, folder / RECORD_FILE)
        check_output(copy, overwrite=overwrite or bool(is_ours))

    for home in sorted({folder.parent for folder in folders if not folder.parent.exists()}):
        if others := sorted(map(str, home.parent.glob(escape(home.name[:-8]) + "[0-9a-f]" * 8))):
            say(f"edited    the notebook or lab/ changed. Earlier runs stay in {', '.join(others)}")

    unfinished, failures = {}, {}
    for folder, run in folders.items():
        if changed := _changed_inputs(folder):
            outdated = folder.parent / "outdated"
            outdated.mkdir(exist_ok=True)
            kept = folder.rename(outdated / f"{folder.name}-{datetime.now():%Y%m%d-%H%M%S-%f}")
            say(f"outdated  {run}: {', '.join(changed)} changed. The earlier run is in {kept}")
        if not (record := finished_record(folder)):
            _note_inputs(folder, run.inputs + _data_sets(run))
            unfinished[folder] = run
            continue
        say(f"skipped   {run}: already finished")
        if folder in copies:
            record.save(copies[folder])

    with closing(_outcomes(unfinished, jobs, scheduler, say)) as outcomes:
        for folder, outcome in outcomes:
            run = folders[folder]
            _note_inputs(folder, _data_sets(run))  # the run may have downloaded one
            try:
                if outcome.error:
                    raise LabError(outcome.error)
                if changed := _changed_inputs(folder):
                    raise LabError(f"{', '.join(changed)} changed while it ran. Run it again.")
                record = _collect(folder, resumed=outcome.resumed)
            except (LabError, ValueError) as error:
                failures[str(run)] = str(error)
                say(f"FAILED    {run}: {error}\n          See {folder}")
                write_atomically(folder / ERROR_FILE, f"{error}\n")
                continue
            (folder / ERROR_FILE).unlink(missing_ok=True)
            say(f"finished  {run} in {record.seconds:,.0f} s{', resumed' * outcome.resumed}")
            if folder in copies:
                record.save(copies[folder])

    for folder in dict.fromkeys(folder.parent for folder in folders):
        if not (summary := _gather(folder)).empty:
            say(f"\n{folder / SUMMARY_TABLE}\n{_as_text(summary)}")
    return failures


def run_folder(out: Path, run: NotebookRun) -> Path:
    """Changed code gets a new folder, so that it neither skips nor resumes the old code's runs."""
    return out.expanduser() / f"{run.notebook.name}-{run.version}" / run.label


def finished_record(folder: Path) -> Record | None:
    """The record of a run that has finished, unless its data has changed since."""
    path = folder / RECORD_FILE
    if path.exists() and not _changed_inputs(folder):
        return Record.model_validate_json(path.read_bytes())
    return None


def _data_sets(run: NotebookRun) -> list[str]:
    """The data sets that the run names in a parameter, or in a call such as `load_table("air")`."""
    named = [*run.inputs, *re.findall(r"""\(["'](\w+)""", run.notebook.code)]
    return [name for name in datasets.NAMES if name in named]


def _note_inputs(folder: Path, names: list[str]) -> None:
    """Store a digest of each input. The first digest stands, since the run may have read that."""
    digests = {name: digest for name in names if (digest := _content_digest(name))}
    write_atomically(folder / INPUTS_FILE, json.dumps(digests | _noted_inputs(folder)))


def _noted_inputs(folder: Path) -> dict[str, str]:
    path = folder / INPUTS_FILE
    return json.loads(path.read_text()) if path.exists() else {}


def _changed_inputs(folder: Path) -> list[str]:
    noted = _noted_inputs(folder)
    return [name for name in noted if _content_digest(name) not in (None, noted[name])]


def _content_digest(name: str) -> str | None:
    """A digest of a data set, a file or a folder, or None if there is nothing of that name."""
    digest = hashlib.sha256()
    try:
        path = Path(name).expanduser()
        files = datasets.data_files(name) if name in datasets.NAMES else [path, *path.rglob("*")]
        for file in (files := sorted(filter(Path.is_file, files))):
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    except (OSError, RuntimeError, ValueError):  # the text was not a path after all
        return None
    return digest.hexdigest() if files else None


def _outcomes(
    runs: Mapping[Path, NotebookRun],
    jobs: int | None,
    scheduler: str | None,
    say: Callable[[str], None],
) -> Generator[tuple[Path, Outcome]]:
    if runs and scheduler is None:
        yield from run_locally(runs, jobs or 1, torch.get_num_threads(), say)
    elif runs and scheduler is not None:
        if not find_spec("distributed"):
            raise LabError('--scheduler needs Dask: pip install "dask[distributed]".')
        from lab.batch.cluster import run_on_cluster

        yield from run_on_cluster(runs, scheduler, jobs, say)


def _collect(folder: Path, *, resumed: bool) -> Record:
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
        record.command = record.command.replace(f" -p {CHECKPOINT} {quote(checkpoint)}", "")
    if resumed:
        record.details["resumed"] = True  # its seconds then count the last stretch alone
    record.save(folder / RECORD_FILE)
    return record


def _gather(folder: Path) -> pd.DataFrame:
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
    figures_by_setting = figures.set_axis(pd.Index(settings, name="setting"))
    long = figures_by_setting.melt(var_name="figure", ignore_index=False)
    groups = long.dropna().groupby(["setting", "figure"], sort=False)["value"]
    summary = groups.agg(mean="mean", sd="std", seeds="count").reset_index()
    asked = parameters.rename(columns=lambda name: f"asked_{name}" if name in figures else name)
    write_table(pd.concat([asked, figures, provenance], axis=1), folder / RUNS_TABLE)
    write_table(summary, folder / SUMMARY_TABLE)
    return summary


def _as_text(summary: pd.DataFrame) -> str:
    """The summary with a row for each figure and a column for each setting."""
    spread = summary["sd"].map(" ± {:.2g}".format).where(summary["seeds"] > 1, "")
    cells = summary.assign(cell=summary["mean"].map("{:.4g}".format) + spread)
    table = cells.pivot_table("cell", "figure", "setting", "first", fill_value="", sort=False)
    return table.rename_axis(index=None, columns=None).to_string(line_width=100)


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
