"""A real `panel serve` on loopback, and a visitor in headless Chromium."""

import re
import select
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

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
    server.url, server.port, server.log = f"http://{ADDRESS}:{port}/flows", port, log
    try:
        until(lambda: "app running at" in log.read_text() or server.poll() is not None)
        yield server
    finally:
        server.kill()
        server.wait()


@contextmanager
def tunnel(port):
    """Another port on loopback that is forwarded to `port`, as by `ssh -L`."""

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((ADDRESS, port)) as far, suppress(OSError):
                other = {self.request: far, far: self.request}
                while data := (end := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()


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
        return self.page.get_by_label(label, exact=True).filter(visible=True).first

    def enter(self, label, value):
        self.control(label).fill(str(value))
        self.control(label).press("Enter")

    def open(self, tab):
        self.page.locator(".bk-tab").get_by_text(tab, exact=True).click()

    def open_training(self):
        self.open("Training")
        self.sees("rows in 5 series")

    def upload(self, what, name, content):
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        self.page.get_by_label(f"Upload the {what}").set_input_files(file)

    def download(self, label, path):
        with self.page.expect_download() as download:
            self.button(label).press("Enter")
        download.value.save_as(path)
        return path

    def column(self, source, name):
        """A column of one of the page's data sources, as the browser has it."""
        return self.page.evaluate(f"Array.from({model(source)}.data['{name}'])")

    def waits_for(self, source, condition):
        """Wait until the JavaScript `condition` holds of the source's `data`."""
        self.page.wait_for_function(f"(data => {condition})({model(source)}.data)", polling=50)

    def pixel(self, source, x, y):
        """Where in the window a point lies, of the chart that draws `source`."""
        draws = f"m.x_range && m.renderers.some(r => r.data_source == {model(source)})"
        return self.page.evaluate(f"""() => {{
            const view = Bokeh.index.get_one([...Bokeh.documents[0].all_models].find(m => {draws}))
            view.el.scrollIntoView({{ block: "nearest" }})
            const {{ left, top }} = view.el.getBoundingClientRect()
            const {{ x_scale, y_scale }} = view.frame
            return [left + x_scale.compute({x}), top + y_scale.compute({y})]
        }}""")

    def points(self, lane, layer="particles"):
        """(k, 2): a layer of an arena, as the browser has it."""
        return np.reshape(self.page.evaluate(f"Array.from({arena(lane, layer)})"), (-1, 2))

    def waits_for_points(self, lane, layer, condition):
        """Wait until the JavaScript `condition` holds of `xy`, the layer's x, y, x, y, ..."""
        self.page.wait_for_function(f"(xy => {condition})({arena(lane, layer)})", polling=100)

    def picture(self, lane, layer):
        """An arena's canvas, as text: 0 holds the axes and the target, and 1 the particles."""
        canvases = (
            self.page.get_by_label(f"The particles of {lane}").locator("..").locator("canvas")
        )
        return canvases.nth(layer).evaluate("canvas => canvas.toDataURL()")


def arena(lane, layer):
    found = f"[...Bokeh.documents[0].all_models].find(model => model.lane == '{lane}')"
    return f"new Float64Array({found}.{layer} ?? [])"


def model(name):
    return f"Bokeh.documents[0].get_model_by_name('{name}')"
