"""The `lab` command. Each subcommand has a module, and imports heavy libraries only when run."""

import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from lab.errors import LabError

app = typer.Typer(
    help="Generate time series with PCF-GAN, and move point clouds with KKL, KALE and MMD.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in ("demo", "inspect", "fit", "sample", "evaluate", "test", "flow", "reproduce"):
    if find_spec(f"lab.cli.{name}"):
        app.command(name)(import_module(f"lab.cli.{name}").command)


@app.callback()
def _group() -> None:
    pass


def main() -> None:
    try:
        app(prog_name="lab")
    except (LabError, OSError) as error:
        sys.exit(f"error: {error}")
