"""How the kernels are compiled. None allocates, so all skip reference counting."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit

from lab.simd.lanes import REGISTERS, VECTOR_BYTES

# For functions that only compiled code calls.
inner = njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")


def entry_point(function: Callable[..., None]) -> Any:
    """Compile to run without the GIL, and cache the result on disk."""
    # numba would check one file alone for changes, so the cache is named after all that it uses.
    folders = Path(__file__).parent, Path(inspect.getfile(function)).parent
    sources = b"".join(path.read_bytes() for at in folders for path in sorted(at.glob("*.py")))
    function.__qualname__ += f"_{zlib.crc32(sources):08x}_{VECTOR_BYTES}_{REGISTERS}"
    compiled = njit(nogil=True, _nrt=False, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles afresh
        compiled.enable_caching()
    return compiled
