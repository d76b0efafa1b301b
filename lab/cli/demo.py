"""`lab demo`: the main job from end to end, on the shipped stock sample."""

from pathlib import Path
from typing import Annotated

import typer

from lab.cli.model import train
from lab.cli.options import Device, Quiet, Steps


def command(
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("demo"),
    steps: Steps = None,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Train on five stocks, and write their futures, synthetic prices and a report on them."""
    from lab.datasets.stocks import load_sample
    from lab.experiments.own_data import RESULTS, HeldBack, free_folder, save_results
    from lab.gans import Training
    from lab.scores import evaluate

    out = free_folder(out)
    model, samples, page, fans = (out / name for name in RESULTS)
    held_back = HeldBack.of(load_sample())
    training = Training(held_back.training, steps=steps, device=device, out=model)
    if not quiet:
        typer.echo(f"The last {held_back.horizon} days of each stock are held back.")
        typer.echo("\n".join(training.describe()))
    trained = train(training, quiet)
    futures = trained.sample(1000, held_back.horizon, seed=0, history=held_back.history)
    synthetic = trained.sample(1000, seed=0, start_time="any")
    report = evaluate(training.table, synthetic)
    save_results(out, trained, synthetic, report, held_back.fans(futures), real_rows=True)
    outcomes = held_back.outcomes(futures).to_string(float_format="{:.2f}".format)
    typer.echo(f"\n{report}\n\nThree months on, from 1,000 futures of each stock:\n{outcomes}\n")
    typer.echo(f"Futures beside what happened: {fans}\nReal beside synthetic: {page}")
    typer.echo(f"Synthetic series: {samples}\nModel: {model}")
