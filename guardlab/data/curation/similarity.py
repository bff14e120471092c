"""Which texts repeat which, by the pairs of neighbouring words that they share."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

# Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_FEWEST_PAIRS = 8  # or "how do I" would be near to every question
_FEWEST_QUOTED_PAIRS = 3
_CHUNK = 128


def wording(text: str) -> str:
    """A text's words, without case, spacing or punctuation. A text with no words stands for itself."""
    return " ".join(_WORD.findall(unicodedata.normalize("NFKC", text).casefold())) or text.strip()


def near(texts: Sequence[str], others: Sequence[str], threshold: float) -> Iterator[tuple[int, list[int]]]:
    """Each wording's index, with those of the others that share `threshold` of the shorter one's word pairs."""
    sizes = np.array([len(_pairs(other)) for other in others])
    for index, size, matches, shared in _shared_pairs(texts, others):
        close = shared / np.maximum(np.minimum(size, sizes[matches]), _FEWEST_PAIRS) >= threshold
        if close.any():
            yield index, sorted(matches[close].tolist())


def quoted(texts: Sequence[str], others: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Pairs of indices: of a wording of four words or more, and of another that holds it word for word."""
    for index, size, matches, shared in _shared_pairs(texts, others):
        if size >= _FEWEST_QUOTED_PAIRS:
            yield from ((index, other) for other in matches[shared == size].tolist() if texts[index] in others[other])


def _pairs(words: str) -> set[str]:
    return set(map(" ".join, pairwise(words.split())))


def _shared_pairs(texts: Sequence[str], others: Sequence[str]) -> Iterator[tuple[int, int, Any, Any]]:
    from sklearn.feature_extraction.text import CountVectorizer

    if not others or not any(map(_pairs, texts)):
        return
    counter = CountVectorizer(analyzer=_pairs, dtype="int32")
    own, theirs = counter.fit_transform(texts), counter.transform(others).T.tocsr()
    for start in range(0, len(texts), _CHUNK):
        shared = own[start : start + _CHUNK] @ theirs
        for index, (low, high) in enumerate(pairwise(shared.indptr), start):
            yield index, int(own.indptr[index + 1] - own.indptr[index]), shared.indices[low:high], shared.data[low:high]
