"""The KKL paper's experiments."""
