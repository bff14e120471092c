"""What a command says as it works, which the library returns instead. Errors and the user's own prints always show."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_NARRATING = ContextVar("narrating", default=True)


def narrating() -> bool:
    return _NARRATING.get()


def narrate(text: str) -> None:
    if narrating():
        print(text, flush=True)


@contextmanager
def quietly() -> Iterator[None]:
    before = _NARRATING.set(False)
    try:
        yield
    finally:
        _NARRATING.reset(before)
