"""Replays a training step as a CUDA graph: at the paper's sizes, launches cost more than work."""

import gc
from collections.abc import Callable
from threading import Lock
from typing import TypeVar

import torch
from torch import Tensor

WARM_UP_STEPS = 3  # real steps, in which kernels compile and cuDNN chooses its own

_CAPTURING = Lock()  # torch allows one capture at a time in a process

Result = TypeVar("Result")


class GraphedSteps:
    """Calls `update`, and from the fourth call of each phase on, replays it instead.

    `update` must read nothing back from the device, change its state in place, and take all its
    randomness from `generator`. A replay uses the seed that `generator` has at that time.
    """

    def __init__(
        self, update: Callable[[], Tensor], phase: Callable[[], int], generator: torch.Generator
    ) -> None:
        self.update, self.phase, self.generator = update, phase, generator
        # Libraries keep workspaces by stream, so the stream that captures also warms up.
        self.stream = torch.cuda.Stream(generator.device)
        self.current, self.warm_steps = -1, 0
        self.captured: tuple[torch.cuda.CUDAGraph, Tensor] | None = None

    def __call__(self) -> Tensor:
        if self.phase() != self.current:
            self.captured, self.warm_steps, self.current = None, 0, self.phase()
        if self.warm_steps < WARM_UP_STEPS:
            losses = self._on_own_stream(self.update)
            self.warm_steps += 1
        else:
            graph, losses = self.captured = self.captured or self._on_own_stream(self._capture)
            graph.replay()
        return losses.clone()  # the next step reuses that memory

    def _on_own_stream(self, work: Callable[[], Result]) -> Result:
        caller = torch.cuda.current_stream(self.generator.device)
        self.stream.wait_stream(caller)
        try:
            # Autograd's thread has one cuDNN handle, whose streams would draw other runs' work into
            # this capture.
            with torch.cuda.stream(self.stream), torch.autograd.set_multithreading_enabled(False):
                return work()
        finally:  # after Ctrl-C too, or the trainer's rollback would race the step
            caller.wait_stream(self.stream)

    def _capture(self) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        """Record one step without running it."""
        with _CAPTURING:
            # An earlier trainer's graph waits in a reference cycle. Freed during this capture, it
            # would break it.
            gc.collect()
            graph = torch.cuda.CUDAGraph()
            graph.register_generator_state(self.generator)
            with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
                return graph, self.update()
