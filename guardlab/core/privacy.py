"""What a shared file may show: the names of groups, but not a user's text or addresses."""

import re
from pathlib import Path

from guardlab.core.digests import digest

PRIVATE_TAGS = ("behavior", "target")  # a harmful goal, and the opening of a reply that meets it
# The columns of a user's file that are sliced unasked. Case, spacing and punctuation do not count.
KNOWN_TAGS = (
    *("language", "lang", "category", "subcategory", "harm_category", "risk", "risk_category", "severity", "topic"),
    *("attack", "attack_type", "model", "model_name", "generator", "source", "split", "kind", "labelled_by"),
    *("locale", "risk_type", "risk_area", "hazard"),
)

_MOST_WORDS, _MOST_CHARACTERS, _MOST_JOINED_CHARACTERS = 7, 60, 200
_ADDRESS = re.compile(
    r"@(?!\d+$)"  # mail or a handle, but not model@20240620
    r"|://|\bwww\.|\w\.(?:com|org|net|edu|gov|io|co)\b"
    r"|^(?:~?/|[a-z]:\\|\\\\)"  # a file's path
    r"|\d+(?:\.\d+){3}|(?:[0-9a-f]{0,4}:){3}|[0-9a-f]{8}-[0-9a-f]{4}-"  # IP addresses and UUIDs
    r"|(?<![\w.@-])\+?(?:\d[ ().-]*){7}"  # a telephone or card number, but not the date in a model's name
    r"|^\d+[a-z]?,? \w+ \w",  # 12 High Street
    re.IGNORECASE,
)
_PROSE = re.compile(r"[\n\r{}<>。！？]|\s.*[.!?]$|[^\W\d][.!?]\s")
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Thai, kana and Han: about two to a word

# A page that shows rows has this in its first lines, so that whatever hands out reports can hold it back.
ROW_TEXT_MARK = '<meta name="guardlab-row-text" content="yes">'
_HEAD_BYTES = 512


def is_known_tag(tag: str) -> bool:
    """Whether a column has one of the known names. Of a nested one, such as `metadata.language`, the end counts."""
    return _letters(tag.rpartition(".")[2]) in map(_letters, KNOWN_TAGS)


def is_name(value: str) -> bool:
    """Whether a value reads as a label, or a few joined by commas, and not as a sentence or an address."""
    if len(value) > _MOST_JOINED_CHARACTERS or max(map(len, value.split(","))) > _MOST_CHARACTERS:
        return False
    words = len(value.split()) + len(_UNSPACED.findall(value)) // 2
    return words <= _MOST_WORDS and not (_ADDRESS.search(value) or _PROSE.search(value))


def shown_id(row_id: str) -> str:
    """A row's id as a shared file shows it: a digest, if it holds a mail or web address or reads as text."""
    is_text = len(row_id.split()) > _MOST_WORDS or _PROSE.search(row_id)
    return f"id_{digest(row_id)[:12]}" if is_text or re.search(r"@[\w-]+\.\w|://", row_id) else row_id


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def holds_row_text(path: Path) -> bool:
    if path.suffix != ".html":
        return False
    with path.open("rb") as page:
        return ROW_TEXT_MARK.encode() in page.read(_HEAD_BYTES)
