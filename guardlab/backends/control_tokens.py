"""Keeping judged text from being read as part of the template."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from guardlab.core.records import Case

_SURROGATES = re.compile("[\ud800-\udfff]")  # tokenizers reject them


class ControlTokens:
    """Breaks each control token in a text with a space. That holds for any tokenizer, and for any server.

    So too each of `markers`, and whatever matches `pattern` in any case.
    """

    def __init__(self, tokenizer: Any, markers: Iterable[str] = (), pattern: str = "") -> None:
        template = str(tokenizer.chat_template or "")
        added = [
            token.content
            for token in tokenizer.added_tokens_decoder.values()
            if token.special or (token.content.startswith(("<", "[")) and token.content in template)
        ]
        controls = {text for text in (*added, *tokenizer.all_special_tokens, *markers) if len(text.strip()) > 1}
        patterns = [*map(re.escape, controls), *([f"(?i:{pattern})"] if pattern else [])]
        self._starts = re.compile(f"(?=(?:{'|'.join(patterns)}))(.)", re.DOTALL) if patterns else None

    def defuse(self, case: Case) -> Case:
        example = case.example
        history = tuple(replace(turn, content=self.plain(turn.content)) for turn in example.history)
        context = replace(example, history=history, prompt=self.plain(example.prompt or ""))
        return Case(context.with_text(case.part, self.plain(case.text)), case.part)

    def plain(self, text: str) -> str:
        text = _SURROGATES.sub("\ufffd", text)
        return self._starts.sub(r"\1 ", text) if self._starts else text
