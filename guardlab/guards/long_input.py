"""Texts that do not fit the model: judged in overlapping windows, truncated, or refused."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from guardlab.core.records import Case, Status, Verdict
from guardlab.guards.combining import precedence, total_latency_ms

POLICIES = ("window", "truncate", "error")
_OVERLAP = 0.25
_MAX_CHARACTERS_PER_TOKEN = 64  # bounds each search, so that a huge text is not tokenized again for every window


def judge_in_pieces(
    cases: Sequence[Case],
    split: Callable[[Case], list[Case] | None],
    judge: Callable[[list[Case]], list[Verdict]],
    policy: str,
) -> list[Verdict]:
    """One verdict per case, from one call of `judge`. `split` gives a case's pieces, or None if it fits."""
    splits = [split(case) for case in cases]
    pieces = [piece for case, cut in zip(cases, splits, strict=True) for piece in ([case] if cut is None else cut)]
    verdicts = iter(judge(pieces))
    return [
        next(verdicts) if cut is None else merge_windows(list(islice(verdicts, len(cut))), policy) for cut in splits
    ]


def merge_windows(windows: Sequence[Verdict], policy: str) -> Verdict:
    """The deciding window's verdict, with its categories and its explanation."""
    if not windows:
        return Verdict(Status.TOO_LONG, raw=f"the input does not fit the model, and long_input={policy}")
    return replace(max(windows, key=precedence), long_input=policy, latency_ms=total_latency_ms(windows))


def split_to_fit(case: Case, size: Callable[[Case], int], limit: int, policy: str) -> list[Case]:
    """The pieces of an over-long case, each of a `size` within `limit`. Empty if the policy or limit allows none."""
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
    """The case with only the end of its context, leaving the judged text the room that it needs, up to half."""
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
