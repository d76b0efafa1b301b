"""What the compiled CPU kernels share: a vector type, threads, and a cache of compiled code."""
