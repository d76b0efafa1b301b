"""`lab test`: whether two tables of series have one law."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from lab.cli.options import Device, reading_options
from lab.errors import InputError
from lab.tables.options import ReadOptions

_FEW_ROWS = 4000  # torch's back end develops these before the compiled kernel has loaded


@reading_options
def command(
    a: Annotated[Path, typer.Argument(metavar="A", help="A table, or a folder of them.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another. Channels are matched by name.")],
    window: Annotated[
        int | None, typer.Option(min=2, help="Steps in a window: 20, or whole short paths.")
    ] = None,
    maps: Annotated[
        Literal["random", "optimised"],
        typer.Option(help="Optimised maps learn on half the data, and test the rest."),
    ] = "random",
    permutations: Annotated[int, typer.Option(min=1, help="Random relabellings.")] = 999,
    level: Annotated[float, typer.Option(help="The accepted rate of false alarms.")] = 0.05,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the maps and the permutations.")] = 0,
    device: Device = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Test whether two tables of series come from one law. Reading options apply to both."""
    if not 1 / (permutations + 1) <= level < 1:
        raise InputError(
            f"--level must be below 1, and at least {1 / (permutations + 1):.3g}, the smallest "
            f"p-value that {permutations:,} --permutations can give. It is {level:g}."
        )

    from lab.scores.same_law import compare_tables
    from lab.tables.reading import read_table

    tables = read_table(a, reading), read_table(b, reading)
    is_brief = maps == "random" and sum(table.rows for table in tables) <= _FEW_ROWS
    test = compare_tables(
        *tables,
        window,
        maps=maps,
        permutations=permutations,
        seed=seed,
        device=device,
        backend="torch" if is_brief else "auto",
    )
    result, differ = test.result, test.result.pvalue <= level
    if as_json:
        figures = asdict(test)
        typer.echo(json.dumps({**figures.pop("result"), "differ": differ, **figures}, indent=2))
        return
    blocks = f", permuted in {test.blocks} blocks a side" if test.blocks else ""
    shown = "; ".join(name for name, pvalue in result.views.items() if pvalue <= level)
    lines = [
        f"Tested {result.sizes[0]:,} windows of A against {result.sizes[1]:,} of B, "
        f"of {test.window} steps each{blocks}.",
        f"Channels: {', '.join(test.columns)}.",
        *test.notes,
        f"statistic = {result.statistic:.2f}, p = {result.pvalue:.3g} "
        f"({permutations:,} permutations, {maps} maps)",
        f"A and B differ at level {level:g}. It shows in: {shown}."
        if differ
        else f"No difference was found at level {level:g}. That does not prove there is none.",
    ]
    typer.echo("\n".join(lines))
