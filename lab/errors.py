"""Errors meant for the user. The command line and the dashboard show them without a traceback."""

from collections.abc import Iterable
from typing import Any


class LabError(Exception):
    """A failure whose message names the cause and, where there is one, the way out.

    If it ended a training run, `model` is the last good model.
    """

    model: Any = None


class InputError(LabError, ValueError):
    """An argument or a file cannot be used as given."""


class DivergedError(LabError, ArithmeticError):
    """An iteration blew up or failed to converge."""


class WriteError(LabError, OSError):
    """The disk did not take a file. Whatever had that name before is still whole."""


def some(names: Iterable[object], most: int = 8) -> str:
    """A list for a message, cut short if it is long."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
