"""When `GraphedSteps` warms up, captures and replays, with a stand-in for `torch.cuda`."""

from contextlib import contextmanager
from unittest.mock import MagicMock

import pytest
import torch

from lab.gans.training import graphs


@pytest.fixture
def cuda(monkeypatch):
    """Its `events` has a letter for each step that runs (s), capture (c) and replay (r)."""
    cuda = MagicMock(events=[])

    @contextmanager
    def capture(graph, **options):
        yield
        cuda.events[-1] = "c"

    cuda.graph = capture
    cuda.CUDAGraph().replay.side_effect = lambda: cuda.events.append("r")
    monkeypatch.setattr(graphs, "torch", MagicMock(cuda=cuda))
    monkeypatch.setattr(graphs, "gc", MagicMock())
    return cuda


def test_each_phase_warms_up_and_is_captured_once_and_no_step_is_lost(cuda):
    static, generator = torch.zeros(1), torch.Generator()

    def update():
        cuda.events.append("s")
        return static

    steps = graphs.GraphedSteps(update, lambda: step // 5, generator)
    for step in range(12):  # noqa: B007
        assert steps().data_ptr() != static.data_ptr()
    assert "".join(cuda.events) == "ssscrr" + "ssscrr" + "ss"
    cuda.CUDAGraph().register_generator_state.assert_called_with(generator)


@pytest.mark.parametrize("done", [0, graphs.WARM_UP_STEPS])
def test_an_interrupted_step_is_waited_for_and_leaves_no_half_made_graph(cuda, done):
    update = MagicMock(side_effect=[*torch.zeros(done), KeyboardInterrupt])
    steps = graphs.GraphedSteps(update, lambda: 0, torch.Generator())
    with pytest.raises(KeyboardInterrupt):
        while True:
            steps()
    assert cuda.current_stream().wait_stream.call_count == done + 1
    assert steps.captured is None
