"""The `lab` command. Each subcommand has a module, and imports heavy libraries only when run."""

import sys

import typer

from lab.cli import demo, evaluate, fit, flow, inspect, reproduce, sample, test
from lab.errors import LabError

app = typer.Typer(
    help="Generate time series with PCF-GAN, and move point clouds with KKL, KALE and MMD.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (demo, inspect, fit, sample, evaluate, test, flow, reproduce):
    app.command(module.__name__.rpartition(".")[2])(module.command)


def main() -> None:
    try:
        app(prog_name="lab")
    except (LabError, OSError) as error:
        sys.exit(f"error: {error}")
