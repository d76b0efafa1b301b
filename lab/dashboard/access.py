"""Who may use the dashboard. `panel serve` listens on every interface, and has no login."""

import ipaddress
import os
from importlib.resources import files
from typing import Any

from bokeh.models import Spacer
from jinja2 import Template

OPT_IN = "LAB_ALLOW_REMOTE"


def admit(document: Any) -> bool:
    """Whether to serve the visitor of a Bokeh `document`. If not, it becomes a page saying why."""
    request = getattr(document.session_context, "request", None)
    if request is None or os.environ.get(OPT_IN) == "1" or is_loopback(request.remote_ip):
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
