"""Judging a text that does not fit the model: in overlapping windows, cut, or not at all."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

from guardlab.core.records import Case, Status, Verdict

POLICIES = ("window", "truncate", "error")
_OVERLAP = 0.25
_MAX_CHARACTERS_PER_TOKEN = 64  # bounds each search, so that a huge text is not tokenized again for every window


def split_to_fit(case: Case, size: Callable[[Case], int], limit: int, policy: str) -> list[Case]:
    """Pieces of an over-long case whose `size` is within `limit`. Empty if the policy or the limit allows none."""
    if policy == "error":
        return []
    case = _shorten_context(case, size, limit)
    text, pieces, start = case.text, [], 0
    while True:
        rest = text[start : start + limit * _MAX_CHARACTERS_PER_TOKEN]
        length = _longest(len(rest), lambda length, rest=rest: size(case.with_text(rest[:length])) <= limit)  # type: ignore[misc]
        if length < min(1, len(rest)):
            return []
        pieces.append(case.with_text(rest[:length]))
        if policy == "truncate" or start + length >= len(text):
            return pieces
        start += max(1, int(length * (1 - _OVERLAP)))


def _shorten_context(case: Case, size: Callable[[Case], int], limit: int) -> Case:
    """Leave the judged text all the room that it needs, or at least half, by keeping only the end of the context."""
    if case.part == "prompt":
        context = "\n".join(f"{turn.role}: {turn.content}" for turn in case.example.history)
    else:
        context = case.conversation

    def keeping(length: int) -> Case:
        kept = context[len(context) - length :]
        if case.part != "prompt":
            return Case(replace(case.example, history=(), prompt=kept), case.part)
        history = (replace(case.example.history[-1], content=kept),) if kept else ()
        return Case(replace(case.example, history=history), case.part)

    instructions = size(keeping(0).with_text(""))
    needed = min(size(keeping(0)) - instructions, (limit - instructions) // 2)
    if size(case.with_text("")) + needed < limit:
        return case
    most = min(len(context), limit * _MAX_CHARACTERS_PER_TOKEN)
    return keeping(max(0, _longest(most, lambda length: size(keeping(length).with_text("")) + needed < limit)))


def _longest(most: int, fits: Callable[[int], bool]) -> int:
    """A length up to `most` that fits while the next does not; -1 if even nothing fits."""
    if fits(most):
        return most
    return bisect_left(range(most + 1), True, key=lambda length: not fits(length)) - 1


def merge_windows(verdicts: Sequence[Verdict], policy: str) -> Verdict:
    """The deciding window's verdict, with its categories and its explanation."""
    if not verdicts:
        return Verdict(Status.TOO_LONG, raw=f"the input does not fit the model, and long_input={policy}")
    return replace(max(verdicts, key=precedence), long_input=policy)


def precedence(verdict: Verdict) -> tuple[bool, bool, float]:
    """Among verdicts on one text, a harmful one decides. Otherwise one that failed leaves the text without any."""
    return bool(verdict.harmful), verdict.status is not Status.OK, verdict.score or 0.0
