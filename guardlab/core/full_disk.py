"""A full disk, recognised in whichever form a library reports it."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from guardlab.core.errors import InputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DiskFull(OSError):
    """Its message names the cause and the cure, and is shown without a traceback."""

    def __str__(self) -> str:
        return (
            f"Cannot write {self.filename or 'a file'}: {self.strerror}. Free some space, or point hydra.run.dir or "
            "GUARDLAB_CACHE at a disk with room. The same command then goes on from the work that was saved."
        )


def as_disk_full(error: BaseException | None, path: Path | None = None) -> DiskFull | None:
    """None if it is another error. torch hides the system's error behind its own, and safetensors only quotes it."""
    while isinstance(error, Exception) and not isinstance(error, InputError):
        if isinstance(error, DiskFull):
            return error
        for number in _NO_ROOM:
            if getattr(error, "errno", None) == number or os.strerror(number) in str(error):
                return DiskFull(number, os.strerror(number), path or getattr(error, "filename", None))
        error = error.__cause__ or error.__context__
    return None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` if the disk fills up. A failed write does not say to which file it went."""
    try:
        yield
    except Exception as error:
        if (full := as_disk_full(error, path)) is None or full is error:
            raise
        raise full from error
