"""`lab evaluate`: judge a synthetic sample against real data."""

import json
from pathlib import Path
from typing import Annotated

import typer

from lab.cli.options import Kinds, Overwrite, named_values, reading_options
from lab.files import check_output
from lab.tables.options import ReadOptions


@reading_options
def command(
    real: Annotated[Path, typer.Argument(help="The real data: a file, or a folder of files.")],
    synthetic: Annotated[Path, typer.Argument(help="The sample, as `lab sample` writes it.")],
    holdout: Annotated[
        Path | None, typer.Option(help="Real data that the model never saw, to score against.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The HTML report to write.")] = None,
    real_rows: Annotated[
        bool,
        typer.Option("--real-rows", help="Draw real paths in the report. Do not share it then."),
    ] = False,
    window: Annotated[
        int | None, typer.Option(help="Steps in a window. [default: 20, or whole short paths]")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the random splits.")] = 0,
    kind: Kinds = None,
    baselines: Annotated[
        bool, typer.Option(help="Score the baselines too. The verdict is the same without them.")
    ] = True,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    overwrite: Overwrite = False,
    *,
    reading: ReadOptions,
) -> None:
    """Judge a synthetic sample against real data. The reading options apply to real data."""
    if out is not None:
        check_output(out, overwrite=overwrite, inputs=(real, synthetic, holdout))

    from lab.scores import evaluate

    kinds = named_values(kind, "--kind")
    report = evaluate(
        real,
        synthetic,
        holdout,
        window=window,
        seed=seed,
        kinds=kinds,
        baselines=baselines,
        options=reading,
    )
    if out is not None:
        report.to_html(out, overwrite=overwrite, real_rows=real_rows)
    if as_json:
        typer.echo(json.dumps(report.to_dict(), indent=2))
        return
    table = report.to_frame().to_string(float_format="{:.3f}".format, na_rep="-")
    typer.echo("\n".join([str(report), "", table, *report.samples.notes]))
    if report.risk is not None:
        losses = report.risk.to_string(float_format="{:.1%}".format, na_rep="-")
        typer.echo(f"\nLosses over {report.horizon} steps\n{losses}")
    if out is not None:
        typer.echo(f"\nWrote {out}")
