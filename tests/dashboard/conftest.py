import os

import pytest

from tests.dashboard import harness


@pytest.fixture(scope="module")
def browser():
    if harness.chromium_path() is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs chromium on PATH")
    with harness.chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with harness.served(tmp_path_factory.mktemp("server") / "log") as process:
        yield process


@pytest.fixture
def visitor(browser, server):
    visitor = harness.Visitor(browser, server.url)
    yield visitor
    visitor.page.close()
    assert visitor.complaints == []
    assert "Traceback" not in server.log.read_text()
