"""Run notebooks in place, and store a small PNG of each figure, since GitHub draws no plotly.

python tools/refresh_notebooks.py [NOTEBOOK...]
"""

import base64
import json
import os
import shutil
import sys
from io import BytesIO
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image
from playwright.sync_api import sync_playwright
from plotly.offline import get_plotlyjs

PLOTLY_MIME = "application/vnd.plotly.v1+json"
RECORD_MIME = "application/vnd.divergence-lab.record+json"
# These figures hold downloaded data, which stays out of the repository.
PICTURES_ONLY = ("05", "06", "07")
LARGEST_INTERACTIVE = 20_000  # characters of JSON; a larger figure is stored as its picture alone
TO_PNG = """figure => Plotly.toImage(
    figure, {format: 'png', width: figure.layout.width ?? 960, height: figure.layout.height ?? 420}
)"""


def with_palette(data_url: str) -> str:
    """The same PNG in 128 colours, which is a quarter of the size. Both are in base64."""
    picture = Image.open(BytesIO(base64.b64decode(data_url.split(",")[1]))).convert("RGB")
    picture.quantize(128, Image.Quantize.MAXCOVERAGE).save(file := BytesIO(), "PNG", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def store_pictures(notebook: nbformat.NotebookNode, largest_interactive: int) -> None:
    bundles = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.add_script_tag(content=get_plotlyjs())
        for bundle in bundles:
            bundle.pop(RECORD_MIME, None)  # only a batch run reads it
            if figure := bundle.get(PLOTLY_MIME):
                bundle["image/png"] = with_palette(page.evaluate(TO_PNG, figure))
                if len(json.dumps(figure)) > largest_interactive:
                    del bundle[PLOTLY_MIME]


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(
        notebook,
        kernel_name="python3",
        store_widget_state=False,
        record_timing=False,
        resources={"metadata": {"path": path.parent}},
    ).execute()
    store_pictures(notebook, 0 if path.name.startswith(PICTURES_ONLY) else LARGEST_INTERACTIVE)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    os.environ["PLOTLY_RENDERER"] = "plotly_mimetype"
    for path in list(map(Path, sys.argv[1:])) or sorted(Path("notebooks").glob("*.ipynb")):
        print(path, flush=True)
        refresh(path)
