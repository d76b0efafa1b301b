import signal
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

from lab.batch.plan import plan_runs
from lab.batch.results import finished_record, run_folder
from lab.batch.runner import reproduce
from lab.cli import app
from lab.errors import InputError, LabError
from lab.experiments.records import Record


def test_a_failure_loses_nothing_and_only_it_is_tried_again(write_notebook, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    notebook, out, shelf = write_notebook(), tmp_path / "runs", tmp_path / "results"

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
    assert stored[1].command == "papermill tiny.ipynb out.ipynb -p seed 1"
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


def test_a_notebook_without_a_record_has_not_finished(write_notebook, tmp_path):
    failures = reproduce(plan_runs([write_notebook(body="1 + 1")], {}), tmp_path / "runs")
    assert "displayed no record" in failures["tiny [defaults]"]


def test_an_interrupted_batch_stops_its_kernel_and_resumes(
    write_notebook, tmp_path, eventually, has_ended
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
        batch.send_signal(signal.SIGINT)
    kernel = int(checkpoint.read_text())
    assert batch.returncode != 0 and finished_record(checkpoint.parent) is None
    eventually(lambda: has_ended(kernel))

    assert reproduce([run], out) == {}
    record = finished_record(checkpoint.parent)
    assert record.metrics["resumed_from"] == kernel and record.details["resumed"]
