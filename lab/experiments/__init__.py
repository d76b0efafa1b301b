"""The papers' experiments, one to a file, each with its parameters and its figures."""
