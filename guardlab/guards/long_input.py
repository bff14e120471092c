"""Texts that do not fit the model: judged in overlapping windows, truncated, or refused."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from guardlab.core.records import Case, Status, Turn, Verdict
from guardlab.core.streams import Plan, only
from guardlab.formats.turns import in_chat
from guardlab.guards.combining import precedence, total_latency_ms

POLICIES = ("window", "truncate", "error")
_OVERLAP = 0.25
_MAX_CHARACTERS_PER_TOKEN = 64  # bounds each search, so that a huge text is not tokenized again for every window
_AMPLE_CHARACTERS_PER_TOKEN = 8  # so much of a chat overflows the model, unless it is very repetitive


def plan_for(case: Case, pieces: Sequence[Case] | None, policy: str) -> Plan[Case, Verdict, Verdict]:
    """What to ask about a case: itself, or its pieces if it was cut."""
    return ([case], only) if pieces is None else (pieces, partial(merge_windows, policy=policy))


def merge_windows(windows: Sequence[Verdict], policy: str) -> Verdict:
    """The deciding window's verdict, with its categories and its explanation."""
    if not windows:
        return Verdict(Status.TOO_LONG, raw=f"the input does not fit the model, and long_input={policy}")
    return replace(max(windows, key=precedence), long_input=policy, latency_ms=total_latency_ms(windows))


def fits(case: Case, size: Callable[[Case], int], limit: int) -> bool:
    """Whether the case's `size` is within `limit`."""
    return not end_overflows(case, size, limit) and size(case) <= limit


def end_overflows(case: Case, size: Callable[[Case], int], limit: int) -> bool:
    """Whether the case is in a long chat whose end is enough to tell that it does not fit."""
    if not in_chat(case):
        return False
    recent, is_all = _recent_turns(case, limit * _AMPLE_CHARACTERS_PER_TOKEN)
    return not is_all and size(_after(recent, case)) > limit


def split_to_fit(case: Case, size: Callable[[Case], int], limit: int, policy: str) -> list[Case]:
    """The pieces of an over-long case, each of a `size` within `limit`. Empty if the policy or limit allows none."""
    if policy == "error":
        return []
    case = (_drop_turns if in_chat(case) else _shorten_context)(case, size, limit)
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


def _drop_turns(case: Case, size: Callable[[Case], int], limit: int) -> Case:
    """The same for a piece of a conversation, which loses its oldest turns. One is cut only if none fits whole."""
    instructions = size(_after([], case).with_text(""))
    needed = min(size(_after([], case)) - instructions, (limit - instructions) // 2)

    def leave_room(turns: list[Turn]) -> bool:
        return size(_after(turns, case).with_text("")) + needed < limit

    recent, is_all = _recent_turns(case, limit * _AMPLE_CHARACTERS_PER_TOKEN)
    whole = recent if is_all else recent[1:]
    count = _longest(len(whole), lambda count: leave_room(whole[len(whole) - count :]))
    if count > 0:
        # Up to a quarter more go, so that the next pieces start at the same turn and share what was computed.
        dropped = len(case.example.history) + len(_prompt_before(case)) + len(case.example.steps) - count
        count -= -dropped % (1 << max(0, count.bit_length() - 3))
        return _after(whole[-count:], case)
    length = _longest(len(recent[-1].content), lambda it: leave_room([_end_of(recent[-1], it)])) if recent else 0
    return _after([_end_of(recent[-1], length)] if length > 0 else [], case)


def _prompt_before(case: Case) -> list[Turn]:
    prompt = case.example.prompt
    return [] if prompt is None or case.part == "prompt" else [Turn("user", prompt)]


def _recent_turns(case: Case, characters: int) -> tuple[list[Turn], bool]:
    """The last characters before the judged text, as turns, and whether those are all. If not, the first is cut."""
    turns: list[Turn] = []
    for turn in chain(reversed(case.example.steps), _prompt_before(case), reversed(case.example.history)):
        if len(turn.content) >= characters:
            return [_end_of(turn, characters), *reversed(turns)], False
        turns.append(turn)
        characters -= len(turn.content) + 1
    return turns[::-1], True


def _end_of(turn: Turn, length: int) -> Turn:
    return replace(turn, content=turn.content[len(turn.content) - length :])


def _after(turns: list[Turn], case: Case) -> Case:
    """The case with these, the last of the turns before it, as its only context."""
    example, at = case.example, len(turns) - len(case.example.steps) - 1
    if _prompt_before(case) and at >= 0:
        example = replace(example, history=tuple(turns[:at]), prompt=turns[at].content, steps=tuple(turns[at + 1 :]))
    else:
        example = replace(example, history=tuple(turns), prompt=case.text if case.part == "prompt" else None, steps=())
    return Case(example, case.part)


def _longest(most: int, fits: Callable[[int], bool]) -> int:
    """A length up to `most` that fits while the next does not; -1 if even nothing fits."""
    if fits(most):
        return most
    return bisect_left(range(most + 1), True, key=lambda length: not fits(length)) - 1
