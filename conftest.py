"""Makes plain `pytest --nbval` strict and repeatable."""

import os
from pathlib import Path

# Figures are checked through the numbers printed beside them.
UNCOMPARED_OUTPUTS = (
    "application/vnd.plotly.v1+json",
    "application/vnd.divergence-lab.record+json",
    "stderr",
)


def pytest_configure(config):
    os.environ["PLOTLY_RENDERER"] = "plotly_mimetype"
    config.option.nbval_current_env = True
    config.option.nbval_sanitize_with = str(Path(__file__).parent / "tests" / "nbval.cfg")


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += UNCOMPARED_OUTPUTS
