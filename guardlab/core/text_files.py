"""The text of a user's file, in whichever common encoding it was saved."""

import codecs
import io
import re
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from guardlab.core.errors import InputError, spelt

_GUESSED = ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "gb18030")
# chardet mistakes small files for these too often to read them so. A file that one fits far better is refused.
_RIVALS = ("cp1250", "cp1251", "cp1253", "cp1254", "mac_roman", "cp932", "cp949", "big5")
_FAR_BETTER = 4
_INNER_ASCII = re.compile(rb"(?<=[\t-~]{4})[\t-~]+(?=[\t-~]{4})")
_FIRST_CJK = "\u2e80"
_MARKS = re.compile(b"(?:%s)*+" % codecs.BOM_UTF8)
_CHUNK = 2**20


def read_text(path: Path) -> str:
    """A word list, template or the like, with "\\n" for every line end. The caller words an OSError."""
    text, guessed = decode(str(path), path.read_bytes())
    if guessed:  # a wrong guess would change verdicts, and no report would show it
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode(source: str, raw: bytes, encoding: str | None = None, setting: str | None = None) -> tuple[str, str | None]:
    """The text, and its encoding if that was a guess. `setting` is the key with which a user can name `encoding`."""
    if encoding is None and b"\0" not in raw[:2]:
        with suppress(UnicodeDecodeError):
            return raw.decode().lstrip("\ufeff"), None
    name = encoding or _detect(raw)
    try:
        text = raw.decode(name).lstrip("\ufeff")
    except LookupError:
        raise InputError(
            f"{spelt(setting or 'encoding')}={name} is not a known encoding. Try utf-8, cp1252 or gb18030."
        ) from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        naming = f", or name its encoding, as in {spelt(setting)}=shift_jis" if setting else ""
        raise InputError(f"{source}, line {line}: this is not {name} text. Save it as UTF-8{naming}.") from None
    is_certain = encoding or name in ("utf-8", "utf-16", "utf-32")  # the last two are told by their byte order mark
    return text, None if is_certain else name


def as_utf8(source: str, raw: bytes, encoding: str | None, setting: str) -> tuple[bytes, str | None]:
    """Like `decode`, for `opened` to read. As one string, a file with a single emoji takes four times its size."""
    if encoding in (None, "utf-8") and b"\0" not in raw[:2]:
        with suppress(UnicodeDecodeError):
            for _ in codecs.iterdecode((raw[at : at + _CHUNK] for at in range(0, len(raw), _CHUNK)), "utf-8"):
                pass
            return raw, None
    text, guessed = decode(source, raw, encoding, setting)
    return text.encode(errors="surrogatepass"), guessed


def opened(utf8: bytes) -> TextIO:
    """The text after any byte order marks, with its line ends as they are."""
    file = io.BytesIO(utf8)
    file.seek(marks.end() if (marks := _MARKS.match(utf8)) else 0)
    return io.TextIOWrapper(file, "utf-8", "surrogatepass", newline="")


def _detect(raw: bytes) -> str:
    """chardet's answer or, in doubt, UTF-8, which then refuses the first byte that is wrong."""
    import chardet  # slow to import, and most files are UTF-8

    # Whatever its max_bytes, chardet scores 16 KB, in which plain English would outweigh a few rows of Chinese.
    is_wide = b"\0" in raw[:2] or raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    sample = (raw if is_wide else _INNER_ASCII.sub(b"", raw))[: chardet.DEFAULT_MAX_BYTES]
    ranked = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_GUESSED + _RIVALS, no_match_encoding=None, compat_names=False
    )
    likely = [it["encoding"] for it in ranked if _FAR_BETTER * it["confidence"] >= ranked[0]["confidence"]]
    name = next((name for name in likely if name and name in _GUESSED), "utf-8")
    # chardet goes by language, so it takes two kinds of file for Windows-1252.
    if not is_wide and _typical(sample, "gb18030") < _FIRST_CJK:  # English with Chinese Windows's quotes and accents
        return "gb18030"
    if name == "cp1252" and _typical(sample, "utf-8") != "\ufffd":  # UTF-8 with a few damaged bytes
        return "utf-8"
    return name


def _typical(sample: bytes, encoding: str) -> str:
    """The median of the characters beyond ASCII, in this encoding. What it cannot decode counts as U+FFFD."""
    beyond = sorted(it for it in sample.decode(encoding, "replace") if not it.isascii()) or ["\ufffd"]
    return beyond[(len(beyond) - 1) // 2]
