"""The KKL paper's flows in the plane: three rings (Figures 2, 10 to 13) and a spiral (Figure 3).

A label that ends in "paper" has the settings of the authors' code. One that ends in "narrowing" has
the lab's defaults. The authors step along the gradient of MMD's witness, which is half of the
velocity of MMD^2, so their MMD step sizes are halved here.
"""

from typing import Any

import numpy as np

from lab.clouds import DIVERGENCES, shape
from lab.experiments.kkl.claims import Claim
from lab.experiments.kkl.race import Race, race, steps_to
from lab.experiments.parameters import Parameters


def three_rings(parameters: Parameters) -> tuple[np.ndarray, Race]:
    """The target and the flows. `steps` is for KALE's and MMD's fixed steps."""
    count, steps = (240, 50_000) if parameters.profile == "paper" else (90, 400)
    steps = parameters.steps or steps
    methods = {
        "KKL, L-BFGS, paper": _method("kkl", 200, 0.3, alpha=0.01),
        "KKL, fixed step, paper": _method("kkl", 300, 0.3, alpha=0.001, step_size=0.01),
        "KALE, fixed step, paper": _method("kale", steps, 0.2236, lam=0.001, step_size=1e-4),
        "MMD, fixed step, paper": _method("mmd", steps, 0.2236, step_size=5e-4),
        "KKL, L-BFGS, h = 0.1": _method("kkl", 100, 0.1, alpha=0.01),
        "KALE, L-BFGS, h = 0.22": _method("kale", 300, 0.2236, lam=0.001),
        **_narrowing(None if parameters.profile == "paper" else 150),
    }
    target = shape("rings", count)
    return target, race(shape("blob", count, parameters.seed), target, methods, parameters.device)


def rings_claims(traces: Race) -> list[Claim]:
    kkl, kkl_fixed, kale, mmd, narrow, kale_lbfgs, *_, best_mmd = traces.values()
    tenth = kkl["w2"][0] / 10
    return [
        Claim("KKL by L-BFGS reaches the rings (W2, a tenth of the start)", kkl["w2"][-1], tenth),
        Claim("So does KKL by fixed steps", kkl_fixed["w2"][-1], tenth),
        Claim("So does KALE by fixed steps", kale["w2"][-1], tenth),
        Claim("So does KKL at the main text's bandwidth, 0.1", narrow["w2"][-1], tenth),
        Claim("MMD lowers the energy distance", mmd["energy"][-1], mmd["energy"][0]),
        Claim("MMD leaves more particles off the rings than KKL", kkl["strays"], mmd["strays"]),
        Claim("MMD does not reach the rings, at the paper's settings", tenth, mmd["w2"][-1]),
        Claim("Nor does it at its best settings", tenth, best_mmd["w2"][-1]),
        Claim("KALE cannot be descended by L-BFGS", tenth, kale_lbfgs["w2"][-1]),
        Claim("KKL halves W2 in fewer steps than KALE", steps_to(kkl, 0.5), steps_to(kale, 0.5)),
    ]


def shape_transfer(parameters: Parameters) -> tuple[np.ndarray, Race]:
    """The target and the flows, all with the same number of steps."""
    count, steps = 500 if parameters.profile == "paper" else 120, parameters.steps or 100
    methods = {
        "KKL, fixed step, paper": _method("kkl", steps, 0.15, alpha=0.001, step_size=0.005),
        "KALE, fixed step, paper": _method("kale", steps, 0.0707, lam=0.001, step_size=0.001),
        "MMD, fixed step, paper": _method("mmd", steps, 0.0707, step_size=0.5),
        **_narrowing(steps),
    }
    source, target = (
        shape("heart", count, parameters.seed),
        shape("spiral", count, parameters.seed + 1),
    )
    return target, race(source, target, methods, parameters.device)


def transfer_claims(traces: Race) -> list[Claim]:
    kkl, kale, mmd, best_kkl, best_kale, best_mmd = traces.values()
    return [
        Claim("KKL ends nearer than MMD (W2)", kkl["w2"][-1], mmd["w2"][-1]),
        Claim("KALE ends nearer than MMD (W2)", kale["w2"][-1], mmd["w2"][-1]),
        Claim("KKL leaves fewer particles off the spiral than MMD", kkl["strays"], mmd["strays"]),
        Claim("KALE leaves fewer than MMD", kale["strays"], mmd["strays"]),
        Claim(
            "At their best, KKL ends twice as near as MMD",
            best_kkl["w2"][-1],
            best_mmd["w2"][-1] / 2,
        ),
        Claim("At their best, KALE does too", best_kale["w2"][-1], best_mmd["w2"][-1] / 2),
    ]


def _method(
    divergence: str, steps: int | None, bandwidth: float | None, **more: float
) -> dict[str, Any]:
    return {"divergence": divergence, "steps": steps, "bandwidth": bandwidth, **more}


def _narrowing(steps: int | None) -> dict[str, dict[str, Any]]:
    return {
        f"{name.upper()}, L-BFGS, narrowing": _method(name, steps, None) for name in DIVERGENCES
    }
