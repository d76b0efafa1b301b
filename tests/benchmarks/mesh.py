"""What flows of many points gain and lose by a mesh, and by the estimate of W2.

python tests/benchmarks/mesh.py
"""

import time

import numpy as np

from lab.clouds import DIVERGENCES, estimated_w2, flow, flow_steps, shape, w2

MANY, SOME = 10_000, 2_500


def ten_steps(name, particles, target, bandwidth, mesh):
    """Processor seconds for ten steps, and the gradient at the start."""
    steps = flow_steps(particles, target, name, bandwidth=bandwidth, mesh=mesh)
    gradient = next(steps).comparison.gradient().numpy()
    began = time.process_time()
    for _ in range(10):
        next(steps)
    return time.process_time() - began, gradient


def main():
    source, target = shape("blob", MANY), shape("rings", MANY)
    midway = flow(source, target, "mmd", steps=30, bandwidth=0.7, mesh=True).particles
    for name in DIVERGENCES:
        runs = (ten_steps(name, midway, target, 0.25, mesh) for mesh in (False, True))
        (exact, truth), (meshed, near) = runs
        length, true_length = np.linalg.norm(near), np.linalg.norm(truth)
        cosine, share = (near * truth).sum() / length / true_length, length / true_length
        print(f"{name}: {exact / meshed:.1f} times as fast; cosine {cosine:.2f}, speed {share:.0%}")
    for goal in ("rings", "gaussian"):
        result = flow(shape("blob", SOME), shape(goal, SOME, 1), "mmd", mesh=True)
        for step in (5, -1):
            clouds = result.trajectory[step], result.target
            print(f"{goal}, step {step}: W2 {w2(*clouds):.4f}, about {estimated_w2(*clouds):.4f}")


if __name__ == "__main__":
    main()
