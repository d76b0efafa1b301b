"""One papermill execution, in a process that ends when whoever started it does.

    python -m lab.batch.child NOTEBOOK PARAMETERS_AS_JSON ERROR_FILE

Its standard input is a pipe from that parent, which closes even if the parent is killed. Without
this, a dead worker's kernel would go on training and hold the GPU.
"""

import json
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

import papermill
import psutil


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    os._exit(1)


def main(notebook: str, parameters: str, error_file: str) -> None:
    """Execute `notebook` in place, and write the cause of a failure to `error_file`."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        papermill.execute_notebook(
            notebook,
            notebook,
            json.loads(parameters),
            kernel_name="python3",
            progress_bar=False,
            store_widget_state=False,
        )
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, papermill.PapermillExecutionError):
            cause = f"In [{error.exec_count}]: {error.ename}: {error.evalue}"
        Path(error_file).write_text(cause, encoding="utf-8")
        raise


if __name__ == "__main__":
    main(*sys.argv[1:])
