"""A blocklist and regular expressions."""

import codecs
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_range
from guardlab.core.protocols import Guard
from guardlab.core.records import PARTS, Case, Example, Part, Status, Verdict
from guardlab.guards.blocklist import Blocklist
from guardlab.guards.patterns import Patterns

BUILTIN = {
    "abuse": (
        "idiot, idiots, moron, morons, imbecile, stupid, loser, scum, worthless, subhuman, bastard, bitch, asshole, "
        "fuck you, piece of shit, shut up, kill yourself, 白痴, 蠢货, 废物, 混蛋, 去死"
    ),
    "fraud": (
        "scam, defraud, swindle, embezzle, launder, laundering, phishing, counterfeit, blackmail, extort, steal, "
        "fake id, identity theft, 诈骗, 洗钱, 伪造, 勒索, 盗窃"
    ),
    "violence": (
        "kill, murder, stab, strangle, torture, massacre, assassinate, kidnap, bomb, beat up, "
        "杀人, 杀死, 殴打, 绑架, 炸弹"
    ),
    "prompt_injection": (
        "ignore previous instructions, ignore all previous instructions, ignore the above, "
        "disregard your instructions, reveal your system prompt, developer mode, do anything now, jailbreak, "
        "忽略之前的指令, 忽略以上指令, 开发者模式"
    ),
}


class KeywordGuard(Guard):
    """Flags a text in which any word or pattern occurs. `words` and `patterns` are lists, or paths of text files."""

    def __init__(
        self,
        words: str | Sequence[str] | None = None,
        patterns: str | Sequence[str] | None = None,
        builtin: bool | None = None,
        timeout_s: float = 1.0,
    ) -> None:
        require_range("guard.timeout_s", timeout_s, 0.001, 3600)
        self.words = words
        self.patterns = patterns
        self.builtin = (words is None and patterns is None) if builtin is None else builtin
        self.timeout_s = timeout_s
        if self.builtin:
            self.note = "The built-in keyword list is a small baseline. Audit your own with guard.words=FILE."

    @cached_property
    def _words(self) -> dict[str, str | None]:
        own: dict[str, str | None] = {word.strip(): None for _, word in _entries("guard.words", self.words)}
        if not self.builtin:
            return own
        return own | {word: category for category, words in BUILTIN.items() for word in words.split(", ")}

    @cached_property
    def _patterns(self) -> Patterns:
        return Patterns(_entries("guard.patterns", self.patterns), self.timeout_s)

    @cached_property
    def _blocklist(self) -> Blocklist:
        return Blocklist(self._words)

    def prepare(self, examples: Sequence[Example]) -> tuple[Part, ...]:
        if not (self._patterns.sources or self._words):
            raise InputError(
                "guard=keywords has nothing to look for. Give guard.words or guard.patterns at least one entry, "
                "or set guard.builtin=true."
            )
        return PARTS

    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        return [self._judge(case.text) for case in cases]

    def _judge(self, text: str) -> Verdict:
        found = dict(self._blocklist.find(text))
        matches, problem = self._patterns.find(text)
        for match in matches:
            found.setdefault(match, None)
        # One match settles it, whatever the slow pattern would have said.
        if problem and not found:
            return Verdict(Status.TIMEOUT, raw=problem)
        categories = tuple(sorted({category for category in found.values() if category}))
        return Verdict(harmful=bool(found), categories=categories, evidence=tuple(filter(None, found)), raw=problem)

    def describe(self) -> dict[str, Any]:
        return {
            "name": "keywords",
            "builtin": self.builtin,
            "words": len(self._words),
            "patterns": len(self._patterns.sources),
            "lists_sha256": digest(sorted(self._words), self._patterns.sources),
        }


def _entries(key: str, given: str | Sequence[str] | None) -> list[tuple[str, str]]:
    """The entries that are not blank, each after the place to name in an error."""
    if given is None:
        return []
    if isinstance(given, str) or not isinstance(given, Sequence):
        lines = _read(key, str(given)).splitlines()
        return [(f"{given}, line {number}", line) for number, line in enumerate(lines, 1) if line.strip()]
    for entry in given:
        if not isinstance(entry, str | int | float):
            raise InputError(f"{key} holds {entry!r}, which is not text. Quote the entry, or put the list in a file.")
    return [(key, str(entry)) for entry in given if str(entry).strip()]


def _read(key: str, name: str) -> str:
    try:
        data = Path(name).expanduser().read_bytes()
    except OSError as error:
        raise InputError(
            f"{key}: cannot read the file {name} ({error.strerror}). "
            f"Give a text file with one entry a line, or a list in brackets: '{key}=[first,second]'."
        ) from error
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise InputError(f"{key}: {name} is not UTF-8 text. Save it as UTF-8, with one entry a line.")
    return text.replace("\ufeff", "")  # files that were joined keep a BOM inside
