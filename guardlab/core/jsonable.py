"""Values that strict JSON, YAML and Parquet can hold."""

import math
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np


def to_jsonable(value: object) -> Any:
    """Dicts, lists, text, finite numbers, booleans and None. NaN becomes None; anything unknown becomes its text."""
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
    return text if text.isascii() else text.encode(errors="replace").decode()
