import threading

import pytest

from lab.dashboard.worker import Worker
from lab.errors import InputError


class Job:
    """Each step waits at `gate`, so that a test can act while it is under way."""

    def __init__(self, steps=5):
        self.log, self.left = [], steps
        self.entered, self.gate = threading.Event(), threading.Event()

    def advance(self):
        self.entered.set()
        self.gate.wait()
        self.log.append("step")
        self.left -= 1
        return self.left > 0

    def configure(self, settings):
        if settings == "bad":
            raise InputError("Bad settings.")
        self.log.append(settings)

    def settle(self):
        self.log.append("settle")


@pytest.fixture
def mid_step():
    worker = Worker(Job())
    worker.start()
    worker.job.entered.wait()
    yield worker
    worker.job.gate.set()


def finish(worker):
    worker.job.gate.set()
    worker.join()
    assert not (worker.busy or worker.running)
    return worker.job.log


def test_a_job_runs_to_its_end_and_settles(mid_step):
    assert finish(mid_step) == ["step"] * 5 + ["settle"]


def test_pause_does_not_wait_for_the_step_and_start_resumes(mid_step):
    mid_step.pause()
    assert mid_step.busy and not mid_step.running
    assert finish(mid_step) == ["step", "settle"]
    mid_step.start()
    assert finish(mid_step).count("step") == 5


def test_only_the_latest_command_of_a_kind_runs(mid_step):
    mid_step.pause()
    for kind, entry in [("show", 1), ("field", 2), ("show", 3)]:
        mid_step.submit(kind, lambda entry=entry: mid_step.job.log.append(entry))
    assert finish(mid_step) == ["step", 2, 3, "settle"]


def test_nothing_runs_under_refused_settings_and_commands_wait(mid_step):
    mid_step.configure("bad")
    mid_step.submit("show", lambda: mid_step.job.log.append("shown"))
    finish(mid_step)
    mid_step.start()
    assert (finish(mid_step), mid_step.refusal) == (["step", "settle"], "Bad settings.")
    mid_step.configure("good")
    assert (finish(mid_step)[2:], mid_step.refusal) == (["good", "shown", "settle"], "")


def test_abandoning_drops_all_that_waits(mid_step):
    mid_step.submit("show", lambda: mid_step.job.log.append("shown"))
    mid_step.abandon()
    assert finish(mid_step) == ["step"]


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (InputError("Too few rows."), "Too few rows."),
        (MemoryError("no room"), "The computation failed. MemoryError: no room"),
    ],
)
def test_a_failure_pauses_with_a_message_and_the_worker_lives_on(mid_step, error, message):
    def fail():
        raise error

    mid_step.submit("configure", fail)
    assert finish(mid_step) == ["step", "settle"]
    assert mid_step.error == message
    mid_step.start()
    assert (finish(mid_step).count("step"), mid_step.error) == (5, "")
