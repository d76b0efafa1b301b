import os
import resource
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import lab
from lab.files import atomic_path, check_output, reserved
from lab.tables.writing import FORMATS, write_table


@contextmanager
def room_for(size):
    """The kernel refuses to let any file grow past `size` bytes, much as a full disk does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # from openpyxl
@pytest.mark.parametrize(("suffix", "rows"), [(".xlsx", 1), *((suffix, 500) for suffix in FORMATS)])
def test_a_full_disk_is_named_and_leaves_only_the_earlier_file(suffix, rows, tmp_path):
    (path := tmp_path / f"out{suffix}").write_text("mine")
    frame = pd.DataFrame(np.random.default_rng(0).random((rows, 2)))
    with pytest.raises(lab.LabError, match=r"out.* could not be written.*unchanged"), room_for(999):
        write_table(frame, path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "mine")


def test_an_output_that_cannot_be_written_is_refused_beforehand(tmp_path):
    (tmp_path / "file").touch()
    os.mkfifo(tmp_path / "pipe")
    causes = {".": "a folder", "pipe": "a pipe", "file/in/out": "Not a dir", "x" * 300: "too long"}
    for name, cause in causes.items():
        with pytest.raises(lab.InputError, match=cause):
            check_output(tmp_path / name, overwrite=True)
    with pytest.raises(lab.InputError, match="cannot be written"), room_for(0):
        check_output(tmp_path / "out", overwrite=False)
    assert {path.name for path in tmp_path.iterdir()} == {"file", "pipe"}


def test_any_name_that_passes_the_check_can_be_written(tmp_path):
    check_output(path := tmp_path / "new" / ("x" * 250 + ".csv"), overwrite=False)
    with reserved(path), atomic_path(path) as scratch:
        scratch.write_text("whole")
    assert list(path.parent.iterdir()) == [path]


def test_reserving_a_file_clears_what_a_killed_run_left_of_it_and_of_no_other(tmp_path):
    saves = [atomic_path(tmp_path / name) for name in ("a", "b")]
    mine, other = (save.__enter__() for save in saves)
    mine.touch(), other.touch()
    with reserved(tmp_path / "a"):
        assert (mine.exists(), other.exists()) == (False, True)
