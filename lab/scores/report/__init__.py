"""The report on a synthetic sample: its measures, its verdict and its page."""
