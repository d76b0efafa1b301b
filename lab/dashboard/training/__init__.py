"""The Training tab: a generative model learns a table of time series."""
