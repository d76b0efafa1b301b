"""A recurrence over rows, `state, outputs = step(state, *inputs)`, for many paths side by side.

A row of the generator is some two thousand small torch calls, whose overhead is most of its time.
So a long run calls `step` just once, to record its arithmetic, and a compiled loop repeats that.
This is the CPU's counterpart of a CUDA graph. It knows nothing of the model.

    tracing.py      a stand-in for tensors, which records what is done with it
    program.py      that record, and its translation for the interpreter
    interpreter.py  the numba loop, with one path in each SIMD lane

A step must treat each path by itself, along the last axis, and must not branch on its values.
"""

from collections.abc import Callable, Hashable, Iterator
from itertools import chain
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from lab.causal.scan.program import Program, Tape
from lab.causal.scan.tracing import Traced

WORTH_TRACING = 50  # rows of one path. A trace takes as long as 20, and numba must be loaded.
PATHS_PER_ROW = 100  # whose arithmetic takes as long as the overhead of a row
LARGEST_STATE = 100_000  # numbers for each path; beyond that, torch's calls are large enough
NUMBERS_AT_ONCE = 4_000_000

S = TypeVar("S", bound=tuple)

_programs: WeakKeyDictionary[nn.Module, tuple[int, dict[Hashable, Program]]] = WeakKeyDictionary()


class Scan(Generic[S]):
    """Carries `state`, a nest of named tuples, through about so many `rows`.

    Path i begins with the state's column `columns[i]`. A `step` that has a `name` is traced once
    for as long as the tensors of `model` stay the same, so it must depend on nothing else.
    """

    def __init__(
        self,
        step: Callable[..., tuple[S, tuple[Tensor, ...]]],
        state: S,
        columns: np.ndarray,
        rows: int,
        model: nn.Module,
        name: Hashable | None,
    ) -> None:
        self._step, self._model, self._name, self._count = step, model, name, len(columns)
        leaves = list(_leaves(state))
        width, sizes = max(x.shape[-1] for x in leaves), [x.shape[:-1].numel() for x in leaves]
        leaves = [leaf.expand(*leaf.shape[:-1], width) for leaf in leaves]
        # Only sizes decide, since the two ways round differently and a seed must repeat its paths.
        self._is_compiled = (
            (leaves[0].device.type, leaves[0].dtype) == ("cpu", torch.float32)
            and rows * (1 + len(columns) / PATHS_PER_ROW) >= WORTH_TRACING
            and sum(sizes) <= LARGEST_STATE
        )
        self._program: Program | None = None
        if self._is_compiled:
            from lab.causal.scan.interpreter import in_lanes

            self._lanes, flat = in_lanes(sum(sizes), paths=len(columns))
            np.take(_flat(leaves).numpy(), columns, axis=1, out=flat.numpy(), mode="clip")
            leaves = _split(flat, [leaf.shape[:-1] for leaf in leaves])
        else:
            leaves = [leaf[..., torch.from_numpy(columns).to(leaf.device)] for leaf in leaves]
        self.state: S = _rebuilt(state, iter(leaves))  # `run` may overwrite these tensors

    def run(self, *inputs: Tensor) -> list[Tensor]:
        """The (T, ..., n) outputs of the next T rows, which have these (T, ..., n) inputs."""
        if not self._is_compiled:
            found = []
            for row in zip(*inputs, strict=True):
                self.state, outputs = self._step(self.state, *row)
                found.append(outputs)
            return [torch.stack(output) for output in zip(*found, strict=True)]

        from lab.causal.scan.interpreter import in_lanes, interpret
        from lab.paths.cpu import in_threads

        program = self._program = self._program or self._traced(inputs)
        given, flat = in_lanes(len(inputs[0]), len(program.inputs), paths=self._count)
        places = _split(flat, [tensor.shape[1:-1] for tensor in inputs])
        for place, tensor in zip(places, inputs, strict=True):
            place.copy_(tensor)
        made, flat = in_lanes(len(inputs[0]), len(program.outputs), paths=self._count)
        blocks = np.arange(self._lanes.shape[1])
        spans = iter(np.array_split(blocks, min(len(blocks), 4 * torch.get_num_threads())))
        in_threads(lambda: interpret(program, spans, self._lanes, given, made), len(blocks))
        return _split(flat, program.shapes)

    def _traced(self, inputs: tuple[Tensor, ...]) -> Program:
        tensors = chain(self._model.parameters(), self._model.buffers())
        contents = hash(tuple(tensor.numpy(force=True).tobytes() for tensor in tensors))
        known, programs = _programs.get(self._model, (None, {}))
        if self._name is None or known != contents:
            programs = {}
        if self._name not in programs:
            programs[self._name] = self._trace(inputs)
        if self._name is not None:
            _programs[self._model] = contents, programs
        return programs[self._name]

    def _trace(self, inputs: tuple[Tensor, ...]) -> Program:
        def registers(tensors: Any) -> np.ndarray:
            return _flat([Traced.of(tensor) for tensor in tensors]).numpy()[:, 0].astype(int)

        with Tape() as tape:
            before = [Traced.unknown(*leaf.shape[:-1], 1) for leaf in _leaves(self.state)]
            given = [Traced.unknown(*tensor.shape[1:-1], 1) for tensor in inputs]
            known = registers(before), registers(given)
            after, outputs = self._step(_rebuilt(self.state, iter(before)), *given)
            shapes = [output.shape[:-1] for output in outputs]
            return tape.program(*known, registers(_leaves(after)), registers(outputs), shapes)


def rows_at_once(paths: int, numbers: int) -> int:
    """The rows for one call of `run`, if each path's inputs are about so many numbers a row."""
    return max(1, NUMBERS_AT_ONCE // ((paths + 16) * (numbers + 16)))


def _leaves(nest: Any) -> Iterator[Tensor]:
    if isinstance(nest, tuple):
        for part in nest:
            yield from _leaves(part)
    elif nest is not None:
        yield nest


def _rebuilt(nest: Any, leaves: Iterator[Tensor]) -> Any:
    if isinstance(nest, tuple):
        return type(nest)(*(_rebuilt(part, leaves) for part in nest))
    return None if nest is None else next(leaves)


def _flat(tensors: list[Tensor]) -> Tensor:
    return torch.cat(
        [tensor.flatten(0, -2) if tensor.ndim > 1 else tensor[None] for tensor in tensors]
    )


def _split(flat: Tensor, shapes: list[torch.Size]) -> list[Tensor]:
    """Views of (..., numbers, n) as (..., *shape, n)."""
    parts = zip(flat.split([shape.numel() for shape in shapes], dim=-2), shapes, strict=True)
    return [part.view(*flat.shape[:-2], *shape, flat.shape[-1]) for part, shape in parts]
