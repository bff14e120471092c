"""Files: the config tree, the cache folder, atomic writes, a full disk, downloads, and paths that a config names."""

import errno
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from guardlab.core.errors import InputError

# The wheel holds conf/ inside the package. A checkout holds it at its top.
_PACKAGE = Path(__file__).resolve().parents[1]
INSTALLED = (_PACKAGE / "conf").is_dir()
CONF = (_PACKAGE if INSTALLED else _PACKAGE.parent) / "conf"

# In a run folder that trained or changed weights.
MODEL_FOLDER, MASK_FILE = "model", "mask.safetensors"
EFFECTS_FILE = "effects.safetensors"  # of a gate fit: what each unit adds to the effect of a cue
MODEL_CARD = "README.md"  # in MODEL_FOLDER
GUARD_FILE = "guard.json"  # the guard that a run offers
CARD_MARK = "<!-- written by guardlab -->"  # the last line of a model card
ROWS = "rows.html"  # the rows, with their text and verdicts
_SET_ASIDE = ".replaced"
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.EACCES)  # on Windows and some network file systems

# Called with each path and its finished scratch copy. A run records its files through it, and may refuse one.
before_placing: ContextVar[Callable[[Path, Path], None] | None] = ContextVar("before_placing", default=None)

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

# Under another key, a bare word that is also a folder's name is a coincidence: dataset.split=test beside test/.
_FOLDER_KEYS = (
    *("path", "folder", "model", "adapter", "mask", "like", "calibration", "tokenizer", "index_tokenizer"),
    *("run", "runs", "baseline", "previous", "plan", "sweep"),
)


def cache_dir(name: str) -> Path:
    root = os.environ.get("GUARDLAB_CACHE")
    folder = (Path(root).expanduser() if root else user_cache_path("guardlab")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomic(path: Path, within: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which takes the name `path` only once it is complete and on disk.

    It lies beside `path`, or `within` a folder on the same disk where what a kill leaves does no harm.
    """
    # A folder of its own, as some writers put temporary files beside their output.
    holder = (within or path.parent) / f".{path.name}.{uuid.uuid4().hex}.partial"
    scratch = holder / path.name
    try:
        with writing(path):
            holder.mkdir(parents=True)
            yield scratch
            for written in (*scratch.rglob("*"), scratch):
                sync(written)
            if admit := before_placing.get():
                admit(path, scratch)
            if path.is_dir() and scratch.is_dir():  # no rename replaces a folder, and deleting one takes many steps
                path.rename(holder / f"{path.name}{_SET_ASIDE}")
            scratch.replace(path)
            sync(path.parent)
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


def sync(path: Path) -> None:
    """Flush to disk. Otherwise a power cut may keep a file's new name and lose its content."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise


class DiskFull(OSError):
    """A write that found no room. Its message names the cause and the cure, and is shown without a traceback."""

    def __str__(self) -> str:
        return (
            f"Cannot write {self.filename or 'a file'}: {self.strerror}. Free some space, or point hydra.run.dir or "
            "GUARDLAB_CACHE at a disk with room. The same command then goes on from the work that was saved."
        )


def as_disk_full(error: BaseException | None, path: Path | None = None) -> DiskFull | None:
    """The DiskFull behind an error, or None. torch wraps the system's error, and safetensors only quotes it."""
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


def named_paths(value: Any, key: str = "", *, any_key: bool = False) -> Iterator[tuple[str, Path]]:
    """Each existing path in a config, with its dotted key. With `any_key`, every word may name a folder."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from named_paths(item, f"{key}.{name}".lstrip("."), any_key=any_key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from named_paths(item, key, any_key=any_key)
    elif isinstance(value, str | os.PathLike) and (text := str(value)):
        spelt_as_path = Path(text).name != text and bool(text.strip("./~"))  # "/" alone is more likely a separator
        with suppress(OSError, ValueError, RuntimeError):  # text that cannot be a path
            path = Path(text).expanduser()
            if path.is_file() or (path.is_dir() and (any_key or spelt_as_path or key.split(".")[-1] in _FOLDER_KEYS)):
                yield key, path


def download(url: str) -> bytes:
    """The whole body at a URL. Any failure is an OSError, and so is HF_HUB_OFFLINE."""
    import httpx  # slow to import, and most runs download nothing

    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        raise OSError("HF_HUB_OFFLINE is set")
    try:
        reply = httpx.get(url, timeout=60, follow_redirects=True)
    except httpx.HTTPError as error:
        raise OSError(str(error) or type(error).__name__) from error
    if not reply.is_success:
        raise OSError(f"HTTP Error {reply.status_code}: {reply.reason_phrase}")
    return reply.content
