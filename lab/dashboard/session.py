"""One visitor's session: who is admitted, how fast frames are sent, and when the work ends."""

import asyncio
import functools
import ipaddress
import logging
import os
import re
import signal
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import panel as pn
import psutil
import torch
from bokeh.core.properties import Bool, Int
from bokeh.events import ConnectionLost
from bokeh.model import DataModel
from bokeh.models import CustomJS, Spacer
from bokeh.settings import settings
from jinja2 import Template
from tornado.websocket import WebSocketClosedError

from lab.dashboard.tab import Tab

TICK_MILLISECONDS = 25
FRAMES_IN_FLIGHT = 2
REMINDER_SECONDS = 1.0
OPT_IN = "LAB_ALLOW_REMOTE"


# The browser reports each frame that it paints, asks before a model is lost, and notices when the
# server has gone. Then every status line says so, and every control is switched off.
_ON_FRAME = "const n = cb_obj.sent; requestAnimationFrame(() => { cb_obj.painted = n })"
_ON_UNSAVED = "window.onbeforeunload = cb_obj.unsaved ? event => event.preventDefault() : null"
_ON_DISCONNECT = """
window.onbeforeunload = null
window.dispatchEvent(new Event("lab-disconnected"))
for (const model of receipts.document.all_models)
  if ("disabled" in model.properties) model.setv({ disabled: true }, { sync: false })
"""


class Receipts(DataModel):
    """The number of frames that the server has sent, and that the browser has painted."""

    sent = Int(0)
    painted = Int(0)
    unsaved = Bool(False)


class Session:
    """Draws whichever of `tabs` is open in `switch`. `marker` must be somewhere in the page."""

    def __init__(self, tabs: Sequence[Tab], switch: pn.Tabs) -> None:
        self.tabs, self.switch = tabs, switch
        self.document: Any = pn.state.curdoc
        self.receipts: Any = Receipts(name="receipts")
        self.receipts.js_on_change("sent", CustomJS(code=_ON_FRAME))
        self.receipts.js_on_change("unsaved", CustomJS(code=_ON_UNSAVED))
        self.marker = pn.pane.Bokeh(Spacer(tags=[self.receipts]), visible=False)
        self._sent_at = 0.0

    def serve(self) -> None:
        """Begin once a browser has loaded the page: a bare request for it starts nothing."""
        if self.document and self.document.session_context:
            on_disconnect = CustomJS(args={"receipts": self.receipts}, code=_ON_DISCONNECT)
            self.document.js_on_event(ConnectionLost, on_disconnect)
            pn.state.onload(self._begin)
            pn.state.on_session_destroyed(self._end)

    def _begin(self) -> None:
        _disable_nagle()
        self.document.add_periodic_callback(self._tick, TICK_MILLISECONDS)

    def _tick(self) -> None:
        _prepare_process()
        if not self.document.session_context.session.connection_count:
            self._end(None)  # Bokeh itself would take up to 30 s to notice
            self.receipts.painted = self.receipts.sent  # in case the browser comes back
            return
        in_flight, now = self.receipts.sent - self.receipts.painted, time.monotonic()
        # Panel can leave a message unsent until the next one, so a late receipt is asked for again.
        late = in_flight > 0 and now - self._sent_at > REMINDER_SECONDS
        with pn.io.hold():
            if (in_flight < FRAMES_IN_FLIGHT and self.tabs[self.switch.active].refresh()) or late:
                self.receipts.sent += 1
                self.receipts.unsaved = any(tab.unsaved for tab in self.tabs)
                self._sent_at = now

    def _end(self, context: object) -> None:
        for tab in self.tabs:
            tab.abandon()


def _disable_nagle() -> None:
    """A frame is many small writes, and TCP would hold each until the last was acknowledged."""
    for connection in psutil.Process().net_connections("tcp"):
        if connection.fd >= 0:  # Windows gives no descriptors
            with (
                suppress(OSError),  # it has closed since it was listed
                socket.fromfd(connection.fd, connection.family, connection.type) as link,
            ):
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)


@functools.cache
def _prepare_process() -> None:
    # Torch's threads spin between operations, so a core is left for the server and the browser.
    torch.set_num_threads(max(1, torch.get_num_threads() - 1))
    logging.getLogger("asyncio").addFilter(is_worth_logging)
    if sys.platform != "win32":
        # Ctrl-C takes SIGTERM's way out, between callbacks and not as an exception inside one.
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, loop.stop)


def is_worth_logging(record: logging.LogRecord) -> bool:
    """A tab that closes while a frame is on its way is no fault, though Panel's write fails."""
    return not (record.exc_info and isinstance(record.exc_info[1], WebSocketClosedError))


def admit(document: Any) -> bool:
    """Whether to serve the visitor of a Bokeh `document`. If not, it becomes a page saying why.

    `panel serve` listens on every interface and has no login. So the visitor must be on this
    machine, and must have asked for it by a local name, which a foreign web page cannot do.
    """
    request = getattr(document.session_context, "request", None)
    if request is None or os.environ.get(OPT_IN) == "1":
        return True
    host = request.host.lower()
    name = urlsplit(f"//{host}").hostname
    if is_loopback(request.remote_ip) and (name == "localhost" or is_loopback(name)):
        # Bokeh expects localhost at its own port. A tunnel may bring any other port.
        origin = host if re.search(r":\d+$", host) else f"{host}:80"
        settings.allowed_ws_origin = sorted({*settings.allowed_ws_origin(), origin})
        return True
    # Plain HTML, since Bokeh refuses a remote origin the websocket that would draw anything else.
    page = (files(__package__) / "assets" / "refusal.html").read_text("utf-8")
    document.template = Template(page)  # a string would only fill blocks of Bokeh's own page
    document.add_root(Spacer())  # under --dev, Panel adds a notice to an app without roots
    return False


def is_loopback(peer: str | None) -> bool:
    try:
        address = ipaddress.ip_address(peer or "")
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
