"""Runs as processes of this machine."""

import os
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import SimpleQueue
from threading import Event

from joblib import cpu_count

from lab.batch.execution import Outcome, execute, share_of_machine
from lab.batch.plan import Run


def run_locally(
    runs: Mapping[Path, Run], jobs: int, say: Callable[[str], None]
) -> Generator[tuple[Path, Outcome]]:
    """Execute each run in its folder, `jobs` at a time, and yield them as they end."""
    jobs = min(jobs, len(runs))
    shares: SimpleQueue[dict[str, str]] = SimpleQueue()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    threads = int(asked) if asked.isdecimal() else cpu_count(only_physical_cores=True) // jobs
    for slot in range(jobs):
        shares.put(share_of_machine(slot, threads))
    stopped = Event()

    def work(folder: Path) -> tuple[Path, Outcome]:
        share = shares.get()
        say(f"started   {runs[folder]}")
        try:
            return folder, execute(runs[folder], folder, share, lambda: not stopped.is_set())
        except OSError as error:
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
