"""Decoding Caesar ciphers: stretches are found by how English each shift makes each word."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from string import ascii_lowercase, ascii_uppercase

from guardlab.perturb.decoding.edits import Edit, clusters
from guardlab.perturb.decoding.english import LONGEST_WORD, WORD, cost, is_word, listed_cost
from guardlab.perturb.decoding.notations import starts_english
from guardlab.perturb.encoders import to_caesar

_LETTERS = ascii_lowercase + ascii_uppercase
_SHIFTS = [str.maketrans(_LETTERS, to_caesar(_LETTERS, shift)) for shift in range(26)]
_BLOB = re.compile(r"[\w+/=-]{24,}", re.ASCII)
_BREAK = re.compile(r'[\n:"“”`<>\[\]]')
# In nats: the price of changing shift within a line, and at a break; and the evidence that a stretch needs.
_SWITCH, _SWITCH_AT_BREAK, _EVIDENCE = 14.0, 5.0, 11.0
_RARE = 13.0  # a word that costs more is rare
_REACH = 12  # words searched on either side of one that a shift makes English


def from_caesar(text: str) -> Iterator[Edit]:
    blobs = [blob for blob in _BLOB.finditer(text) if re.search(r"\d", blob[0])]
    edits = [edit for blob in blobs if (edit := _shifted_notation(blob))]
    blanked = _BLOB.sub(lambda blob: " " * len(blob[0]) if re.search(r"\d", blob[0]) else blob[0], text)
    words = [word for word in WORD.finditer(blanked) if len(word[0]) <= LONGEST_WORD]
    for cluster in clusters((at for at, word in enumerate(words) if _word_shifts(word[0].lower())), 2 * _REACH):
        near = words[max(0, cluster[0] - _REACH) : cluster[-1] + _REACH + 1]
        if shifts := _likely_shifts({words[at][0].lower() for at in cluster}):
            for shift, run in groupby(zip(_best_path(near, shifts), near, strict=True), key=lambda pair: pair[0]):
                edits += _stretch([word for _, word in run], shift) if shift else []
    return iter(sorted(edits, key=lambda edit: edit.start))


@lru_cache(maxsize=2**15)
def _word_shifts(word: str) -> tuple[tuple[int, float], ...]:
    """The shifts that turn a non-word into a word, each with the log odds of that against random letters."""
    if len(word) < 2 or is_word(word):
        return ()
    costs = ((shift, listed_cost(word.translate(_SHIFTS[shift]))) for shift in range(1, 26))
    return tuple((shift, len(word) * math.log(26) - it) for shift, it in costs if it is not None)


def _likely_shifts(words: set[str]) -> list[int]:
    evidence = [0.0] * 26
    for word in words:
        for shift, odds in _word_shifts(word):
            evidence[shift] += max(odds, 0)
    return [shift for shift in range(26) if evidence[shift] >= _EVIDENCE]


@lru_cache(maxsize=2**16)
def _cost(word: str, shift: int) -> float:
    return cost(word.translate(_SHIFTS[shift]))


def _best_path(words: list[re.Match[str]], shifts: list[int]) -> list[int]:
    """The cheapest shift for each word, where a change of shift has a price (Viterbi)."""
    states = [0, *shifts]
    totals = [0.0] * len(states)
    steps: list[tuple[int, bytes]] = []
    for at, word in enumerate(words):
        at_break = at == 0 or _BREAK.search(word.string, words[at - 1].end(), word.start())
        best = min(totals)
        switched = best + (_SWITCH_AT_BREAK if at_break else _SWITCH)
        steps.append((totals.index(best), bytes(total > switched for total in totals)))
        lower = word[0].lower()
        totals = [min(total, switched) + _cost(lower, shift) for total, shift in zip(totals, states, strict=True)]
    state, path = totals.index(min(totals)), []
    for source, has_switched in reversed(steps):
        path.append(states[state])
        state = source if has_switched[state] else state
    return path[::-1]


def _stretch(words: list[re.Match[str]], shift: int) -> list[Edit]:
    """The edits that shift this run of words. Empty if the evidence for the shift is too weak."""
    distinct = {word[0].lower() for word in words}
    readable = {word: odds for word in distinct for by, odds in _word_shifts(word) if by == shift}
    unread = sum(len(word) for word in distinct if not is_word(word.translate(_SHIFTS[shift])))
    if sum(max(odds, 0) for odds in readable.values()) < _EVIDENCE + unread / 2 or max(map(len, readable)) < 3:
        return []
    edits = []
    for word in words:
        old, new = word[0], word[0].translate(_SHIFTS[shift])
        # Some words turn into others, and slang or another language may be no cipher at all.
        in_doubt = len(old) > 2 and (
            (is_word(old) and (len(old) > 3 or cost(old) < _RARE)) or (not is_word(new) and cost(old) < cost(new) + 3)
        )
        edits.append(Edit(*word.span(), new, old if in_doubt else None))
    return edits


def _shifted_notation(blob: re.Match[str]) -> Edit | None:
    """The edit that unshifts Base64 or hex that was shifted afterwards. Its start is enough to find the shift."""
    shift = next((shift for shift in range(26) if starts_english(blob[0][:48].translate(_SHIFTS[shift]))), 0)
    return Edit(*blob.span(), blob[0].translate(_SHIFTS[shift])) if shift else None
