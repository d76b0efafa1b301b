"""A thread that drives one job, so that the page never waits for a computation."""

import atexit
import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from lab.errors import LabError

Task = Callable[[], object]

_busy: set["Worker"] = set()


class Job:
    """Work whose `frame` is replaced, never changed, so the page can read it without a lock."""

    frame: Any = None

    def configure(self, settings: Any) -> None:
        """Publish a frame under `settings`, or raise an error and lose nothing."""

    def advance(self) -> bool:
        """Take one step, and return whether there are more."""
        return False

    def settle(self) -> None:
        """Fill in what was too slow to work out at every step."""

    def discard(self) -> None:
        """Forget all progress."""


class Worker:
    """Runs a job's tasks one at a time, with at least `period` seconds from step to step.

    The job works only under the latest settings. If it refuses them, nothing runs and `refusal`
    says why until other settings come. Any other failure pauses the job and is kept in `error`.
    Only `join` ever blocks, and there is a thread only while there is work.
    """

    def __init__(self, job: Job, period: float = 0.0) -> None:
        self.job, self.period = job, period
        self.running, self.preparing, self.refusal, self.error = False, False, "", ""
        self._settings: object = None
        self._commands: dict[str, Task] = {}
        self._once = self._discarding = self._unsettled = False
        self._due = 0.0
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    @property
    def busy(self) -> bool:
        return self._thread is not None

    def configure(self, settings: object) -> None:
        with self._changed:
            self._settings, self.preparing, self.refusal, self.error = settings, True, "", ""
            self._wake()

    def refuse(self, error: Exception) -> None:
        """Stop until there are other settings."""
        with self._changed:
            self._settings, self.refusal = None, plain_message(error)
            self.running = self.preparing = False

    def start(self, once: bool = False) -> None:
        with self._changed:
            if not self.refusal:
                self.running, self._once, self.error = True, once, ""
                self._wake()

    def pause(self) -> None:
        with self._changed:
            self.running = False
            self._changed.notify()

    def discard(self) -> None:
        """Stop, and have the job forget its progress before it takes the next settings."""
        with self._changed:
            self.running, self._discarding = False, True
            self._wake()

    def submit(self, kind: str, command: Task) -> None:
        """Run `command` before the next step. It replaces a waiting command of the same `kind`."""
        with self._changed:
            self._commands.pop(kind, None)
            self._commands[kind] = command
            self._wake()

    def abandon(self) -> None:
        """Do nothing more after the current task, until asked again."""
        with self._changed:
            self._commands.clear()
            self._unsettled = self.preparing = False
            self.pause()

    def join(self) -> None:
        """Wait until there is nothing left to do."""
        if thread := self._thread:
            thread.join()

    def _wake(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._work, name="lab-dashboard", daemon=True)
            _busy.add(self)
            self._thread.start()
        self._changed.notify()

    def _work(self) -> None:
        while task := self._next_task():
            try:
                task()
            except Exception as error:  # such as a GPU out of memory: the page must outlive it
                self.running, self.error = False, plain_message(error)

    def _next_task(self) -> Task | None:
        with self._changed:
            self._changed.wait_for(
                lambda: self._commands or self.preparing or not self.running,
                self._due - time.monotonic(),
            )
            if self._discarding:
                self._discarding = False
                return self.job.discard
            if self.preparing:
                self._unsettled = True
                return partial(self._apply, self._settings)
            if self._commands and not self.refusal:
                self._unsettled = True
                return self._commands.pop(next(iter(self._commands)))
            if self.running:
                self._unsettled, self._due = True, time.monotonic() + self.period
                self.running = not self._once
                return self._advance
            if self._unsettled:
                self._unsettled = False
                return self.job.settle
            self._thread = None
            _busy.discard(self)
            return None

    def _apply(self, settings: object) -> None:
        failure = None
        try:
            self.job.configure(settings)
        except Exception as error:
            failure = error
        with self._changed:
            if settings is self._settings:  # or newer ones are waiting
                self.preparing = False
                if failure:
                    self.refuse(failure)

    def _advance(self) -> None:
        if not self.job.advance():
            self.pause()


def plain_message(error: Exception) -> str:
    """What the page says of `error`. One that was not foreseen is also logged in full."""
    if isinstance(error, LabError):
        return str(error)
    logging.getLogger(__name__).error("A dashboard job failed.", exc_info=error)
    return f"The computation failed. {type(error).__name__}: {error}"


@atexit.register
def _end_all() -> None:
    """Python aborts if it shuts down while a daemon thread is inside torch."""
    workers = list(_busy)
    for worker in workers:
        worker.abandon()
    for worker in workers:
        worker.join()
