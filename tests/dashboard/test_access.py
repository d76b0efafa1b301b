"""Who is served. The visitor's address is mocked."""

import runpy
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import pytest
from bokeh.document import Document
from bokeh.server.util import check_allowlist
from bokeh.settings import settings
from panel.io.state import set_curdoc

from lab.dashboard.session import OPT_IN, admit
from tests.dashboard.harness import APP, served


@pytest.fixture(autouse=True)
def no_opt_in(monkeypatch):
    monkeypatch.delenv(OPT_IN, raising=False)
    yield
    settings.allowed_ws_origin.unset_value()


def document_for(address, host="localhost:5006"):
    class Visited(Document):
        session_context = SimpleNamespace(request=SimpleNamespace(remote_ip=address, host=host))

    return Visited()


@pytest.mark.parametrize("address", ["127.0.0.1", "127.8.0.3", "::1", "::ffff:127.0.0.1"])
def test_loopback_is_served(address):
    assert admit(document_for(address))


@pytest.mark.parametrize("address", ["192.0.2.7", "2001:db8::1", "::ffff:192.0.2.7", "", None])
def test_others_are_refused_unless_the_owner_opts_in(address, monkeypatch):
    assert not admit(document_for(address))
    monkeypatch.setenv(OPT_IN, "0")
    assert not admit(document_for(address))
    monkeypatch.setenv(OPT_IN, "1")
    assert admit(document_for(address))


@pytest.mark.parametrize("host", ["127.0.0.1:5006", "localhost:9000", "[::1]:8080", "localhost"])
def test_a_local_name_opens_the_websocket_to_that_origin_alone(host):
    assert admit(document_for("127.0.0.1", host))
    assert check_allowlist(host, settings.allowed_ws_origin())
    assert not check_allowlist("localhost:3000", settings.allowed_ws_origin())


@pytest.mark.parametrize("host", ["example.com:5006", "localhost.example.com", "192.0.2.7:5006"])
def test_a_local_visitor_by_another_name_is_refused(host):
    assert not admit(document_for("127.0.0.1", host)) and not settings.allowed_ws_origin()


def test_the_app_gives_a_remote_visitor_the_tunnel_and_no_controls():
    document = document_for("192.0.2.7")
    with set_curdoc(document):
        runpy.run_path(str(APP))
    assert [type(root).__name__ for root in document.roots] == ["Spacer"]
    assert "ssh -N -L 5006:localhost:5006" in document.template.render()


def test_panel_serves_the_refusal_and_no_page_of_its_own(tmp_path):
    app = tmp_path / "flows.py"
    app.write_text(
        "import panel as pn\n"
        "from lab.dashboard.session import admit\n"
        "pn.state.curdoc.session_context.request.remote_ip = '192.0.2.7'\n"
        "admit(pn.state.curdoc)\n"
    )
    with (
        served(tmp_path / "log", app) as server,
        build_opener(ProxyHandler({})).open(server.url) as reply,
    ):
        page = reply.read().decode()
    assert "ssh -N -L 5006:localhost:5006" in page and "<script" not in page
