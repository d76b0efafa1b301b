"""Results with their provenance: those a notebook has just computed, and the recorded long runs."""

import time
from datetime import date
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel

from lab.devices import device_name, resolve_device
from lab.experiments.parameters import Parameters
from lab.files import atomic_path, bundled

RECORD_MIME = "application/vnd.divergence-lab.record+json"


class Record(BaseModel):
    """One run of one notebook. `metrics` go into tables, and `details` feed figures."""

    notebook: str
    command: str
    parameters: dict[str, Any]
    date: str
    hardware: str
    seconds: float
    cpu_seconds: float
    metrics: dict[str, float]
    details: dict[str, Any] = {}

    def save(self, path: Path) -> None:
        with atomic_path(path) as scratch:
            scratch.write_text(self.model_dump_json() + "\n", encoding="utf-8")

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        # Batch runs collect the record from the executed notebook, so they need no shared disk.
        summary = f"Recorded {len(self.metrics)} figures of {self.notebook} in this cell's output."
        return {"text/plain": summary, RECORD_MIME: self.model_dump(mode="json")}


class Recorder:
    """Times a notebook from its start. The last cell displays `finish(metrics)`."""

    def __init__(self, notebook: str, parameters: Parameters) -> None:
        self.notebook, self.parameters = notebook, parameters
        self._wall, self._cpu = time.perf_counter(), time.process_time()

    def finish(self, metrics: dict[str, float], details: dict[str, Any] | None = None) -> Record:
        device = resolve_device(self.parameters.device)
        threads = f", {torch.get_num_threads()} thread(s)" if device.type == "cpu" else ""
        chosen = self.parameters.model_dump(mode="json", exclude_defaults=True)
        options = "".join(f" -p {name} {value}" for name, value in chosen.items())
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


def recorded(notebook: str) -> list[Record]:
    """The long runs of `notebook` that ship under `data/results/<notebook>/`."""
    files = sorted(bundled(f"data/results/{notebook}").glob("*.json"))
    return [Record.model_validate_json(file.read_bytes()) for file in files]
