"""A real Dask cluster on the loopback address, whose workers are processes of their own."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from lab.batch.plan import plan_runs
from lab.batch.runner import finished_record, reproduce, run_folder
from lab.errors import LabError

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path, eventually):
    """Two workers of two threads each, on a machine that seems to have two GPUs."""
    with distributed.LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as local:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        command += ["--no-nanny", "--nthreads", "2", "--local-directory", tmp_path / "workers"]
        # A worker's nanny would set the thread limit to 1, and make malloc trim eagerly.
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "0,1", "OMP_NUM_THREADS": "1"}
        environment["MALLOC_TRIM_THRESHOLD_"] = "65536"
        processes = [subprocess.Popen([*command, "--name", n], env=environment) for n in "ab"]
        try:
            workers = local.scheduler.workers
            eventually(lambda: len(workers) == 2)
            by_address = {at: processes["ab".index(state.name)] for at, state in workers.items()}
            yield SimpleNamespace(address=local.scheduler_address, workers=by_address)
        finally:
            for process in processes:
                process.kill()
                process.wait()


def test_a_killed_workers_run_resumes_on_another(
    cluster, write_notebook, tmp_path, eventually, has_ended
):
    out, said = tmp_path / "runs", []
    runs = plan_runs([write_notebook()], {"model": ["slow", "a", "broken"]})
    slow, plain, broken = (run_folder(out, run) for run in runs)
    with ThreadPoolExecutor() as pool:
        batch = pool.submit(reproduce, runs, out, scheduler=cluster.address, say=said.append)
        eventually(lambda: (slow / "checkpoint.safetensors").exists() or batch.done())
        assert said[0].startswith("started   tiny [model=slow] on ")
        cluster.workers[said[0].split()[-1]].kill()
        failures = batch.result(timeout=200)

    kernel, record = int((slow / "checkpoint.safetensors").read_text()), finished_record(slow)
    assert record.metrics["resumed_from"] == kernel
    assert Path(record.details["checkpoint"]).is_relative_to(tmp_path / "workers")
    assert sum(line.startswith("lost") for line in said) == 1
    eventually(lambda: has_ended(kernel))
    assert finished_record(plain).details["gpu"] == "1"
    assert finished_record(plain).details["threads"] == ["2"] * 3
    assert finished_record(plain).details["trim"] == str(64 * 2**20)
    assert list(failures) == ["tiny [model=broken]"]
    assert "cannot learn" in (broken / "notebook.ipynb").read_text()


def test_workers_stop_when_the_client_goes(
    cluster, write_notebook, tmp_path, eventually, has_ended
):
    from lab.batch.cluster import run_on_cluster

    slow, broken = plan_runs([write_notebook()], {"model": ["slow", "broken"]})
    runs = {tmp_path / "slow": slow, tmp_path / "broken": broken}
    outcomes = run_on_cluster(runs, cluster.address, None, print)
    next(outcomes)
    (checkpoint,) = eventually(lambda: list(tmp_path.glob("workers/**/checkpoint.safetensors")))
    kernel = int(checkpoint.read_text())
    outcomes.close()
    eventually(lambda: has_ended(kernel))


def test_a_malformed_address_is_a_clear_error(write_notebook, tmp_path):
    with pytest.raises(LabError, match="No Dask scheduler answers at nonsense://"):
        reproduce(plan_runs([write_notebook()], {}), tmp_path, scheduler="nonsense://127.0.0.1")
