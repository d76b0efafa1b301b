"""`lab backtest` and `lab select`: how good futures are, and which few stand for all."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from lab.cli.model import TableOut
from lab.cli.options import Device, Kinds, Overwrite, Quiet, Steps, named_values, reading_options
from lab.files import check_output
from lab.tables.options import ReadOptions


@reading_options
def backtest(
    data: Annotated[list[Path], typer.Argument(help="A table, several tables, or a folder.")],
    horizon: Annotated[int, typer.Option(help="Steps in each forecast.")] = 24,
    out: Annotated[
        Path | None, typer.Option(help="An .html page, or a table of every forecast, as .csv.")
    ] = None,
    origins: Annotated[
        int | None, typer.Option(help="How many times to forecast from. [default: up to 100]")
    ] = None,
    weights: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=SHARE", help="A price's share of a portfolio, or `equal`."),
    ] = None,
    joint: Annotated[bool, typer.Option("--joint", help="Model the series as one system.")] = False,
    model: Annotated[Path | None, typer.Option(help="A model of earlier rows to test.")] = None,
    n: Annotated[int | None, typer.Option(help="Paths in each forecast.")] = None,
    seed: int = 0,
    steps: Steps = None,
    kind: Kinds = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    quiet: Quiet = False,
    *,
    reading: ReadOptions,
) -> None:
    """Fit on the earlier rows of DATA, forecast the later ones, and say whether to trust that."""
    from lab.tables.writing import check_format, write_table

    is_page = out is not None and out.suffix.lower() in (".html", ".htm")
    if out is not None:
        check_output(out, overwrite=overwrite, inputs=[*data, model])
        if not is_page:
            check_format(out)
    import lab

    result = lab.backtest(
        data,
        horizon,
        seed,
        origins=origins,
        joint=joint or None,
        weights="equal" if weights == ["equal"] else named_values(weights, "--weights") or None,
        model=model,
        n=n,
        steps=steps,
        kinds=named_values(kind, "--kind"),
        device=device,
        progress=not quiet,
        **vars(reading),
    )
    typer.echo(str(result))
    if out is not None:
        if is_page:
            result.to_html(out, overwrite=overwrite)
        else:
            write_table(result.to_frame(), out)
        typer.echo(f"\nWrote {out}")


def select(
    sample: Annotated[Path, typer.Argument(help="Paths, as `lab sample` writes them.")],
    out: TableOut,
    n: Annotated[int, typer.Option(help="How many paths to keep.")] = 32,
    seed: int = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a few paths of SAMPLE that stand for all of them, with a column of weights."""
    from lab.tables.writing import check_format, write_table

    check_format(out)
    check_output(out, overwrite=overwrite, inputs=[sample])
    import lab
    from lab.clouds.table_paths import TablePaths

    rows = TablePaths.read(sample, ReadOptions(absent="none", missing="none")).rows
    with suppress(ValueError):  # the reader takes the paths' numbers for names
        rows.isetitem(0, rows.iloc[:, 0].astype(str).astype(int))
    chosen = lab.select(rows, n, seed).rows_of(rows)
    write_table(chosen.convert_dtypes(), out)  # counts stay whole numbers
    typer.echo(f"Wrote {n:,} of {rows.iloc[:, 0].nunique():,} paths to {out}, with their weights.")
