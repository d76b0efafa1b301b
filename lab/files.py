"""Files that ship with the lab, and writing files so that a crash loses nothing."""

import errno
import os
import tempfile
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lab.errors import InputError, WriteError

PathLike = str | os.PathLike[str]

_PACKAGE = Path(__file__).parent
_DISK_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO}


def bundled(relative: str) -> Path:
    """A path under `data/` or `notebooks/`: in the wheel when installed, else in the checkout."""
    in_wheel = _PACKAGE / "_bundled"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parent) / relative


def check_output(path: PathLike, *, overwrite: bool, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work is done, an output that would destroy a file or cannot be written.

    Those of the `inputs` that name a file are never replaced.
    """
    path = Path(path).expanduser()
    files = [Path(one).expanduser() for one in inputs if isinstance(one, str | os.PathLike)]
    try:
        if path.exists():
            _check_replacing(path, overwrite, files)
        # Permission bits miss read-only mounts and full disks, so a byte is really written.
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"0")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None


def _check_replacing(path: Path, overwrite: bool, inputs: list[Path]) -> None:
    if not path.is_file():
        kind = "a folder" if path.is_dir() else "a device or a pipe"
        raise InputError(f"{path} is {kind}. Name a file to write.")
    if any(one.exists() and path.samefile(one) for one in inputs):
        raise InputError(f"{path} is one of the inputs. Choose another name to write to.")
    if not overwrite:
        raise InputError(
            f"{path} already exists. Choose another name, or replace it with --overwrite "
            "(overwrite=True in Python)."
        )


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` in one step, once the block has succeeded."""
    path = Path(path).expanduser().resolve()
    scratch = _hidden_beside(path, f"{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno not in _DISK_FAULTS:
            raise
        cause = os.strerror(error.errno)
        earlier = " The earlier file is unchanged." if path.exists() else ""
        raise WriteError(
            f"{path} could not be written: {cause}.{earlier} Make room, or write to another disk."
        ) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_atomically(path: PathLike, content: str | bytes) -> None:
    """Replace `path` in one step. Text is written as UTF-8."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def reserved(path: PathLike) -> Iterator[None]:
    """Keep other runs from writing `path` during the block. A process that dies lets go of it."""
    from filelock import FileLock, Timeout

    path = Path(path).expanduser().resolve()
    lock = FileLock(_hidden_beside(path, "lock"), blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing {path}. Wait for it to end, or choose another name."
        ) from None
    holder = os.getpid()
    try:
        for scratch in path.parent.glob(_hidden_beside(path, "*.partial*").name):
            scratch.unlink(missing_ok=True)  # left by a run that was killed while it saved
        yield
    finally:
        if os.getpid() == holder:  # a forked child leaves the block too, when it exits
            with suppress(OSError):
                Path(lock.lock_file).unlink()
            lock.release()


def _hidden_beside(path: Path, ending: str) -> Path:
    """A name that belongs to `path`, and is short however long that one is."""
    return path.with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}.{ending}")
