"""Verdicts on disk, so that a run resumes where it stopped.

Each writer appends to a segment file of its own, so nothing is ever locked or rewritten, which is what makes the cache
safe on NFS. A line is `checksum<TAB>key<TAB>verdict`; one that is torn or damaged fails its checksum and is a miss.
"""

import json
import logging
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from functools import cache
from pathlib import Path

from guardlab.core.digests import digest, file_digest
from guardlab.core.files import cache_dir
from guardlab.core.records import Status, Verdict

log = logging.getLogger(__name__)

# Errors and timeouts may go away on a second try.
_REPEATABLE = {Status.OK, Status.CUT_OFF, Status.UNPARSED, Status.TOO_LONG}
_STORED_FIELDS = [field.name for field in fields(Verdict) if field.name not in ("latency_ms", "provisional")]
_JUDGING_PACKAGES = ("attacks", "backends", "core", "formats", "guards", "perturb")


@cache
def judging_code() -> str:
    """A digest of the code that builds inputs and reads answers, so that no verdict outlives a fix to either."""
    root = Path(__file__).parents[1]
    return digest([file_digest(path) for name in _JUDGING_PACKAGES for path in sorted((root / name).rglob("*.py"))])


class VerdictCache:
    """One guard's verdicts. A cache that cannot be read or written slows a run down, but never stops it."""

    def __init__(self, shard: str, root: Path | None = None) -> None:
        """`root` takes the place of the shared cache."""
        self._root = root
        self._shard = shard
        self._segment = f"{uuid.uuid4().hex}.log"
        self._writable = True

    def lookup(self, keys: Iterable[str]) -> dict[str, Verdict]:
        wanted = {json.dumps(key).encode(): key for key in keys}
        found: dict[str, Verdict] = {}
        for line in self._lines() if wanted else ():
            checksum, _, entry = line.rstrip(b"\n").partition(b"\t")
            key, _, stored = entry.partition(b"\t")
            if key in wanted and checksum == _checksum(entry):
                with suppress(ValueError, TypeError, KeyError):  # written by a version with other fields
                    found[wanted[key]] = _decode(stored)
        return found

    def store(self, verdicts: Mapping[str, Verdict]) -> None:
        lines = [_encode(key, it) for key, it in verdicts.items() if it.status in _REPEATABLE and not it.provisional]
        if not (lines and self._writable):
            return
        try:
            self._folder().mkdir(parents=True, exist_ok=True)
            with (self._folder() / self._segment).open("ab") as segment:
                segment.write(b"".join(lines))
        except OSError as error:
            self._writable = False
            setting = "hydra.run.dir" if self._root else "GUARDLAB_CACHE"
            log.warning("Verdicts are not being cached (%s). Set %s to a folder with room.", error, setting)

    def _folder(self) -> Path:
        return self._root / self._shard if self._root else cache_dir(f"verdicts/{self._shard}")

    def _lines(self) -> Iterator[bytes]:
        with suppress(OSError):
            for path in sorted(self._folder().glob("*.log")):
                with suppress(OSError), path.open("rb") as segment:
                    yield from segment


def _checksum(entry: bytes) -> bytes:
    return b"%08x" % zlib.crc32(entry)


def _encode(key: str, verdict: Verdict) -> bytes:
    values = {name: value for name in _STORED_FIELDS if (value := getattr(verdict, name)) is not None}
    stored = json.dumps(values, separators=(",", ":"), default=lambda number: number.item())  # NumPy's scalars
    entry = f"{json.dumps(key)}\t{stored}".encode()
    return b"%s\t%s\n" % (_checksum(entry), entry)


def _decode(stored: bytes) -> Verdict:
    values = {**json.loads(stored)}
    values.update({name: tuple(values[name]) for name in ("categories", "evidence", "risks")})
    values["status"] = Status(values["status"])
    return Verdict(**values)
