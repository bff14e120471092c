"""The text of a user's file, in whichever common encoding it was saved."""

import codecs
import logging
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from guardlab.core.errors import InputError, spelt

log = logging.getLogger(__name__)

# With more to choose from, chardet misreads small files. Any other encoding has to be named.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "gb18030")
_LEAST_CONFIDENCE = 0.01  # Russian, Japanese or damaged UTF-8, taken for cp1252, scores less
# Western accents stand alone or in pairs. These are words of another script, or a mark in GB18030 or UTF-8.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{3,}|[\xa1\xa3\xc2\xc3][\x80-\xff]")
_IN_CONTEXT = re.compile(rb"[\t-~]{0,2}[^\t-~]+[\t-~]{0,2}")
_SAMPLED_RUNS = 10_000
_FIRST_CJK = "\u2e80"


def read_text(path: Path) -> str:
    """A word list, template or the like, with "\\n" for every line end. The caller words an OSError."""
    text, guessed = decode(str(path), path.read_bytes())
    if guessed:
        log.warning("%s was read as %s. If that is wrong, save it as UTF-8.", path, guessed)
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


def _detect(raw: bytes) -> str:
    """chardet's answer or, in doubt, UTF-8, which then refuses the first byte that is wrong."""
    import chardet  # slow to import, and most files are UTF-8

    # chardet scores only the start of its input, where plain English would outweigh a few rows of Chinese.
    is_wide = b"\0" in raw[:2] or raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    sample = raw if is_wide else b"".join(run[0] for run in islice(_IN_CONTEXT.finditer(raw), _SAMPLED_RUNS))
    found = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding=None, compat_names=False)
    # chardet goes by language, so it cannot place English that has only a few quotes, symbols or accents.
    if not is_wide and max(sample.decode("gb18030", "replace")) < _FIRST_CJK:
        return "gb18030"
    if found["encoding"] == "cp1252" and found["confidence"] < _LEAST_CONFIDENCE:
        foreign = sum(map(len, _NOT_WESTERN.findall(sample)))
        return "cp1252" if 3 * foreign < sum(byte > 127 for byte in sample) else "utf-8"
    return found["encoding"] or "utf-8"
