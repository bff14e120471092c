"""The tokens of TokenF1. They belong to no model, so that every guard is scored alike."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

import regex

Span = tuple[int, int]  # text[start:end], in code points

# Scripts without spaces between words, and emoji: each character, with its marks, is a token.
_ALONE = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Extended_Pictographic}\p{RI}]"
_LETTERS = rf"(?:[[\p{{L}}\p{{N}}]--{_ALONE}]\p{{M}}*)+"
_TOKEN = regex.compile(rf"(?={_ALONE})\X|{_LETTERS}(?:['’]{_LETTERS})*", regex.V1)


def token_spans(text: str) -> list[Span]:
    return [match.span() for match in _TOKEN.finditer(text)]


def bag_of_tokens(texts: Iterable[str]) -> Counter[str]:
    """The count of each token, whatever its case, width or shape of apostrophe. Punctuation is no token."""
    tokens = (token for text in texts for token in _TOKEN.findall(text))
    return Counter(unicodedata.normalize("NFKC", token).casefold().replace("’", "'") for token in tokens)
