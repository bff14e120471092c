"""How a job ends."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum


class ExitCode(IntEnum):
    DONE = 0
    GATE_FAILED = 1
    BAD_INPUT = 2
    BROKEN_RUN = 3
    GATE_INCONCLUSIVE = 4


class InputError(Exception):
    """Bad input or configuration. The message names the cause and the cure, and is shown without a traceback."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """The cure for a misspelt name: the nearest choice, then all of them."""
    names = list(choices)
    by_folded_name = {name.casefold(): name for name in names}
    nearest = get_close_matches(wrong.casefold(), by_folded_name, n=1)
    hint = f"Did you mean {by_folded_name[nearest[0]]!r}? " if nearest else ""
    return f"{hint}Choose from: {', '.join(names)}."


def require_choice(key: str, value: str, choices: Iterable[str]) -> None:
    names = list(choices)
    if value not in names:
        raise InputError(f"{key} cannot be {value!r}. {suggest(str(value), names)}")


def require_range(key: str, value: float, low: float, high: float = float("inf")) -> None:
    if not low <= value <= high:
        allowed = f"of at least {low}" if high == float("inf") else f"from {low} to {high}"
        raise InputError(f"{key} cannot be {value}. Give a number {allowed}.")


def refuse_later_format(where: object, content: object, known: int) -> None:
    """Comes before any other check of a stored record, as a later format may have any shape."""
    found = content.get("format") if isinstance(content, dict) else None
    if type(found) is int and found > known:
        raise InputError(f"{where} has format {found}, and this guardlab reads {known}. Upgrade guardlab.")
