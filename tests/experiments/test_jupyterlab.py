"""A notebook as its reader meets it: JupyterLab, started as the README says, in a slow browser."""

import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from tests.dashboard.conftest import browser  # noqa: F401
from tests.dashboard.harness import PATIENCE, until

pytestmark = pytest.mark.browser

ROOT = Path(__file__).parents[2]
SLOWDOWN = 6  # Chromium's own throttle on the processor
CELLS = [
    new_markdown_cell("[the manual](../docs/notebooks.md)"),
    new_code_cell("from lab.experiments.pcfgan.development import RollingBall\nRollingBall()"),
    new_code_cell(
        "import time\n"
        "from lab.datasets import ornstein_uhlenbeck\n"
        "from lab.gans import Training\n"
        "from lab.gans.training.curves import train_live\n"
        "from lab.progress import notice\n"
        "training = Training(ornstein_uhlenbeck(20, length=5), recipe='rgan', device='cpu')\n"
        "training.loop.live.review = lambda *_: time.sleep(0.2)\n"
        "notice('Please' + ' wait.')"
    ),
    new_code_cell("trained = train_live(training)"),
]


@pytest.fixture
def address(tmp_path):
    """The notebook's page, from the README's command in a folder that is laid out like ours."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    command = shlex.split(re.findall(r"^jupyter lab (.*)", readme, re.MULTILINE)[0], comments=True)
    (name,) = (word for word in command if word.endswith(".ipynb"))
    for folder in ("notebooks", "docs"):
        (tmp_path / folder).mkdir()
    shutil.copy(ROOT / "docs/notebooks.md", tmp_path / "docs")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(new_notebook(cells=CELLS, metadata=kernel), tmp_path / name)

    token, log = secrets.token_hex(), tmp_path / "log"
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    own = dict.fromkeys(homes, str(tmp_path / "home")) | {"JUPYTER_TOKEN": token}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    options += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with log.open("w") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *command, *options],
            cwd=tmp_path,
            env=os.environ | own,
            stdout=output,
            stderr=output,
        )
    try:
        url = until(lambda: re.search(r"http://127\.0\.0\.1:[1-9]\d*/lab", log.read_text()))[0]
        served = Path(re.findall(r"local directory: (.*)", log.read_text())[0])
        yield f"{url}/tree/{(tmp_path / name).relative_to(served)}?token={token}"
    finally:
        server.terminate()  # which shuts its kernel down too
        server.wait()


def test_live_figures_interrupts_and_links_work_on_a_slow_machine(browser, address):  # noqa: F811
    page = browser.new_page(viewport={"width": 1300, "height": 1700})
    page.set_default_timeout(1000 * PATIENCE)
    page.goto(address)
    page.get_by_text("| Idle").wait_for()
    throttle = page.context.new_cdp_session(page)
    throttle.send("Emulation.setCPUThrottlingRate", {"rate": SLOWDOWN})

    def choose(menu, item):
        page.get_by_role("menuitem", name=menu, exact=True).click()
        page.locator(".lm-Menu-itemLabel").get_by_text(item, exact=True).click()

    def stopped_at():
        choose("Kernel", "Interrupt Kernel")
        return int(re.findall(r"\d+", live.get_by_text("Stopped at step").text_content())[0])

    choose("Run", "Run All Cells")
    _, ball, setup, live = page.locator(".jp-Notebook .jp-Cell").all()
    curve, track = live.locator(".widget-html polyline").first, ball.locator("polyline").last
    early = curve.get_attribute("points")
    until(lambda: len(curve.get_attribute("points")) > len(early))
    first = stopped_at()
    live.locator(".js-plotly-plot .js-line").first.wait_for(state="attached")

    assert setup.get_by_text("Please wait.").is_visible()
    assert not page.locator('[data-mime-type="application/vnd.jupyter.stderr"]').count()

    before = track.get_attribute("points")
    ball.locator(".noUi-handle").first.press("ArrowRight")
    until(lambda: track.get_attribute("points") != before)

    live.locator(".jp-InputPrompt").click()
    page.keyboard.press("Control+Enter")
    until(lambda: curve.get_attribute("points").count(",") > min(first, 100))
    assert stopped_at() > first

    throttle.send("Emulation.setCPUThrottlingRate", {"rate": 1})
    page.get_by_role("link", name="the manual").click()
    page.get_by_role("heading", name="Parameters").wait_for()
    page.close()
