"""A whole batch: skip what is finished, execute the rest, and gather the results."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from lab.batch import results
from lab.batch.execution import ERROR_FILE, Outcome
from lab.batch.local import run_locally
from lab.batch.plan import Run
from lab.errors import LabError
from lab.files import atomic_path, check_output


def reproduce(
    runs: Sequence[Run],
    out: Path,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    record_in: Path | None = None,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> dict[str, str]:
    """Bring every run to its end under `out`, and return the cause of each failure, by run.

    `record_in` also gets each record, as NOTEBOOK/LABEL.json: the layout of `data/results`.
    """
    folders = {results.run_folder(out, run): run for run in runs}
    copies = {
        folder: record_in / run.notebook.name / f"{run.label}.json"
        for folder, run in folders.items()
        if record_in is not None
    }
    for folder in folders:
        check_output(folder / results.RECORD_FILE, overwrite=True)
    for folder, copy in copies.items():
        check_output(copy, overwrite=overwrite or _same_content(copy, folder / results.RECORD_FILE))

    unfinished, failures = {}, {}
    for folder, run in folders.items():
        if not (record := results.finished_record(folder)):
            unfinished[folder] = run
            continue
        say(f"skipped   {run}: already finished")
        if folder in copies:
            record.save(copies[folder])

    with closing(_outcomes(unfinished, jobs, scheduler, say)) as outcomes:
        for folder, outcome in outcomes:
            run = folders[folder]
            try:
                if outcome.error:
                    raise LabError(outcome.error)
                record = results.collect(folder, resumed=outcome.resumed)
            except (LabError, ValueError) as error:
                failures[str(run)] = str(error)
                say(f"FAILED    {run}: {error}\n          See {folder}")
                with atomic_path(folder / ERROR_FILE) as scratch:
                    scratch.write_text(f"{error}\n", encoding="utf-8")
                continue
            (folder / ERROR_FILE).unlink(missing_ok=True)
            say(f"finished  {run} in {record.seconds:,.0f} s{', resumed' * outcome.resumed}")
            if folder in copies:
                record.save(copies[folder])

    for folder in dict.fromkeys(folder.parent for folder in folders):
        if not (summary := results.gather(folder)).empty:
            say(f"\n{folder / 'summary.csv'}\n{results.as_text(summary)}")
    return failures


def _outcomes(
    runs: Mapping[Path, Run], jobs: int | None, scheduler: str | None, say: Callable[[str], None]
) -> Generator[tuple[Path, Outcome]]:
    if runs and scheduler is None:
        yield from run_locally(runs, jobs or 1, say)
    elif runs and scheduler is not None:
        if not find_spec("distributed"):
            raise LabError('--scheduler needs Dask: pip install "dask[distributed]".')
        from lab.batch.cluster import run_on_cluster

        yield from run_on_cluster(runs, scheduler, jobs, say)


def _same_content(first: Path, second: Path) -> bool:
    return first.is_file() and second.is_file() and first.read_bytes() == second.read_bytes()
