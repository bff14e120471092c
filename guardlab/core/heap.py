"""The process's own memory, where a run has millions of rows or replaces a model's weights."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_MANY = 100_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Spans the making of many rows, which the garbage collector would search again and again. Load no model in it."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > _MANY:  # this moves them to the oldest generation, and saves two searches on the way
            gc.freeze()
            gc.unfreeze()
        if was_on:
            gc.enable()


def release_freed() -> None:
    """Hand freed memory back to the system. The allocators keep what small arrays had, and large ones cannot use it."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
