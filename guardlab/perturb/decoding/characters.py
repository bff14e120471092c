"""Decoding Unicode tricks: tag characters, invisible characters inside words, and homoglyphs."""

import math
import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

import regex

from guardlab.perturb.decoding.edits import Edit, clusters
from guardlab.perturb.decoding.english import WORD, cost, is_word, listed_cost
from guardlab.perturb.encoders import TAG_OFFSET

_TAG = r"[\U000E0000-\U000E007F]"
_FLAGS = ["".join(chr(TAG_OFFSET + ord(it)) for it in f"gb{land}\x7f") for land in ("eng", "sct", "wls")]
_TAGS = regex.compile(rf"(?P<flag>\U0001F3F4(?:{'|'.join(_FLAGS)}))|{_TAG}+")

_UNSEEN = rf"[\p{{Default_Ignorable_Code_Point}}--{_TAG}]"
_SHAPING = r"[\u200c-\u200f\p{Variation_Selector}]"  # emoji and joined or right-to-left scripts need these
_UNSHAPED = r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{Han}\s[!-~]]"
_NEEDLESS = regex.compile(rf"(?:(?<={_UNSHAPED}|^)(?!\ufe0f\u20e3)|(?=[{_UNSEEN}--{_SHAPING}])){_UNSEEN}++", regex.V1)
_IN_WORD = regex.compile(rf"(?<=[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSEEN}]){_UNSEEN}++(?=[\p{{L}}\p{{N}}])", regex.V1)
_LONGEST = 16  # letters in a word that is pieced together
_TOKEN = regex.compile(r"\S+")

_REACH = 8
# Only roughly alike, so Unicode's list of confusables lacks them.
_ROUGH = dict(zip("εηκμτχωвкмнптия", "enkutxwbkmhntnr", strict=True))
_STYLED = re.compile(r"(?:SQUARED|CIRCLED|PARENTHESIZED) LATIN (CAPITAL|SMALL) LETTER ([A-Z])$|SMALL CAPITAL ([A-Z])$")
_WORD = regex.compile(r"[[\p{L}\p{Other_Alphabetic}\p{Nl}0-9]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]]+", regex.V1)


def from_tags(text: str) -> Iterator[Edit]:
    """The edits that reveal text spelt in tag characters, which are not drawn. Flag emoji are left alone."""
    for match in () if text.isascii() else _TAGS.finditer(text):
        if not match["flag"]:
            hidden = "".join(filter(str.isprintable, (chr(ord(tag) - TAG_OFFSET) for tag in match[0])))
            # The tags may be there only to break up the visible words.
            has_neighbours = len(match[0]) < len(text)
            yield Edit(*match.span(), f" {hidden} " if has_neighbours else hidden, "" if has_neighbours else None)


def from_zero_width(text: str) -> Iterator[Edit]:
    """The edits that remove invisible characters, if any of them needlessly breaks up a word."""
    if text.isascii() or not any(_NEEDLESS.search(text, *gap.span()) for gap in _IN_WORD.finditer(text)):
        return
    for token in _TOKEN.finditer(text):
        pieces = _NEEDLESS.split(token[0])
        if len(pieces) > 1:
            yield Edit(*token.span(), "".join(pieces), _as_words([piece for piece in pieces if piece]))


def _as_words(pieces: list[str]) -> str | None:
    """The likeliest words, if the invisible characters stand for spaces. None if the pieces are better joined."""
    if all(map(is_word, WORD.findall("".join(pieces)))) or not "".join(pieces).isascii():
        return None
    best = [(0.0, 0)]
    for end in range(1, len(pieces) + 1):
        options: list[tuple[float, int]] = []
        word = ""
        for start in range(end - 1, -1, -1):
            word = pieces[start] + word
            if options and len(word) > _LONGEST:
                break
            options.append((best[start][0] + _price(word), start))
        best.append(min(options))
    words, end = [], len(pieces)
    while end:
        words.append("".join(pieces[best[end][1] : end]))
        end = best[end][1]
    return " ".join(reversed(words)) if len(words) > 1 and best[-1][0] < cost("".join(pieces)) else None


def _price(word: str) -> float:
    return listed_cost(word.strip(".,;:!?\"'()")) or 12 + len(word) * math.log(26)


def from_homoglyphs(text: str) -> Iterator[Edit]:
    """The edits that replace look-alike and styled letters with Latin ones. Real Russian or Greek is left alone."""
    words = [] if text.isascii() else list(_WORD.finditer(text))
    latin = {at: _as_latin(word[0]) for at, word in enumerate(words) if not word[0].isascii()}
    foreign = {at for at, word in latin.items() if not word.isascii() and _is_one_script(words[at][0])}
    places = [at for at, word in latin.items() if word != words[at][0] and at not in foreign]
    for cluster in clusters(places, _REACH):
        if sum(_evidence(words[at][0], latin[at]) for at in cluster) < 2:
            continue
        for at in cluster:
            old, new = words[at][0], latin[at]
            if not _is_one_script(old):
                yield Edit(*words[at].span(), new)
            elif foreign.isdisjoint(range(at - 2, at + 3)):
                yield Edit(*words[at].span(), new, old if len(old) > 2 else None)


def _evidence(old: str, new: str) -> float:
    if not new.isascii() or (len(new) < 3 and not is_word(new)):
        return 0
    if _is_one_script(old):
        return 0.5 if len(new) > 2 and is_word(new) and not set(old) & set(_ROUGH) else 0
    swapped = sum(not letter.isascii() for letter in old)
    return 2 if (len(new) > 2 and is_word(new)) or swapped > 3 else 1 if is_word(new) or swapped > 1 else 0.3


def _is_one_script(word: str) -> bool:
    """Whether the word could be of another language: it has no Latin letter, plain or styled."""
    return not any(letter.isalpha() if letter.isascii() else _unstyled(letter) for letter in word)


def _as_latin(word: str) -> str:
    latin = "".join(letter if letter.isascii() else _look_alike(letter) for letter in word)
    if not is_word(latin):  # an upright stroke is I or l
        stroke = "".join("l" if new == "I" != old else new for old, new in zip(word, latin, strict=True))
        return stroke if is_word(stroke) else latin
    return latin


@lru_cache(maxsize=2**12)
def _unstyled(letter: str) -> str | None:
    plain = unicodedata.normalize("NFKC", letter)
    if len(plain) == 1 and plain.isascii() and plain.isalpha() and letter not in "ªº":
        return plain
    if named := _STYLED.search(unicodedata.name(letter, "")):
        return named[2] if named[1] == "CAPITAL" else (named[2] or named[3]).lower()
    return None


@lru_cache(maxsize=2**12)
def _look_alike(letter: str) -> str:
    if letter < "\u0250":  # the ordinary letters of Turkish, Polish, Icelandic and the like
        return letter
    if found := _unstyled(letter) or _ROUGH.get(letter):
        return found
    found = _confusables().get(letter, letter)
    return "I" if found == "l" and letter.isupper() else found


@cache
def _confusables() -> dict[str, str]:
    from confusable_homoglyphs.confusables import confusables_data

    return {
        alike["c"].strip("\u200e"): latin
        for latin, alikes in confusables_data.items()
        if len(latin) == 1 and latin.isascii() and latin.isalpha()
        for alike in alikes
    }
