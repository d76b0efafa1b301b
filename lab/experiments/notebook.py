"""What every notebook shares: checked parameters going in, and a record of results coming out."""

import ast
import shlex
import time
from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from lab.devices import device_name, resolve_device
from lab.errors import InputError
from lab.files import bundled, write_atomically

RECORD_MIME = "application/vnd.divergence-lab.record+json"
_INJECTED_HEADER = "# Parameters\n"
_INCIDENTAL = {"profile", "seed", "device", "checkpoint"}

Fraction = Annotated[float, Field(gt=0, lt=1)]


class Parameters(BaseModel):
    """The parameters that every notebook takes. A subclass adds those of one experiment."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    profile: Literal["quick", "paper"] = "quick"
    seed: NonNegativeInt = 0
    device: str = "auto"

    @property
    def varied(self) -> dict[str, Any]:
        """The parameters that make this another experiment than the profile's own."""
        return self.model_dump(exclude_defaults=True, exclude=_INCIDENTAL)

    def given(self, names: set[str]) -> dict[str, Any]:
        """Those of the named parameters that this class has, and that are not None."""
        return self.model_dump(include=names, exclude_none=True)

    def describe(self) -> str:
        """The profile, the seed and whatever was varied."""
        varied = ", ".join(f"{name}={value}" for name, value in self.varied.items())
        return f"Profile: {self.profile}. Seed: {self.seed}. Varied: {varied or 'nothing'}."

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> Self:
        """Read the parameters from a notebook's `globals()`.

        papermill only warns of a mistyped name and then runs the defaults, so the names in the
        cell that it injected are checked too.
        """
        names = {*cls.model_fields, *_injected_names(namespace.get("In", []))}
        try:
            return cls(**{name: namespace[name] for name in names if name in namespace})
        except ValidationError as error:
            faults, known = "; ".join(map(_in_words, error.errors())), ", ".join(cls.model_fields)
            raise InputError(f"Bad parameters: {faults}. This notebook takes {known}.") from None


class StepParameters(Parameters):
    """The parameters of a notebook that optimises. `steps=None` is the profile's own number."""

    steps: PositiveInt | None = None


def _in_words(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "extra_forbidden":
        return f"unknown parameter `{fault['loc'][0]}`"
    return f"`{fault['loc'][0]}`: {fault['msg']}" if fault["loc"] else str(fault["ctx"]["error"])


def _injected_names(cells_run: list[str]) -> set[str]:
    return {
        node.id
        for cell in cells_run
        if cell.startswith(_INJECTED_HEADER)
        for node in ast.walk(ast.parse(cell))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }


class Record(BaseModel):
    """One run of one notebook. `metrics` go into tables, and `details` feed figures."""

    notebook: str
    command: str
    parameters: dict[str, Any]
    date: str
    hardware: str
    seconds: float
    cpu_seconds: float | None  # None for a run that shared its process with others
    metrics: dict[str, float]
    details: dict[str, Any] = {}

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json() + "\n")

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        # Batch runs collect the record from the executed notebook, so they need no shared disk.
        summary = f"Recorded {len(self.metrics)} figures of {self.notebook} in this cell's output."
        return {"text/plain": summary, RECORD_MIME: self.model_dump(mode="json")}


class Recorder:
    """Times a notebook from its start. Its last cell displays `finish(metrics)`."""

    def __init__(self, notebook: str, parameters: Parameters) -> None:
        self.notebook, self.parameters = notebook, parameters
        self._wall, self._cpu = time.perf_counter(), time.process_time()

    def finish(self, metrics: dict[str, float], details: dict[str, Any] | None = None) -> Record:
        device = resolve_device(self.parameters.device)
        threads = f", {torch.get_num_threads()} thread(s)" if device.type == "cpu" else ""
        chosen = self.parameters.model_dump(mode="json", exclude_defaults=True)
        options = "".join(f" -p {name} {shlex.quote(str(value))}" for name, value in chosen.items())
        return Record(
            notebook=self.notebook,
            command=f"papermill notebooks/{self.notebook}.ipynb out.ipynb{options}",
            parameters=self.parameters.model_dump(mode="json"),
            date=date.today().isoformat(),
            hardware=device_name(device) + threads,
            seconds=round(time.perf_counter() - self._wall, 1),
            cpu_seconds=round(time.process_time() - self._cpu, 1),
            metrics=metrics,
            details=details or {},
        )


def work_clock(device: str) -> Callable[[], float]:
    """Processor time, which other programs do not stretch, or wall time for work on a GPU."""
    return time.process_time if resolve_device(device).type == "cpu" else time.perf_counter


def recorded(notebook: str) -> list[Record]:
    """The long runs of `notebook` that ship under `data/results/<notebook>/`."""
    files = sorted(bundled(f"data/results/{notebook}").glob("*.json"))
    return [Record.model_validate_json(file.read_bytes()) for file in files]
