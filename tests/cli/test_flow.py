import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

import lab
from lab.cli import app
from lab.clouds import path_shape, shape, w2


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(arguments):
    words = ["flow", "--divergence", "mmd", *arguments.split()]
    return CliRunner().invoke(app, words, catch_exceptions=False)


def test_many_points_move_on_a_mesh_and_their_w2_is_called_an_estimate():
    output = run("blob rings --count 2001 --mesh --steps 2 --out moved.csv").output
    assert ", on a mesh." in output and "Estimated W2 went from" in output


def test_files_in_and_out_keep_their_names_and_units(tmp_path):
    names, target = ["<b>east</b>", "north"], 1000 * shape("rings", 30)
    pd.DataFrame(1000 * shape("blob", 30), columns=names).to_csv("a.csv", index=False)
    pd.DataFrame(target, columns=names)[names[::-1]].to_csv("b.csv", index=False)
    assert "W2 went from" in run("a.csv b.csv --out moved.csv").output
    moved = pd.read_csv("moved.csv")
    assert list(moved) == names
    assert w2(moved.to_numpy(), target) < 100
    page = (tmp_path / "moved.html").read_text(encoding="utf-8")
    assert "addFrames" in page
    assert not re.search(r"<script[^>]*\ssrc=", page)
    assert "\\u003cb\\u003eeast" not in page


def test_pictures_shapes_and_other_outputs(tmp_path):
    Image.fromarray(255 - 255 * np.eye(20, dtype=np.uint8)).save("line.png")
    run("heart line.png --count 25 --steps 60 --out moved.npy")
    assert np.abs(np.load("moved.npy").sum(1)).mean() < 0.1
    run("moved.npy rings --steps 1 --out page.html")
    assert pd.read_csv("page.csv").shape == (25, 2)


def test_series_move_whole_and_keep_their_names_times_and_units(tmp_path):
    days = pd.bdate_range("2024-01-01", periods=6).strftime("%Y-%m-%d")
    index = pd.MultiIndex.from_product([list("abcdefghij"), days], names=["ticker", "date"])
    source = pd.DataFrame(path_shape("brownian", 10, 6).reshape(-1, 2), index, ["High", "Low"])
    target = pd.DataFrame(
        path_shape("forks", 10, 6).reshape(-1, 2) + np.array([9, 0]), index, ["high", "low"]
    )
    source.to_csv("a.csv")
    target[["low", "high"]].to_csv("b.csv")
    run("a.csv b.csv --steps 60 --out moved.csv")
    moved = pd.read_csv("moved.csv", index_col=[0, 1])
    assert moved.index.equals(index) and moved.index.names == index.names
    assert moved["High"].mean() == pytest.approx(target["high"].mean(), abs=0.3)
    assert "time step" in (tmp_path / "moved.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("existing", ["out.csv", "out.html"])
def test_nothing_is_overwritten_unasked(tmp_path, existing):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(lab.InputError, match="--overwrite"):
        run("blob rings --steps 1 --out out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    run("blob rings --steps 1 --out out.csv --overwrite")
    assert (tmp_path / existing).stat().st_size > 1000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("blob ringz --out a.csv", "neither a file nor one of the shapes"),
        ("blob circles --out a.csv", "blob gives points, which cannot be paired with paths"),
        ("brownian circles --kernel imq --out a.csv", "is for .n, d. points"),
        ("blob rings --out a.doc", "must end in"),
        ("blob rings --out a.csv --step-size 1000", "diverged at step"),
    ],
)
def test_a_failure_names_its_cause_and_writes_nothing(tmp_path, arguments, message):
    with pytest.raises(lab.LabError, match=message):
        run(arguments)
    assert not list(tmp_path.iterdir())
