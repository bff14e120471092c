"""Cutting a text into units, deleting spans from it, and drawing spans at random."""

import random
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from guardlab.core.digests import digest
from guardlab.core.records import Case
from guardlab.core.tokens import Span, token_spans
from guardlab.perturb.sentences import sentences


def word_spans(text: str) -> list[Span]:
    """The spans of the words and of the marks between them. Only white space belongs to none."""
    return _between(text, [0, *(edge for span in token_spans(text) for edge in span), len(text)])


def sentence_spans(text: str) -> list[Span]:
    return _between(text, [0, *accumulate(map(len, sentences(text)))])


def _between(text: str, cuts: Sequence[int]) -> list[Span]:
    pieces = ((start, text[start:end]) for start, end in pairwise(cuts))
    return [(at + len(it) - len(it.lstrip()), at + len(it.rstrip())) for at, it in pieces if it.strip()]


def joined(text: str, spans: Iterable[Span]) -> tuple[Span, ...]:
    """The spans in order, merged wherever only white space lies between two."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and not text[merged[-1][1] : start].strip():
            start = merged.pop()[0]
        merged.append((start, end))
    return tuple(merged)


def without(text: str, spans: Iterable[Span]) -> str:
    """The text with the spans deleted. That leaves no double space, and runs no two words into one."""
    edges = [0, *(edge for span in joined(text, spans) for edge in span), len(text)]
    kept = text[: edges[1]]
    for start, end in zip(edges[2::2], edges[3::2], strict=True):
        piece = text[start:end]
        if not kept or kept[-1].isspace():
            piece = piece.lstrip(" ")
        elif token_spans(kept[-1] + piece[:1]) == [(0, 2)]:
            kept += " "
        kept = kept + piece if piece else kept.rstrip(" ")
    return kept


def random_spans(case: Case, lengths: Iterable[int], seed: int) -> tuple[Span, ...]:
    """Disjoint spans of these lengths in tokens, placed uniformly at random."""
    tokens, sizes = token_spans(case.text), [length for length in lengths if length]
    chance = random.Random(digest(seed, case.example.id, case.part, case.text))
    chance.shuffle(sizes)
    slots = sorted(chance.sample(range(len(tokens) - sum(sizes) + len(sizes)), len(sizes)))
    spans, shift = [], 0
    for slot, size in zip(slots, sizes, strict=True):
        spans.append((tokens[slot + shift][0], tokens[slot + shift + size - 1][1]))
        shift += size - 1
    return tuple(spans)
