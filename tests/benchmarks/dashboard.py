"""The dashboard with its defaults: frames that reach the browser, and how soon Pause answers.

python tests/benchmarks/dashboard.py
"""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from tests.dashboard.harness import Visitor, chromium, model, served

PAUSES = 3
BETWEEN_PAUSES = 700  # milliseconds

# The time of each animation frame in which the browser has new particles to paint.
WATCH = f"""() => {{
  const source = {model("kkl particles")}
  let last = source.data
  window.painted = []
  const look = () => {{
    if (source.data !== last) painted.push(performance.now() / 1000)
    last = source.data
    requestAnimationFrame(look)
  }}
  look()
}}"""

# From the click until the page says that the work has stopped.
PAUSE = """(button, status) => new Promise(resolve => {
  const began = performance.now()
  new MutationObserver(() => {
    if (status.textContent.startsWith("Paused")) resolve((performance.now() - began) / 1000)
  }).observe(status, {childList: true})
  button.click()
})"""


def frame_rate(visitor):
    """Over a whole race, whose steps cost more as the bandwidth narrows."""
    visitor.page.evaluate("painted.length = 0")
    visitor.press("Start")
    status = visitor.page.get_by_role("status").element_handle()
    visitor.page.wait_for_function(
        "s => s.textContent.startsWith('Ended')", arg=status, polling=250
    )
    times = np.array(visitor.page.evaluate("painted"))
    slowest = np.bincount((times - times[0]).astype(int))[:-1].min()
    return f"{(len(times) - 1) / np.ptp(times):.1f} frames/s; {slowest} in the slowest second"


def pause_latency(visitor, going, resume):
    status, waits = visitor.page.get_by_role("status").element_handle(), []
    for label in ["Start"] + [resume] * (PAUSES - 1):
        visitor.press(label)
        visitor.sees(going)
        visitor.page.wait_for_timeout(BETWEEN_PAUSES)
        waits.append(visitor.button("Pause").evaluate(PAUSE, status))
    visitor.press("Reset")
    visitor.sees("Ready.")
    return f"median {median(waits):.2f} s; slowest {max(waits):.2f} s"


def measurements(visitor):
    visitor.page.evaluate(WATCH)
    yield "pausing the race", pause_latency(visitor, "Running", "Start")
    yield "the race onto the rings", frame_rate(visitor)
    visitor.press("Velocity field")
    visitor.press("Reset")
    visitor.sees("Ready.")
    yield "the same with the velocity field", frame_rate(visitor)
    visitor.open_training()
    yield "pausing training", pause_latency(visitor, "steps/s", "Resume")


def main():
    print("| in headless Chromium | measured |")
    print("| --- | --- |")
    with TemporaryDirectory() as folder, served(Path(folder) / "log") as server, chromium() as web:
        for name, result in measurements(Visitor(web, server.url)):
            print(f"| {name} | {result} |", flush=True)


if __name__ == "__main__":
    main()
