"""The manual is true: its examples run, its links lead somewhere, and its reference is current."""

import inspect
import re
import shutil
import sys
from types import ModuleType

import nbformat
import pandas as pd
import pytest
import torch
from pydantic import ValidationError

from lab.datasets import stock_sample_path
from lab.gans import Training
from tools.api_reference import PAGES, REFERENCE, examples, public_names, reference

MOST_TRAINING_STEPS = 3
NOTEBOOKS = sorted(REFERENCE.parents[1].glob("notebooks/*.ipynb"))


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """An empty folder but for the files that examples name, in which training stops early."""
    (tmp_path / "data").mkdir()
    shutil.copy(stock_sample_path(), tmp_path / "data")
    bars = pd.read_csv(stock_sample_path(), index_col="Ticker")
    bars.loc["IBM"].tail(800).to_csv(tmp_path / "prices.csv", index=False)
    bars.loc["MSFT"].tail(800).to_csv(tmp_path / "synthetic.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    start = Training.__init__

    def start_briefly(self, *given, steps=None, **named):
        start(self, *given, steps=min(steps or MOST_TRAINING_STEPS, MOST_TRAINING_STEPS), **named)

    monkeypatch.setattr(Training, "__init__", start_briefly)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_a_pages_examples_run_in_order(page, readers_folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "example", module := ModuleType("example"))
    for source in examples(page):
        if re.search(r'\.cuda\(\)|device="cuda', source) and not torch.cuda.is_available():
            pytest.skip("the rest of this page needs a CUDA device")
        exec(compile(source, str(page), "exec"), vars(module))


def markdown(page):
    if page.suffix == ".md":
        return page.read_text(encoding="utf-8")
    cells = nbformat.read(page, as_version=4).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


@pytest.mark.parametrize("page", [*PAGES, *NOTEBOOKS], ids=lambda page: page.stem)
def test_a_pages_links_lead_to_a_file_and_a_heading(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", markdown(path), re.MULTILINE)
        if path.suffix == ".ipynb":  # Jupyter keeps a heading's case and its punctuation
            return {text.replace(" ", "-") for text in headings}
        return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}

    prose = re.sub(r"(?s)```.*?```|`.*?`", "", markdown(page))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_reference_is_what_the_code_gives():
    assert REFERENCE.read_text(encoding="utf-8") == reference(), "Run `make api`."


def public_callables():
    for objects in public_names().values():
        for name, value in objects.items():
            if inspect.isclass(value) and issubclass(value, Exception):
                continue
            if callable(value) and not inspect.isabstract(value):
                yield name, value
            for key in vars(value) if inspect.isclass(value) else ():
                if not key.startswith(("_", "model_")) and callable(getattr(value, key, None)):
                    yield f"{name}.{key}", getattr(value, key)


def test_no_public_function_swallows_a_keyword():
    swallowing = []
    for name, function in public_callables():
        required = [
            p
            for p in inspect.signature(function).parameters.values()
            if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        ]
        named = {p.name: None for p in required if p.kind is p.KEYWORD_ONLY}
        try:  # the keyword must be refused before any use is made of the other arguments
            function(*[None] * (len(required) - len(named)), **named, lenght=63)
        except Exception as error:
            faults = error.errors() if isinstance(error, ValidationError) else None
            if "lenght" in str([fault["loc"] for fault in faults] if faults else error):
                continue
        swallowing.append(name)
    assert swallowing == []
