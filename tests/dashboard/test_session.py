from types import SimpleNamespace
from unittest.mock import Mock

from lab.dashboard import session


def test_a_silent_browser_is_reminded_but_sent_no_more_frames(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(session, "time", clock)
    monkeypatch.setattr(session, "_prepare_process", lambda: None)
    tab = Mock(unsaved=False)
    page = session.Session([tab], SimpleNamespace(active=0))
    page.document = Mock()

    now = 10.0
    for _ in range(5):
        page._tick()
    assert tab.refresh.call_count == page.receipts.sent == session.FRAMES_IN_FLIGHT

    now += 2 * session.REMINDER_SECONDS
    for _ in range(5):
        page._tick()
    assert tab.refresh.call_count == page.receipts.sent - 1 == session.FRAMES_IN_FLIGHT

    page.receipts.painted = page.receipts.sent
    page._tick()
    assert tab.refresh.call_count == session.FRAMES_IN_FLIGHT + 1
