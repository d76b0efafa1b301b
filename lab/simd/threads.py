"""Runs a function on several threads at once: torch's own, where they can be reached.

After any parallel operation, torch's OpenMP threads spin for milliseconds. A pool of ours would
fight them for the cores and gain nothing, so the work is handed to them instead. Unlike numba's
parallel loops, this is safe from several callers at once and follows `torch.set_num_threads`.
"""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_pool = ThreadPoolExecutor(thread_name_prefix="lab-kernel")


def in_threads(work: Callable[[], None], most: int) -> None:
    """Share `work`, which has `most` pieces, and wait. Any one call must be able to do them all."""
    threads = min(torch.get_num_threads(), most)
    if threads == 1:
        return work()
    failures: list[BaseException] = []

    def guarded(_: object) -> None:
        try:
            work()
        except BaseException as failure:  # Ctrl-C too: nothing can be raised through C
            failures.append(failure)

    if _openmp_parallel is None:
        list(_pool.map(guarded, range(threads)))
    else:
        # The team keeps torch's size, since OpenMP would otherwise end and restart threads.
        _openmp_parallel(_Callback(guarded), None, torch.get_num_threads(), 0)
    if failures:
        raise failures[0]
