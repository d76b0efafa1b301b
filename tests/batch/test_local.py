import signal
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output
from typer.testing import CliRunner

from lab.batch.execution import Outcome
from lab.batch.plan import plan_runs
from lab.batch.runner import finished_record, reproduce, run_folder
from lab.cli import app
from lab.errors import InputError, LabError
from lab.experiments.notebook import Record
from lab.files import reserved


def test_a_failure_loses_nothing_and_only_it_is_tried_again(write_notebook, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    # papermill would read braces in a path as a template.
    notebook, out, shelf = write_notebook(), tmp_path / "runs {} {seed}", tmp_path / "results"

    def lab(*options):
        common = ["--out", str(out), "--record", str(shelf), "--jobs", "2"]
        return CliRunner().invoke(app, ["reproduce", notebook, *common, *options])

    first = lab("-p", "model=a,broken")
    assert isinstance(first.exception, LabError) and first.exit_code != 0
    assert "1 of 2 runs failed" in str(first.exception)
    assert "tiny [model=broken]: In [3]: RuntimeError: this model cannot learn" in first.output
    (folder,) = out.iterdir()
    assert "cannot learn" in (folder / "model=broken" / "error.txt").read_text()

    second = lab("--seeds", "0..2")
    assert second.exit_code == 0 and "12 ± 2" in second.output
    assert "skipped   tiny [defaults]" in second.output and second.output.count("started") == 2
    assert pd.read_csv(folder / "runs.csv").score.tolist() == [10, 12, 14]
    summary = pd.read_csv(folder / "summary.csv", index_col="figure")
    assert summary.loc["score", ["mean", "sd", "seeds"]].tolist() == [12, 2, 3]

    stored = [Record.model_validate_json(p.read_bytes()) for p in sorted(shelf.glob("tiny/*"))]
    assert stored[1].command == "papermill tiny.ipynb o.ipynb -p seed 1"
    assert stored[1].parameters == {"seed": 1, "model": "a"}
    assert {record.details["gpu"] for record in stored[1:]} == {"4", "5"}
    assert stored[0].details["threads"] == ["3"] * 3
    assert lab("-p", "model=a,broken").output.count("started") == 1


def test_another_record_is_not_replaced_unasked(write_notebook, tmp_path):
    earlier = tmp_path / "tiny" / "defaults.json"
    earlier.parent.mkdir()
    earlier.write_text("a week of training")
    with pytest.raises(InputError, match="--overwrite"):
        reproduce(plan_runs([write_notebook()], {}), tmp_path / "runs", record_in=tmp_path)
    assert earlier.read_text() == "a week of training" and not (tmp_path / "runs").exists()


@pytest.fixture
def instant_runs(monkeypatch):
    """Replaces papermill. A run's score is the size of `data.csv`. Returns the folders executed."""
    executed = []

    def execute(run, folder, *_):
        executed.append(folder)
        assert not (folder / "checkpoint.safetensors").exists()
        (folder / "checkpoint.safetensors").touch()
        record = Record(
            **dict.fromkeys(["notebook", "command", "date", "hardware"], ""),
            **{"seconds": 1, "cpu_seconds": 1, "parameters": run.parameters},
            metrics={"score": Path("data.csv").stat().st_size},
        )
        cell = new_code_cell(outputs=[new_output("display_data", record._repr_mimebundle_())])
        nbformat.write(new_notebook(cells=[cell]), folder / "notebook.ipynb")
        return Outcome()

    monkeypatch.setattr("lab.batch.execution.execute", execute)
    return executed


@pytest.mark.parametrize(
    ("parameter", "body", "file"),
    [
        ('data = "prices.csv"', "", "prices.csv"),
        ('sources = ["a.csv", "b/prices.csv"]', "", "b/prices.csv"),
        ('data = "parts"', "", "parts/year=2020/0.parquet"),
        ('data = "stocks"', "", "cache/stocks/V.csv"),
        ("", "load_table('eeg')", "cache/eeg/EEG Eye State.arff"),
    ],
)
def test_a_run_starts_afresh_when_its_data_changes(
    parameter, body, file, write_notebook, instant_runs, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAB_DATA_DIR", "cache")
    notebook = write_notebook(parameters=f'seed = 0\nprofile = "paper"\n{parameter}', body=body)
    both = plan_runs([notebook], {"seed": [0, 1]})
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path("data.csv").symlink_to(file)
    Path(file).write_text("old")
    Path("paper").write_text("not data")
    reproduce(both, Path("runs"), record_in=Path("shelf"))

    Path(file).write_text("old")
    Path("paper").write_text("still not data")
    reproduce(both, Path("runs"), record_in=Path("shelf"))
    assert len(instant_runs) == 2

    Path(file).write_text("newer")
    with pytest.raises(InputError, match="--overwrite"):
        reproduce(both, Path("runs"), record_in=Path("shelf"))
    assert reproduce(both[:1], Path("runs")) == {}
    tables = instant_runs[-1].parent
    assert pd.read_csv(tables / "runs.csv").score.tolist() == [5]  # without the stale seed 1
    (earlier,) = tables.glob("outdated/defaults-*/record.json")
    assert Record.model_validate_json(earlier.read_bytes()).metrics == {"score": 3}


@pytest.fixture
def lab_source(tmp_path, monkeypatch):
    """A file that is taken for the lab's source."""
    file = tmp_path / "source" / "gans" / "model.py"
    file.parent.mkdir(parents=True)
    file.write_text("rate = 1\n")
    monkeypatch.setattr("lab.batch.plan._PACKAGE", tmp_path / "source")
    return file


def test_a_run_starts_afresh_when_the_lab_changes_and_the_earlier_one_is_kept(
    write_notebook, instant_runs, lab_source, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    notebook, said = write_notebook(), []

    def batch(source, score):
        lab_source.write_bytes(source)
        Path("data.csv").write_text("x" * score)
        assert reproduce(plan_runs([notebook], {}), Path("runs"), say=said.append) == {}

    batch(b"rate = 1\n", score=1)
    batch(b"rate = 2\n", score=2)
    batch(b"rate = 1\r\n", score=3)  # the edit is undone
    assert [pd.read_csv(run.parent / "runs.csv").score.item() for run in instant_runs] == [1, 2]
    (note,) = (line for line in said if line.startswith("edited"))
    assert note.endswith(str(instant_runs[0].parent))


def test_no_run_is_filed_under_a_lab_that_it_did_not_run(write_notebook, lab_source, tmp_path):
    notebook = write_notebook(body=f"open({str(lab_source)!r}, 'w').close()")
    first, second = reproduce(plan_runs([notebook], {"seed": [0, 1]}), tmp_path / "runs").values()
    assert "lab/ changed while it ran" in first and "lab/ is not as it was" in second


@pytest.mark.parametrize("obstacle", ["out", "table"])
def test_an_unwritable_output_is_refused_before_any_run(
    obstacle, write_notebook, instant_runs, tmp_path
):
    runs, out = plan_runs([write_notebook()], {}), tmp_path / "runs"
    if obstacle == "out":
        out.write_text("a file")
    else:
        (run_folder(out, runs[0]).parent / "summary.csv").mkdir(parents=True)
    with pytest.raises(InputError, match=r"cannot be written|is a folder"):
        reproduce(runs, out)
    assert not instant_runs


def test_a_run_that_another_batch_is_executing_is_left_to_it(
    write_notebook, instant_runs, tmp_path
):
    (run,) = plan_runs([write_notebook()], {})
    with reserved(run_folder(tmp_path, run) / "notebook.ipynb"):
        assert "Another run is writing" in reproduce([run], tmp_path)["tiny [defaults]"]
    assert not instant_runs


def test_a_notebook_without_a_record_has_not_finished(write_notebook, tmp_path):
    failures = reproduce(plan_runs([write_notebook(body="1 + 1")], {}), tmp_path / "runs")
    assert "displayed no record" in failures["tiny [defaults]"]


@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_an_interrupted_batch_stops_its_kernel_and_resumes(
    stop, write_notebook, tmp_path, eventually, has_ended
):
    notebook, out = write_notebook(), tmp_path / "runs"
    (run,) = plan_runs([notebook], {"model": ["slow"]})
    checkpoint = run_folder(out, run) / "checkpoint.safetensors"
    command = [sys.executable, "-m", "lab", "reproduce", notebook, "-p", "model=slow", "--out", out]
    # A shell starts background jobs with Ctrl-C ignored, and children would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command) as batch:
        signal.signal(signal.SIGINT, inherited)
        eventually(checkpoint.exists)
        batch.send_signal(getattr(signal, stop))
    kernel = int(checkpoint.read_text())
    assert batch.returncode != 0 and finished_record(checkpoint.parent) is None
    eventually(lambda: has_ended(kernel))

    assert reproduce([run], out) == {}
    record = finished_record(checkpoint.parent)
    assert record.metrics["resumed_from"] == kernel and record.details["resumed"]
