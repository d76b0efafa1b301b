"""The Futures tab: a model continues a real series from a chosen date, and answers "what if"."""
