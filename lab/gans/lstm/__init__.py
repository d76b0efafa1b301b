"""torch's LSTM, with a faster way through it on the CPU."""

from lab.gans.lstm.layers import lstm_states

__all__ = ["lstm_states"]
