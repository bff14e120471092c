"""Append-only stores of JSON values by key, so that a stopped run resumes without asking anything twice.

A line is `["digest of the key", value, "checksum"]`. One that is torn or damaged is a miss. Nothing is ever locked or
rewritten, which is what makes these files safe on NFS.
"""

import hashlib
import json
import logging
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from guardlab.core.digests import digest
from guardlab.core.files import cache_dir, writing

log = logging.getLogger(__name__)

JOURNAL = "journal.jsonl"
_KEY = slice(2, 66)  # where a line has its key's digest
_CHECKSUM_DIGITS = 16
_ENCODER = json.JSONEncoder(default=lambda number: number.item())  # NumPy's scalars


class Store(Protocol):
    def lookup(self, keys: Iterable[str]) -> Iterator[tuple[str, Any]]:
        """Each key that has a value, with it. A key that two writers stored may come twice."""

    def add(self, values: Mapping[str, Any]) -> None: ...


class Journal:
    """A run folder's own record, in one file. It may be the only copy, so a failure to write it stops the run."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL
        lines = self._path.read_bytes().splitlines() if self._path.is_file() else []
        self._values = dict(_read(reversed(lines)))  # a key's first value stands

    def lookup(self, keys: Iterable[str]) -> Iterator[tuple[str, Any]]:
        return ((key, self._values[hashed]) for key in keys if (hashed := digest(key)) in self._values)

    def add(self, values: Mapping[str, Any]) -> None:
        self._append([_line(key, value) for key, value in values.items()])

    def once(self, key: object, ask: Callable[[], Any]) -> Any:
        """The stored value, or else that of `ask`, which is then stored. Either way it is as JSON gives it back."""
        if (hashed := digest(key)) not in self._values:
            self._append([_line(key, ask())])
        return self._values[hashed]

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def _append(self, lines: list[bytes]) -> None:
        if lines:
            with writing(self._path), self._path.open("ab") as file:
                file.write(b"\n" + b"\n".join(lines))  # the break comes first, so that a torn line cannot spoil these
            self._values.update(_read(lines))


class Cache:
    """A folder that runs share, each writer with a file of its own. A fault here slows a run, but never stops it."""

    def __init__(self, name: str, root: Path | None = None, holding: str = "verdicts") -> None:
        """The folder `name` in the user's cache, or in `root`. `holding` names its contents in a warning."""
        self._name, self._root, self._holding = name, root, holding
        self._writable = True

    def lookup(self, keys: Iterable[str]) -> Iterator[tuple[str, Any]]:
        wanted = {digest(key): key for key in keys}
        lines = (line for line in self._lines() if line[_KEY].decode("latin-1") in wanted) if wanted else ()
        return ((wanted[hashed], value) for hashed, value in _read(lines) if hashed in wanted)

    def add(self, values: Mapping[str, Any]) -> None:
        if not (values and self._writable):
            return
        try:
            unwritten = b"".join(_line(key, value) + b"\n" for key, value in values.items())
            while unwritten:
                unwritten = unwritten[self._segment.write(unwritten) :]
        except OSError as error:
            self._writable = False
            what, setting = self._holding.capitalize(), "hydra.run.dir" if self._root else "GUARDLAB_CACHE"
            log.warning("%s are not being cached (%s). Set %s to a folder with room.", what, error, setting)

    @cached_property
    def _segment(self) -> BinaryIO:
        """It stays open, as answers come one at a time, and on NFS each closing waits for the server."""
        (folder := self._folder()).mkdir(parents=True, exist_ok=True)
        segment = (folder / f"{uuid.uuid4().hex}.log").open("ab", buffering=0)
        weakref.finalize(self, _close, segment)
        return segment

    def _folder(self) -> Path:
        return self._root / self._name if self._root else cache_dir(self._name)

    def is_empty(self) -> bool:
        return next(self._lines(), None) is None

    def _lines(self) -> Iterator[bytes]:
        with suppress(OSError):
            for path in sorted(self._folder().iterdir()):
                with suppress(OSError), path.open("rb") as segment:
                    yield from (line.rstrip() for line in segment)


def _close(file: BinaryIO) -> None:
    with suppress(OSError):  # NFS may report a full disk only now
        file.close()


def _line(key: object, value: Any) -> bytes:
    return _sealed(_ENCODER.encode([digest(key), value]).encode())


def _sealed(pair: bytes) -> bytes:
    """The JSON list of a key and a value, with its own checksum as a third item."""
    return b'%s, "%s"]' % (pair[:-1], hashlib.sha256(pair).hexdigest()[:_CHECKSUM_DIGITS].encode())


def _read(lines: Iterable[bytes]) -> Iterator[tuple[str, Any]]:
    """The digest and the value of each line that is sound."""
    for line in lines:
        try:
            hashed, value, *checksum = json.loads(line.decode())
        except (ValueError, TypeError, RecursionError):
            continue
        # The first journals of format 1 have no checksums.
        if isinstance(hashed, str) and (not checksum or line == _sealed(line.rpartition(b", ")[0] + b"]")):
            yield hashed, value
