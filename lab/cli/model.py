"""`lab fit` and `lab sample`: train a model on a table, and write synthetic series from it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lab.cli.options import Device, Kinds, Overwrite, Quiet, named_values, reading_options
from lab.errors import InputError
from lab.files import check_output
from lab.tables.options import ReadOptions

if TYPE_CHECKING:
    from lab.gans import Model, Training

INTERRUPTED = 130


@reading_options()
def fit(
    data: Annotated[list[Path], typer.Argument(help="A table, several tables, or a folder.")],
    out: Annotated[Path, typer.Option(help="The model file.")] = Path("model.safetensors"),
    window: Annotated[int | None, typer.Option(help="Steps in a window. [default: 20]")] = None,
    steps: Annotated[int | None, typer.Option(help="Training steps in all.")] = None,
    seed: Annotated[int | None, typer.Option(help="[default: 0]")] = None,
    recipe: Annotated[
        str | None, typer.Option(help="default, features, paper, basic, rgan, timegan or cotgan.")
    ] = None,
    kind: Kinds = None,
    learning_rate: Annotated[float | None, typer.Option(help="Of the networks.")] = None,
    device: Device = "auto",
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in OUT.")] = False,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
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
    if not quiet:
        typer.echo("\n".join(training.describe()))
    step = train(training, quiet).header.step
    typer.echo(f"Saved step {step:,} in {out}. Next: lab sample {out} --out FILE.csv")


def train(training: "Training", quiet: bool) -> "Model":
    """Run to the end. After Ctrl-C, say what is really in the model file, and exit."""
    try:
        return training.run(progress=not quiet)
    except KeyboardInterrupt:
        done, saved = training.step, training.saved_step
        message = f"Saved step {saved:,} in {training.out}. `lab fit --resume` goes on from there."
        if not saved:
            message = f"Stopped at step {done:,}. No model was saved."
        elif saved < done:
            message = f"Step {done:,} was not saved. {training.out} holds step {saved:,}."
        typer.echo(message, err=True)
        raise typer.Exit(INTERRUPTED) from None


def sample(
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
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Write synthetic series, in the columns and units of the training data."""
    from lab.gans import load
    from lab.gans.draws import checked_seed
    from lab.tables.writing import check_format, write_table

    check_format(out)
    check_output(out, overwrite=overwrite, inputs=[model])
    trained, seed = load(model, device), checked_seed(seed)
    levels: dict[str, Any] = named_values(start, "--start")
    values = trained.sample_array(n, length, seed, start=levels, start_time=start_time)
    write_table(trained.header.space.frame(values, start_time), out)
    typer.echo(f"Wrote {n:,} series of {values.shape[1]:,} steps to {out} (seed {seed}).")
