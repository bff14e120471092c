"""Printing: progress messages that the library silences, and streams that survive `| head`."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_NARRATING = ContextVar("narrating", default=True)
_VERBOSE = ContextVar("verbose", default=False)

_NO_READER = (errno.EPIPE, errno.ECONNRESET, errno.EINVAL)  # the last is Windows's


def narrating() -> bool:
    return _NARRATING.get()


def narrate(text: str) -> None:
    if narrating():
        print(text, flush=True)


def is_verbose() -> bool:
    return _VERBOSE.get()


@contextmanager
def verbosely(verbose: bool) -> Iterator[None]:
    """Have `is_verbose` give the job's setting, for code that does not know the job."""
    before = _VERBOSE.set(verbose)
    try:
        yield
    finally:
        _VERBOSE.reset(before)


@contextmanager
def quietly() -> Iterator[None]:
    """Silence `narrate`. Errors and the user's own prints still show."""
    before = _NARRATING.set(False)
    try:
        yield
    finally:
        _NARRATING.reset(before)


class _TolerantOutput(io.FileIO):
    """A file that discards what is written once its reader has gone."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in _NO_READER:
                raise
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self.fileno())  # for libraries and child processes too
            return super().write(data)


def harden_streams() -> None:
    """Make printing safe for the rest of the process."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed from the start; the next file opened would otherwise take its descriptor
            stream = open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123, SIM115
        elif stream is getattr(sys, f"__{name}__") and not stream.isatty():
            stream.flush()
            buffer = io.BufferedWriter(_TolerantOutput(stream.fileno(), "w", closefd=False))
            by_line = stream.line_buffering or stream.write_through
            stream = io.TextIOWrapper(buffer, stream.encoding, line_buffering=by_line)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a column name is no reason to crash on a narrow encoding
        setattr(sys, name, stream)
