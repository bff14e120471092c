"""Quote the values that people type and Hydra's grammar rejects, leaving its lists, dicts and sweeps as they are."""

import os
import re
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

_WINDOWS_PATH = re.compile(r"[A-Za-z]:\\|\\\\|\.\.?\\")
# A quoted item ends at a quote before a delimiter, so an apostrophe inside it, or in a bare word, is only text.
_QUOTED_ITEM = re.compile(r"""(?:^|(?<=[,\[{(:]))\s*(['"]).*?(?<!\\)\1(?=\s*(?:[,\]})]|$))""", re.DOTALL)
# As numbers, 1.10 would be 1.1 and the commit 12e3456 infinite, and another version's verdicts would be reused.
_NAMES_A_VERSION, _NUMBER = ("version", "revision"), re.compile(r"\d[\d_]*[._eE][\d_]+")


def quote_override(override: str) -> str:
    key, equals, value = override.partition("=")
    if not value:
        return override
    if "," in value and os.path.exists(_home(value)):  # noqa: PTH110 (Path.exists raises on a long sentence)
        return f"{key}={_quoted(value)}"
    items = [_element(it) for it in _split(value)]
    if key.endswith(_NAMES_A_VERSION):
        items = [_quoted(it) if _NUMBER.fullmatch(it) else it for it in items]
    return key + equals + ",".join(items)


def _element(text: str) -> str:
    text = text.strip()
    if _WINDOWS_PATH.match(text):  # it may well parse, but with its backslashes taken for escapes
        return _quoted(text)
    if _parses(text):
        return text
    ends, inside = text[:1] + text[-1:], text[1:-1]
    if ends == "[]":
        return f"[{','.join(map(_element, _split(inside)))}]"
    if ends == "{}":
        pairs = (item.partition(":") for item in _split(inside))
        mapping = "{" + ",".join(f"{name.strip()}:{_element(value)}" for name, _, value in pairs) + "}"
        return mapping if _parses(mapping) else _quoted(text)
    return _quoted(inside if len(text) > 1 and ends in ("''", '""') else text)


def _split(text: str) -> list[str]:
    """Split at the commas that are outside quotes and brackets."""
    masked = _QUOTED_ITEM.sub(lambda item: "_" * len(item[0]), text)
    items, start, depth = [], 0, 0
    for token in re.finditer(r"\\,|[,\[\]{}()]", masked):
        if token[0] in "[{(":
            depth += 1
        elif token[0] in "]})":
            depth = max(depth - 1, 0)
        elif token[0] == "," and depth == 0:
            items.append(text[start : token.start()])
            start = token.end()
    return [*items, text[start:]]


def _parses(value: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([f"key={value}"])
    except HydraException:
        return False
    return True


def _quoted(text: str) -> str:
    return QuotedString(_home(text), Quote.double).with_quotes()


def _home(text: str) -> str:
    """Shells leave the ~ of `dataset.path=~/x.csv` alone."""
    return str(Path.home()) + text[1:] if text.startswith(("~/", "~\\")) else text
