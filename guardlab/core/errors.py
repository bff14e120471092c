"""Exit codes, the error for bad input, and the pieces of a message that gives a cure."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from enum import IntEnum

# Settings as the command line spells them, which are arguments in the library. Show them through `spelt`.
RUN_FOLDER = "hydra.run.dir=DIR"
TRAINING_DATA = "dataset@train=file train.path=FILE"

_SHORT_LIST, _NEAREST = 12, 4
_SPELLINGS: ContextVar[Mapping[str, str]] = ContextVar("spellings")


class ExitCode(IntEnum):
    DONE = 0
    GATE_FAILED = 1
    BAD_INPUT = 2
    BROKEN_RUN = 3
    GATE_INCONCLUSIVE = 4


class InputError(Exception):
    """Bad input or configuration. The message names the cause and the cure, and is shown without a traceback."""


def spelt(setting: str) -> str:
    """A setting as the reader of a message must type it: `dataset.path` is `train.path` while training data loads."""
    spellings = _SPELLINGS.get({})
    group, dot, rest = setting.partition(".")
    return spellings.get(setting) or f"{spellings.get(group, group)}{dot}{rest}"


@contextmanager
def spelling(spellings: Mapping[str, str]) -> Iterator[None]:
    """Have `spelt` use these spellings, each of a whole setting or of a group such as `dataset`."""
    before = _SPELLINGS.set({**_SPELLINGS.get({}), **spellings})
    try:
        yield
    finally:
        _SPELLINGS.reset(before)


def under_member(name: str, text: str) -> str:
    """The text with an intervention's keys as a stack has them: `intervention.rank` is `intervention.lora.rank`."""
    return re.sub(r"\bintervention\.(?=[a-z])", lambda _: f"intervention.{name}.", text)


@contextmanager
def as_member(name: str) -> Iterator[None]:
    """Have an InputError name the keys of this member of a stack. A plugin's need not know of stacks."""
    try:
        yield
    except InputError as error:
        error.args = (under_member(name, str(error)),)
        raise


def suggest(wrong: str, choices: Iterable[str], where: str = "") -> str:
    """The cure for a misspelt name: the nearest choice, then all of a short list or the next few of a long one.

    `where` is a sentence on where to find them all.
    """
    names = list(choices)
    by_folded_name, folded = {name.casefold(): name for name in names}, wrong.casefold()
    near = get_close_matches(folded, by_folded_name, n=_NEAREST)
    if len(names) > _SHORT_LIST and len(folded) > 2:  # `recall` is far from `response/recall`, by its letters
        holding = sorted((it for it in by_folded_name if folded in it), key=len)
        near = list(dict.fromkeys([*holding, *near]))[:_NEAREST]
    nearest, *others = [by_folded_name[it] for it in near] or [""]
    hint = f"Did you mean {nearest!r}? " if near else ""
    if len(names) <= _SHORT_LIST:
        return f"{hint}Choose from: {some_of(names)}."
    rest = f"Also near: {', '.join(others)}. " if others else "" if hint else f"Choose from: {some_of(names)}. "
    return f"{hint}{rest}{where}".rstrip()


def some_of(names: Iterable[str]) -> str:
    """All of a short list, or the start of a long one."""
    listed = list(names)
    more = len(listed) - _SHORT_LIST
    return ", ".join(listed[:_SHORT_LIST]) + (f" and {more:,} more" if more > 0 else "")


def require_choice(key: str, value: str, choices: Iterable[str]) -> None:
    names = list(choices)
    if value not in names:
        raise InputError(f"{key} cannot be {value!r}. {suggest(str(value), names)}")


def require_range(key: str, value: float, low: float, high: float = float("inf")) -> None:
    if not low <= value <= high:
        allowed = f"of at least {low}" if high == float("inf") else f"from {low} to {high}"
        raise InputError(f"{key} cannot be {value}. Give a number {allowed}.")


def refuse_later_format(where: object, content: object, known: int) -> None:
    """Refuse a stored record that a newer guardlab wrote. Call it first, as a later format may have any shape."""
    found = content.get("format") if isinstance(content, dict) else None
    if type(found) is int and found > known:
        raise InputError(f"{where} has format {found}, and this guardlab reads {known}. Upgrade guardlab.")
