"""Each public docstring describes every argument and the result, and its examples are true."""

import doctest
import inspect

import numpy as np
import pandas as pd
import pytest
import torch

import lab
from tools.api_reference import arguments, items, members, public_names, sections

# Users get these from a function, whose example shows them.
RESULTS = {"Backtest", "CharacteristicCurves", "FlowResult", "Report", "Selection"}
NAMES = {name: value for objects in public_names().values() for name, value in objects.items()}
PUBLIC = NAMES | {
    f"{name}.{key}": member for name, value in NAMES.items() for key, member in members(value)
}


def test_every_argument_is_described_and_no_other():
    wrong = {}
    for name, value in PUBLIC.items():
        parts, taken = sections(value), {argument.name for argument in arguments(value)}
        listed = items(parts.get("Parameters") or parts.get("Attributes", ""))
        described = {key.lstrip("*") for keys, _, text in listed if text for key in keys}
        if described != taken:
            wrong[name] = described ^ taken
    assert wrong == {}


def test_every_function_says_what_it_returns():
    def is_silent(function):
        parts = sections(function)
        says = parts.keys() & {"Returns", "Yields"} or parts[""].startswith("Return ")
        return not says and inspect.signature(function).return_annotation is not None

    # The summary of a method that takes no arguments is a description of its result.
    functions = {
        name: value
        for name, value in PUBLIC.items()
        if callable(value) and not inspect.isclass(value) and (name in NAMES or arguments(value))
    }
    assert [name for name, function in functions.items() if is_silent(function)] == []


def test_everything_that_users_call_has_an_example():
    def is_called(name, value):
        is_error = inspect.isclass(value) and issubclass(value, Exception)
        return callable(value) and not is_error and name not in RESULTS

    called = {name: sections(value) for name, value in NAMES.items() if is_called(name, value)}
    assert [name for name, parts in called.items() if ">>>" not in parts.get("Examples", "")] == []


@pytest.mark.parametrize(
    "name", [n for n, value in PUBLIC.items() if ">>>" in (value.__doc__ or "")]
)
def test_an_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assumed = {"__name__": "__main__", "lab": lab, "np": np, "pd": pd, "torch": torch}
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, assumed, name, None, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    failures = []
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        runner.run(example, out=failures.append)
    assert not failures, "".join(failures)
