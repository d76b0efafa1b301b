import json
import subprocess
import sys
from dataclasses import fields
from inspect import signature
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from lab.cli import app
from lab.cli.inspect import command
from lab.tables.reading import ReadKeywords, ReadOptions

INPUTS = Path(__file__).parents[1] / "inputs"


def inspect(*arguments):
    return CliRunner().invoke(app, ["inspect", *map(str, arguments)], catch_exceptions=False).output


def test_json():
    summary = json.loads(inspect(INPUTS / "european-spreadsheet.csv", "--json"))
    assert (summary["rows"], summary["series"]) == (80, 1)
    assert (summary["start"], summary["end"]) == ("2012-11-05", "2013-03-01")
    for name, values in pd.read_csv(INPUTS / "clean.csv", index_col=0).items():
        expected = {"first": values.iloc[0], "last": values.iloc[-1], "mean": values.mean()}
        assert summary["channels"][name] == pytest.approx(expected)


def test_text_and_options(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("When;a;b;c\n01/02/2024 10:00;;1.234;x\n01/03/2024 10:00;5;2.000;y\n")
    arguments = (path, "--day-first", "--decimal", ",")
    assert inspect(*arguments).splitlines()[:4] == [
        "2 rows in 1 series: log",
        "Time: When, from 2024-02-01T10:00:00 to 2024-03-01T10:00:00",
        "Channels: a, b",
        "Missing cells: 1 in a",
    ]
    assert json.loads(inspect(*arguments, "--json"))["channels"] == {
        "a": {"first": 5, "last": 5, "mean": 5},
        "b": {"first": 1234, "last": 2000, "mean": 1617},
    }


def test_decisions_are_printed_and_can_be_overridden():
    stays = inspect(INPUTS / "cases" / "stays.csv").splitlines()
    assert "Clock: every hour." in stays
    assert any(line.startswith("Each value of stay was read as a series") for line in stays)
    holidays = INPUTS / "cases" / "holidays.csv"
    lines = [
        next(line for line in text.splitlines() if line.startswith("YIELD10: "))
        for text in (
            inspect(holidays, "--kind", f"YIELD10={kind}") for kind in ("level", "log_return")
        )
    ]
    assert "level" in lines[0]
    assert "return" in lines[1]


@pytest.mark.parametrize("text", ["x\n1\n", "x,y\n1,5\n1,\n", "date,x\n2020-01-01,3\n"])
def test_a_table_too_small_to_model_is_still_shown(tmp_path, text):
    (tmp_path / "tiny.csv").write_text(text)
    assert "first" in inspect(tmp_path / "tiny.csv")


def test_several_files_without_times():
    files = INPUTS / "clean.csv", INPUTS / "time-zones.csv"
    summary = json.loads(inspect(*files, "--time-column", "none", "--json"))
    assert (summary["series"], summary["start"], summary["end"]) == (2, None, None)


def test_every_reading_option_is_offered():
    assert {field.name for field in fields(ReadOptions)} <= set(signature(command).parameters)
    assert ReadKeywords.__annotations__ == ReadOptions.__annotations__


def test_reading_loads_no_torch():
    modules = "lab.cli, lab.tables.reading, lab.tables.points, lab.tables.writing"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
