"""The mathematics of each divergence, on checked float64 clouds and for any kernel."""
