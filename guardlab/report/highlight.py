"""Predicted and gold spans marked in a text, as HTML. The text itself is always escaped."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import pairwise

from guardlab.core.tokens import Span, token_spans
from guardlab.report.figures import as_text

# The class in report.css and the tooltip, by whether a stretch is predicted and whether it is gold.
_MARKS = {
    (True, True): ("both", "predicted and gold"),
    (True, False): ("predicted", "predicted only"),
    (False, True): ("gold", "gold only"),
}


def highlight(text: str, predicted: Sequence[Span], gold: Sequence[Span] = ()) -> str:
    """The text as HTML, with its spans marked. They may overlap, and come in any order."""
    edges = sorted({0, len(text), *(edge for span in (*predicted, *gold) for edge in span)})
    if edges[0] < 0 or edges[-1] > len(text):
        raise ValueError("a span lies outside its text")
    pieces = []
    for start, end in pairwise(edges):
        piece = "\n".join(escape(as_text(line)) for line in text[start:end].replace("\r\n", "\n").split("\n"))
        mark = _MARKS.get((_covers(predicted, start), _covers(gold, start)))
        pieces.append(f'<mark class="{mark[0]}" title="{mark[1]}">{piece}</mark>' if mark else piece)
    return "".join(pieces)


def locate(text: str, quotes: Iterable[str]) -> list[Span]:
    """The spans at which each quote occurs. One inside a longer word counts only if there is no other."""
    inside_words = {at for start, end in token_spans(text) for at in range(start + 1, end)}
    spans = []
    for quote in filter(None, dict.fromkeys(quotes)):
        places, start = [], text.find(quote)
        while start >= 0:
            places.append((start, start + len(quote)))
            start = text.find(quote, start + len(quote))
        spans += [place for place in places if inside_words.isdisjoint(place)] or places
    return spans


def _covers(spans: Sequence[Span], at: int) -> bool:
    return any(start <= at < end for start, end in spans)
