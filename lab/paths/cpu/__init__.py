"""The CPU back end: SIMD across paths, and threads across blocks of them."""

from lab.paths.cpu.backend import backward, forward

__all__ = ["backward", "forward"]
