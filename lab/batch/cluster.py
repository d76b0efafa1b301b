"""Runs on a Dask cluster that shares no disk with this machine.

A task carries the notebook and its last checkpoint to one worker, which sends each new checkpoint
back. Tasks are pinned to workers, so that each runs one at a time. When a worker is lost, its
run goes to another from the checkpoint that arrived last.
"""

import itertools
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distributed import Client, Future, Queue, get_worker
from distributed.comm import get_address_host

from lab.batch import execution
from lab.batch.execution import CHECKPOINT_FILE, POLL_SECONDS, Outcome
from lab.batch.plan import NotebookRun
from lab.errors import LabError
from lab.files import write_atomically

MAX_LOSSES = 3  # workers in a row, with no new checkpoint, before the run itself is blamed


@dataclass(frozen=True)
class _Task:
    folder: Path
    slot: int
    future: Future
    checkpoints: Queue

    def receive(self) -> bool:
        """Store the newest checkpoint that has arrived, and say whether there was one."""
        arrived = self.checkpoints.get(batch=True)
        if arrived:
            write_atomically(self.folder / CHECKPOINT_FILE, arrived[-1])
        return bool(arrived)

    def outcome(self) -> Outcome:
        try:
            outcome, files = self.future.result(timeout=600)
        except Exception as error:  # whatever the worker raised, such as a missing package
            return Outcome(f"On the worker: {type(error).__name__}: {error}")
        for name, content in files.items():
            write_atomically(self.folder / name, content)
        return outcome


def run_on_cluster(
    runs: Mapping[Path, NotebookRun], address: str, jobs: int | None, say: Callable[[str], None]
) -> Generator[tuple[Path, Outcome]]:
    """Execute the runs, one on each worker and at most `jobs`, and yield them as they end."""
    waiting, losses = deque(runs), Counter[Path]()
    tasks: dict[str, _Task] = {}
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LabError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        while waiting or tasks:
            workers = client.nthreads()
            for worker, task in list(tasks.items()):
                done = task.future.done()
                if task.receive():
                    losses[task.folder] = 0
                if worker in workers and not done:
                    continue
                del tasks[worker]
                task.checkpoints.close()
                if done and worker in workers:
                    yield task.folder, task.outcome()
                    continue
                task.future.cancel()
                losses[task.folder] += 1
                say(f"lost      {runs[task.folder]} with its worker {worker}")
                if losses[task.folder] < MAX_LOSSES:
                    waiting.appendleft(task.folder)
                else:
                    yield task.folder, Outcome(f"{MAX_LOSSES} workers in a row died running it.")
            for worker in sorted(workers.keys() - tasks.keys()):
                if waiting and len(tasks) < (jobs or len(workers)):
                    folder = waiting.popleft()
                    tasks[worker] = _submit(client, runs[folder], folder, worker, tasks)
                    say(f"started   {runs[folder]} on {worker}")
            if waiting and not workers:
                say("waiting   for a worker to join the cluster")
                client.wait_for_workers(1)
            time.sleep(POLL_SECONDS)


def _submit(
    client: Client, run: NotebookRun, folder: Path, worker: str, busy: dict[str, _Task]
) -> _Task:
    host = get_address_host(worker)
    taken = {task.slot for other, task in busy.items() if get_address_host(other) == host}
    slot = next(slot for slot in itertools.count() if slot not in taken)
    checkpoint, checkpoints = folder / CHECKPOINT_FILE, Queue(client=client)
    saved = checkpoint.read_bytes() if checkpoint.exists() else None
    future = client.submit(_work, run, saved, checkpoints.name, slot, workers=[worker], pure=False)
    return _Task(folder, slot, future, checkpoints)


def _work(
    run: NotebookRun, saved: bytes | None, queue: str, slot: int
) -> tuple[Outcome, dict[str, bytes]]:
    """On a worker: execute `run` in a scratch folder, and return the files that it leaves."""
    worker: Any = get_worker()
    task, checkpoints = worker.state.tasks[worker.get_current_task()], Queue(queue)
    with TemporaryDirectory(dir=worker.local_directory) as scratch:
        folder = Path(scratch)
        checkpoint = folder / CHECKPOINT_FILE
        if saved is not None:
            checkpoint.write_bytes(saved)
        sent = _stamp(checkpoint)

        def wanted() -> bool:
            nonlocal sent
            if (stamp := _stamp(checkpoint)) != sent and stamp:
                checkpoints.put(checkpoint.read_bytes())
                sent = stamp
            return task.state == "executing"  # "cancelled" once the client has gone

        share = execution.share_of_machine(slot, worker.state.nthreads)
        outcome = execution.execute(run, folder, share, wanted, cwd=folder)
        checkpoints.close()
        kept = [folder / name for name in execution.FILES]
        return outcome, {path.name: path.read_bytes() for path in kept if path.exists()}


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None
