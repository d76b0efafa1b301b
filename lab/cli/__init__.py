"""The `lab` command. Each subcommand imports heavy libraries only when run."""

import gc
import signal
import sys

import typer

from lab.cli import demo, evaluate, flow, inspect, model, questions, reproduce, test
from lab.errors import LabError

app = typer.Typer(
    help="Generate time series with PCF-GAN, and move point clouds with KKL, KALE and MMD.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("demo")(demo.command)
app.command("inspect")(inspect.command)
app.command("fit")(model.fit)
app.command("sample")(model.sample)
app.command("fill")(model.fill)
app.command("backtest")(questions.backtest)
app.command("select")(questions.select)
app.command("score")(model.score)
app.command("evaluate")(evaluate.command)
app.command("test")(test.command)
app.command("flow")(flow.command)
app.command("reproduce")(reproduce.command)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop acts as Ctrl-C
    # Importing torch makes a million lasting objects. Searching them for garbage, again and again
    # and once more at exit, would take a third of a short command's time.
    gc.set_threshold(200_000)
    # glibc keeps for reuse twice the largest block that was ever freed, if that is under 32 MB (see
    # mallopt(3)). Without this untouched block, a step of PCF-GAN waits for 2,000 fresh pages.
    bytes(31 * 2**20)
    try:
        app(prog_name="lab")
    except (LabError, OSError) as error:
        sys.exit(f"error: {error}")
    finally:
        gc.freeze()
