"""`lab reproduce`: run the notebooks in batch."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from lab.errors import LabError


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...",
            help="Notebooks, by number, part of the name, or path. All, if none is named.",
        ),
    ] = None,
    profile: Annotated[
        Literal["quick", "paper"] | None,
        typer.Option(help="quick (the default) takes seconds; paper takes hours."),
    ] = None,
    parameter: Annotated[
        list[str] | None,
        typer.Option(
            "--parameter",
            "-p",
            metavar="NAME=A,B,...",
            help="Values of a parameter. Repeat it for a grid of every combination.",
        ),
    ] = None,
    seeds: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Seeds, as 0,1,2 or 0..2.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Runs at a time: 1, or one on each Dask worker.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for runs and tables.")] = Path("runs"),
    record: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Also store the records here, as in data/results."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Let --record replace other records.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the runs.")] = False,
) -> None:
    """Run notebooks over grids of parameters and seeds, and gather their results into tables.

    Given again, the command skips what is finished and resumes what was cut off. A run whose
    data, notebook or lab/ has changed starts afresh, and the earlier one is kept.
    """
    from lab.batch.plan import parse_grid, plan_runs

    shortcuts = {"profile": profile, "seed": seeds}
    options = [f"{name}={text}" for name, text in shortcuts.items() if text is not None]
    runs = plan_runs(names or [], parse_grid([*(parameter or []), *options]))
    if dry_run:
        typer.echo("\n".join(map(str, runs)))
        return

    from lab.batch.runner import reproduce

    failures = reproduce(
        runs,
        out,
        jobs=jobs,
        scheduler=scheduler,
        record_in=record,
        overwrite=overwrite,
        say=typer.echo,
    )
    if failures:
        causes = "".join(f"\n  {run}: {cause}" for run, cause in failures.items())
        raise LabError(f"{len(failures)} of {len(runs)} runs failed.{causes}")
