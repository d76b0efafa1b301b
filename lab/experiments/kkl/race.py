"""Several flows between the same two clouds, measured against steps and against seconds."""

import base64
import time
from typing import Any, TypedDict

import numpy as np
from scipy.spatial import KDTree

from lab.clouds import flow_steps, mmd, w2
from lab.devices import resolve_device
from lab.errors import DivergedError
from lab.experiments.kkl.claims import rounded

_PICTURED = (0.08, 1.0)  # shares of a run's steps


class Trace(TypedDict):
    """One flow at a growing sequence of `steps`. It is stored as JSON."""

    divergence: str
    diverged: bool
    steps: list[int]
    seconds: list[float]
    w2: list[float]
    energy: list[float]
    strays: float  # the share of particles that end over 0.1 from every target point
    pictures: dict[str, str]  # the packed particles, by step


Race = dict[str, Trace]


def race(
    source: np.ndarray, target: np.ndarray, methods: dict[str, dict[str, Any]], device: str
) -> Race:
    """Run `methods`, which map a label to the settings of a flow."""
    return {label: _trace(source, target, settings, device) for label, settings in methods.items()}


def packed(points: np.ndarray) -> str:
    """Points in the plane as short text, precise enough to draw."""
    return base64.b64encode(points.astype("<f2").tobytes()).decode()


def unpacked(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f2").reshape(-1, 2).astype(float)


def pictures(traces: Race, last: int = len(_PICTURED)) -> dict[str, dict[str, np.ndarray]]:
    """The stored particles of each flow, at its `last` pictured steps."""
    return {
        label: {step: unpacked(text) for step, text in list(trace["pictures"].items())[-last:]}
        for label, trace in traces.items()
    }


def steps_to(trace: Trace, share: float) -> float:
    """The first measured step at which W2 was within `share` of its start, or infinity."""
    pairs = zip(trace["steps"], trace["w2"], strict=True)
    return next((step for step, value in pairs if value <= share * trace["w2"][0]), np.inf)


def race_table(traces: Race) -> str:
    """Where each flow ended."""
    return "\n".join(
        f"{label:26} W2 ≈ {trace['w2'][-1]:.4f}, energy ≈ {trace['energy'][-1]:.1e}, "
        f"strays ≈ {trace['strays']:.1%}, steps ≈ {trace['steps'][-1]}, "
        f"seconds ≈ {trace['seconds'][-1]:.1f}{', diverged' * trace['diverged']}"
        for label, trace in traces.items()
    )


def _trace(source: np.ndarray, target: np.ndarray, settings: dict[str, Any], device: str) -> Trace:
    # Processor time is not stretched by other programs, but it does not see a GPU.
    clock = time.process_time if resolve_device(device).type == "cpu" else time.perf_counter
    start, moments, due, diverged = clock(), {}, 0.0, False
    try:
        for snapshot in flow_steps(source, target, device=device, **settings):
            moment = clock() - start, snapshot.particles
            if snapshot.step >= due:
                moments[snapshot.step], due = moment, 1.2 * snapshot.step
    except DivergedError:
        diverged = True
    moments[snapshot.step] = moment
    clouds = {step: particles.cpu().numpy() for step, (_, particles) in moments.items()}
    steps = np.array(list(moments))
    pictured = [int(steps[np.abs(steps - share * steps[-1]).argmin()]) for share in _PICTURED]
    return Trace(
        divergence=settings["divergence"],
        diverged=diverged,
        steps=steps.tolist(),
        seconds=rounded([seconds for seconds, _ in moments.values()]),
        w2=rounded([w2(cloud, target) for cloud in clouds.values()]),
        energy=rounded([mmd(cloud, target, kernel="energy") for cloud in clouds.values()]),
        strays=float((KDTree(target).query(clouds[snapshot.step])[0] > 0.1).mean()),
        pictures={str(step): packed(clouds[step]) for step in pictured},
    )
