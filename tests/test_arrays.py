import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import torch

from lab.arrays import as_tensor

GRID = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    "array",
    [
        GRID[::-1],
        GRID[:1][::-1],
        GRID.T,
        np.broadcast_to(GRID[0], (2, 3)),
        GRID.astype(int).tolist(),
    ],
)
def test_any_layout_of_numbers_is_accepted(array):
    torch.testing.assert_close(
        as_tensor(array, "x", ("n", "d")), torch.tensor(np.array(array, float))
    )


@pytest.mark.parametrize("array", [[[1, 2], [3]], [["a"]], None])
def test_what_is_not_an_array_of_numbers_is_named(array):
    with pytest.raises(ValueError, match="`x` must be a rectangular array"):
        as_tensor(array, "x", ("n", "d"))


BLOCK_IS_MAPPED = """
import ctypes, sys, numpy, pandas, torch
exec(sys.argv[1])
libc = ctypes.CDLL(None)
class Info(ctypes.Structure):
    _fields_ = [("of", ctypes.c_size_t * 10)]  # the fourth counts the blocks from mmap
libc.mallinfo2.restype = Info
mapped = libc.mallinfo2().of[3]
block = bytes(30 * 2**20)
print(libc.mallinfo2().of[3] > mapped)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the threshold is glibc's")
@pytest.mark.parametrize(
    ("code", "is_mapped"),
    [
        ("from lab import *; import lab.cli", True),
        ("import lab.cli; lab.cli.app = dict; lab.cli.main()", False),
    ],
    ids=["imported", "as a command"],
)
def test_only_the_labs_own_process_has_its_malloc_threshold_raised(code, is_mapped):
    usual = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    command = [sys.executable, "-c", BLOCK_IS_MAPPED, code]
    assert subprocess.check_output(command, env=usual, text=True).strip() == str(is_mapped)
