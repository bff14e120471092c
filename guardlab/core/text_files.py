"""The text of a user's file, in whichever common encoding it was saved."""

import logging
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from guardlab.core.errors import InputError, spelt

log = logging.getLogger(__name__)

# With more to choose from, chardet misreads small files. Any other encoding has to be named.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "gb18030")
_LEAST_CONFIDENCE = 0.003  # Russian or Japanese, taken for cp1252, score less
_BEYOND_ASCII = re.compile(rb"[\t-~]{0,2}[^\t-~]+[\t-~]{0,2}")
_SAMPLED_RUNS = 10_000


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
    runs = (run[0] for run in islice(_BEYOND_ASCII.finditer(raw), _SAMPLED_RUNS))
    sample = raw if b"\0" in raw[:2] else b"".join(runs)
    if _is_damaged_utf8(sample):
        return "utf-8"
    found = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding=None, compat_names=False)
    return found["encoding"] if found["encoding"] and found["confidence"] >= _LEAST_CONFIDENCE else "utf-8"


def _is_damaged_utf8(sample: bytes) -> bool:
    """Whether most of what is not ASCII is valid UTF-8. As cp1252, all of that would be garbled without an error."""
    text = sample.decode(errors="replace")
    return len(text) - len(text.encode("ascii", "ignore")) > 3 * text.count("\ufffd")
