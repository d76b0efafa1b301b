"""KKL and KALE from whole Gram matrices: the tests' oracles, and the benchmark's baselines.

They share no code with the lab. Each takes float64 tensors and a Gaussian kernel's bandwidth, and
returns the value and its gradient in x.
"""

import torch


def gaussian(a, b, bandwidth):
    distances = torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist")
    return torch.exp(-((distances / bandwidth) ** 2) / 2)


def _gradient(x, z, weighted_gram, bandwidth):
    """The gradient in x of sum_ij c_ij k(x_i, z_j), given the products c_ij k(x_i, z_j)."""
    return (weighted_gram @ z - weighted_gram.sum(1)[:, None] * x) / bandwidth**2


def dense_kkl(x, y, alpha, bandwidth):
    """Proposition 6 of Chazal, Korba and Bach: tr Kx log Kx - tr P K log K."""
    n, m, z = len(x), len(y), torch.cat([x, y])
    scale = torch.cat([x.new_full((n,), alpha / n), x.new_full((m,), (1 - alpha) / m)]).sqrt()
    joint = scale[:, None] * gaussian(z, z, bandwidth) * scale
    own = joint[:n, :n] / alpha
    (s, v), (g, u) = torch.linalg.eigh(own), torch.linalg.eigh(joint)
    s, g = s.clamp_min(1e-18), g.clamp_min(1e-18)
    overlap = u[:n].T @ u[:n] / alpha
    value = s @ s.log() - overlap.diagonal() @ (g * g.log())
    # Divided differences of t log t, which are its derivative where two eigenvalues coincide.
    ratio = g / g[:, None]
    divided = g.log()[:, None] + torch.where(ratio == 1, 1.0, ratio * ratio.log() / (ratio - 1))
    in_joint = u[:n] @ (divided * overlap) @ u.T
    in_own = (v * (s.log() + 1)) @ v.T
    gradient = _gradient(x, x, in_own * own, bandwidth)
    return value, 2 * (gradient - _gradient(x, z, in_joint * joint[:n], bandwidth))


def dense_kale(x, y, lam, bandwidth):
    """Damped Newton on the logarithm of the dual weights, with an m x m Cholesky solve a step."""
    n, m = len(x), len(y)
    kxx, kxy, kyy = (gaussian(a, b, bandwidth) for a, b in ((x, x), (x, y), (y, y)))
    own, pull = kxx.mean(), kxy.mean(0)

    def dual(u):
        w = u.exp() / m
        return w @ (u - 1) + 1 + (own - 2 * pull @ w + w @ kyy @ w) / (2 * lam)

    u = y.new_zeros(m)
    for _ in range(500):
        w = u.exp() / m
        root, error = w.sqrt(), (pull - kyy @ w) / lam - u
        hessian = root[:, None] * kyy * (root / lam)
        hessian.diagonal().add_(1)
        solved = torch.cholesky_solve((root * error)[:, None], torch.linalg.cholesky(hessian))[:, 0]
        step, length = error - kyy @ (root * solved) / lam, 1.0
        promise = (root * error) @ solved
        while promise > 1e-9 and not dual(u + length * step) < dual(u) and length > 1e-9:
            length /= 2
        u = u + length * step
        if promise < 1e-13:
            charges = torch.cat([kxx / n, -kxy * (u.exp() / m)], 1)
            slope = _gradient(x, torch.cat([x, y]), charges, bandwidth)
            return (1 + lam) * dual(u), (1 + lam) / (lam * n) * slope
    raise ArithmeticError("Dense Newton did not converge.")
