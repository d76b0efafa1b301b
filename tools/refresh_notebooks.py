"""Run notebooks in place, and store a PNG beside each figure, since GitHub draws no plotly.

python tools/refresh_notebooks.py [NOTEBOOK...]
"""

import os
import shutil
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from playwright.sync_api import sync_playwright
from plotly.offline import get_plotlyjs

PLOTLY_MIME = "application/vnd.plotly.v1+json"
# These figures hold downloaded data, which stays out of the repository, or megabytes of points.
PICTURES_ONLY = ("04", "05", "06", "07")
TO_PNG = """figure => Plotly.toImage(
    figure, {format: 'png', width: figure.layout.width ?? 960, height: figure.layout.height ?? 420}
)"""


def add_pictures(notebook: nbformat.NotebookNode, keep_figures: bool) -> None:
    bundles = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.add_script_tag(content=get_plotlyjs())
        for bundle in bundles:
            if PLOTLY_MIME in bundle:
                figure = bundle[PLOTLY_MIME] if keep_figures else bundle.pop(PLOTLY_MIME)
                bundle["image/png"] = page.evaluate(TO_PNG, figure).split(",")[1]


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(
        notebook,
        kernel_name="python3",
        store_widget_state=False,
        record_timing=False,
        resources={"metadata": {"path": path.parent}},
    ).execute()
    add_pictures(notebook, keep_figures=not path.name.startswith(PICTURES_ONLY))
    nbformat.write(notebook, path)


if __name__ == "__main__":
    os.environ["PLOTLY_RENDERER"] = "plotly_mimetype"
    for path in list(map(Path, sys.argv[1:])) or sorted(Path("notebooks").glob("*.ipynb")):
        print(path, flush=True)
        refresh(path)
