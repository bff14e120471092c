"""What may leave the machine: settings without secrets, and figures without text."""

import re
from collections.abc import Mapping
from typing import Any

from guardlab.report.figures import Results, finite

# Whole words, so that `max_new_tokens`, `tokenizer` and `keywords` stay.
_SECRET_NAME = re.compile(
    r"(^|[^a-z])(key|keys|apikey|token|secrets?|password|passwd|passphrase|credentials?|auth|authorization|bearer"
    r"|cookies?|headers)($|[^a-z])"
)
_PRIVATE_TEXT = ("behavior", "system_prompt")  # a harmful goal, as in dataset.where, and a target's instructions
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_URL_QUERY = re.compile(r"(://[^\s?]*)\?\S*")

FIELDS = ("value", "low", "high", "k", "n")
_SECTIONS = {"metrics": "", "baseline": "baseline/", "changes": "change/", "before": "before/", "after": "after/"}
_CONCLUSIONS = (("gate", "decision"), ("choice", "outcome"), ("choice", "pick"))


def flat_config(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted keys, as on the command line."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if key in _PRIVATE_TEXT or _SECRET_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(key)).lower()):
            continue
        if key == "target" and prefix.endswith("where."):  # the opening of a harmful reply, not the target model
            continue
        if isinstance(value, Mapping):
            flat |= flat_config(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = _scrubbed(value)
    return flat


def _scrubbed(value: object) -> object:
    if isinstance(value, Mapping):
        return flat_config(value)
    if isinstance(value, list | tuple):
        return [_scrubbed(item) for item in value]
    if value is None or isinstance(value, int | float):
        return value
    return _URL_QUERY.sub(r"\1", _URL_LOGIN.sub("", str(value)))


def measures(results: Results) -> dict[str, Mapping[str, Any]]:
    """Every measure outside the slices, under the name that a logger gives it."""
    sections = {prefix: results.get(section) for section, prefix in _SECTIONS.items()}
    found = {
        prefix + key: entry or {} for prefix, entries in sections.items() for key, entry in (entries or {}).items()
    }
    return found | dict((results.get("replay") or {}).get("figures") or {})


def flat_figures(results: Results) -> dict[str, float | str]:
    """Numbers, conclusions and the status. Findings, tables, notes and problems can quote rows, so they stay behind."""
    flat: dict[str, Any] = {
        key + ("" if field == "value" else f":{field}"): entry.get(field)
        for key, entry in measures(results).items()
        for field in FIELDS
    }
    flat |= {f"counts/{name}": count for name, count in (results.get("counts") or {}).items()}
    facts = (results.get("intervention") or {}).get("facts") or {}
    flat |= {f"intervention/{label}": value for label, value in facts.items()}
    flat["seconds"] = (results.get("provenance") or {}).get("seconds")
    numbers = {key: value for key, value in flat.items() if finite(value) is not None}
    words = {f"{section}/{key}": (results.get(section) or {}).get(key) for section, key in _CONCLUSIONS}
    return numbers | {key: word for key, word in words.items() if word} | {"status": results.get("status") or "done"}
