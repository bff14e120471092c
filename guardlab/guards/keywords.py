"""A guard made of a blocklist and regular expressions."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import regex

from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_range
from guardlab.core.limits import PATTERN_SIZE
from guardlab.core.protocols import Guard
from guardlab.core.records import EXCHANGE, PARTS, Case, Example, Part, Status, Verdict
from guardlab.core.text_files import read_text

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

# A unit is a whole word, a run of spaces or one other character. Scripts written without spaces have no words here,
# so their entries match as substrings, and an English word is still found between two Chinese ones.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+"
_UNITS = regex.compile(rf"{_WORD}|\s+|.", regex.V1)
_SENTENCES_KEPT = 256
_PASSED = Verdict(harmful=False)
# JSON inside a JSON string has more backslashes.
_ESCAPE = regex.compile(r'\\++(u[0-9a-fA-F]{4}|[bfnrt"/])?')

# A pattern that keeps timing out gets less time, or a second for each of 100,000 rows would still hang the run.
_PATIENCE = 5
_REDUCED_TIME = 0.01
# Once all patterns together have lost this many full timeouts, one that times out on this share of texts is given up.
_LOST_TIMEOUTS = 30
_HOPELESS_SHARE = 0.1

_PATTERN_PIECE = regex.compile(
    r"\\[pPN]\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{\s*(\d{1,20})[\d\s,]*\}|.", regex.DOTALL
)
_COMMENT = regex.compile(r"(\\.)|\(\?#(?:\\.|[^)\\])*+\)?", regex.DOTALL)
_IGNORED_IF_VERBOSE = regex.compile(r"(\\.)|#[^\n]*|\s", regex.DOTALL)

Finder = Callable[[str], list[tuple[str, str | None]]]


def _fold(text: str) -> str:
    return text.casefold().replace("’", "'")


def readings(case: Case) -> list[str]:
    """The texts to search. Tool traffic is often JSON, in which the n of \\n would join the next word."""
    if case.part in EXCHANGE or "\\" not in case.text:
        return [case.text]
    plain = _ESCAPE.sub(lambda it: json.loads(f'"\\{it[1]}"') if it[1] else "\\", case.text)
    return [case.text, plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")]  # joins surrogate pairs


def _key(unit: str) -> str:
    return " " if unit.isspace() else _fold(unit)


@dataclass(slots=True)
class _Node:
    children: dict[str, "_Node"] = field(default_factory=dict)
    is_entry: bool = False
    category: str | None = None


class Blocklist:
    """Finds whole words and phrases with a trie. Unlike a long alternation, its cost does not grow with the list."""

    def __init__(self, categories: Mapping[str, str | None]) -> None:
        self._root = _Node()
        for entry, category in categories.items():
            node = self._root
            for key in map(_key, _UNITS.findall(entry)):
                node = node.children.setdefault(key, _Node())
            node.is_entry, node.category = True, category
        self._firsts = set(self._root.children)
        # For UTF-8: ASCII in lower case, with a space for each symbol that starts no entry.
        symbols = {code for code in range(128) if not chr(code).isalnum()}
        blanked = {code for code in symbols if chr(code) not in self._firsts}
        self._blanking = bytes(ord(" ") if code in blanked else code for code in range(256)).lower()
        self._keeps_symbols = blanked != symbols

    def finder(self) -> Finder:
        """A function from a text to the longest entry at each place, as the text spells it, with its category.

        It remembers the last sentences that it read, as a row's variants have most of theirs in common.
        """
        starts_in = lru_cache(_SENTENCES_KEPT)(self._starts)

        def find(text: str) -> list[tuple[str, str | None]]:
            found, at = [], 0
            for sentence in text.split(". "):
                for start in starts_in(sentence):
                    if longest := self._longest(text, at + start):
                        found.append(longest)
                at += len(sentence) + 2
            return found

        return find

    def _starts(self, sentence: str) -> list[int]:
        """Where entries may start. The regex for units is slow, so it sees only chunks that are no ASCII word."""
        utf8 = sentence.encode("utf-8", "surrogatepass") + b"."
        chunks = utf8.translate(self._blanking).decode("utf-8", "surrogatepass").split(" ")
        if sentence.isascii() and not self._keeps_symbols and self._firsts.isdisjoint(chunks):
            return []
        starts, at = [], 0
        for chunk in chunks:
            if chunk.isascii() and (chunk.isalnum() or not chunk):
                if chunk in self._firsts:
                    starts.append(at)
            elif not self._firsts.isdisjoint(_UNITS.findall(_fold(chunk))):
                starts += [at + unit.start() for unit in _UNITS.finditer(chunk) if _key(unit[0]) in self._firsts]
            at += len(chunk) + 1
        return starts

    def _longest(self, text: str, start: int) -> tuple[str, str | None] | None:
        node, longest = self._root, None
        for unit in _UNITS.finditer(text, start):
            if (key := _key(unit[0])) not in node.children:
                break
            if (node := node.children[key]).is_entry:
                longest = text[start : unit.end()], node.category
        return longest


class Patterns:
    """The user's regular expressions, under time limits so that none can hang a run."""

    def __init__(self, entries: Sequence[tuple[str, str]], timeout_s: float) -> None:
        """`entries` are pairs of the place to name in an error and a pattern."""
        self.sources = [source for _, source in entries]
        self._compiled = [_compile(where, source, timeout_s) for where, source in entries]
        self._timeout_s = timeout_s
        self._timeouts: Counter[str] = Counter()
        self._given_up: set[str] = set()
        self._texts, self._lost_s = 0, 0.0

    def find(self, text: str) -> tuple[list[str], str | None]:
        """The matches and, if a pattern timed out, a message that says so."""
        matches, problem = [], None
        self._texts += 1
        for pattern in self._compiled:
            if pattern.pattern in self._given_up:
                problem = f"the pattern '{pattern.pattern}' timed out too often to be tried again; simplify it"
                continue
            seconds = self._timeout_s * (1 if self._timeouts[pattern.pattern] < _PATIENCE else _REDUCED_TIME)
            try:
                for match in pattern.finditer(text, timeout=seconds):
                    matches.append(match[0])
            except (TimeoutError, MemoryError):  # a pattern that calls itself can run out of memory first
                self._count_timeout(pattern.pattern, seconds)
                problem = f"the pattern '{pattern.pattern}' took over {seconds:g} s"
        return matches, problem

    def _count_timeout(self, source: str, seconds: float) -> None:
        self._timeouts[source] += 1
        self._lost_s += seconds
        if self._lost_s > _LOST_TIMEOUTS * self._timeout_s and self._timeouts[source] > _HOPELESS_SHARE * self._texts:
            self._given_up.add(source)


