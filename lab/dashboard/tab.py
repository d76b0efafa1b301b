"""What both tabs have: a worker, Start, Pause and Reset, a status line and a place for errors."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import panel as pn

from lab.dashboard.uploads import Contents, Upload
from lab.dashboard.widgets import LOOK, NumberBox, Text, button
from lab.dashboard.worker import Worker, plain_message
from lab.errors import InputError

Activity = Literal["running", "pausing", "working", "idle"]

_SECONDS_BETWEEN_READINGS = 0.25  # numbers that change faster cannot be read


class Tab(ABC):
    """Its job's `frame` is replaced, never changed, so the page can read it without a lock."""

    def __init__(self, job: Any, device: pn.widgets.Select, period: float = 0.0) -> None:
        self.job, self.device, self.worker = job, device, Worker(job, period)
        self.start = button("Start", self._start, "primary")
        self.pause = button("Pause", self.worker.pause)
        self.reset = button("Reset", self._reset)
        self.status, self.alert = Text(role="status", **LOOK), Text(role="alert", **LOOK)
        self.notes = Text(role="note", **LOOK)
        self._opened, self._refusal, self._reading = False, "", 0
        self._typo = ""
        self._drawn = self._mode = None
        self._described: Any = None
        self._described_at = 0.0
        self._activity: Activity = "idle"

    def refresh(self) -> bool:
        """Bring the page up to date, and return whether anything changed."""
        if not self._opened:
            self._opened = True
            self.configure()
        self._activity = activity = self._current_activity()
        running, frame, now = activity == "running", self.job.frame, time.monotonic()
        mode: Any = (activity, self.worker.error, self._refusal, self._typo, self._reading)
        due = not running or now - self._described_at > _SECONDS_BETWEEN_READINGS
        describe = mode != self._mode or (due and frame is not self._described)
        draw = frame is not self._drawn
        if draw:
            self._drawn = frame
            self.draw(frame)
        if describe:
            self._mode, self._described, self._described_at = mode, frame, now
            self.start.disabled, self.pause.disabled = running, not running
            errors = (self._typo, self._refusal, self.worker.error, *self.faults(frame))
            self.alert.text = "\n".join(filter(None, errors))
            self.describe(frame, activity)
            if self._reading:
                self.status.text, self.start.disabled = "Reading the upload…", True
            elif self._typo:
                self.status.text, self.start.disabled = "Correct the number to go on.", True
        return draw or describe

    def configure(self, *events: object) -> None:
        """Hand the job the settings that the controls now show."""
        self._refusal, self._typo, self._mode = "", "", None
        try:
            settings = self.settings()
        except InputError as error:
            self._typo = str(error)
            self.worker.pause()
        else:
            self.worker.submit("configure", lambda: self.job.configure(settings))

    def chosen(self) -> dict[str, Any]:
        """The values of `controls`, without the boxes that are empty."""
        values = {
            name: control.number if isinstance(control, NumberBox) else control.value
            for name, control in self.controls().items()
        }
        return {name: value for name, value in values.items() if value is not None}

    async def read(self, upload: Upload, reader: Callable[[Path], Contents]) -> Contents | None:
        """The upload's contents. If it is refused, the page says why and all else stays."""
        self._reading += 1
        try:
            return await asyncio.to_thread(upload.read, reader)
        except Exception as error:
            self._refusal = plain_message(error)
            return None
        finally:
            self._reading -= 1

    def faults(self, frame: Any) -> list[str]:
        """What has gone wrong without stopping the job."""
        return []

    @abstractmethod
    def controls(self) -> dict[str, Any]:
        """The widgets that each hold one field of the settings, by its name."""

    @abstractmethod
    def settings(self) -> Any: ...

    @abstractmethod
    def draw(self, frame: Any) -> None:
        """Update what moves at every frame. `frame` is None while there is nothing to show."""

    @abstractmethod
    def describe(self, frame: Any, activity: Activity) -> None:
        """Update the words and the controls."""

    def _current_activity(self) -> Activity:
        if self.worker.running:
            return "running"
        if not self.worker.busy:
            return "idle"
        return "pausing" if self._activity in ("running", "pausing") else "working"

    def _start(self) -> None:
        if not (self._reading or self._typo):  # or it would run on settings that are not on show
            self._refusal, self._activity = "", "running"
            self.worker.start()

    def _reset(self) -> None:
        self._refusal = ""
        self.worker.pause()
        self.worker.submit("reset", self.job.reset)
