"""Write docs/api.md from the signatures and NumPy-style docstrings of the public names.

python tools/api_reference.py
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import lab

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "docs" / "api.md"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# Whatever an example in the manual imports is public too, and is added to these.
PUBLIC = {
    "lab": lab.__all__,
    "lab.paths": ["CharacteristicCurves", "Selection", "characteristic_curves"],
    "lab.gans": ["Model", "Training", "Recipe", "Objective"],
    "lab.gans.futures": ["fan_bands", "fan_figure"],
    "lab.scores": ["Report", "strict_auc", "strict_aucs"],
    "lab.scores.backtest": ["Backtest"],
    "lab.scores.paper": ["paper_scores", "score_table"],
    "lab.scores.same_law": ["compare_tables"],
    "lab.clouds": [
        *("flow_steps", "FlowResult", "FlowDivergedError"),
        *("shape", "path_shape", "picture_points", "default_bandwidth", "w2", "estimated_w2"),
    ],
    "lab.clouds.sources": ["read_pair"],
    "lab.datasets": [
        *("is_cached", "load_table", "paper_windows", "stock_sample_path"),
        *("ornstein_uhlenbeck", "rough_volatility", "fractional_brownian"),
    ],
    "lab.datasets.stocks": ["load_sample"],
    "lab.tables.reading": ["read_table", "ReadOptions"],
    "lab.tables.space": ["ModelSpace"],
    "lab.tables.space.analysis": ["Analysis"],
    "lab.tables.windows": ["Windows"],
}
INTRODUCTION = """\
# API reference

Every public name, under the module to import it from. `help(name)` shows the same text.
`make api` writes this page from the code, and a test fails when the two differ.

The tests run every example. Each assumes `import lab, torch, numpy as np, pandas as pd`. Those that
train take only a few steps, so leave `steps` out for a real fit. In shapes, B counts paths, T their
steps and d their channels, and `...` stands for any batch axes. An array is a numpy array or a
torch tensor.
"""
LISTS = ("Parameters", "Attributes", "Returns", "Yields", "Raises")


def examples(page: Path) -> list[str]:
    """The page's Python blocks, each padded so that its line numbers are the page's."""
    text = page.read_text(encoding="utf-8")
    blocks = re.finditer(r"^( *)```python\n(.*?)^\1```", text, re.DOTALL | re.MULTILINE)
    return [
        "\n" * text.count("\n", 0, block.start(2)) + re.sub(rf"(?m)^{block[1]}", "", block[2])
        for block in blocks
    ]


def public_names() -> dict[str, dict[str, Any]]:
    """The public objects, by module and name."""
    names = {module: list(listed) for module, listed in PUBLIC.items()}
    for source in (source for page in PAGES for source in examples(page)):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and str(node.module).split(".")[0] == "lab":
                names.setdefault(str(node.module), []).extend(alias.name for alias in node.names)
    return {
        module: {name: getattr(import_module(module), name) for name in listed}
        for module, listed in names.items()
    }


def members(value: Any) -> Iterator[tuple[str, Any]]:
    """A class's own public methods and properties, if they have a docstring."""
    for name, member in vars(value).items() if inspect.isclass(value) else ():
        if isinstance(member, classmethod | staticmethod):
            member = getattr(value, name)
        is_method = inspect.isroutine(member) or isinstance(member, property | cached_property)
        if is_method and member.__doc__ and not name.startswith(("_", "model_")):
            yield name, member


def arguments(value: Any) -> list[inspect.Parameter]:
    """The arguments without their types. Shared keywords stay one argument, as in `**reading`."""
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return []
    found = inspect.signature(inspect.unwrap(value)).parameters.values()
    return [one.replace(annotation=one.empty) for one in found if one.name not in ("self", "cls")]


def sections(value: Any) -> dict[str, str]:
    """A docstring's sections by title. The text before the first has the title ""."""
    parts = ["", *re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value) or "")]
    return {title: text.strip() for title, text in zip(parts[::2], parts[1::2], strict=True)}


def items(section: str) -> list[tuple[list[str], str, str]]:
    """The names, the type and the description of each item in a section such as Parameters."""
    found = []
    for head, description in re.findall(r"(?m)^(\S.*)((?:\n .*)*)", section):
        names, _, kind = head.partition(" : ")
        found.append((names.split(", "), kind, " ".join(description.split())))
    return found


def reference() -> str:
    """The text of the page."""
    names = public_names()
    contents = [
        f"| `{module}` | {', '.join(_link(module, name) for name in objects)} |"
        for module, objects in names.items()
    ]
    blocks = [INTRODUCTION.strip(), "\n".join(["| module | names |", "| --- | --- |", *contents])]
    for module, objects in names.items():
        blocks.append(f"## `{module}`")
        for name, value in objects.items():
            blocks += [f"### `{module}.{name}`", *_entry(name, value)]
            for key, member in members(value):
                blocks += [f"#### `{name}.{key}`", *_entry(key, member)]
    return "\n\n".join(blocks) + "\n"


def _link(module: str, name: str) -> str:
    return f"[`{name}`](#{module.replace('.', '')}{name.lower()})"


def _entry(name: str, value: Any) -> Iterator[str]:
    """The signature, unless this is a property or a class that users do not call, and the text."""
    parts = sections(value)
    if callable(value) and ("Parameters" in parts or not inspect.isclass(value)):
        call = f"{name}{inspect.Signature(arguments(value))}"
        yield f"```text\n{textwrap.fill(call, 96, subsequent_indent='    ')}\n```"
    for title, text in parts.items():
        if title:
            yield f"**{title}**"
        if title in LISTS:
            yield "\n".join(_item(title, *item) for item in items(text))
        elif title == "Examples":
            yield f"```pycon\n{text}\n```"
        else:  # Markdown needs a blank line before an indented block
            yield re.sub(r"(?m)^(\S.*:)\n(?= {4})", r"\1\n\n", text)


def _item(title: str, names: list[str], kind: str, description: str) -> str:
    if not kind and title in ("Returns", "Yields"):  # a type alone
        return f"- {', '.join(names)}: {description}"
    listed = ", ".join(f"`{name}`" for name in names)
    return f"- {listed}{f' ({kind})' if kind else ''}: {description}"


if __name__ == "__main__":
    REFERENCE.write_text(reference(), encoding="utf-8")
