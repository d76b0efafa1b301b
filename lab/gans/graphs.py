"""Replays a training step as a CUDA graph: at the paper's sizes, launches cost more than work."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_STEPS = 3  # real steps, in which kernels compile and cuDNN chooses its own


class GraphedSteps:
    """Calls `update`, and from the fourth call of each phase on, replays it instead.

    `update` must read nothing back from the device, and take all its randomness from `generator`.
    """

    def __init__(
        self, update: Callable[[], Tensor], phase: Callable[[], int], generator: torch.Generator
    ) -> None:
        self.update, self.phase, self.generator = update, phase, generator
        self.stream = torch.cuda.Stream(generator.device)
        self.current, self.calls = -1, 0

    def __call__(self) -> Tensor:
        if self.phase() != self.current:
            self.current, self.calls = self.phase(), 0
        caller = torch.cuda.current_stream(self.generator.device)
        self.stream.wait_stream(caller)
        with torch.cuda.stream(self.stream):
            losses = self.update() if self.calls < WARM_UP_STEPS else self._replay()
        caller.wait_stream(self.stream)
        self.calls += 1
        return losses.clone()

    def _replay(self) -> Tensor:
        if self.calls == WARM_UP_STEPS:
            self.graph = torch.cuda.CUDAGraph()
            self.graph.register_generator_state(self.generator)
            with torch.cuda.graph(
                self.graph, stream=self.stream, capture_error_mode="thread_local"
            ):
                self.losses = self.update()
        self.graph.replay()
        return self.losses
