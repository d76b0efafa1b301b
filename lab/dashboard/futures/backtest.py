"""The backtest of the Futures tab: its job, and its buttons, bar and verdict."""

from collections.abc import Callable, Iterator

import numpy as np

from lab.dashboard.futures.components import ProgressBar
from lab.dashboard.futures.forecast import Fan
from lab.dashboard.transfers import Download
from lab.dashboard.widgets import Text, button, counted
from lab.dashboard.worker import Job, Worker
from lab.scores.backtest import Backtest, Stage, backtest_stages, first_unseen
from lab.scores.backtest.verdict import FEWEST_PERIODS


class Backtester(Job):
    """A backtest of a fan's table, as far ahead as the fan looks.

    It tests the fan's own model if that has left enough rows unseen. Otherwise it fits one like it.
    """

    frame: Stage | Backtest | None = None

    def __init__(self, fan: Fan) -> None:
        model, table, horizon = fan.model, fan.table, fan.question.length
        self._source, self._header, space = fan.question.source, model.header, model.header.space
        self.about = f"{fan.question.source}, {counted(horizon, 'step')} ahead, by "
        this = f"this model at step {model.header.step:,}"
        asked, unseen = (table, horizon, fan.question.seed), first_unseen(model, table)
        self._stages: Iterator[Stage | Backtest]
        unseen_times = 0 if unseen is None else np.sum(np.unique(table.times) >= unseen)
        if unseen_times >= FEWEST_PERIODS * horizon:
            self.about += f"{this}, on rows that it has not seen"
            self._stages = backtest_stages(*asked, model=model)
        else:
            self.about += f"a model like {this}, fitted afresh on the earlier rows"
            self._stages = backtest_stages(
                *asked,
                like=model,
                device=model.device,
                columns=[*space.channels, *table.labels],
                holidays=space.calendar.holidays,
            )

    def advance(self) -> bool:
        self.frame = next(self._stages)
        return isinstance(self.frame, Stage)

    def is_about(self, fan: Fan) -> bool:
        """Whether the fan has the same table and the same run of training, at whatever step."""
        is_same_run = not self._header.differences(fan.model.header)
        return is_same_run and fan.question.source == self._source


class BacktestPanel:
    """Each run has a worker of its own, so futures are drawn meanwhile and Stop never waits."""

    def __init__(self, reword: Callable[[str], str]) -> None:
        self.run_button = button("Run the backtest", self.run, "primary")
        self.stop_button = button("Stop", self.stop)
        self.page = Download("Open the backtest", "backtest.html", reword)
        self.bar = ProgressBar()
        self.verdict, self.status = Text("heading"), Text("status")
        self.worker: Worker | None = None
        self._job: Backtester | None = None
        self._fan: Fan | None = None
        self._reword, self._shown = reword, object()

    def run(self) -> None:
        if self._fan:
            self.stop()
            self._job = Backtester(self._fan)
            self.worker = Worker(self._job)
            self.worker.start()

    def stop(self) -> None:
        if self.worker:
            self.worker.abandon()

    def follow(self, fan: Fan | None) -> None:
        """The next run is of `fan`. One of another model or table is dropped."""
        self._fan = fan if fan and fan.model.continues else None
        if fan and self._job and not self._job.is_about(fan):
            self.stop()
            self.worker = self._job = None

    def refresh(self) -> bool:
        """Bring the panel up to date, and return whether anything changed."""
        worker, job = self.worker, self._job
        running, error = (worker.running, worker.error) if worker else (False, "")
        frame = job.frame if job else None
        if (state := (worker, frame, running, error, self._fan is None)) == self._shown:
            return False
        self._shown, result = state, frame if isinstance(frame, Backtest) else None
        self.run_button.disabled, self.stop_button.disabled = running or not self._fan, not running
        self.page.offer(result.to_html if result else None)
        share = frame.done / frame.total if isinstance(frame, Stage) else 0
        self.bar.share = share if running else None
        self.verdict.text, self.status.text = result.headline if result else "", ""
        if job:
            news = self._reword(error) or _news(frame, running)
            self.status.text = f"{news}\nThe backtest is of {job.about}."
        return True


def _news(frame: Stage | Backtest | None, running: bool) -> str:
    if isinstance(frame, Backtest):
        return " ".join([*frame.findings, frame.summary, *frame.notes])
    if not running:
        return "Stopped."
    if frame is None:
        return "Preparing…"
    if frame.work == "fit":
        return f"Fitting: step {frame.done:,} of at most {frame.total:,}."
    return f"Forecasting: {frame.done:,} of {frame.total:,} done."
