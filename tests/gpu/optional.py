from importlib import import_module

import pytest


def training_module(name):
    """Import a part of the trainer, or skip on a bare GPU machine that lacks what it needs."""
    for package in ("pydantic", "pyarrow", "tqdm", "chardetng_py", "webencodings"):
        pytest.importorskip(package)
    return import_module(name)
