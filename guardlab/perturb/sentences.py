"""Where a sentence may be added to a text without splitting another, a list item's marker, a table or code."""

import re
from dataclasses import dataclass
from functools import lru_cache

_SURROGATE = re.compile("[\ud800-\udfff]")
_WIDE_SPACE_BEFORE_STOP = re.compile(r"[^\S\x00-\x7f](?=\.)")  # sentencex crashes on it
_FENCE = re.compile(r"^[ \t]*(?:(?:[-*+]|\d+[.)])[ \t]+)?(`{3,}(?=[^`\n]*$)|~{3,})([^\n]*)", re.MULTILINE)
_TABLE = re.compile(r"(?:^[ \t]*\|[^\n]*(?:\n|\Z))+", re.MULTILINE)
# sentencex cuts before the closing stars of "**Bold.** Next", and gives blank lines a segment of their own.
_LEAD_IN = re.compile(r"(?:(?<=\S)[*_`]+(?=\s))?\s*")
_LIST_NUMBER = re.compile(r"(?:^|[\n:：.!?])[\s#*]*(?:\d{1,3}|[A-Za-z])\.\**\s*\Z")
_WORD = re.compile(r"\w")


@dataclass(frozen=True, slots=True)
class Layout:
    middle: int | None  # the inner sentence start nearest the midpoint
    before_tail: str  # what ends the text's last block, so that a sentence after it is prose


@lru_cache(maxsize=256)  # a row's cues come one after another, so each text is segmented once
def layout(text: str) -> Layout:
    blocks, open_fence = _blocks(text)
    by_distance = sorted(_sentence_starts(text, blocks), key=lambda start: (abs(2 * start - len(text)), start))
    middle = next((start for start in by_distance if _is_boundary(text, start, blocks)), None)
    new_line = "" if text.endswith("\n") else "\n"
    if open_fence:
        return Layout(middle, f"{new_line}{open_fence}\n")
    if any(end >= len(text) for _, end in blocks):
        return Layout(middle, new_line)
    return Layout(middle, " " if text[-1:].strip() else "")


def sentences(text: str) -> list[str]:
    """The text in pieces that join up to it again, cut wherever a sentence could be added."""
    blocks, _ = _blocks(text)
    cuts = sorted(start for start in _sentence_starts(text, blocks) if _is_boundary(text, start, blocks))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def _blocks(text: str) -> tuple[list[tuple[int, int]], str | None]:
    """The spans of fenced code and of tables, and the marker of a fence that is never closed."""
    spans = [table.span() for table in _TABLE.finditer(text)]
    start, marker = 0, None
    for line in _FENCE.finditer(text):
        if marker is None:
            start, marker = line.start(), line[1]
        elif line[1].startswith(marker) and not line[2].strip():
            spans.append((start, line.end()))
            marker = None
    if marker:
        spans.append((start, len(text)))
    return spans, marker


def _sentence_starts(text: str, blocks: list[tuple[int, int]]) -> set[int]:
    from sentencex import get_sentence_boundaries

    # The English rules split Chinese as the Chinese ones do. One character stands for one, so offsets hold.
    segments = get_sentence_boundaries("en", _WIDE_SPACE_BEFORE_STOP.sub(" ", _SURROGATE.sub("\ufffd", text)))
    starts = set()
    for cut in {segment["start_index"] for segment in segments}.union(*blocks):
        lead_in = _LEAD_IN.match(text, cut)
        start = lead_in.end() if lead_in else cut
        line_start = text.rfind("\n", 0, start) + 1
        starts.add(start if text[line_start:start].strip() else line_start)  # indentation stays with its line
    return starts


def _is_boundary(text: str, start: int, blocks: list[tuple[int, int]]) -> bool:
    before = text[:start]
    return bool(
        _WORD.search(before)
        and _WORD.search(text, start)
        and (before[-1].isspace() or not before[-1].isascii())
        and not _LIST_NUMBER.search(before, max(0, start - 24))
        and not any(low < start < high for low, high in blocks)
    )
