"""Progress of long work: a bar on a terminal or in a notebook, and a few plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm

LINES = 5  # a log gets the first step, and then each fifth of the work
LONGEST_SILENCE = 600  # seconds
WIDGET_MIME = "application/vnd.jupyter.widget-view+json"
_NOTICE = "divergence-lab-notice"


class Progress:
    """Call it with the steps done, the steps in all, and any figures to show beside them."""

    def __init__(self, bar: tqdm, quiet: bool) -> None:
        self._bar, self._plain = bar, bar.disable and not quiet
        self._began = self._printed = time.monotonic()
        self._part = -1

    def __call__(self, step: int, steps: int, figures: Mapping[str, float] | None = None) -> None:
        part, now = LINES * step // max(steps, 1), time.monotonic()
        if not self._bar.disable:
            self._bar.total = steps
            self._bar.set_postfix(figures, refresh=False)
            self._bar.update(step - self._bar.n)
        elif self._plain and (part > self._part or now - self._printed > LONGEST_SILENCE):
            shown = "".join(f", {name}={value:.3g}" for name, value in (figures or {}).items())
            spent = tqdm.format_interval(now - self._began)
            print(f"step {step:,} of {steps:,} after {spent}{shown}", file=sys.stderr, flush=True)
            self._part, self._printed = part, now


@contextmanager
def progress_bar(
    steps: int | None = None, *, done: int = 0, quiet: bool = False
) -> Iterator[Progress]:
    """Report on work of which `done` steps were taken before. With `quiet`, nothing is shown."""
    with tqdm(total=steps, initial=done, unit="step", disable=quiet or None) as bar:
        yield Progress(bar, quiet)


def notice(text: str) -> None:
    """Say why the caller waits: on stderr, or in a notebook, which paints that red, as output."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell and hasattr(shell, "kernel"):
        shell.display_pub.publish({"text/plain": text}, {_NOTICE: True})
    else:
        print(text, file=sys.stderr, flush=True)


def is_transient(output: Mapping[str, Any]) -> bool:
    """Whether a cell's output is a notice or a widget, which is neither stored nor compared."""
    return _NOTICE in output.get("metadata", {}) or WIDGET_MIME in output.get("data", {})
