import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
from typer.testing import CliRunner

import lab
from lab.cli import app
from lab.tables.reading import read_table

INPUTS = Path(__file__).parents[1] / "inputs"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_untidy_file_gives_the_samples_of_a_clean_one():
    for name in ("clean", "european-spreadsheet"):
        said = run("fit", INPUTS / f"{name}.csv", "--out", name, "--steps", 3).stdout
        assert "80 rows in 1 series" in said
        run("sample", name, "--n", 4, "--length", 30, "--seed", 1, "--out", f"{name}.csv")
    assert Path("clean.csv").read_text() == Path("european-spreadsheet.csv").read_text()
    sample = read_table("clean.csv")
    assert (len(sample.series), sample.rows) == (4, 120)


def test_starting_values_and_dates_are_honoured():
    run("fit", INPUTS / "clean.csv", "--steps", 2)
    options = "--start", "Close=500", "--start-time", "2030-01-07"
    run("sample", "model.safetensors", "--n", 20, "--out", "out.csv", *options)
    firsts = pd.read_csv("out.csv").groupby("path").first()
    assert (firsts.Date == "2030-01-07").all()
    assert firsts.Open.between(450, 550).all()


def test_no_file_is_replaced_unasked():
    fit = "fit", INPUTS / "clean.csv", "--out", "model.csv", "--steps"
    run(*fit, 2)
    with pytest.raises(lab.InputError, match="--resume"):
        run(*fit, 2)
    Path("mine.csv").write_text("mine")
    with pytest.raises(lab.InputError, match="already exists"):
        run("sample", "model.csv", "--out", "mine.csv")
    with pytest.raises(lab.InputError, match="one of the inputs"):
        run("sample", "model.csv", "--out", "model.csv", "--overwrite")
    for command in (["fit", "mine.csv"], ["flow", "mine.csv", "rings"]):
        with pytest.raises(lab.InputError, match="one of the inputs"):
            run(*command, "--out", "mine.html" if "flow" in command else "mine.csv", "--overwrite")
    assert "from step 2" in run(*fit, 3, "--resume").stdout
    assert (lab.load("model.csv").header.step, Path("mine.csv").read_text()) == (3, "mine")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_process_saves_a_model_that_another_opens(stop):
    command = [sys.executable, "-m", "lab", "fit", INPUTS / "clean.csv", "--steps", "1000000"]
    command += ["--recipe", "features"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        said = b""
        while b"step 1 of" not in said and (more := process.stderr.read1()):
            said += more
        process.send_signal(stop)
        said += process.stderr.read()
    model = lab.load("model.safetensors")
    assert process.returncode == 130
    assert f"Saved step {model.header.step:,}".encode() in said
    assert len(model.sample(2)) == 40


def test_the_demo_leaves_a_csv_and_a_page_and_keeps_an_earlier_one():
    Path("demo").mkdir()
    Path("demo/synthetic.csv").write_text("mine")
    run("demo", "--steps", 3)
    (page,) = Path("demo").glob("*/report.html")
    assert "Example windows" in page.read_text(encoding="utf-8")
    assert pd.read_csv(page.with_name("synthetic.csv")).path.nunique() == 1000
    assert Path("demo/synthetic.csv").read_text() == "mine"


@pytest.mark.parametrize(("presses", "message"), [(1, "Saved step 2 in"), (2, "No model was")])
def test_ctrl_c_during_the_last_save_is_reported_truly(presses, message, monkeypatch):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=[*presses * [KeyboardInterrupt], None]))
    result = run("fit", INPUTS / "clean.csv", "--steps", 2, "--out", "model")
    assert (result.exit_code, message in result.stderr) == (130, True)
    assert [path.name for path in Path().iterdir()] == ["model"] * (presses == 1)


def test_quiet_leaves_only_the_result():
    result = run("fit", INPUTS / "clean.csv", "--steps", 2, "--quiet")
    assert (result.stdout.count("\n"), result.stderr) == (1, "")


@pytest.mark.parametrize(
    "command",
    [
        ("fit", "absent.csv"),
        ("sample", "absent.safetensors"),
        ("evaluate", "absent.csv", "absent.csv"),
        ("flow", "absent.csv", "rings"),
        ("demo",),
    ],
    ids=lambda command: command[0],
)
def test_a_bad_output_is_refused_before_any_input_is_read(command):
    Path("file").touch()
    with pytest.raises(lab.InputError, match="cannot be written: Not a directory"):
        run(*command, "--out", "file/out.html" if "evaluate" in command else "file/out.csv")
