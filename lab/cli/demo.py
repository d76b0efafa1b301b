"""`lab demo`: the main job from end to end, on the shipped stock sample."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from lab.cli.model import train
from lab.cli.options import Device, Quiet

DEMO_STEPS = 2_500


def command(
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("demo"),
    steps: Annotated[int, typer.Option(help="Training steps.")] = DEMO_STEPS,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Train on five stocks, and write synthetic prices and a report on them."""
    from lab.datasets import stock_sample_path
    from lab.experiments.own_data import RESULTS, save_results
    from lab.gans import Training
    from lab.scores import evaluate

    if any((out / name).exists() for name in RESULTS):  # an earlier demo's files are left alone
        out /= f"{datetime.now():%Y-%m-%d-%H%M%S}"
    model, samples, page = (out / name for name in RESULTS)
    training = Training(stock_sample_path(), steps=steps, device=device, out=model)
    if not quiet:
        typer.echo("\n".join(training.describe()))
        typer.echo("The first run on a machine compiles a kernel first.")
    trained = train(training, quiet)
    synthetic = trained.sample(1000, seed=0)
    report = evaluate(training.table, synthetic)
    save_results(out, trained, synthetic, report)
    typer.echo(f"{report}\n")
    typer.echo(f"Synthetic series: {samples}\nReal beside synthetic: {page}\nModel: {model}")
