import sys
from types import SimpleNamespace

import pytest

from lab.progress import is_transient, notice, progress_bar


def count_to_a_thousand(**options):
    with progress_bar(**options) as show:
        for step in range(1, 1001):
            show(step, 1000, {"loss": 1 / step})


def test_a_log_gets_a_few_plain_lines(capsys):
    count_to_a_thousand()
    lines = capsys.readouterr().err.splitlines()
    assert [line.split()[1] for line in lines] == ["1", "200", "400", "600", "800", "1,000"]
    assert lines[-1].endswith("loss=0.001")


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize("quiet", [False, True])
def test_only_a_terminal_gets_a_bar_and_quiet_shows_nothing(terminal, quiet, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    count_to_a_thousand(quiet=quiet)
    shown = capsys.readouterr().err
    assert (not shown, "100%|" in shown) == (quiet, terminal and not quiet)


def test_a_notice_goes_to_stderr_but_is_plain_output_in_a_notebook(capsys, monkeypatch):
    notice("wait")
    assert capsys.readouterr() == ("", "wait\n")

    outputs = []
    publisher = SimpleNamespace(publish=lambda *output: outputs.append(output))
    shell = SimpleNamespace(kernel=None, display_pub=publisher)
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    notice("wait")
    ((data, metadata),) = outputs
    assert (data, capsys.readouterr()) == ({"text/plain": "wait"}, ("", ""))
    assert is_transient({"data": data, "metadata": metadata})
    assert not is_transient({"data": data, "metadata": {}})
