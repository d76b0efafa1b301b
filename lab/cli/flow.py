"""`lab flow`: move one cloud of points, or of paths, onto another."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from lab.cli.options import Device, Overwrite, Quiet, reading_options
from lab.files import atomic_path, check_output
from lab.tables.options import ReadOptions

_CLOUD = (
    "A table, a picture, a shape (blob, rings, heart, spiral, moons, gaussian, mixture) or a law "
    "of paths (brownian, circles, waves, forks)."
)


@reading_options
def command(
    source: Annotated[str, typer.Argument(help=f"What to move. {_CLOUD}")],
    target: Annotated[str, typer.Argument(help="Where to move it, given in the same way.")],
    out: Annotated[
        Path,
        Option(
            help="The moved points: .csv, .tsv, .parquet, .xlsx or .npy. The animation goes "
            "beside them as .html; name an .html file, and they go beside it as .csv."
        ),
    ],
    divergence: Annotated[str, Option(help="kkl, kale or mmd.")] = "kkl",
    steps: Annotated[int | None, Option(help="The most steps to take.")] = None,
    bandwidth: Annotated[
        float | None, Option(help="For points, in the data's units. By default it narrows.")
    ] = None,
    kernel: Annotated[
        str | None,
        Option(help="For points: gaussian (the default), laplace, matern, imq or energy."),
    ] = None,
    alpha: Annotated[float, Option(help="KKL's regularisation, between 0 and 1.")] = 0.01,
    lam: Annotated[float, Option(help="KALE's regularisation.")] = 0.01,
    optimizer: Annotated[str | None, Option(help="lbfgs (the default) or descent.")] = None,
    step_size: Annotated[float | None, Option(help="Descend with this fixed step.")] = None,
    noise: Annotated[float, Option(help="Descend with this much noise, in the data's units.")] = 0,
    features: Annotated[int | None, Option(help="Approximate with N random features.")] = None,
    mesh: Annotated[
        bool, Option("--mesh", help="Approximate on a mesh: quick for many points in a plane.")
    ] = False,
    count: Annotated[
        int | None, Option(help="The size of a shape or picture. By default, the table's.")
    ] = None,
    paths: Annotated[
        bool | None,
        Option(
            "--paths/--points", help="Move whole series, or rows. By default the input decides."
        ),
    ] = None,
    window: Annotated[int | None, Option(help="Move paths of this many steps.")] = None,
    seed: Annotated[int, Option(help="For shapes, noise and random features.")] = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    quiet: Quiet = False,
    *,
    reading: ReadOptions,
) -> None:
    """Move SOURCE onto TARGET. Write the moved points, and an animation that opens offline."""
    from lab.clouds import flow, w2
    from lab.clouds.flows.animation import PLAYBACK, flow_animation
    from lab.clouds.sources import read_pair
    from lab.progress import progress_bar
    from lab.tables.writing import check_format

    points_path, page = out, out.with_suffix(".html") if out.name else out
    if out.suffix.lower() == ".html":
        points_path, page = out.with_suffix(".csv"), out
    for path in (points_path, page):
        check_output(path, overwrite=overwrite, inputs=(source, target))
    if points_path.suffix != ".npy":
        check_format(points_path)
    pair = read_pair(source, target, count, seed, reading, paths=paths, window=window)
    for note in pair.notes:
        typer.echo(f"note: {note}", err=True)

    with progress_bar(quiet=quiet) as show:
        result = flow(
            pair.source,
            pair.target,
            divergence,
            steps,
            bandwidth,
            kernel=kernel,
            alpha=alpha,
            lam=lam,
            optimizer=optimizer,
            step_size=step_size,
            noise=noise,
            features=features,
            mesh=mesh,
            seed=seed,
            device=device,
            on_step=lambda snapshot: show(snapshot.step, snapshot.steps),
        )
    pair.write(result.particles, points_path)
    with atomic_path(page) as scratch:
        figure = flow_animation(result, columns=pair.columns, decode=pair.decode)
        figure.write_html(scratch, config={"displaylogo": False}, animation_opts=PLAYBACK)

    if pair.source.ndim == 2 and min(result.scale) < 1:
        typer.echo(
            "note: The columns' spreads differ widely, so each moved in its own units.", err=True
        )
    typer.echo(result.message)
    width = f" at bandwidth {result.bandwidth:.3g}" if result.bandwidth else ""
    method = f", by {features} random features" if features else ""
    method += ", on a mesh" if mesh else ""
    typer.echo(f"{divergence.upper()} is {result.values[-1]:.3g}{width}{method}.")
    before, after = pair.distance(pair.source), pair.distance(result.particles)
    typer.echo(f"{'Estimated ' * pair.is_large}W2 went from {before:.3g} to {after:.3g}.")
    if pair.target.ndim == 3 and not pair.is_large and len(goal := pair.target / pair.scale) > 1:
        # Noisy paths are far apart even under one law, so W2 may have little room to fall.
        typer.echo(f"Between two halves of the target it is {w2(goal[::2], goal[1::2]):.3g}.")
    typer.echo(f"Wrote {points_path} and {page}.")
