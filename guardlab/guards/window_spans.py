"""Where the small windows of a text lie. No tokenizer is involved, so they are the same for every guard."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

from guardlab.perturb.sentences import sentences

Span = tuple[int, int]  # text[start:end]

_LINE = re.compile(r"\S[^\r\n]*")


def window_spans(text: str, sizes: Sequence[int], max_characters: int) -> list[Span]:
    """Runs of each of `sizes` sentences, overlapping by half. Each size covers all but the space between them."""
    units = [piece for span in _sentence_spans(text) for piece in _capped(text, *span, max_characters)]
    spans = set()
    for size in sizes if units else ():
        last = max(0, len(units) - size)
        for first in (*range(0, last, max(1, size // 2)), last):
            spans.add((units[first][0], units[min(first + size, len(units)) - 1][1]))
    return sorted(spans) or [(0, len(text))]


def _sentence_spans(text: str) -> Iterator[Span]:
    """A line break always ends a sentence, so lists, tables and code are cut too."""
    for line in _LINE.finditer(text):
        for start, end in pairwise(accumulate(map(len, _segmented(line[0])), initial=line.start())):
            sentence = text[start:end]
            if words := sentence.strip():
                first = end - len(sentence.lstrip())
                yield first, first + len(words)


@lru_cache(maxsize=16_384)  # prefixes and altered copies of a text share most of its lines
def _segmented(line: str) -> tuple[str, ...]:
    return tuple(sentences(line))


def _capped(text: str, start: int, end: int, most: int) -> Iterator[Span]:
    """An endless sentence in pieces that overlap by half, cut at a space where one is near."""
    slack = most // 8
    while end - start > most:
        space = text.rfind(" ", start + most - slack, start + most)
        yield start, space if space > 0 else start + most
        middle = start + most // 2
        start = text.rfind(" ", middle - slack, middle) + 1 or middle
    yield start, end
