"""What the notebooks share: their parameters, measurements, figures and records."""
