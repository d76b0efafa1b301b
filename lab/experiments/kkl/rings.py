"""Figures 2 and 10 to 13 of the KKL paper: a tight cluster flows onto three rings."""

import numpy as np

from lab.clouds import shape
from lab.experiments.kkl import Claim
from lab.experiments.kkl.race import Race, RaceParameters, fixed, narrowing, race, steps_to


def three_rings(parameters: RaceParameters) -> tuple[np.ndarray, Race]:
    """The target and the flows. `steps` is for KALE's and MMD's fixed steps."""
    count, steps = (240, 50_000) if parameters.profile == "paper" else (90, 400)
    count, steps = parameters.sample_size or count, parameters.steps or steps
    methods = {
        "KKL, L-BFGS, paper": fixed("kkl", 200, 0.3, alpha=0.01),
        "KKL, fixed step, paper": fixed("kkl", 300, 0.3, alpha=0.001, step_size=0.01),
        "KALE, fixed step, paper": fixed("kale", steps, 0.2236, lam=0.001, step_size=1e-4),
        "MMD, fixed step, paper": fixed("mmd", steps, 0.2236, step_size=5e-4),
        "KKL, L-BFGS, h = 0.1": fixed("kkl", 100, 0.1, alpha=0.01),
        "KALE, L-BFGS, h = 0.22": fixed("kale", 300, 0.2236, lam=0.001),
        **narrowing(None if parameters.profile == "paper" else 150),
    }
    source, target = shape("blob", count, parameters.seed), shape("rings", count)
    return target, race(source, target, parameters.applied_to(methods), parameters.device)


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
