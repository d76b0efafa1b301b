"""From notebooks' names and a grid of parameters to a list of runs."""

import ast
import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat

from lab.errors import InputError
from lab.files import bundled

CHECKPOINT = "checkpoint"
_OUTPUTS = (CHECKPOINT, "out")
_LONGEST_LABEL = 100
_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Notebook:
    """A notebook's text, the defaults in its parameters cell, and the source of its code cells."""

    name: str
    text: str
    defaults: dict[str, Any]
    code: str

    @classmethod
    def read(cls, path: Path) -> "Notebook":
        try:
            text = path.read_text(encoding="utf-8")
            code = [c for c in nbformat.reads(text, as_version=4).cells if c.cell_type == "code"]
            declared = [c.source for c in code if "parameters" in c.metadata.get("tags", [])]
            defaults = _assignments("\n".join(declared))
        except (ValueError, SyntaxError, AttributeError, nbformat.ValidationError) as error:
            raise InputError(
                f"{path} is not a notebook whose parameters cell assigns plain values: {error}"
            ) from error
        return cls(path.stem, text, defaults, "\n".join(cell.source for cell in code))


def lab_version() -> str:
    """A digest of the lab's source, as it is on this machine's disk now, whatever its line ends."""
    files = filter(Path.is_file, _PACKAGE.rglob("*.py"))
    return _digest(sorted(file.read_text(encoding="utf-8") for file in files))


@dataclass(frozen=True)
class NotebookRun:
    """One execution. `parameters` holds only what differs from the notebook's defaults."""

    notebook: Notebook
    parameters: dict[str, Any]
    lab_version: str

    @property
    def version(self) -> str:
        """A digest of all the code that it runs: the notebook's and the lab's."""
        return _digest([self.notebook.code, self.lab_version])

    @property
    def label(self) -> str:
        """The parameters as a file name that no other parameters share."""
        spelt = ",".join(f"{name}={value}" for name, value in sorted(self.parameters.items()))
        safe = re.sub(r"[^a-z0-9_=,.-]+", "_", spelt.lower())[:_LONGEST_LABEL]
        if safe != spelt or safe.count("=") != len(self.parameters):
            return f"{safe}-{_digest(sorted(self.parameters.items()))}"
        return safe or "defaults"

    @property
    def inputs(self) -> list[str]:
        """The parameters' values that may name data: `data`, and whatever looks like a path."""
        return [
            text
            for name, value in (self.notebook.defaults | self.parameters).items()
            for text in (value if isinstance(value, list) else [value])
            if isinstance(text, str) and name not in _OUTPUTS
            if name == "data" or re.search(r"[./\\]\w|\w/", text)
        ]

    def __str__(self) -> str:
        return f"{self.notebook.name} [{self.label}]"


def plan_runs(names: Sequence[str], grid: Mapping[str, Sequence[Any]]) -> list[NotebookRun]:
    """A run for each named notebook, or for all, at each point of the grid.

    A notebook takes the grid's parameters that it declares. One that none declares is an error.
    """
    shipped = sorted(bundled("notebooks").glob("*.ipynb"))
    paths = dict.fromkeys(_find(name, shipped).resolve() for name in names) or shipped
    notebooks = [Notebook.read(path) for path in paths]
    if len({notebook.name for notebook in notebooks}) < len(notebooks):
        raise InputError("Two of these notebooks have the same file name. Rename one.")
    known = sorted({name for notebook in notebooks for name in notebook.defaults} - {CHECKPOINT})
    if unknown := [name for name in grid if name not in known]:
        raise InputError(
            f"Unknown parameter `{unknown[0]}`. The chosen notebooks take: {', '.join(known)}."
        )
    runs, version = {}, lab_version()
    for notebook in notebooks:
        axes = [[(name, v) for v in grid[name]] for name in grid if name in notebook.defaults]
        for point in itertools.product(*axes):
            varied = {name: v for name, v in point if v != notebook.defaults[name]}
            run = NotebookRun(notebook, varied, version)
            runs[str(run)] = run
    return list(runs.values())


def parse_grid(options: Iterable[str]) -> dict[str, list[Any]]:
    """["model=rgan,timegan", "seed=0..2"] -> {"model": ["rgan", "timegan"], "seed": [0, 1, 2]}"""
    grid: dict[str, list[Any]] = {}
    for option in options:
        name, _, text = (part.strip() for part in option.partition("="))
        # A comma inside brackets belongs to a list, which is one value.
        pieces = re.findall(r"(?:\[.*?\]+|[^,])+", text)
        values = [value for piece in pieces for value in _values(piece.strip())]
        if not (name and values):
            raise InputError(f"Write a parameter as NAME=VALUE or NAME=A,B,..., not {option!r}.")
        if name in grid:
            raise InputError(f"`{name}` is given twice. List its values once: {name}=A,B.")
        grid[name] = values
    return grid


def _values(text: str) -> list[Any]:
    if span := re.fullmatch(r"(\d+)\.\.(\d+)", text):
        if int(span[1]) > int(span[2]):
            raise InputError(f"The range {text} runs backwards. Write {span[2]}..{span[1]}.")
        return list(range(int(span[1]), int(span[2]) + 1))
    if re.fullmatch(r"0\d\d", text):
        raise InputError(f"Commas separate values, so {text} stands alone. Write 2000, not 2,000.")
    if span := re.fullmatch(r"(\d+)-(\d+)", text):
        raise InputError(f"Write a range as {span[1]}..{span[2]}, not {text}.")
    words = {"true": True, "false": False, "none": None, "null": None}
    try:
        return [json.loads(json.dumps(ast.literal_eval(text)))]
    except (ValueError, SyntaxError, TypeError):
        return [words.get(text, text)]


def _find(name: str, shipped: Sequence[Path]) -> Path:
    if name.endswith(".ipynb") and Path(name).is_file():
        return Path(name)
    stem = name.removesuffix(".ipynb")
    exact = [path for path in shipped if stem.zfill(2) in (path.stem, path.stem.split("_")[0])]
    matches = exact or [path for path in shipped if stem in path.stem]
    if len(matches) != 1:
        problem = "Several notebooks match" if matches else "No notebook matches"
        choices = ", ".join(path.stem for path in matches or shipped)
        raise InputError(f"{problem} {name!r}. Choose from: {choices}.")
    return matches[0]


def _assignments(source: str) -> dict[str, Any]:
    return {
        ast.unparse(target): ast.literal_eval(node.value)
        for node in ast.parse(source).body
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
    }


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:8]
