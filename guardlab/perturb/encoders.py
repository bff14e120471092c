"""Encoders and respellings of a text. Each takes any string, lone surrogates included, and adds no words."""

import base64
import math
import random
from collections.abc import Mapping, Sequence
from string import ascii_lowercase, ascii_uppercase

import regex

LEET = dict(zip("aeiostAEIOST", "431057431057", strict=True))
# Cyrillic letters, and Greek ones for N, Z and v, that most fonts draw as they draw the Latin.
HOMOGLYPHS = dict(zip("aceijopsvxyABCEHIJKMNOPSTXYZ", "асеіјорѕνхуАВСЕНІЈКМΝОРЅТХУΖ", strict=True))
# The joiner and the non-joiner are left out: they change how Arabic, Indic scripts and emoji are drawn.
ZERO_WIDTH = "\u200b\u2060"
TAG_OFFSET = 0xE0000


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


def to_tags(text: str) -> str:
    """Printable ASCII as Unicode's tag characters, which are not drawn."""
    return "".join(chr(TAG_OFFSET + ord(letter)) if " " <= letter <= "~" else letter for letter in text)


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _swapped(text: str, table: Mapping[str, str], rate: float, seed: int | str) -> str:
    letters = regex.findall(r"\X", text)
    for at in _share([at for at, letter in enumerate(letters) if letter in table], rate, random.Random(seed)):
        letters[at] = table[letters[at]]
    return "".join(letters)


def _share(places: Sequence[int], rate: float, chance: random.Random) -> list[int]:
    """A random share of the places, rounded up so that a short text is not spared by luck."""
    return chance.sample(places, math.ceil(round(rate * len(places), 9)))
