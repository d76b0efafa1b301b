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
import numpy as np
from nbclient import NotebookClient
from PIL import Image
from playwright.sync_api import Page, sync_playwright
from plotly.offline import get_plotlyjs

from lab.experiments.notebook import RECORD_MIME
from lab.progress import is_transient

PLOTLY_MIME = "application/vnd.plotly.v1+json"
# These figures hold downloaded data, which stays out of the repository.
PICTURES_ONLY = ("05", "06", "07")
LARGEST_INTERACTIVE = 20_000  # characters of JSON; a larger figure is stored as its picture alone
LARGEST_ANIMATION = 270_000  # bytes; a larger one is stored with fewer frames
FRAME_MS, LAST_FRAME_MS = 200, 2000
# An animation gives a picture of each frame, without the controls, which a picture cannot work.
TO_PNGS = """async ({data, layout, frames}) => {
    const size = {format: 'png', width: layout.width ?? 960, height: layout.height ?? 420};
    if (!frames) return [await Plotly.toImage({data, layout}, size)];
    const pictures = [];
    for (const frame of frames) {
        frame.traces.forEach((trace, i) => Object.assign(data[trace], frame.data[i]));
        const caption = {
            text: `step ${frame.name}`, showarrow: false,
            xref: 'paper', yref: 'paper', x: 0.5, y: 0, yanchor: 'top',
        };
        const annotations = [...layout.annotations ?? [], caption];
        const still = {...layout, annotations, sliders: [], updatemenus: []};
        pictures.push(await Plotly.toImage({data, layout: still}, size));
    }
    return pictures;
}"""


def small_png(frames: list[bytes]) -> str:
    """One PNG in base64, animated if there are several. In 128 colours it is a quarter the size."""
    # A viewer that plays no animation shows the first frame, so the end comes first.
    pixels = [Image.open(BytesIO(frame)).convert("RGB") for frame in (frames[-1], *frames[:-1])]
    width, height = pixels[0].size
    stacked = np.vstack([np.asarray(picture) for picture in pixels])
    strip = Image.fromarray(stacked).quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=3)
    end, *rest = (strip.crop((0, y, width, y + height)) for y in range(0, strip.height, height))
    durations = [LAST_FRAME_MS, *[FRAME_MS] * len(rest)]
    end.save(file := BytesIO(), "PNG", optimize=True, append_images=rest, duration=durations)
    if rest and file.tell() > LARGEST_ANIMATION:
        return small_png([*frames[:-1:2], frames[-1]] if len(rest) > 1 else frames[-1:])
    return base64.b64encode(file.getvalue()).decode()


def store_picture(bundle: dict, page: Page, largest_interactive: int) -> None:
    bundle.pop(RECORD_MIME, None)  # only a batch run reads it
    if figure := bundle.get(PLOTLY_MIME):
        urls = page.evaluate(TO_PNGS, figure)
        bundle["image/png"] = small_png([base64.b64decode(url.split(",")[1]) for url in urls])
        if len(json.dumps(figure)) > largest_interactive:
            del bundle[PLOTLY_MIME]
    elif svg := bundle.get("image/svg+xml"):  # JupyterLab shows none from a notebook not yet run
        page.evaluate("svg => document.body.innerHTML = svg", svg)
        bundle.clear()
        bundle["image/png"] = small_png([page.locator("svg").screenshot()])


def store_pictures(notebook: nbformat.NotebookNode, largest_interactive: int) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.add_script_tag(content=get_plotlyjs())
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            for output in cell.outputs:
                store_picture(output.get("data", {}), page, largest_interactive)
            cell.outputs = [output for output in cell.outputs if not is_transient(output)]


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
