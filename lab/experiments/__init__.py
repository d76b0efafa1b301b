"""The papers' experiments: their settings, their recorded results, and batch runs."""
