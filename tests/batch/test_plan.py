from pathlib import Path

import papermill
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.batch.plan import Notebook, NotebookRun, parse_grid, plan_runs
from lab.batch.runner import run_folder
from lab.errors import InputError
from lab.files import bundled


def test_values_keep_their_types():
    options = ["a=rgan, time-gan", "b=0..2,7", "c=1e-3,None,false", "d=[1,2],[3]", "e=cuda:0"]
    assert parse_grid(options) == {
        "a": ["rgan", "time-gan"],
        "b": [0, 1, 2, 7],
        "c": [0.001, None, False],
        "d": [[1, 2], [3]],
        "e": ["cuda:0"],
    }


@pytest.mark.parametrize("options", [["model"], ["=3"], ["seed="], ["a=1", "a=2"]])
def test_a_malformed_grid_is_refused(options):
    with pytest.raises(InputError, match=r"NAME=VALUE|given twice"):
        parse_grid(options)


@pytest.mark.parametrize(
    ("option", "advice"),
    [("seed=3..1,5", "Write 1..3"), ("seed=0-2", "as 0..2"), ("steps=2,000", "not 2,000")],
)
def test_a_slip_that_would_plan_other_runs_is_refused(option, advice):
    with pytest.raises(InputError, match=advice):
        parse_grid([option])


def test_each_notebook_takes_its_own_part_of_the_grid_once(write_notebook):
    names = [write_notebook(), write_notebook("plain", "seed = 0"), write_notebook()]
    assert list(map(str, plan_runs(names, {"seed": [0, 1, 1], "model": ["a", "b"]}))) == [
        "tiny [defaults]",
        "tiny [model=b]",
        "tiny [seed=1]",
        "tiny [model=b,seed=1]",
        "plain [defaults]",
        "plain [seed=1]",
    ]


@pytest.mark.parametrize("name", ["sede", "checkpoint"])
def test_a_parameter_that_no_notebook_takes_is_an_error(write_notebook, name):
    with pytest.raises(InputError, match=f"`{name}`.*take: model, seed"):
        plan_runs([write_notebook()], {name: [1]})


def test_a_mistyped_parameter_fails_under_plain_papermill(tmp_path):
    notebook = bundled("notebooks/08_fbm_two_sample_test.ipynb")
    with pytest.raises(papermill.PapermillExecutionError, match="unknown parameter `sede`"):
        papermill.execute_notebook(
            notebook, tmp_path / "out.ipynb", {"sede": 1}, progress_bar=False
        )


@pytest.mark.parametrize("name", ["8", "08", "fbm", "08_fbm_two_sample_test.ipynb"])
def test_a_shipped_notebook_is_found_from_anywhere(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert list(map(str, plan_runs([name], {}))) == ["08_fbm_two_sample_test [defaults]"]


def test_no_name_means_every_shipped_notebook():
    shipped = sorted(path.stem for path in bundled("notebooks").glob("*.ipynb"))
    assert [run.notebook.name for run in plan_runs([], {"seed": [3]})] == shipped


def test_a_wrong_name_or_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"No notebook matches 'fmb'.*08_fbm"):
        plan_runs(["fmb"], {})
    (tmp_path / "text.ipynb").write_text("not a notebook")
    with pytest.raises(InputError, match=r"text\.ipynb is not a notebook"):
        plan_runs([str(tmp_path / "text.ipynb")], {})


@given(st.lists(st.text("aA/.,= ") | st.just("x" * 300), min_size=2, max_size=2, unique=True))
def test_different_values_get_different_plain_folders(values):
    first, second = (
        NotebookRun(Notebook("n", "", {}, ""), {"data": value}, "").label for value in values
    )
    assert first.lower() != second.lower()
    assert Path(first).name == first and len(first) < 120


def test_changed_code_is_a_new_run(write_notebook, tmp_path):
    def folder(body):
        return run_folder(tmp_path, plan_runs([write_notebook(body=body)], {})[0])

    assert folder("x = 1") == folder("x = 1") != folder("x = 2")
