"""The options that several commands share."""

from collections.abc import Callable
from dataclasses import Field, fields
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from lab.errors import InputError
from lab.tables.options import Names, ReadOptions

Command = Callable[..., None]


def reading_options(command: Command) -> Command:
    """Offer all the reading options. The command gets them as `reading`."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        given = {field.name: arguments.pop(field.name) for field in fields(ReadOptions)}
        command(**arguments, reading=ReadOptions(**given))

    own = [one for one in signature(command).parameters.values() if one.name != "reading"]
    parameters = [*own, *map(_parameter, fields(ReadOptions))]
    vars(run)["__signature__"] = signature(command).replace(parameters=parameters)
    return run


def _parameter(field: Field) -> Parameter:
    flags = ["--day-first/--month-first"] if field.name == "day_first" else []
    about = field.metadata
    return Parameter(
        field.name,
        Parameter.KEYWORD_ONLY,
        default=typer.Option(None, *flags, metavar=about["placeholder"], help=about["help"]),
        annotation=list[str] | None if field.type == Names else field.type,
    )


Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:1 or mps.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing outputs.")]
Kinds = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=KIND",
        help="One of level, difference, log_return, running_total, angle, free. Repeatable.",
    ),
]
Steps = Annotated[int | None, typer.Option(help="The most training steps in all.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]


def named_values(pairs: list[str] | None, option: str) -> dict[str, str]:
    """Read a repeatable option of the form NAME=VALUE."""
    split = [pair.rpartition("=") for pair in pairs or []]
    for name, _, value in split:
        if not name:
            raise InputError(f"{option} takes NAME=VALUE, but got {value!r}.")
    return {name: value for name, _, value in split}
