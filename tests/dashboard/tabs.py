"""Using a tab without a browser."""

from lab.dashboard.transfers import Upload
from lab.dashboard.widgets import Menu


def cpu():
    return Menu("Device", {"cpu": "cpu"})


def upload(text, name="points.csv"):
    content = text if isinstance(text, bytes) else text.encode()
    return Upload(name, len(content), content)


def settled(tab, **typed):
    """Type into the named controls, wait for the work, and return the status and the alert."""
    for name, value in typed.items():
        tab.controls[name].widget.value = str(value)
    tab.refresh()
    tab.worker.join()
    tab.refresh()
    return tab.status.text, tab.alert.text