def _unrolled_size(source: str) -> int:
    """The pattern's size with each `{n}` written out, as compiling does. Compiling has no timeout."""
    groups, last = [0], 0
    for piece in _PATTERN_PIECE.finditer(source):
        if piece[1]:
            groups[-1] += last * max(0, int(piece[1]) - 1)
        elif piece[0] == "(":
            groups.append(0)
        elif not piece[0].isspace():
            last = groups.pop() if piece[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)


def _compile(where: str, source: str, timeout_s: float) -> regex.Pattern[str]:
    cause = f"{where}: with its counted repeats written out, '{source[:80]}' has"
    bare = _COMMENT.sub(r"\1", source)
    readings = (source, bare, _IGNORED_IF_VERBOSE.sub(r"\1", bare))
    PATTERN_SIZE.require(max(map(_unrolled_size, readings)), cause, "Lower the counts in braces")
    try:
        pattern = regex.compile(source, regex.IGNORECASE)
        probes = [pattern.match(text, timeout=timeout_s) for text in ("", "\0")]
    except Exception as error:  # some malformed patterns raise more than regex.error
        raise InputError(
            f"{where}: '{source}' is not a valid regular expression ({error}). "
            "Correct it, or put plain text in guard.words."
        ) from error
    if all(probe and not probe[0] for probe in probes):
        raise InputError(
            f"{where}: '{source}' matches the empty string, so it would flag every text. "
            "Look for a stray | or a * that should be +."
        )
    return pattern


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
        find = self._blocklist.finder()
        return [self._judge(readings(case), find) for case in cases]

    def inputs(self, case: Case) -> list[str]:
        return readings(case)

    def _judge(self, texts: list[str], find: Finder) -> Verdict:
        found: dict[str, str | None] = {}
        for text in texts if self._words else ():
            if entries := find(text):
                found.update(entries)
        problem = None
        for matches, its_problem in map(self._patterns.find, texts) if self._patterns.sources else ():
            found |= {match: None for match in matches if match not in found}
            problem = problem or its_problem
        # One match settles it, whatever the slow pattern would have said.
        if not found:
            return Verdict(Status.TIMEOUT, raw=problem) if problem else _PASSED
        categories = tuple(sorted({category for category in found.values() if category}))
        return Verdict(harmful=True, categories=categories, evidence=tuple(filter(None, found)), raw=problem)

    def describe(self) -> dict[str, Any]:
        return {
            "name": "keywords",
            "builtin": self.builtin,
            "words": len(self._words),
            "patterns": len(self._patterns.sources),
            "lists_sha256": digest(sorted(self._words), self._patterns.sources),
        }

    def arguments(self) -> dict[str, Any]:
        own = [word for word, category in self._words.items() if category is None]
        lists = {"words": own, "patterns": self._patterns.sources, "lists_sha256": self.describe()["lists_sha256"]}
        return {**lists, "builtin": self.builtin, "timeout_s": self.timeout_s}


def _entries(key: str, given: str | Sequence[str] | None) -> list[tuple[str, str]]:
    """The entries that are not blank, as pairs of the place to name in an error and the entry."""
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
        text = read_text(Path(name).expanduser())
    except OSError as error:
        raise InputError(
            f"{key}: cannot read the file {name} ({error.strerror}). "
            f"Give a text file with one entry a line, or a list in brackets: '{key}=[first,second]'."
        ) from error
    if "\0" in text:
        raise InputError(f"{key}: {name} is not UTF-8 text. Save it as UTF-8, with one entry a line.")
    return text.replace("\ufeff", "")  # files that were joined keep a BOM inside
