"""`lab sample`: write synthetic series from a model file."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lab.cli.options import named_values
from lab.files import check_output


def command(
    model: Annotated[Path, typer.Argument(help="A file from `lab fit`.")],
    out: Annotated[Path, typer.Option(help="A .csv, .tsv, .parquet or .xlsx file.")],
    n: Annotated[int, typer.Option(help="How many series.")] = 1000,
    length: Annotated[int | None, typer.Option(help="Steps each. [default: the window]")] = None,
    seed: Annotated[int | None, typer.Option(help="[default: a fresh one]")] = None,
    start: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A channel's starting value. Repeatable."),
    ] = None,
    start_time: Annotated[
        str | None, typer.Option(help="The first date. [default: just after the data's last]")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:1 or mps.")] = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUT.")] = False,
) -> None:
    """Write synthetic series, in the columns and units of the training data."""
    from lab.gans import load
    from lab.gans.draws import checked_seed
    from lab.tables.writing import check_format, write_table

    check_format(out)
    check_output(out, overwrite=overwrite, inputs=[model])
    trained, seed = load(model, device), checked_seed(seed)
    levels: dict[str, Any] = named_values(start, "--start")
    values = trained.sample_array(n, length, seed, start=levels)
    write_table(trained.header.space.frame(values, start_time), out)
    typer.echo(f"Wrote {n:,} series of {values.shape[1]:,} steps to {out} (seed {seed}).")
