"""Figures, from plain arrays and results."""
