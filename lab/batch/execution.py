"""Executing runs on this machine, each in a process of its own. Cluster workers use this too."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread

import psutil

from lab.batch.plan import CHECKPOINT, NotebookRun, lab_version
from lab.errors import LabError
from lab.files import reserved

NOTEBOOK_FILE, CHECKPOINT_FILE = "notebook.ipynb", "checkpoint.safetensors"
LOG_FILE, ERROR_FILE = "log.txt", "error.txt"
FILES = (NOTEBOOK_FILE, CHECKPOINT_FILE, LOG_FILE)
POLL_SECONDS = 0.25

_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_ENVIRONMENT = {
    # The kernel named python3 must be this environment's, and not one that the user registered.
    "JUPYTER_PREFER_ENV_PATH": "1",
    # Training slows if glibc returns memory eagerly, as it does by default and under Dask.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
}


@dataclass(frozen=True)
class Outcome:
    """How a run ended. `resumed` says that it began from a checkpoint."""

    error: str | None = None
    resumed: bool = False


def execute(
    run: NotebookRun,
    folder: Path,
    share: dict[str, str],
    wanted: Callable[[], bool],
    cwd: Path | None = None,
) -> Outcome:
    """Execute `run` into `folder`, while `wanted()` holds, with `share` in its environment."""
    if lab_version() != run.lab_version:
        return Outcome("Here lab/ is not as it was where and when the batch began.")
    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    notebook, checkpoint, error = (folder / n for n in (NOTEBOOK_FILE, CHECKPOINT_FILE, ERROR_FILE))
    notebook.write_text(run.notebook.text, encoding="utf-8")
    error.unlink(missing_ok=True)
    parameters, resumed = dict(run.parameters), checkpoint.exists()
    if CHECKPOINT in run.notebook.defaults:
        parameters[CHECKPOINT] = str(checkpoint)

    arguments = notebook, json.dumps(parameters), error, os.getpid()
    with (
        (folder / LOG_FILE).open("wb") as log,
        subprocess.Popen(
            [sys.executable, "-m", __name__, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=cwd,
            env=os.environ | _ENVIRONMENT | share,
            start_new_session=True,  # Ctrl-C reaches only us
        ) as child,
    ):
        try:
            while child.poll() is None and wanted():
                time.sleep(POLL_SECONDS)
        finally:
            child.kill()  # the kernel then sees its parent go, and exits too
    if lab_version() != run.lab_version:
        return Outcome("lab/ changed while it ran. Run it again.")
    if child.returncode == 0:
        return Outcome(resumed=resumed)
    if error.exists():
        return Outcome(error.read_text(encoding="utf-8"))
    return Outcome(f"Its process ended with status {child.returncode}.")


def share_of_machine(slot: int, threads: int) -> dict[str, str]:
    """The environment of the machine's run number `slot`: its own GPU, and `threads` threads."""
    share = dict.fromkeys(_THREAD_LIMITS, str(max(1, threads)))
    if gpus := sorted(_visible_gpus()):
        share["CUDA_VISIBLE_DEVICES"] = gpus[slot % len(gpus)]
    return share


def _visible_gpus() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return os.environ["CUDA_VISIBLE_DEVICES"].replace(",", " ").split()
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True)
    return listing.stdout.split() if listing.returncode == 0 else []


def run_locally(
    runs: Mapping[Path, NotebookRun], jobs: int, cores: int, say: Callable[[str], None]
) -> Generator[tuple[Path, Outcome]]:
    """Execute each run in its folder, `jobs` at a time, and yield them as they end."""
    jobs = min(jobs, len(runs))
    shares: SimpleQueue[dict[str, str]] = SimpleQueue()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    threads = int(asked) if asked.isdecimal() else cores // jobs
    for slot in range(jobs):
        shares.put(share_of_machine(slot, threads))
    stopped = Event()

    def work(folder: Path) -> tuple[Path, Outcome]:
        share = shares.get()
        say(f"started   {runs[folder]}")
        try:
            with reserved(folder / NOTEBOOK_FILE):
                return folder, execute(runs[folder], folder, share, lambda: not stopped.is_set())
        except (OSError, LabError) as error:
            return folder, Outcome(str(error))
        finally:
            shares.put(share)

    pool = ThreadPoolExecutor(jobs)
    try:
        for future in as_completed([pool.submit(work, folder) for folder in runs]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        stopped.set()
        pool.shutdown()


def _run_papermill(notebook: str, parameters: str, error_file: str, parent_id: str) -> None:
    """In the child: execute `notebook` in place, and write a failure's cause to `error_file`."""
    import papermill

    def end_with_parent() -> None:
        # Otherwise a killed worker's kernel would go on training and hold the GPU. Waiting on a
        # pipe from the parent would be simpler, but on Windows that can hang imports (numpy 24290).
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(int(parent_id))
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(POLL_SECONDS)
        os._exit(1)

    Thread(target=end_with_parent, daemon=True).start()
    path = notebook.replace("{", "{{").replace("}", "}}")  # papermill formats its paths
    options = {"kernel_name": "python3", "progress_bar": False, "store_widget_state": False}
    try:
        papermill.execute_notebook(path, path, json.loads(parameters), **options)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, papermill.PapermillExecutionError):
            cause = f"In [{error.exec_count}]: {error.ename}: {error.evalue}"
        Path(error_file).write_text(cause, encoding="utf-8")
        raise


if __name__ == "__main__":
    _run_papermill(*sys.argv[1:])
