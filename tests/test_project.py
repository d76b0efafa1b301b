"""What holds for the project as a whole: its notebooks, its imports and its wheel."""

import ast
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
every_notebook = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)


@every_notebook
def test_a_notebook_was_executed_and_takes_the_common_parameters(path):
    # nbval would pass a notebook whose outputs were cleared, whatever it computes.
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert code[-1].outputs
    assert notebook.metadata.kernelspec.name == "python3"
    assert "parameters" in code[0].metadata.tags
    exec(code[0].source, defaults := {})
    assert defaults["profile"] == "quick"
    assert {"seed", "device"} <= defaults.keys()


@every_notebook
def test_a_notebook_declares_the_parameters_that_it_reads_and_never_overwrites_one(path):
    cells = nbformat.read(path, as_version=4).cells
    first, *rest = (cell.source for cell in cells if cell.cell_type == "code")
    exec(first, {}, declared := {})
    nodes = list(ast.walk(ast.parse("\n".join(rest))))
    imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    exec("\n".join(map(ast.unparse, imports)), imported := {})
    (reader,) = (node.value for node in nodes if getattr(node, "attr", "") == "from_notebook")
    assert declared == eval(ast.unparse(reader), imported)().model_dump()
    names = [node for node in nodes if isinstance(node, ast.Name)]
    assert not declared.keys() & {name.id for name in names if isinstance(name.ctx, ast.Store)}


@every_notebook
def test_a_stored_notebook_is_small_and_shows_nothing_as_an_error(path):
    cells = nbformat.read(path, as_version=4).cells
    assert "stderr" not in [out.get("name") for cell in cells for out in cell.get("outputs", [])]
    assert "widget-view" not in path.read_text(encoding="utf-8")  # unrun, it would show its repr
    assert path.stat().st_size < 600_000, "Store it with `make notebooks`."


def test_the_public_names_load_no_plotting_notebook_or_download_library():
    code = "import sys, lab; [getattr(lab, name) for name in lab.__all__]; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"plotly", "bokeh", "panel", "matplotlib", "IPython", "ipywidgets", "yfinance"}
    assert "lab.gans" in loaded
    assert not heavy & set(loaded)


def test_the_wheel_holds_all_that_the_demo_needs_outside_the_checkout(tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    code = (
        "import lab, lab.datasets, lab.scores.report.page as page;"
        "sample = lab.datasets.stock_sample_path(); print(sample);"
        "lab.fit(sample, recipe='rgan', steps=1).sample(3).to_csv('out.csv');"
        "page._TEMPLATES.get_template('page.html')"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    sample = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert Path(sample.decode().strip()).is_relative_to(tmp_path)
    assert len(pd.read_csv(tmp_path / "out.csv")) == 60
