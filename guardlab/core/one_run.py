"""Cache keys that hold only within one run, during which a user's code is taken not to change."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Keying:
    lasting: bool = True  # otherwise none of these keys may go to the shared cache


_KEYING: ContextVar[Keying | None] = ContextVar("keying", default=None)


@contextmanager
def making_keys() -> Iterator[Keying]:
    """Spans the making of cache keys, so that a guard can limit them through any chain or wrapper around it."""
    before = _KEYING.set(keying := Keying())
    try:
        yield keying
    finally:
        _KEYING.reset(before)


def limit_key_to_this_run() -> bool:
    """Ask that the keys being made last only for this run. If that returns False, the guard must give no key."""
    if keying := _KEYING.get():
        keying.lasting = False
    return keying is not None
