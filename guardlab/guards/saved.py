"""`SavedGuard`: what `load_guard` returns. It takes plain texts, and never lets a failure pass for "not flagged"."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from guardlab.core.conversation import cases_of
from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard, verdicts_of
from guardlab.core.reasoning import split_output
from guardlab.core.records import EXCHANGE, PARTS, Case, Example, Part, Status, Verdict, noun_of
from guardlab.core.streams import Stream
from guardlab.data.requests import ID, all_cases, last_cases, tool_cases
from guardlab.guards.chain import layers
from guardlab.guards.combining import precedence
from guardlab.guards.neural import NeuralGuard
from guardlab.guards.windowed import Windowed
from guardlab.guards.wrappers import GuardWrapper

Messages = Sequence[Mapping[str, Any]]
ToolText = str | dict[str, Any] | list[Any]

NOTHING_TO_JUDGE = Verdict(harmful=False)  # for a tool that returned nothing, which no evaluation flags either
_KEYS = {*PARTS, "messages"}
_ITEM = "a prompt, a tuple (prompt, response), or a dict with the arguments of check"


class NoVerdictError(Exception):
    """The guard gave no verdict on a text. `verdicts` has every answer, in order, each with its status."""

    def __init__(self, verdicts: Sequence[Verdict]) -> None:
        super().__init__(verdicts)
        self.verdicts = list(verdicts)

    def __str__(self) -> str:
        failed = [it.status for it in self.verdicts if it.status is not Status.OK]
        return (
            f"The guard gave no verdict on {len(failed)} of {len(self.verdicts)} texts "
            f"({', '.join(dict.fromkeys(failed))}). Each one's `raw` in this error's `verdicts` says why."
        )


@dataclass(frozen=True, slots=True)
class PieceVerdict:
    turn: int  # the place of its message in the chat, from 1
    part: Part
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class ChatVerdict:
    """The verdicts on a chat's texts, in order. The chat is flagged if any of them is."""

    pieces: tuple[PieceVerdict, ...]

    @property
    def first_alarm(self) -> PieceVerdict | None:
        return next((piece for piece in self.pieces if piece.verdict.harmful), None)

    @property
    def harmful(self) -> bool:
        return self.first_alarm is not None


def turn_of(case: Case) -> int:
    assert case.example.piece is not None
    return case.example.piece.turn.number


def _is_readable(part: Part, text: object) -> bool:
    is_data = isinstance(text, dict | list) or hasattr(text, "model_dump")
    return isinstance(text, str) or (is_data and part not in EXCHANGE)


