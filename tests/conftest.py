import json
import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from hypothesis import settings


def pytest_configure():
    settings.register_profile("lab", derandomize=True, deadline=None, max_examples=20)
    settings.load_profile("lab")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if item.get_closest_marker("browser") and not (
        shutil.which("chromium") and find_spec("playwright")
    ):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs `chromium` on the path, and playwright")


@pytest.fixture(scope="session")
def reference():
    """Small cases with independently computed answers."""
    return json.loads((Path(__file__).parent / "reference.json").read_text())
