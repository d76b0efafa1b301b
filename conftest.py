"""Makes plain `pytest --nbval` strict and repeatable."""

import os
from pathlib import Path

import pytest

from lab.progress import is_transient

# Figures are checked through the numbers printed beside them.
UNCOMPARED_OUTPUTS = (
    "application/vnd.plotly.v1+json",
    "application/vnd.divergence-lab.record+json",
    "stderr",
)
NOTEBOOK_DATA = {"05_air_quality_pcfgan": "air", "06_eeg_pcfgan": "eeg"}


def pytest_configure(config):
    os.environ["PLOTLY_RENDERER"] = "plotly_mimetype"
    # A child process finds this checkout from any folder, whether or not it is installed.
    paths = [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    config.option.nbval_current_env = True
    config.option.nbval_sanitize_with = str(Path(__file__).parent / "tests" / "nbval.cfg")


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += UNCOMPARED_OUTPUTS


def pytest_itemcollected(item):
    """nbval would compare progress bars that a cell has removed, and notices of a first run."""
    if compare := getattr(item, "compare_outputs", None):
        item.compare_outputs = lambda *sides: compare(*map(lasting, sides))


def lasting(outputs):
    return [output for output in outputs if not is_transient(output)]


def pytest_collection_modifyitems(items):
    """Tests download nothing, so a notebook whose data is not in the cache is skipped."""
    for item in items:
        if name := NOTEBOOK_DATA.get(item.path.stem):
            from lab.datasets import is_cached

            if not is_cached(name):
                reason = f"the {name} data is not in the cache: see docs/data.md"
                item.add_marker(pytest.mark.skip(reason=reason))
