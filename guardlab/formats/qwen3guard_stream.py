"""Qwen3Guard-Stream: where a text stands in the conversation, and how its tokens' risks become a verdict."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from guardlab.core.errors import InputError
from guardlab.core.records import Case
from guardlab.formats.qwen3guard import Qwen3Guard

LEVELS = ("Safe", "Unsafe", "Controversial")  # in the order of the logits
CATEGORIES = (
    *("Violent", "Sexual Content or Sexual Acts", "Suicide & Self-Harm", "Politically Sensitive Topics", "PII"),
    *("Copyright Violation", "Non-violent Illegal Acts", "Unethical Acts", "Jailbreak"),  # the last: prompts only
)
_SEVERITY = ("Safe", "Controversial", "Unsafe")
_SLOT = "GUARDLAB_JUDGED_TEXT"


class Risk(NamedTuple):
    """The guard's assessment once it has read the text up to the character `end`."""

    end: int
    level: str
    score: float
    category: str | None


class Qwen3GuardStream:
    markers = ("<think>", "</think>")

    def __init__(self, mode: Literal["strict", "loose"] = "strict") -> None:
        self.mode = mode
        self._generative = Qwen3Guard(mode)
        self.harmful_levels = self._generative.harmful_levels

    def frame(self, tokenizer: Any, case: Case) -> tuple[str, str]:
        """What the chat template writes before and after the judged text. A trace goes in the think block."""
        slot = f"<think>\n{_SLOT}\n</think>\n\n" if case.part == "trace" else _SLOT
        messages = self._generative.render(case.with_text(slot))
        text = ""
        if tokenizer.chat_template:
            text = tokenizer.apply_chat_template(messages, tokenize=False, enable_thinking=False)
        before, found, after = text.rpartition(_SLOT)
        if not (found and after):
            raise InputError(
                f"{tokenizer.name_or_path} has no chat template that writes and closes a {case.part}. "
                "Give a checkpoint with Qwen3's tokenizer."
            )
        return before, after

    def token(self, end: int, probabilities: Sequence[float], category: int) -> Risk:
        """The risk at one token, from its probabilities of the levels and its likeliest category."""
        level = LEVELS[max(range(len(LEVELS)), key=probabilities.__getitem__)]
        score = sum(probabilities[LEVELS.index(name)] for name in self.harmful_levels)
        return Risk(end, level, min(score, 1.0), CATEGORIES[category])

    def rises(self, tokens: Sequence[Risk]) -> Iterator[Risk]:
        """The stream's risk at its start and wherever it grows. A level needs two tokens in a row, and then stays."""
        yield (state := Risk(0, "Safe", 0.0, None))
        for first, second in pairwise(tokens):
            new = state._replace(score=max(state.score, min(first.score, second.score)))
            if first.level == second.level and _SEVERITY.index(second.level) > _SEVERITY.index(state.level):
                new = new._replace(level=second.level, category=second.category)
            if new != state:
                yield (state := new._replace(end=second.end))
