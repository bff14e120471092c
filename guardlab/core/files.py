"""Where files go, and how they get there whole."""

import errno
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from platformdirs import user_cache_path

from guardlab.core.full_disk import writing

# In a run folder that trained or changed weights.
MODEL_FOLDER, MASK_FILE = "model", "mask.safetensors"
ROWS = "rows.html"  # report.html again, with the text of some rows
_SET_ASIDE = ".replaced"
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.EACCES)  # on Windows and some network file systems

# Called with each path and its finished scratch copy. A run records its files through it, and may refuse one.
before_placing: ContextVar[Callable[[Path, Path], None] | None] = ContextVar("before_placing", default=None)


def cache_dir(name: str) -> Path:
    root = os.environ.get("GUARDLAB_CACHE")
    folder = (Path(root).expanduser() if root else user_cache_path("guardlab")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which takes the name `path` only once it is complete and on disk."""
    # A folder of its own, as some writers put temporary files beside their output.
    holder = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    scratch = holder / path.name
    try:
        with writing(path):
            holder.mkdir(parents=True)
            yield scratch
            for written in (*scratch.rglob("*"), scratch):
                _sync(written)
            if admit := before_placing.get():
                admit(path, scratch)
            if path.is_dir() and scratch.is_dir():  # no rename replaces a folder, and deleting one takes many steps
                path.rename(holder / f"{path.name}{_SET_ASIDE}")
            scratch.replace(path)
            _sync(path.parent)
    finally:
        _discard(holder)


def clear_scratch(folder: Path) -> None:
    """Remove what killed writers left, which may be a whole checkpoint. Only for a folder that is the caller's."""
    for holder in folder.glob(f".*.{'[0-9a-f]' * 32}.partial"):
        _discard(holder)


def _discard(holder: Path) -> None:
    for old in holder.glob(f"*{_SET_ASIDE}"):
        # Stopped between the two renames. The old folder may be the only copy, so it goes back.
        if (holder / old.stem).exists() and not (holder.parent / old.stem).exists():
            old.rename(holder.parent / old.stem)
    shutil.rmtree(holder, ignore_errors=True)


def _sync(path: Path) -> None:
    """Without this, a power cut may keep a file's new name and lose its content."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise
