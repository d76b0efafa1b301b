import time

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

PARAMETERS = 'seed = 0\nmodel = "a"\ncheckpoint = None'

# The model "slow" saves a checkpoint that names its kernel, and then waits to be cut off.
BODY = """
import os, shlex, time
from pathlib import Path

if model == "broken":
    raise RuntimeError("this model cannot learn")
saved = Path(checkpoint)
resumed_from = int(saved.read_text()) if saved.exists() else 0
if model == "slow" and not resumed_from:
    saved.with_suffix(".new").write_text(str(os.getpid()))
    saved.with_suffix(".new").replace(saved)
    time.sleep(300)
record = dict(
    notebook="tiny", date="2026-01-01", hardware="none", seconds=1, cpu_seconds=1,
    command=f"papermill tiny.ipynb o.ipynb -p checkpoint {shlex.quote(checkpoint)} -p seed {seed}",
    parameters=dict(seed=seed, model=model, checkpoint=checkpoint),
    metrics=dict(score=10 + 2 * seed, resumed_from=resumed_from),
    details=dict(
        checkpoint=checkpoint,
        gpu=os.environ.get("CUDA_VISIBLE_DEVICES"),
        trim=os.environ.get("MALLOC_TRIM_THRESHOLD_"),
        threads=[os.environ[f"{library}_NUM_THREADS"] for library in ("OMP", "MKL", "OPENBLAS")],
    ),
)
display({"application/vnd.divergence-lab.record+json": record}, raw=True)
"""


@pytest.fixture
def write_notebook(tmp_path):
    """Writes a notebook that loads no torch, and returns its path."""

    def write(name="tiny", parameters=PARAMETERS, body=BODY):
        cells = [new_code_cell(parameters, metadata={"tags": ["parameters"]}), new_code_cell(body)]
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        path = tmp_path / f"{name}.ipynb"
        nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
        return str(path)

    return write


@pytest.fixture
def eventually():
    """Waits until a function gives something true, and returns that."""

    def wait(condition):
        deadline = time.monotonic() + 120
        while not (value := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.1)
        return value

    return wait


@pytest.fixture
def has_ended():
    import psutil

    def ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return ended
