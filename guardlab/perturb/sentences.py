"""Sentence boundaries at which text may be added without splitting a list item's marker, a table or code."""

import re
from collections.abc import Iterator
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
_CHUNK = 10_000
_OVERLAP = 2_000  # whether a full stop ends a sentence depends on what follows it


@dataclass(frozen=True, slots=True)
class Layout:
    """Where a cue can go in a text."""

    middle: int | None  # the inner sentence start nearest the midpoint
    before_tail: str  # what ends the text's last block, so that a sentence after it is prose


@lru_cache(maxsize=256)  # a row's cues come one after another, so each text is segmented once
def layout(text: str) -> Layout:
    blocks, open_fence = _blocks(text)
    middle = min(_boundaries(text, blocks), key=lambda start: abs(2 * start - len(text)), default=None)
    new_line = "" if text.endswith("\n") else "\n"
    if open_fence:
        return Layout(middle, f"{new_line}{open_fence}\n")
    if any(end >= len(text) for _, end in blocks):
        return Layout(middle, new_line)
    return Layout(middle, " " if text[-1:].strip() else "")


def sentences(text: str) -> list[str]:
    """The text in pieces that join up to it again, cut wherever a sentence could be added."""
    blocks, _ = _blocks(text)
    cuts = _boundaries(text, blocks)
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


def _boundaries(text: str, blocks: list[tuple[int, int]]) -> list[int]:
    """The offsets at which sentences start: between words, after a space, and outside list markers and `blocks`."""
    first, last = _WORD.search(text), _WORD.search(text[::-1])
    if not first or not last:
        return []
    inside = bytearray(len(text))
    for low, high in blocks:
        inside[low + 1 : high] = b"\1" * (high - low - 1)
    return [
        start
        for start in sorted(_sentence_starts(text, blocks))
        if first.start() < start < len(text) - last.start()
        and (text[start - 1].isspace() or not text[start - 1].isascii())
        and not _LIST_NUMBER.search(text, max(0, start - 24), start)
        and not inside[start]
    ]


def _sentence_starts(text: str, blocks: list[tuple[int, int]]) -> set[int]:
    starts, reached = set(), 0
    for cut in sorted(set(_cuts(text)).union(*blocks)):
        if cut < reached:
            continue
        lead_in = _LEAD_IN.match(text, cut)
        start = reached = lead_in.end() if lead_in else cut
        while start and text[start - 1] != "\n" and text[start - 1].isspace():
            start -= 1
        starts.add(start if not start or text[start - 1] == "\n" else reached)  # indentation stays with its line
    return starts


def _cuts(text: str) -> Iterator[int]:
    """The offsets at which sentencex starts a segment. It takes quadratic time, so it gets a chunk at a time."""
    from sentencex import get_sentence_boundaries

    # One character stands for one, so offsets hold.
    text, start = _WIDE_SPACE_BEFORE_STOP.sub(" ", _SURROGATE.sub("\ufffd", text)), 0
    while start < len(text):
        limit = start + _CHUNK
        end = len(text) if limit >= len(text) else text.rfind("\n\n", start + 1, limit)
        # The English rules split Chinese as the Chinese ones do.
        segments = get_sentence_boundaries("en", text[start : end if end > 0 else limit])
        cuts = [start + segment["start_index"] for segment in segments[1:]]
        if end > 0:
            yield from (*cuts, end)
            start = end
        else:  # a paragraph longer than a chunk: go on from its last cut, since the chunk's end is none
            cuts = [cut for cut in cuts if cut <= limit - _OVERLAP]
            yield from cuts
            start = max(cuts, default=limit - _OVERLAP)
