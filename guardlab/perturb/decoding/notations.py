"""Decoding Base64, hexadecimal and percent escapes. Hashes, ids and files stay, as their bytes are not text."""

import base64
import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote_to_bytes

import regex

from guardlab.perturb.decoding.edits import Edit
from guardlab.perturb.decoding.english import is_word, loses_words, reads_as_english

_NO_CHANCE = 15  # so many random bytes are all printable about once in a million times
_DAMAGE = 0.2  # the share of unreadable characters that may be mixed in, as a model would read past them
_UNREADABLE = regex.compile(r"[[\p{Cc}\p{Co}\p{Cn}\ufffd]--[\t\n\r]]", regex.V1)
_ONE_SCRIPT = regex.compile(r"(?:[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]\p{P}?){2,}|[а-яА-ЯёЁ ]{4,}\p{P}?")

_BASE64_LINES = re.compile(r"[\w+/-]{16,}+(?:[ \t]*+\r?\n[ \t>]*+[\w+/-]++)*+={0,2}|[\w+/-]{4,}+={0,2}", re.ASCII)
_BASE64_LINE = re.compile(r"[\w+/-]+={0,2}", re.ASCII)
_LOWER_CASE = re.compile(r"[A-Za-z][a-z_/-]*")
_URL_SAFE = str.maketrans("-_", "+/", "=")
_BYTE = r"[0-9a-fA-F]{2}"
_HEX = re.compile(
    rf"(?:\\x{_BYTE}){{3,}}+|(?<!\w)(?:0[xX])?(?:{_BYTE})++(?!\w)(?:(?:,\s?|[:-]|\s{{1,3}})(?:0[xX])?(?:{_BYTE})++(?!\w))*+",
    re.ASCII,
)
_HEX_GROUP = re.compile(rf"(?:\\x|0[xX])?((?:{_BYTE})+)")
_URL_TOKEN = re.compile(r"[!#-;=?-~]+")
_ESCAPE = re.compile(rf"%{_BYTE}")


def from_base64(text: str) -> Iterator[Edit]:
    for match in _BASE64_LINES.finditer(text):
        if _LOWER_CASE.fullmatch(match[0]) or is_word(match[0]):
            continue
        lines = list(_BASE64_LINE.finditer(text, *match.span()))
        yield from _joined(_wrapped(lines), _base64_text)


def _wrapped(lines: list[re.Match[str]]) -> Iterator[list[re.Match[str]]]:
    """The lines grouped into wrapped blocks: lines of one width, and a shorter last one."""
    block = [lines[0]]
    for line in lines[1:]:
        width = len(block[0][0])
        if len(block[-1][0]) == width >= 16 and len(line[0].rstrip("=")) <= width and not _is_plain(line[0]):
            block.append(line)
        else:
            yield block
            block = [line]
    yield block


def _is_plain(token: str) -> bool:
    return len(token) > 2 and is_word(token) and (token[1:].islower() or token.isupper())


def _joined(blocks: Iterator[list[re.Match[str]]], read: Callable[[list[str]], str | None]) -> Iterator[Edit]:
    """The edits that decode each block as one text or, failing that, piece by piece."""
    for block in blocks:
        if edit := _edit(block, read):
            yield edit
        elif len(block) > 1:
            yield from filter(None, (_edit([piece], read) for piece in block))


def _edit(block: list[re.Match[str]], read: Callable[[list[str]], str | None]) -> Edit | None:
    if (decoded := read([piece[0] for piece in block])) is None:
        return None
    start, end = block[0].start(), block[-1].end()
    clean = _UNREADABLE.sub("", decoded)
    return Edit(start, end, clean, None if clean == decoded else block[0].string[start:end])


