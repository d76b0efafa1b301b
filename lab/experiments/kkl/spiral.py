"""Figure 3 of the KKL paper: a heart flows onto a spiral."""

import numpy as np

from lab.clouds import shape
from lab.experiments.kkl import Claim
from lab.experiments.kkl.race import Race, RaceParameters, fixed, narrowing, race


def shape_transfer(parameters: RaceParameters) -> tuple[np.ndarray, Race]:
    """The target and the flows, all with the same number of steps."""
    count = parameters.sample_size or (500 if parameters.profile == "paper" else 120)
    steps, seed = parameters.steps or 100, parameters.seed
    methods = {
        "KKL, fixed step, paper": fixed("kkl", steps, 0.15, alpha=0.001, step_size=0.005),
        "KALE, fixed step, paper": fixed("kale", steps, 0.0707, lam=0.001, step_size=0.001),
        "MMD, fixed step, paper": fixed("mmd", steps, 0.0707, step_size=0.5),
        **narrowing(steps),
    }
    source, target = shape("heart", count, seed), shape("spiral", count, seed + 1)
    return target, race(source, target, parameters.applied_to(methods), parameters.device)


def transfer_claims(traces: Race) -> list[Claim]:
    kkl, kale, mmd = list(traces.values())[:3]
    best_kkl, best_kale, best_mmd = (trace["w2"][-1] for trace in list(traces.values())[3:])
    return [
        Claim("KKL ends nearer than MMD (W2)", kkl["w2"][-1], mmd["w2"][-1]),
        Claim("KALE ends nearer than MMD (W2)", kale["w2"][-1], mmd["w2"][-1]),
        Claim("KKL leaves fewer particles off the spiral than MMD", kkl["strays"], mmd["strays"]),
        Claim("KALE leaves fewer than MMD", kale["strays"], mmd["strays"]),
        Claim("At their best, KKL ends twice as near as MMD", best_kkl, best_mmd / 2),
        Claim("At their best, KALE does too", best_kale, best_mmd / 2),
    ]
