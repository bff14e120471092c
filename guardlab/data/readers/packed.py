"""gzip and xz."""

import gzip
import io
import lzma
from collections.abc import Iterator

from guardlab.core.limits import UNPACKED_SIZE

_CHUNK = 2**20
_KEPT_UNMEASURED = 2**26


def unpack(source: str, raw: bytes) -> bytes:
    """What unpacks to much is first measured without being kept, as the size that a file states may be false."""
    if not raw.startswith((b"\x1f\x8b", b"\xfd7zXZ")):
        return raw
    size, kept = 0, io.BytesIO()
    for chunk in _chunks(raw):
        size += len(chunk)
        UNPACKED_SIZE.require(size, f"{source} unpacks to", "Split it")
        if size <= _KEPT_UNMEASURED:
            kept.write(chunk)
    if size > _KEPT_UNMEASURED:
        kept.seek(0)
        kept.writelines(_chunks(raw))
    return kept.getvalue()


def _chunks(raw: bytes) -> Iterator[bytes]:
    with gzip.open(io.BytesIO(raw)) if raw.startswith(b"\x1f\x8b") else lzma.open(io.BytesIO(raw)) as file:
        while chunk := file.read(_CHUNK):
            yield chunk