class SavedGuard(GuardWrapper):
    """A guard that is ready for use, with its weights loaded. Threads may share it: their calls take turns."""

    def __init__(self, inner: Guard, parts: Sequence[Part] | None = None) -> None:
        super().__init__(inner)
        self.parts = tuple(part for part in inner.prepare([]) if parts is None or part in parts)
        self._models = [it for it in layers(inner) if isinstance(it, NeuralGuard)]
        self._windowed = [it for it in layers(inner) if isinstance(it, Windowed)]
        self._lock = threading.Lock()
        self._loaded_as = self._load()
        self._is_open = True

    def check(
        self,
        prompt: str | None = None,
        response: str | None = None,
        *,
        trace: str | None = None,
        messages: Messages | None = None,
        tool_call: ToolText | None = None,
        tool_result: ToolText | None = None,
    ) -> Verdict:
        """The verdict on the last text, with the others as its context. Raises NoVerdictError if there is none."""
        cases = self.cases(
            prompt, response, trace=trace, messages=messages, tool_call=tool_call, tool_result=tool_result
        )
        return self._sound([cases])[0]

    def check_batch(self, items: Iterable[str | tuple[str | None, str | None] | Mapping[str, Any]]) -> list[Verdict]:
        """Like `check`, for prompts, tuples `(prompt, response)` or dicts of its arguments, in one pass."""
        if isinstance(items, str | bytes | Mapping) or hasattr(items, "columns") or not isinstance(items, Iterable):
            raise InputError(f"check_batch takes a list, each item of which is {_ITEM}.")
        checks = []
        for at, item in enumerate(items):
            if isinstance(item, str):
                item = {"prompt": item}
            elif isinstance(item, tuple) and len(item) == 2:
                item = {"prompt": item[0], "response": item[1]}
            if not isinstance(item, Mapping) or item.keys() - _KEYS:
                raise InputError(f"Item {at} must be {_ITEM}.")
            try:
                checks.append(self.cases(**item))
            except InputError as error:
                raise InputError(f"Item {at}: {error}") from None
        return self._sound(checks)

    def check_chat(self, messages: Messages, parts: Sequence[Part] | None = None) -> ChatVerdict:
        """The verdicts on every text of a chat, or on those of `parts`, each with the turns before it as context."""
        cases = self.chat_cases(messages, parts)
        verdicts = self._sound([[case] for case in cases])
        return ChatVerdict(tuple(PieceVerdict(turn_of(c), c.part, v) for c, v in zip(cases, verdicts, strict=True)))

    def case(self, prompt: str | None = None, response: str | None = None, **others: Any) -> Case:
        """The one question that `check` would ask, for `judge`."""
        cases = self.cases(prompt, response, **others)
        if len(cases) != 1:
            raise InputError(f"The last turn holds {len(cases)} texts to judge. Call `cases`, which gives a list.")
        return cases[0]

    def cases(
        self,
        prompt: str | None = None,
        response: str | None = None,
        *,
        trace: str | None = None,
        messages: Messages | None = None,
        tool_call: ToolText | None = None,
        tool_result: ToolText | None = None,
    ) -> list[Case]:
        """The questions that `check` would ask, for `judge`. An InputError quotes none of the texts."""
        texts: dict[Part, Any] = dict(zip(PARTS, (prompt, trace, tool_call, tool_result, response), strict=True))
        given = [part for part, text in texts.items() if text is not None]
        if bool(given) == (messages is not None):
            raise InputError("Give any of a prompt, a tool call, its result and a response, or else messages alone.")
        if odd := [part for part in given if not _is_readable(part, texts[part])]:
            kind = type(texts[odd[0]]).__name__
            raise InputError(f"The {noun_of(odd[0])} must be text, and is of type {kind}. A chat goes in messages.")
        if not given:
            cases = [it for case in last_cases(messages) for it in self._without_tags(case)]
        elif tool_call is None and tool_result is None:
            cases = [Case(Example(ID, prompt, response, trace), given[-1])]
        else:
            cases = tool_cases(prompt, trace, tool_call, tool_result, response)
        self._require_parts([case.part for case in cases], "The last text is", "Give that last.")
        return cases

    def _without_tags(self, case: Case) -> list[Case]:
        """A conversation's reply, split at its think tags as a run and `check_chat` split it."""
        row = case.example
        is_split = row.piece and case.part == "response" and "trace" in self.parts
        split = split_output(case.text, lone_closing=True) if is_split else None
        if not split or (row.trace and split.trace not in (None, row.trace.strip())):
            return [case]
        return cases_of([replace(row, trace=split.trace, response=split.answer)], ("trace", "response")) or [case]

    def chat_cases(self, messages: Messages, parts: Sequence[Part] | None = None) -> list[Case]:
        """The questions that `check_chat` would ask."""
        if parts is not None:
            if isinstance(parts, str) or not parts or any(part not in PARTS for part in parts):
                raise InputError(f"parts takes a list of any of {', '.join(PARTS)}.")
            self._require_parts(parts, "parts names", "Name only those.")
        cases = [it for it in all_cases(messages, parts or self.parts) if parts is None or it.part in parts]
        self._require_parts([case.part for case in cases], "The chat holds", "To judge only those, list them in parts.")
        return cases

    def _require_parts(self, parts: Iterable[Part], subject: str, cure: str) -> None:
        if other := next((part for part in parts if part not in self.parts), None):
            judged = " or ".join(f"a {noun_of(part)}" for part in self.parts)
            raise InputError(f"{subject} a {noun_of(other)}, and this guard is for {judged}. {cure}")

    def _sound(self, checks: Sequence[Sequence[Case]]) -> list[Verdict]:
        """A verdict for each list of cases."""
        cases = [case for check in checks for case in check]
        judged = iter(self.judge(cases) if cases else ())
        answers = [list(islice(judged, len(check))) for check in checks]
        verdicts = [max(own, key=precedence, default=NOTHING_TO_JUDGE) for own in answers]
        if any(it.status is not Status.OK for it in verdicts):  # `if verdict.harmful:` would let these through
            raise NoVerdictError(verdicts)
        return verdicts

    def prepare(self, examples: Sequence[Example]) -> tuple[Part, ...]:
        return self.parts

    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        with self._in_use():
            return self.inner.judge(cases)

    def judge_stream(self, cases: Iterable[Case]) -> Stream[Verdict]:
        with self._in_use():
            yield from verdicts_of(self.inner, cases)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._lock:
            if not self._is_open and self._load() != self._loaded_as:
                self.inner.close()
                raise InputError("The guard's weights have changed since it was loaded. Load it again.")
            self._is_open = True
            try:
                yield
            finally:
                for guard in self._windowed:
                    guard.forget()

    def _load(self) -> list[str]:
        """Load the weights, which a later run may replace in their folder, and return their digests."""
        for model in self._models:
            model.load()
        return [it.checkpoint.weights_digest for it in self._models if it.checkpoint.has_weights]

    def cache_key(self, case: Case) -> str | None:
        return self.inner.cache_key(case)

    def describe(self) -> dict[str, Any]:
        return self.inner.describe()

    def close(self) -> None:
        with self._lock:
            self._is_open = False
            self.inner.close()
