"""What every tab has: controls, a worker, a status line, and a place for notes and errors."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal

from lab.dashboard.transfers import READING_LABELS, Download, Picker
from lab.dashboard.widgets import Text, button, column
from lab.dashboard.worker import Job, Worker
from lab.errors import InputError

Activity = Literal["preparing", "running", "pausing", "working", "refused", "idle"]

_SECONDS_BETWEEN_READINGS = 0.4  # numbers that change faster cannot be read
# A library message names a setting as `keyword`, as a --flag, or as both: see `option`.
_SETTING = re.compile(
    r"`(?P<keyword>\w+)`|(?<![\w-])--(?P<flag>[a-z][a-z-]+)(?: or --[a-z-]+)?"
    r"(?:(?P<value> '.*?')? \(\w+=.*? in Python\))?"
)


class Tab(ABC):
    """Turns `controls`, which are named as the settings' fields, into a page that matches them.

    `results` holds the charts. It is empty while the settings are refused, and faint while new
    ones are being prepared, so that old results never pass for those of the settings on show.
    """

    def __init__(self, job: Job, controls: Mapping[str, Any], period: float = 0.0) -> None:
        self.job: Any = job
        self.worker, self.controls = Worker(job, period), controls
        for control in controls.values():
            control.listeners.append(self.configure)
        self.status, self.alert = Text("status"), Text("alert")
        self.notes, self.results = Text("note"), column(transition="opacity .2s .3s")
        self._opened, self._activity = False, "idle"
        self._drawn = self._described = self._mode = None
        self._described_at = 0.0

    @property
    def unsaved(self) -> bool:
        """Whether closing the page would lose long work."""
        return False

    def abandon(self) -> None:
        """End all work, since the page has closed."""
        self.worker.abandon()

    def configure(self) -> None:
        """Hand the worker the settings that the controls now show."""
        if self._opened:
            self._mode = None
            try:
                values = {name: control.value for name, control in self.controls.items()}
                given = {name: value for name, value in values.items() if value is not None}
                self.worker.configure(self.settings(**given))
            except InputError as error:
                self.worker.refuse(error)

    def refresh(self) -> bool:
        """Bring the page up to date, and return whether anything changed."""
        if not self._opened:
            self._opened = True
            self.configure()
        activity = self._activity = self._current_activity()
        frame, now = self.job.frame, time.monotonic()
        if activity == "refused" and not self.outlasts_refusal(frame):
            frame = None
        mode: Any = (activity, self.worker.refusal, self.worker.error)
        due = activity != "running" or now - self._described_at > _SECONDS_BETWEEN_READINGS
        describe = mode != self._mode or (due and frame is not self._described)
        if draw := frame is not self._drawn:
            self._drawn = frame
            self.draw(frame)
        if describe:
            self._mode, self._described, self._described_at = mode, frame, now
            self._complain(frame, activity)
            self.describe(frame, activity)
        return draw or describe

    def reword(self, message: str) -> str:
        """`message`, with each setting under the name of its control."""
        labels = READING_LABELS | {name: control.label for name, control in self.controls.items()}

        def label(match: re.Match[str]) -> str:
            name = match["keyword"] or match["flag"].replace("-", "_")
            value = f" ={match['value']}" if match["value"] else ""
            return f"“{labels[name]}”{value}" if name in labels else match[0]

        return _SETTING.sub(label, message)

    def download(self, label: str, filename: str) -> Download:
        return Download(label, filename, self.reword)

    def outlasts_refusal(self, frame: Any) -> bool:
        """Whether `frame` stays on show although the settings are refused."""
        return False

    def faults(self, frame: Any) -> list[str]:
        """What has gone wrong without stopping the job."""
        return []

    @abstractmethod
    def settings(self, **values: Any) -> Any:
        """The job's settings, from the values of the controls that are not empty."""

    @abstractmethod
    def draw(self, frame: Any) -> None:
        """Update what moves at every frame. `frame` is None while there is nothing to show."""

    @abstractmethod
    def describe(self, frame: Any, activity: Activity) -> None:
        """Update the words and the controls."""

    def _complain(self, frame: Any, activity: Activity) -> None:
        errors = filter(None, (self.worker.refusal, self.worker.error, *self.faults(frame)))
        self.alert.text = text = self.reword("\n".join(errors))
        self.results.styles = self.results.styles | {
            "opacity": "0.35" if activity == "preparing" else "1"
        }
        needed = any(f"“{label}”" in text for label in READING_LABELS.values())
        for control in self.controls.values():
            if isinstance(control, Picker):
                control.form.needed = needed

    def _current_activity(self) -> Activity:
        if self.worker.preparing:
            return "preparing"
        if self.worker.refusal:
            return "refused"
        if self.worker.running:
            return "running"
        if not self.worker.busy:
            return "idle"
        return "pausing" if self._activity in ("running", "pausing") else "working"


class SteppedTab(Tab):
    """A tab whose job takes steps, with Start, Pause and Reset."""

    def __init__(self, job: Job, controls: Mapping[str, Any], period: float = 0.0) -> None:
        super().__init__(job, controls, period)
        self.start_button = button("Start", self.start, "primary")
        self.pause_button = button("Pause", self.worker.pause)
        self.reset_button = button("Reset", self.reset)

    def start(self, once: bool = False) -> None:
        if self.worker.refusal:
            self.configure()  # the cause, such as a full GPU, may have passed
        self.worker.start(once)

    def reset(self) -> None:
        self.worker.discard()
        self.configure()

    def describe(self, frame: Any, activity: Activity) -> None:
        # Start is never off for a refusal, or the click that leaves a mended box would be lost.
        self.start_button.disabled = activity == "running"
        self.pause_button.disabled = activity not in ("running", "preparing")
