"""Particle flows: descending a divergence with the points themselves."""
