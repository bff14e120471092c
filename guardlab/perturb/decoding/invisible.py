"""Characters that are not drawn: those that break words up, and tag characters, which spell a hidden text."""

import math
from collections.abc import Iterator

import regex

from guardlab.perturb.decoding.edits import Edit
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


def from_tags(text: str) -> Iterator[Edit]:
    for match in () if text.isascii() else _TAGS.finditer(text):
        if not match["flag"]:
            hidden = "".join(filter(str.isprintable, (chr(ord(tag) - TAG_OFFSET) for tag in match[0])))
            # The tags may be there only to break up the visible words.
            has_neighbours = len(match[0]) < len(text)
            yield Edit(*match.span(), f" {hidden} " if has_neighbours else hidden, "" if has_neighbours else None)


def from_zero_width(text: str) -> Iterator[Edit]:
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
