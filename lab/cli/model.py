"""`lab fit`, `lab sample`, `lab fill` and `lab score`: train a model on a table, and ask it."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lab.cli.options import Device, Kinds, Overwrite, Quiet, Steps, named_values, reading_options
from lab.errors import InputError
from lab.files import check_output
from lab.tables.options import ReadOptions

if TYPE_CHECKING:
    from lab.gans import Model, Training

INTERRUPTED = 130
ModelFile = Annotated[Path, typer.Argument(help="A file from `lab fit`.")]
TableOut = Annotated[Path, typer.Option(help="A .csv, .tsv, .parquet or .xlsx file.")]


@reading_options
def fit(
    data: Annotated[list[Path], typer.Argument(help="A table, several tables, or a folder.")],
    out: Annotated[Path, typer.Option(help="The model file.")] = Path("model.safetensors"),
    window: Annotated[
        int | None, typer.Option(help="A sample's usual length, which GANs train on. [default: 20]")
    ] = None,
    steps: Steps = None,
    seed: Annotated[int | None, typer.Option(help="[default: 0]")] = None,
    recipe: Annotated[
        str | None,
        typer.Option(help="default, features, stepwise, kkl, paper, basic, rgan, timegan, cotgan."),
    ] = None,
    kind: Kinds = None,
    joint: Annotated[
        bool, typer.Option("--joint", help="Model series that share a clock as one system.")
    ] = False,
    learning_rate: Annotated[float | None, typer.Option(help="Of the networks.")] = None,
    device: Device = "auto",
    backend: Annotated[
        str, typer.Option(help="Of the path development: auto, numba, triton or torch.")
    ] = "auto",
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in OUT.")] = False,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
    *,
    reading: ReadOptions,
) -> None:
    """Train a model of the series in DATA. Ctrl-C saves it, and --resume goes on."""
    options: dict[str, Any] = vars(reading) | {"backend": backend}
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
        data,
        window,
        seed,
        steps=steps,
        recipe=recipe,
        kinds=named_values(kind, "--kind"),
        joint=joint or None,
        device=device,
        out=out,
        resume=resume,
        overwrite=overwrite,
        **options,
    )
    if not quiet:
        typer.echo("\n".join(training.describe()))
    step = train(training, quiet).header.step
    ending = "Training stopped by itself, at its best on held-out rows. " * training.finished
    typer.echo(f"{ending}Saved step {step:,} in {out}. Next: lab sample {out} --out FILE.csv")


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


@reading_options
def sample(
    model: ModelFile,
    out: TableOut,
    n: Annotated[int, typer.Option(help="How many paths.")] = 1000,
    length: Annotated[
        int | None, typer.Option(help="Steps each. [default: the window, or all of --known]")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="[default: a fresh one]")] = None,
    history: Annotated[
        list[Path] | None,
        typer.Option(help="A table to go on from. The reading options apply to it. Repeatable."),
    ] = None,
    known: Annotated[
        Path | None,
        typer.Option(help="A table of what is known of the new rows, such as a plan."),
    ] = None,
    given: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="An attribute of every path. Repeatable."),
    ] = None,
    start: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A channel's starting value. Repeatable."),
    ] = None,
    start_time: Annotated[
        str | None,
        typer.Option(help="The first date, or `any`. [default: just after the data's last]"),
    ] = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    *,
    reading: ReadOptions,
) -> None:
    """Write synthetic series, in the columns and units of the training data."""
    trained = _opened(model, device, out, overwrite, [known, *(history or [])])
    from lab.draws import checked_seed
    from lab.tables.writing import write_table

    seed, levels = checked_seed(seed), named_values(start, "--start")
    past = trained.read_history(history or None, vars(reading))
    plan = trained.read_known(known, past, vars(reading))
    attributes = named_values(given, "--given")
    drawn = trained.draw(n, length, seed, past, attributes, levels, start_time, plan)
    write_table(drawn.frame(trained.header.space), out)
    for note in past.notes if past else ():
        typer.echo(f"In the history: {note}")
    for note in drawn.notes:
        typer.echo(note)
    paths = f"paths of {len(drawn.series):,} series and" if drawn.series else "series of"
    typer.echo(f"Wrote {n:,} {paths} {drawn.values.shape[1]:,} steps to {out} (seed {seed}).")


@reading_options
def fill(
    model: ModelFile,
    data: Annotated[list[Path], typer.Argument(help="A table with missing cells.")],
    out: TableOut,
    seed: int = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    *,
    reading: ReadOptions,
) -> None:
    """Write DATA with a value drawn for each missing cell. No observed cell changes."""
    from lab.tables.filled import unfilled
    from lab.tables.reading.rewriting import in_own_columns
    from lab.tables.reading.sources import open_sheets
    from lab.tables.writing import with_integers, write_table

    trained = _opened(model, device, out, overwrite, data)
    sheets = list(open_sheets(data, reading))
    table = trained.read(sheets, vars(reading))
    with warnings.catch_warnings(action="ignore"):  # the lines below say the same
        filled = with_integers(trained.fill(table, seed))
    own = in_own_columns(filled, table, sheets, reading)
    write_table(filled if own is None else own, out)
    gaps, left = (int(frame.isna().to_numpy().sum()) for frame in (table.frame(), filled))
    lines = [*table.notes, f"Filled {gaps - left:,} of {gaps:,} missing cells, in {out}."]
    lines += unfilled(filled if own is None else own, table)
    if own is not None and table.notes:
        lines.append("The file's times and other columns are kept as they stand.")
    typer.echo("\n".join(lines))


@reading_options
def score(
    model: ModelFile,
    data: Annotated[list[Path], typer.Argument(help="A table with the model's channels.")],
    out: TableOut,
    seed: int = 0,
    test: Annotated[bool, typer.Option(help="Also test whether DATA fits the model.")] = True,
    device: Device = "auto",
    overwrite: Overwrite = False,
    *,
    reading: ReadOptions,
) -> None:
    """Write each cell's quantile and log density under the model, and test whether DATA fits."""
    from lab.tables.writing import write_table

    trained = _opened(model, device, out, overwrite, data)
    table = trained.read(data, vars(reading))
    scores = trained.score(table, seed)
    write_table(scores, out)
    density = scores.log_density
    for note in table.notes:
        typer.echo(note)
    typer.echo(
        f"Scored {density.count():,} of {len(density):,} cells, in {out}. "
        f"Their mean log density is {density.mean():.4g}."
    )
    if test:
        typer.echo(trained.test_fit(table, seed))


def _opened(model: Path, device: str, out: Path, overwrite: bool, inputs: list[Any]) -> "Model":
    """The model. An `out` that cannot be written is refused first, without waiting for torch."""
    from lab.tables.writing import check_format

    check_format(out)
    check_output(out, overwrite=overwrite, inputs=[model, *inputs])
    from lab.gans import load

    return load(model, device, resumable=False)
