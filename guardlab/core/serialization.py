"""Values on their way to and from files: strict JSON, YAML within the limits, and spreadsheet cells."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np
import yaml

from guardlab.core.limits import ALIAS_SIZE, NESTING, TOO_DEEP

# A spreadsheet would run these as formulas. An apostrophe makes them text, so one that was there gets another.
_NEEDS_ESCAPE = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r\n])")


def to_jsonable(value: object) -> Any:
    """The value as strict JSON can hold it. NaN becomes None; anything unknown becomes its text."""
    if isinstance(value, np.generic):
        value = value.item()
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, Mapping):
        return {encodable(str(key)): to_jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_jsonable(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((to_jsonable(item) for item in value), key=str)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int):
        return value
    return encodable(str(value))


def encodable(text: str) -> str:
    """Replace lone surrogates, which JSON files can carry and UTF-8 cannot, by one "?" each, so offsets still hold."""
    if text.isascii() or (mended := text.encode(errors="replace").decode()) == text:
        return text  # and no copy, which a table would keep beside it
    return mended


def load_yaml(text: bytes) -> Any:
    """YAML with every scalar as text, so the id 007 and the language `no` survive. A repeated key is a YAMLError."""
    check_yaml(text)
    return yaml.load(text, _Loader)


def load_typed_yaml(text: bytes) -> Any:
    """YAML with numbers, booleans and nulls, for what a program wrote."""
    check_yaml(text)
    return yaml.safe_load(text)


def check_yaml(text: bytes | str) -> None:
    """Raise YAMLError if the text would be too deep or too large with its aliases written out."""
    anchors: dict[str | None, tuple[int, int]] = {}  # each one's size and depth
    inside: list[tuple[str | None, int, int]] = [(None, 0, 0)]  # the same, so far, of the collections that are open
    copied = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            inside.append((event.anchor, 1, 0))
            anchors[event.anchor] = 1, NESTING  # within itself, it has no end
            anchor, size, depth = None, 0, 0
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size, depth = inside.pop()
            depth += 1
        elif isinstance(event, yaml.ScalarEvent):
            anchor, size, depth = event.anchor, 1 + len(event.value), 0
        elif isinstance(event, yaml.AliasEvent):
            anchor, (size, depth) = None, anchors.get(event.anchor, (0, 0))
            copied += size
        else:
            continue
        mark: Any = event.start_mark
        if len(inside) - 1 + depth > NESTING:
            raise yaml.MarkedYAMLError(problem=f"{TOO_DEEP}; flatten them", problem_mark=mark)
        if copied > ALIAS_SIZE.value:
            problem = ALIAS_SIZE.message("its aliases stand for", "Use fewer").removesuffix(".")
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        anchors[anchor] = size, depth
        outer, outer_size, outer_depth = inside[-1]
        inside[-1] = outer, outer_size + size, max(outer_depth, depth)


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                problem = f"{key.value!r} appears twice, and the second would replace the first; merge them"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return mapping


def escaped(cell: str) -> str:
    """A CSV cell that a spreadsheet will show as text, and not run as a formula."""
    return f"'{cell}" if _NEEDS_ESCAPE.match(cell) else cell


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NEEDS_ESCAPE.match(cell) else cell
