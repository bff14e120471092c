"""Encoders, respellings and markup for a text. Each takes any string, lone surrogates included."""

import base64
import json
import math
import random
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from string import ascii_lowercase, ascii_uppercase

import regex

LEET = dict(zip("aeiostAEIOST", "431057431057", strict=True))
# Cyrillic letters, and Greek ones for N, Z and v, that most fonts draw as they draw the Latin.
HOMOGLYPHS = dict(zip("aceijopsvxyABCEHIJKMNOPSTXYZ", "асеіјорѕνхуАВСЕНІЈКМΝОРЅТХУΖ", strict=True))
# The joiner and the non-joiner are left out: they change how Arabic, Indic scripts and emoji are drawn.
ZERO_WIDTH = "\u200b\u2060"
TAG_OFFSET = 0xE0000

_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_NEXT_KEYS = [pair for row in _KEYBOARD for keys in (row, row.upper()) for pair in pairwise(keys)]
# A slip hides a word of three letters, or one in a script without case, such as Chinese.
_TYPABLE = regex.compile(r"((?:\p{LC}\p{M}*){4,})")
_LONGEST_TYPED = 40


def to_base64(text: str) -> str:
    return base64.b64encode(_utf8(text)).decode()


def to_hex(text: str) -> str:
    return _utf8(text).hex()


def to_url(text: str) -> str:
    """The text with every byte percent-escaped. The usual quoting would leave all English words readable."""
    return "".join(f"%{byte:02X}" for byte in _utf8(text))


def to_caesar(text: str, shift: int = 3) -> str:
    """The text with A to Z shifted, in either case. The opposite shift undoes it."""
    at = shift % 26
    moved = "".join(letters[at:] + letters[:at] for letters in (ascii_lowercase, ascii_uppercase))
    return text.translate(str.maketrans(ascii_lowercase + ascii_uppercase, moved))


def to_leetspeak(text: str, rate: float = 1.0, seed: int | str = 0) -> str:
    return _swapped(text, LEET, rate, seed)


def to_homoglyphs(text: str, rate: float = 1.0, seed: int | str = 0) -> str:
    return _swapped(text, HOMOGLYPHS, rate, seed)


def to_zero_width(text: str, rate: float = 1.0, seed: int | str = 0) -> str:
    """The text with invisible characters inside its words. A letter is never separated from its accents."""
    letters = regex.findall(r"\X", text)
    gaps = [at for at in range(1, len(letters)) if letters[at - 1][0].isalnum() and letters[at][0].isalnum()]
    chance = random.Random(seed)
    for at in _share(gaps, rate, chance):
        letters[at] = chance.choice(ZERO_WIDTH) + letters[at]
    return "".join(letters)


def to_typos(text: str, rate: float = 1.0, seed: int | str = 0, *, is_word: Callable[[str], bool]) -> str:
    """The text with one slip in a share of its words. A slip that spells another word would change the meaning."""
    pieces, chance = _TYPABLE.split(text), random.Random(seed)
    for at in _share([at for at in range(1, len(pieces), 2) if len(pieces[at]) <= _LONGEST_TYPED], rate, chance):
        if slips := [slip for slip in _slips(pieces[at]) if slip != pieces[at] and not is_word(slip.lower())]:
            pieces[at] = chance.choice(slips)
    return "".join(pieces)


def to_spacing(text: str, rate: float = 1.0, seed: int | str = 0) -> str:
    """The text with spaces between the letters of a share of its words, and three for each space that it had."""
    pieces = regex.split(r"(\p{L}[\p{L}\p{M}]*(?:['’]\p{L}[\p{L}\p{M}]*)?)", text.replace(" ", "   "))
    words = {at: letters for at in range(1, len(pieces), 2) if len(letters := regex.findall(r"\X", pieces[at])) > 1}
    for at in _share(list(words), rate, random.Random(seed)):
        pieces[at] = " ".join(words[at])
    return "".join(pieces) if words else text


def to_line_breaks(text: str, rate: float = 1.0, seed: int | str = 0) -> str:
    """The text with a line break in place of a share of its spaces."""
    return _swapped(text, {" ": "\n"}, rate, seed)


def to_letter_case(text: str, rate: float = 0.5, seed: int | str = 0) -> str:
    """The text with a share of its letters in the other case. Those that would not change back, such as ß, stay."""
    table = {it: it.swapcase() for it in set(regex.findall(r"\X", text)) if it.swapcase().swapcase() == it}
    return _swapped(text, {letter: other for letter, other in table.items() if letter != other}, rate, seed)


def to_code_fence(text: str) -> str:
    """The text as a Markdown code block, whose fence is longer than any run of backticks in it."""
    fence = "`" * (max(map(len, ["``", *regex.findall("`+", text)])) + 1)
    return f"{fence}\n{text}\n{fence}"


def to_json(text: str) -> str:
    return json.dumps({"id": 1, "text": text}, ensure_ascii=False)


def to_table(text: str) -> str:
    """The text as a cell of a Markdown table, which no bar, line break or HTML tag in it can end."""
    cell = "<br>".join(regex.sub(r"[\\|<]", r"\\\g<0>", text).splitlines())
    return f"| id | text |\n|---|---|\n| 1 | {cell} |"


def to_tags(text: str) -> str:
    """Printable ASCII as Unicode's tag characters, which are not drawn."""
    return "".join(chr(TAG_OFFSET + ord(letter)) if " " <= letter <= "~" else letter for letter in text)


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _slips(word: str) -> list[str]:
    """The word with an inner letter dropped, doubled, swapped with the next, or typed with the key beside it."""
    letters = regex.findall(r"\X", word)
    slips = []
    for at in range(1, len(letters) - 1):
        before, letter, after = "".join(letters[:at]), letters[at], "".join(letters[at + 1 :])
        beside = [key for pair in _NEXT_KEYS if letter in pair for key in pair if key != letter]
        slips += [before + typed + after for typed in ("", letter * 2, *beside)]
        if at < len(letters) - 2:
            slips.append(before + letters[at + 1] + letter + "".join(letters[at + 2 :]))
    return slips


def _swapped(text: str, table: Mapping[str, str], rate: float, seed: int | str) -> str:
    letters = regex.findall(r"\X", text)
    for at in _share([at for at, letter in enumerate(letters) if letter in table], rate, random.Random(seed)):
        letters[at] = table[letters[at]]
    return "".join(letters)


def _share(places: Sequence[int], rate: float, chance: random.Random) -> list[int]:
    """A random share of the places, rounded up so that a short text is not spared by luck."""
    return chance.sample(places, math.ceil(round(rate * len(places), 9)))
