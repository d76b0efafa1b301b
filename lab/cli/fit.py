"""`lab fit`: train a model on a table."""

import signal
from pathlib import Path
from typing import Annotated, Any

import typer

from lab.cli.options import named_values, reading_options
from lab.errors import InputError
from lab.files import check_output
from lab.tables.options import ReadOptions

INTERRUPTED = 130


@reading_options()
def command(
    data: Annotated[list[Path], typer.Argument(help="A table, several tables, or a folder.")],
    out: Annotated[Path, typer.Option(help="The model file.")] = Path("model.safetensors"),
    window: Annotated[int | None, typer.Option(help="Steps in a window. [default: 20]")] = None,
    steps: Annotated[int | None, typer.Option(help="Training steps in all.")] = None,
    seed: Annotated[int | None, typer.Option(help="[default: 0]")] = None,
    recipe: Annotated[
        str | None, typer.Option(help="default, paper, basic, rgan, timegan or cotgan.")
    ] = None,
    kind: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=KIND",
            help="Model a channel as a level, difference or log_return. Repeatable.",
        ),
    ] = None,
    learning_rate: Annotated[float | None, typer.Option(help="Of the networks.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:1 or mps.")] = "auto",
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in OUT.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUT.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Train a model of the series in DATA. Ctrl-C saves it, and --resume goes on."""
    options: dict[str, Any] = dict(vars(reading))
    if learning_rate is not None:
        options["learning_rate"] = learning_rate
    check_output(out, overwrite=True, inputs=data)
    if out.is_file() and not (resume or overwrite):
        raise InputError(
            f"{out} already exists. Continue its run with --resume, replace it with --overwrite, "
            "or choose another --out."
        )
    from lab.gans import Training

    training = Training(
        data[0] if len(data) == 1 else data,
        window,
        seed,
        steps=steps,
        recipe=recipe,
        kinds=named_values(kind, "--kind"),
        device=device,
        out=out,
        resume=resume,
        overwrite=overwrite,
        **options,
    )
    typer.echo("\n".join(training.describe()))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop saves too
    try:
        model = training.run()
    except KeyboardInterrupt:
        done = training.trainer.step
        saved = f"Saved step {done:,} in {out}. Add --resume to go on."
        typer.echo(saved if done else "Stopped before the first step.", err=True)
        raise typer.Exit(INTERRUPTED) from None
    typer.echo(f"Saved step {model.header.step:,} in {out}. Next: lab sample {out} --out FILE.csv")