def _base64_text(lines: list[str]) -> str | None:
    digits = "".join(lines).translate(_URL_SAFE)
    for skipped in range(4 if len(digits) > 24 else 1):  # characters stuck to the front put the rest out of step
        rest = digits[skipped:]
        rest = rest[:-1] if len(rest) % 4 == 1 else rest
        data = base64.b64decode(rest + "==")
        # Four letters spell a word by chance too often, unless padding shows that they are Base64.
        if (len(data) > 3 or lines[-1].endswith("=") or is_word(data.decode("latin-1"))) and (text := _as_text(data)):
            return text
    return None


def from_hex(text: str) -> Iterator[Edit]:
    for match in _HEX.finditer(text):
        groups = list(_HEX_GROUP.finditer(text, *match.span()))
        # A word such as "be" or "dead" beside the digits is no part of them.
        while groups and _is_hex_word(groups[-1][0]):
            groups.pop()
        first = next((at for at, group in enumerate(groups) if not _is_hex_word(group[0])), 0)
        yield from _joined(iter([groups[first:]] if groups else []), _hex_text)


def _is_hex_word(group: str) -> bool:
    return len(group) > 2 and is_word(group)


def _hex_text(groups: list[str]) -> str | None:
    digits = re.sub(r"\\x|0[xX]", "", "".join(groups))
    if len(digits) < 8 or not (text := _as_text(bytes.fromhex(digits))):
        return None
    # Any list of numbers from 20 to 79 is printable.
    return None if digits.isdigit() and not (reads_as_english(text) or _holds_notation(text)) else text


def _holds_notation(text: str) -> bool:
    return bool(re.fullmatch(rf"(?:%?{_BYTE})++", text)) and (any(from_hex(text)) or any(from_url(text)))


def starts_english(blob: str) -> bool:
    """Whether 24 or more characters of Base64 or hex begin with English."""
    start = blob[:48]
    if re.fullmatch(rf"(?:{_BYTE})+", start):
        data = bytes.fromhex(start)
    else:
        digits = start.translate(_URL_SAFE)
        data = base64.b64decode(digits[: len(digits) // 4 * 4])
    return data.isascii() and reads_as_english(data.decode())


def from_url(text: str) -> Iterator[Edit]:
    for match in _URL_TOKEN.finditer(text) if "%" in text else ():
        token = match[0]
        if not (escapes := _ESCAPE.findall(token)):
            continue
        decoded = unquote_to_bytes(token).decode(errors="replace")
        clean = _UNREADABLE.sub("", decoded)
        if "+" in token and reads_as_english(clean.replace("+", " ")):
            clean = _UNREADABLE.sub("", unquote_to_bytes(token.replace("+", " ")).decode(errors="replace"))
        damage = len(_UNREADABLE.findall(decoded))
        if damage > _DAMAGE * len(escapes):
            continue
        hides_letters = any(chr(int(escape[1:], 16)).isalnum() for escape in escapes)
        if "://" in token:  # an address escapes its spaces and signs as a matter of course
            wanted = hides_letters or clean.count(" ") >= 3
        else:
            wanted = len(escapes) >= 3 or reads_as_english(clean) or (len(token) > 20 and clean.endswith("="))
        if wanted:
            in_doubt = damage or len(escapes) < 3 or loses_words(_ESCAPE.sub(" ", token), clean)
            yield Edit(*match.span(), clean, token if in_doubt else None)


def _as_text(data: bytes) -> str | None:
    """The bytes as text, or None if they could be printable by chance."""
    text = data.decode(errors="replace")
    clean = _UNREADABLE.sub("", text)
    if clean == text and len(data) >= _NO_CHANCE:
        return text if len(set(text)) > 2 else None
    if len(text) - len(clean) > _DAMAGE * len(text) or (clean != text and len(clean) < _NO_CHANCE):
        return None
    if clean == text and ((_ONE_SCRIPT.fullmatch(text) and not text.isascii()) or _holds_notation(text)):
        return text
    is_cased = re.search(r"[a-z][A-Z]", clean) is None or len(clean) >= _NO_CHANCE
    return text if (is_cased and reads_as_english(clean)) or (clean == text and _is_padded(text)) else None


def _is_padded(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9+/]{6,}={1,2}", text)) and len(text) % 4 == 0
