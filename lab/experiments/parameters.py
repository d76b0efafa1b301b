"""Validation of a notebook's parameters cell, and of what papermill injects after it."""

import ast
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt, ValidationError

from lab.errors import InputError

_INJECTED_HEADER = "# Parameters\n"


class Parameters(BaseModel):
    """What every notebook takes. A notebook with more subclasses this.

    `steps` of None means the profile's own number.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    profile: Literal["quick", "paper"] = "quick"
    seed: NonNegativeInt = 0
    steps: PositiveInt | None = None
    device: str = "auto"

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> Self:
        """Read the parameters from a notebook's `globals()`.

        papermill only warns of a mistyped name and then runs the defaults, so the names in the
        cell that it injected are checked too.
        """
        names = {*cls.model_fields, *_injected_names(namespace.get("In", []))}
        try:
            return cls(**{name: namespace[name] for name in names if name in namespace})
        except ValidationError as error:
            faults = "; ".join(
                f"unknown parameter `{fault['loc'][0]}`"
                if fault["type"] == "extra_forbidden"
                else f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}"
                for fault in error.errors()
            )
            known = ", ".join(cls.model_fields)
            raise InputError(f"Bad parameters: {faults}. This notebook takes {known}.") from None


def _injected_names(cells_run: list[str]) -> set[str]:
    return {
        node.id
        for cell in cells_run
        if cell.startswith(_INJECTED_HEADER)
        for node in ast.walk(ast.parse(cell))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
