"""Write docs/api.md from the signatures and docstrings of the public names.

python tools/api_reference.py
"""

import ast
import inspect
import re
import typing
from collections.abc import Iterator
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
    "lab.paths": ["CharacteristicCurves", "Selection"],
    "lab.gans": ["Model", "Training", "Recipe"],
    "lab.scores": ["Report", "strict_auc", "strict_aucs"],
    "lab.scores.backtest": ["Backtest"],
    "lab.scores.paper": ["paper_scores", "score_table"],
    "lab.scores.same_law": ["compare_tables"],
    "lab.clouds": [
        *("flow_steps", "FlowResult", "FlowDivergedError"),
        *("shape", "picture_points", "default_bandwidth", "w2", "estimated_w2"),
    ],
    "lab.datasets": [
        *("is_cached", "load_table", "paper_windows", "stock_sample_path"),
        *("ornstein_uhlenbeck", "rough_volatility", "fractional_brownian"),
    ],
    "lab.datasets.stocks": ["load_sample"],
    "lab.tables.reading": ["read_table", "ReadOptions"],
    "lab.tables.space": ["ModelSpace"],
    "lab.tables.windows": ["Windows"],
}
INTRODUCTION = """\
# API reference

Every public name, under the module to import it from, with its arguments and their defaults.
`help(name)` gives the types and the whole description. `make api` writes this page from the code,
and a test fails when the two differ.
"""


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


def arguments(function: Any) -> list[inspect.Parameter]:
    """The arguments without their types. `**options: Unpack[Options]` gives each of its keys."""
    found = []
    for argument in inspect.signature(function).parameters.values():
        if typing.get_origin(argument.annotation) is typing.Unpack:
            keys = typing.get_args(argument.annotation)[0].__annotations__
            found += [inspect.Parameter(key, argument.KEYWORD_ONLY, default=...) for key in keys]
        elif argument.name not in ("self", "cls"):
            found.append(argument.replace(annotation=argument.empty))
    return found


def reference() -> str:
    """The text of the page."""
    lines = [INTRODUCTION]
    for module, objects in public_names().items():
        lines.append(f"## `{module}`\n")
        for name, value in objects.items():
            lines.append(_entry(name, value))
            lines += [f"  {_entry(f'.{key}', member)}" for key, member in _members(value)]
        lines.append("")
    return "\n".join(lines)


def _entry(name: str, value: Any) -> str:
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    call = ""
    if callable(value) and not is_error:
        call = str(inspect.Signature(arguments(value))).replace("=Ellipsis", "=...")
    described = callable(value) or isinstance(value, property)
    summary = (inspect.getdoc(value) or "").split("\n\n")[0] if described else ""
    return f"- `{name}{call}`: {' '.join(summary.split())}".removesuffix(": ")


def _members(value: Any) -> Iterator[tuple[str, Any]]:
    """A class's own public methods and properties, if they have a docstring."""
    for name, member in vars(value).items() if inspect.isclass(value) else ():
        if isinstance(member, classmethod | staticmethod):
            member = getattr(value, name)
        is_method = inspect.isroutine(member) or isinstance(member, property)
        if is_method and member.__doc__ and not name.startswith(("_", "model_")):
            yield name, member


if __name__ == "__main__":
    REFERENCE.write_text(reference(), encoding="utf-8")
