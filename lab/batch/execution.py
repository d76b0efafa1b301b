"""Executing one run in one folder, on this machine: the step that every scheduler shares."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lab.batch.plan import CHECKPOINT, Run

NOTEBOOK_FILE, CHECKPOINT_FILE = "notebook.ipynb", "checkpoint.safetensors"
LOG_FILE, ERROR_FILE = "log.txt", "error.txt"
FILES = (NOTEBOOK_FILE, CHECKPOINT_FILE, LOG_FILE)
POLL_SECONDS = 0.25

_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass(frozen=True)
class Outcome:
    """How a run ended. `resumed` says that it began from a checkpoint."""

    error: str | None = None
    resumed: bool = False


def execute(
    run: Run,
    folder: Path,
    share: dict[str, str],
    wanted: Callable[[], bool],
    cwd: Path | None = None,
) -> Outcome:
    """Execute `run` into `folder`, while `wanted()` holds, with `share` in its environment."""
    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    notebook, checkpoint, error = (folder / n for n in (NOTEBOOK_FILE, CHECKPOINT_FILE, ERROR_FILE))
    notebook.write_text(run.notebook.text, encoding="utf-8")
    error.unlink(missing_ok=True)
    parameters, resumed = dict(run.parameters), checkpoint.exists()
    if CHECKPOINT in run.notebook.defaults:
        parameters[CHECKPOINT] = str(checkpoint)

    command = [
        sys.executable,
        "-m",
        f"{__package__}.child",
        notebook,
        json.dumps(parameters),
        error,
    ]
    # The kernel named python3 must be this environment's, and not one that the user registered.
    environment = os.environ | share | {"JUPYTER_PREFER_ENV_PATH": "1"}
    with (
        (folder / LOG_FILE).open("wb") as log,
        subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=cwd,
            env=environment,
            start_new_session=True,  # Ctrl-C reaches only us; leaving this block ends the child
        ) as child,
    ):
        while child.poll() is None and wanted():
            time.sleep(POLL_SECONDS)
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
