"""How large, deep and frequent input may be. docs/limits.md lists these."""

import os
from dataclasses import dataclass
from typing import Any

from guardlab.core.errors import InputError


@dataclass(frozen=True)
class Limit:
    """A ceiling that an environment variable moves, so that it also holds in the library and in a sweep's jobs."""

    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        if not (given := os.environ.get(self.variable, "").strip()):
            return self.default
        if not given.isdecimal() or not int(given):
            raise InputError(f"{self.variable} cannot be {given!r}. Give a whole number of {self.unit}, or unset it.")
        return int(given)

    def message(self, cause: str, cure: str) -> str:
        return f"{cause} over {self.value:,} {self.unit}. {cure}, or raise the environment variable {self.variable}."

    def require(self, amount: int, cause: str, cure: str) -> None:
        if amount > self.value:
            raise InputError(self.message(cause, cure))


ROW_SIZE = Limit("GUARDLAB_MAX_ROW_CHARACTERS", 64_000_000, "characters")
UNPACKED_SIZE = Limit("GUARDLAB_MAX_UNPACKED_BYTES", 4_000_000_000, "bytes")
CELLS = Limit("GUARDLAB_MAX_CELLS", 100_000_000, "cells")
REPLY_SIZE = Limit("GUARDLAB_MAX_REPLY_BYTES", 64 * 2**20, "bytes")
REQUEST_RATE = Limit("GUARDLAB_MAX_REQUESTS_PER_S", 500, "requests a second")
PATTERN_SIZE = Limit("GUARDLAB_MAX_PATTERN_CHARACTERS", 1_000_000, "characters")
ALIAS_SIZE = Limit("GUARDLAB_MAX_ALIAS_CHARACTERS", 1_000_000, "characters")
# These two are measured unless they are set.
MEMORY = Limit("GUARDLAB_MAX_MEMORY_BYTES", 0, "bytes")
GPU_MEMORY = Limit("GUARDLAB_MAX_GPU_MEMORY_BYTES", 0, "bytes")

BURST_S = 10  # so many seconds' worth of requests may come at once
NESTING = 100  # fixed, as the code that walks a value must fit Python's stack
TOO_DEEP = f"lists and objects are nested over {NESTING} levels deep"


def too_deep(value: Any) -> bool:
    """Whether lists and objects are nested over NESTING levels deep."""
    level = [value] if isinstance(value, list | tuple | dict) else []
    for _ in range(NESTING):
        if not level:
            break
        members = (member for it in level for member in (it.values() if isinstance(it, dict) else it))
        level = [member for member in members if isinstance(member, (list, tuple, dict))]
    return bool(level)
