"""Finding whole words and phrases in a text, in scripts with and without spaces."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import regex

# A unit is a whole word, a run of spaces or one other character. Scripts written without spaces have no words here,
# so their entries match as substrings, and an English word is still found between two Chinese ones.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+"
_UNITS = regex.compile(rf"{_WORD}|\s+|.", regex.V1)
_ASCII_SYMBOLS = {code: " " for code in range(128) if not chr(code).isalnum()}


def _fold(text: str) -> str:
    return text.casefold().replace("’", "'")


def _keys(units: list[str]) -> list[str]:
    return [" " if unit.isspace() else _fold(unit) for unit in units]


@dataclass(slots=True)
class _Node:
    children: dict[str, "_Node"] = field(default_factory=dict)
    is_entry: bool = False
    category: str | None = None


class Blocklist:
    """A trie of units. Unlike one long alternation, its cost per text does not grow with the list."""

    def __init__(self, categories: Mapping[str, str | None]) -> None:
        self._root = _Node()
        self._anchors: set[str] = set()
        for entry, category in categories.items():
            keys = _keys(_UNITS.findall(entry))
            self._anchors.add(max(keys, key=len))
            node = self._root
            for key in keys:
                node = node.children.setdefault(key, _Node())
            node.is_entry, node.category = True, category

    def _may_match(self, text: str) -> bool:
        """Most texts hold no entry's longest unit and need no walk. Splitting is much faster than the regex."""
        chunks = text.translate(_ASCII_SYMBOLS).split()
        if not text.isascii():
            chunks += _UNITS.findall(" ".join(chunk for chunk in chunks if not chunk.isascii()))
        return not (self._anchors.isdisjoint(chunks) and self._anchors.isdisjoint(text))

    def find(self, text: str) -> Iterator[tuple[str, str | None]]:
        """The longest entry at each place, as the text spells it, with its category."""
        if not self._anchors or not self._may_match(_fold(text)):
            return
        units = _UNITS.findall(text)
        keys = _keys(units)
        for start in [index for index, key in enumerate(keys) if key in self._root.children]:
            node, end, longest = self._root, start, None
            while end < len(keys) and keys[end] in node.children:
                node, end = node.children[keys[end]], end + 1
                if node.is_entry:
                    longest = "".join(units[start:end]), node.category
            if longest:
                yield longest
