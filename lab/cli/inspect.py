"""`lab inspect`: how a file was read."""

import json
from pathlib import Path
from typing import Annotated

import typer

from lab.cli import options as reading


def command(
    data: Annotated[list[Path], typer.Argument(help="A table, several, or a folder of them.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
    time_column: reading.TimeColumn = None,
    series_column: reading.SeriesColumn = None,
    columns: reading.Columns = None,
    day_first: reading.DayFirst = None,
    decimal: reading.Decimal = None,
    missing: reading.Missing = None,
    header_line: reading.HeaderLine = None,
    separator: reading.Separator = None,
    sheet: reading.Sheet = None,
    encoding: reading.Encoding = None,
) -> None:
    """Show how a table is read: its series, times and channels, and what is left out."""
    options = reading.read_options(locals())

    import pandas as pd

    from lab.tables.reading import read_table
    from lab.tables.summary import describe, summarize

    table = read_table(data, options)
    summary = summarize(table)
    if as_json:
        typer.echo(json.dumps(summary, indent=2))
        return
    figures = pd.DataFrame.from_dict(summary["channels"], orient="index")
    typer.echo("\n".join([*describe(table), "", figures.to_string(float_format="{:,.10g}".format)]))
