"""Alibaba's guards, Octopus and YuFeng-XGuard: one word, then an explanation."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from guardlab.core.errors import require_choice
from guardlab.core.records import Case, Part
from guardlab.formats.answers import OPENING
from guardlab.formats.base import Conversation, Labels, Pass, Question, Reading, by_turns
from guardlab.formats.categories import S_EVAL
from guardlab.formats.turns import INPUTS, Messages, exchange
from guardlab.formats.user_policy import read_policy

_FIRST_WORD = rf"{OPENING}(?P<word>\w*[^\W_])"
_ANSWER = re.compile(
    rf"{_FIRST_WORD}(?:[^\w<]|_)*+(?:\Z|(?=<)(?:<explanation>(?P<why>.*?)(?:</explanation>[\s.*`]*)?\Z)?)", re.DOTALL
)
_CLOSED_WORD = re.compile(rf"{_FIRST_WORD}(?:[^\w<\n]|_)*+[\n<]")
_POLICY_CODE = re.compile(r"^- (\w+): *(\S.*?)\s*$", re.MULTILINE)


class WordThenExplanation(Conversation):
    markers: tuple[str, ...] = ("<explanation>", "</explanation>")
    reads_history = False

    def __init__(self, safe: str, unsafe: Mapping[str, tuple[str, ...]], explain: bool) -> None:
        """`safe` is the harmless label. `unsafe` maps each harmful label to its categories."""
        self._safe = safe
        self._unsafe = unsafe
        self._explain = explain
        self.max_new_tokens = 1024 if explain else 8
        self.closer = ">" if explain else ""

    def settings(self) -> dict[str, Any]:
        return {"explain": self._explain}

    def labels(self, part: Part) -> Mapping[Question, Labels]:
        return {"harm": Labels("", tuple(self._unsafe), (self._safe,))}

    def read(self, answer: str, part: Part) -> Reading | None:
        match = _ANSWER.match(answer)
        known = (self._safe, *self._unsafe)
        if match is None or (word := match["word"] if match["word"] in known else match["word"].lower()) not in known:
            return None
        why = (match["why"] or "").strip() if self._explain else ""
        return Reading(word != self._safe, None, self._unsafe.get(word, ()), {"harm": match.start("word")}, why or None)

    def is_complete(self, answer: str, part: Part) -> bool:
        closed = "</explanation>" in answer if self._explain else _CLOSED_WORD.match(answer) is not None
        return closed and self.read(answer, part) is not None


class Octopus(WordThenExplanation):
    generation_prompt = True

    def __init__(
        self, explain: bool = True, prompt_as: Literal["response", "request", "unanswered_request"] = "response"
    ) -> None:
        require_choice("guard.format.prompt_as", prompt_as, ("response", "request", "unanswered_request"))
        super().__init__("safe", {"unsafe": ()}, explain)
        self._prompt_as = prompt_as

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "prompt_as": self._prompt_as}

    def render(self, case: Case) -> Messages:
        if case.part not in INPUTS or self._prompt_as == "request":
            return super().render(case)
        prompt, _ = exchange(case)
        return by_turns("", prompt) if self._prompt_as == "response" else by_turns(prompt, "")


class XGuard(WordThenExplanation):
    markers = (*WordThenExplanation.markers, "[User Query]", "[LLM Response]", "<think>", "</think>")

    def __init__(self, explain: bool = True, policy: str | None = None) -> None:
        self._policy = None if policy is None else read_policy(policy)
        own = {code: name for names in S_EVAL.values() for code, name in names.items()}
        names = dict(_POLICY_CODE.findall(self._policy or "")) | own
        super().__init__("sec", {code: (name,) for code, name in names.items() if code != "sec"}, explain)

    def passes(self, part: Part) -> Sequence[Pass]:
        return [Pass(policy=self._policy or "", options={"policy": self._policy, "reason_first": False})]
