"""The options of every command that reads a table. Each matches a field of `ReadOptions`.

A command declares the ones it wants under the field's name, with None as the default, and
calls `read_options(locals())`.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from lab.tables.reading import ReadOptions

TimeColumn = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="The column of times; 'none' keeps the rows' order."),
]
SeriesColumn = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="The column that names each row's series, or 'none'."),
]
Columns = Annotated[
    list[str] | None, typer.Option(metavar="A,B,...", help="Use only these columns as channels.")
]
DayFirst = Annotated[
    bool | None,
    typer.Option("--day-first/--month-first", help="How to read a date such as 01/02/2024."),
]
Decimal = Annotated[str | None, typer.Option(metavar="MARK", help="The decimal mark: '.' or ','.")]
Missing = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help="A cell that means 'missing', such as -200. Repeatable."),
]
HeaderLine = Annotated[
    int | None, typer.Option(metavar="N", help="The line of column names; 0 if there is none.")
]
Separator = Annotated[
    str | None, typer.Option(metavar="CHAR", help="Between cells: a character, 'tab' or 'space'.")
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The text encoding, such as cp1252.")
]


def read_options(arguments: Mapping[str, Any]) -> "ReadOptions":
    """Collect the reading options among a command's arguments."""
    from lab.tables.reading import ReadOptions

    return ReadOptions(**{field.name: arguments.get(field.name) for field in fields(ReadOptions)})
