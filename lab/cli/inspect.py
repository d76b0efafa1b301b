"""`lab inspect`: how a file was read."""

import json
from pathlib import Path
from typing import Annotated

import typer

from lab.cli.options import Kinds, named_values, reading_options
from lab.tables.options import ReadOptions


@reading_options
def command(
    data: Annotated[list[Path], typer.Argument(help="A table, several, or a folder of them.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
    kind: Kinds = None,
    *,
    reading: ReadOptions,
) -> None:
    """Show how a table is read: its series, times and channels, and how each is modelled."""
    import pandas as pd

    from lab.tables.reading import read_table
    from lab.tables.summary import describe, summarize

    table = read_table(data, reading)
    summary = summarize(table)
    if as_json:
        typer.echo(json.dumps(summary, indent=2))
        return
    typer.echo("\n".join(describe(table)))

    from lab.tables.space.analysis import Analysis

    clock = [f"Clock: {summary['clock']}."] if summary["clock"] else []
    decisions = Analysis(table, named_values(kind, "--kind")).describe()
    figures = pd.DataFrame.from_dict(summary["channels"], orient="index")
    typer.echo(
        "\n".join([*clock, *decisions, "", figures.to_string(float_format="{:,.10g}".format)])
    )
