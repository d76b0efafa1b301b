"""A real `panel serve` on loopback, and a visitor in headless Chromium."""

import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

APP = Path(__file__).parents[2] / "apps" / "flows.py"
# What `make app` listens on is also what it opens, and Bokeh must accept it as an origin.
ADDRESS = re.findall(r"--address (\S+)", (APP.parents[1] / "Makefile").read_text())[0]
PATIENCE = 180  # seconds: a loaded machine may have torch to import and a kernel to compile


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("The condition never came true.")
        time.sleep(0.02)
    return result


def chromium_path():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path(), args=["--disable-gpu"])


@contextmanager
def served(log, app=APP):
    """The server's process, with its page at `url` and its output in the file `log`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "panel", "serve", app, "--address", ADDRESS]
    with log.open("w") as output:
        server = subprocess.Popen([*command, "--port", str(port)], stdout=output, stderr=output)
    server.url, server.log = f"http://{ADDRESS}:{port}/flows", log
    try:
        until(lambda: "app running at" in log.read_text() or server.poll() is not None)
        yield server
    finally:
        server.kill()
        server.wait()


class Visitor:
    """A browser tab. `complaints` are its console's errors, and its requests to other hosts."""

    def __init__(self, browser, url, width=1366, height=768):
        self.page = browser.new_page(viewport={"width": width, "height": height})
        self.complaints, self._own = [], (url.removesuffix("flows"), "data:", "blob:")
        self.page.set_default_timeout(1000 * PATIENCE)
        self.page.on("pageerror", self.complaints.append)
        self.page.on("console", self._heard)
        self.page.route(lambda address: not address.startswith(self._own), self._refuse)
        self.page.goto(url)
        self.sees("Ready. Press Start.")

    def _heard(self, message):
        if message.type == "error":
            self.complaints.append(message.text)

    def _refuse(self, route):
        self.complaints.append(route.request.url)
        route.abort()

    def sees(self, text):
        shown = self.page.get_by_text(text).filter(visible=True).first
        shown.wait_for()
        return shown.text_content()

    def button(self, label):
        return self.page.get_by_role("button", name=label, exact=True)

    def press(self, label):
        self.button(label).click()

    def control(self, label):
        group = self.page.locator(".bk-input-group").filter(has_text=label, visible=True)
        return group.locator("input, select").first

    def enter(self, label, value):
        self.control(label).fill(str(value))
        self.control(label).press("Enter")

    def open_training(self):
        self.page.get_by_text("Training", exact=True).click()
        self.sees("rows in 5 series")

    def upload(self, what, name, content):
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        self.page.get_by_label(f"Upload the {what}").set_input_files(file)

    def download(self, label, path):
        with self.page.expect_download() as download:
            self.page.get_by_text(label).click()
        download.value.save_as(path)
        return path

    def column(self, source, name):
        """A column of one of the page's data sources, as the browser has it."""
        return self.page.evaluate(f"Array.from({model(source)}.data['{name}'])")

    def waits_for(self, source, condition):
        """Wait until the JavaScript `condition` holds of the source's `data`."""
        self.page.wait_for_function(f"(data => {condition})({model(source)}.data)", polling=50)


def model(name):
    return f"Bokeh.documents[0].get_model_by_name('{name}')"
