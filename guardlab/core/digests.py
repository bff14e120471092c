"""Content hashes for cache keys and provenance."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path

from guardlab.core.files import atomic, cache_dir

_REMEMBER_ABOVE_BYTES = 32 * 2**20
_SETTLED_SECONDS = 2  # where times are in whole seconds, a second write may leave them as they were


def digest(*values: object) -> str:
    """The sha256 of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """The sha256 of a file. A large one is read again only after it has changed."""
    stat = path.stat()
    if stat.st_size <= _REMEMBER_ABOVE_BYTES or time.time() - stat.st_ctime < _SETTLED_SECONDS:
        return _sha256(path)
    key = digest(str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    with suppress(OSError):
        known, _, checksum = (cache_dir("digests") / key).read_text(errors="replace").partition(" ")
        if checksum == digest(key, known):
            return known
    value = _sha256(path)
    with suppress(OSError), atomic(cache_dir("digests") / key) as scratch:  # without it, the next run is only slower
        scratch.write_text(f"{value} {digest(key, value)}")
    return value


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
