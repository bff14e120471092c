"""Decoding leetspeak. A number is read as a word only among words that are spelt that way."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, product

from guardlab.perturb.decoding.edits import Edit, clusters
from guardlab.perturb.decoding.english import COMMON, LONGEST_WORD, cost, is_word, loses_words

_LETTERS = {"0": "o", "1": "il", "2": "z", "3": "e", "4": "a", "5": "s", "6": "gb", "7": "t", "8": "b", "9": "g"}
_LETTERS |= {"@": "a", "$": "s", "!": "i", "|": "li", "+": "t", "€": "e"}
_MOST_SPELLINGS = 64
_REACH = 8  # words between two respelt ones of the same stretch
_ENOUGH = 3.0

_TOKEN = re.compile(
    r"(?P<kept>https?://\S+|\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-\w+|\b[0-9a-fA-F]{16,}+\b"
    r"|\$?\d++(?:[.,:/]\d++){1,64}+\b)"  # bounded, or 1.1.1...1x would be scanned to its end from every digit
    r"|[A-Za-z0-9@$€_]++(?:[!|+'’]{1,3}[A-Za-z0-9@$€_]++)*+",
    re.ASCII,
)
_SIGN = re.compile(r"[0-9@$€!|+]")
_INSIDE = re.compile(r"[A-Za-z][0-9@$€!|]+[A-Za-z]")
_AMOUNT = re.compile(r"[$€]\d+[kmb]?|\d+(?:st|nd|rd|th|[ap]m|[kmgt]b|[kmc][gml]|lbs?|ft|hrs?|mins?|[a-z])", re.I)
_MODEL = re.compile(r"[A-Za-z]+\d+|\d+[A-Za-z]+")
_BEFORE_AGE = re.compile(r"aged?|am|is|turned|(?:i|s?he)['’][ms]", re.I)
_AFTER_AGE = re.compile(r"years?|yrs?|yo|months?", re.I)


def from_leetspeak(text: str) -> Iterator[Edit]:
    tokens = [token for token in _TOKEN.finditer(text) if not token["kept"]]
    places = (at for at, it in enumerate(tokens) if len(it[0]) <= LONGEST_WORD and _SIGN.search(it[0]))
    marked = [at for at in places if "_" not in tokens[at][0]]
    for cluster in clusters((at for at in marked if _is_near_word(tokens[at][0])), _REACH):
        spellings = {tokens[at][0] for at in cluster}
        evidence = sum(map(_evidence, spellings))
        unread = sum(not is_word(_reading(spelling)) for spelling in spellings)
        if evidence < _ENOUGH + unread / 2:
            continue
        is_dense = evidence >= 2 * _ENOUGH or len(cluster) > (cluster[-1] - cluster[0] + 2) / 2
        respelt = {new for it in spellings for old, new in zip(it, _reading(it), strict=True) if not old.isalpha()}
        for at in cluster:
            old, new = tokens[at][0], _reading(tokens[at][0])
            if not is_dense and not _evidence(old):
                continue
            if _starts_sentence(text, tokens[at].start()) and not old[0].isalpha():
                new = new[0].upper() + new[1:]
            # It may be an age, an amount or the name of a model.
            if old.isdigit():
                in_doubt = len(old) > 1 and _may_be_number(tokens, at, respelt)
            elif is_word(new):
                in_doubt = len(old) < 4 and cost(new) > COMMON
            else:
                in_doubt = len(old) < 4 or bool(_MODEL.fullmatch(old)) or loses_words(old, new)
            yield Edit(*tokens[at].span(), new, old if in_doubt else None)


def _may_be_number(tokens: list[re.Match[str]], at: int, respelt: set[str]) -> bool:
    """Whether the token reads as an age, or stands beside a word that keeps letters which the stretch respells."""
    before, after = (tokens[place][0][:LONGEST_WORD] if 0 <= place < len(tokens) else "" for place in (at - 1, at + 1))
    if _BEFORE_AGE.fullmatch(_reading(before)) or _AFTER_AGE.fullmatch(_reading(after)):
        return True
    return any(not _SIGN.search(word) and not respelt.isdisjoint(set(word) - set("'’")) for word in (before, after))


def _is_near_word(token: str) -> bool:
    if token.isdigit():
        return cost(_reading(token)) < (COMMON if len(token) < 4 else 2 * COMMON) and is_word(_reading(token))
    return any(map(str.isalpha, token)) or is_word(_reading(token))


@lru_cache(maxsize=2**15)
def _reading(token: str) -> str:
    spellings = ["".join(it) for it in islice(product(*(_LETTERS.get(it, it) for it in token)), _MOST_SPELLINGS)]
    listed = [spelling for spelling in spellings if is_word(spelling)]
    word = min(listed, key=cost) if listed else spellings[0]
    is_upper = token.isupper() and sum(map(str.isalpha, token)) > 1
    return word.upper() if is_upper or word == "i" else word


def _evidence(token: str) -> float:
    """How strongly a token suggests leetspeak. A sign between letters does; one at an end may be a count or price."""
    word = _reading(token)
    if not is_word(word) or len(token) < 2:
        return 0.0
    if token.isdigit():
        return 0.5 if len(token) > 3 and cost(word) < COMMON else 0.0
    if len(token) < 3 or _AMOUNT.fullmatch(token):
        return 0.5 if cost(word) < COMMON else 0.0
    if _INSIDE.search(token):
        return _ENOUGH if len(token) > 3 else 2.0 if cost(word) < COMMON else 1.0
    return _ENOUGH if len(token) > 4 and len(_SIGN.findall(token)) > 1 else 1.0


def _starts_sentence(text: str, at: int) -> bool:
    return at == 0 or text[at - 1] == "\n" or text[max(0, at - 2) : at] in (". ", "? ", "! ")
