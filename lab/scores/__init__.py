"""How good is a synthetic sample."""
