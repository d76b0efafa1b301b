"""The dashboard with its defaults: the frames that the browser paints, and how soon Pause answers.

python -m tests.benchmarks.dashboard [TARGET ...]
python -m tests.benchmarks.dashboard 10000      one race of so many points, onto the rings

Processor time is given too, since it holds on a busy machine and rates do not.
"""

import re
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from lab.clouds import PATH_SHAPES
from tests.dashboard.harness import Visitor, chromium, served

PAUSES = 3
BETWEEN_PAUSES = 700  # milliseconds
STAGE = 35  # steps at one bandwidth

# The time of each animation frame in which any particles are painted.
WATCH = """() => {
  window.painted = new Set()
  const clear = CanvasRenderingContext2D.prototype.clearRect
  CanvasRenderingContext2D.prototype.clearRect = function (...box) {
    if (this.canvas.ariaLabel?.startsWith("The particles"))
      painted.add(document.timeline.currentTime / 1000)
    clear.apply(this, box)
  }
}"""

# The time and the step of each change of the status line.
COUNT = """status => {
  window.counted = []
  new MutationObserver(() => {
    const step = status.textContent.match(/step (\\d+)/)
    if (step) counted.push([performance.now() / 1000, +step[1]])
  }).observe(status, {childList: true})
}"""

# From the click until the page says that the work has stopped.
PAUSE = """(button, status) => new Promise(resolve => {
  const began = performance.now()
  new MutationObserver(() => {
    if (status.textContent.startsWith("Paused")) resolve((performance.now() - began) / 1000)
  }).observe(status, {childList: true})
  button.click()
})"""


def processor_seconds():
    """Of the browser, and of the server."""
    processes = psutil.Process().children(recursive=True)
    spent = [(process.name(), sum(process.cpu_times()[:2])) for process in processes]
    return np.array([sum(t for name, t in spent if key in name) for key in ("chrom", "python")])


def frame_rate(visitor):
    """Over a whole race, whose steps cost more as the bandwidth narrows."""
    visitor.press("Reset")
    visitor.sees("Ready.")
    status, before = visitor.page.get_by_role("status").element_handle(), processor_seconds()
    status.evaluate(COUNT)
    visitor.press("Start")
    visitor.sees("Running")
    visitor.page.evaluate("painted.clear()")
    visitor.page.wait_for_function(
        "s => s.textContent.startsWith('Ended')", arg=status, polling=250
    )
    browser, server = 1000 * (processor_seconds() - before)
    times = np.array(visitor.page.evaluate("[...painted]"))
    steps = int(re.search(r"\d+", status.text_content())[0])
    slowest = np.bincount((times - times[0]).astype(int))[:-1].min()
    clock, done = np.array(visitor.page.evaluate("counted")).T
    stages = np.diff(np.interp(range(0, steps + 1, STAGE), done, clock))
    return (
        f"{(len(times) - 1) / np.ptp(times):.0f} frames/s, {slowest} in the slowest second; "
        f"{steps / np.ptp(times):.1f} steps/s, {STAGE / stages.max():.1f} in the slowest stage; "
        f"{browser / len(times):.0f} ms a frame in the browser, "
        f"{server / steps:.0f} ms a step in the server"
    )


def pause_latency(visitor, going, resume):
    status, waits = visitor.page.get_by_role("status").element_handle(), []
    for label in ["Start"] + [resume] * (PAUSES - 1):
        visitor.press(label)
        visitor.sees(going)
        visitor.page.wait_for_timeout(BETWEEN_PAUSES)
        waits.append(visitor.button("Pause").evaluate(PAUSE, status))
    return f"median {median(waits):.2f} s; slowest {max(waits):.2f} s"


def measurements(visitor, targets):
    visitor.page.evaluate(WATCH)
    if targets[0].isdigit():
        visitor.enter("Particles", count := int(targets[0]))
        visitor.waits_for_points("kkl", "particles", f"xy.length == {2 * count}")
        yield f"{count:,} points onto the rings", frame_rate(visitor)
        return
    yield "pausing the race", pause_latency(visitor, "Running", "Start")
    for target in targets:
        visitor.control("Move").select_option("Paths" if target in PATH_SHAPES else "Points")
        visitor.control("Target").select_option(target)
        yield f"the race onto {target}", frame_rate(visitor)
        if target == "rings":
            visitor.press("Velocity field")
            yield "the same with the velocity field", frame_rate(visitor)
            visitor.press("Velocity field")
    visitor.open_training()
    visitor.control("Model").select_option("RGAN")
    yield "pausing training", pause_latency(visitor, "steps/s", "Resume")


def main():
    print("| in headless Chromium | measured |")
    print("| --- | --- |")
    with TemporaryDirectory() as folder, served(Path(folder) / "log") as server, chromium() as web:
        for name, result in measurements(
            Visitor(web, server.url), sys.argv[1:] or ["rings", "waves"]
        ):
            print(f"| {name} | {result} |", flush=True)


if __name__ == "__main__":
    main()
