"""The kernel's locks (flock), which end with their holder however that dies."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout

from guardlab.core.errors import InputError


class Busy(Exception):
    """Another job holds the lock, and the caller would not wait."""


@contextmanager
def exclusively(path: Path, work: str, wait: bool = True) -> Iterator[None]:
    """Hold a lock file, against other machines too. `work` tells whoever must wait what the holder is doing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            if not wait:
                raise Busy(work) from None
            # Without flock, the lock is only a file, which a killed holder leaves behind.
            cure = f" If there is none, delete {path}." if isinstance(lock, SoftFileLock) else ""
            print(f"Waiting for another job, which is {work}.{cure}", file=sys.stderr, flush=True)
            lock.acquire(poll_interval=0.5)
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise InputError(
            f"The file system of {path.parent} gives no locks. Put GUARDLAB_CACHE and hydra.sweep.dir on one that does."
        ) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Hold a lock on the folder itself, or raise Busy. Where a folder cannot be locked, go on without.

    A lock file would change a folder that may turn out to be the user's.
    """
    with ExitStack() as stack:
        with suppress(ImportError, OSError):  # Windows, some network file systems, or no folder
            import fcntl

            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Busy(f"running in {folder}") from None
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked worker may keep the descriptor open
        yield
