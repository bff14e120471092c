"""What may leave the machine: settings without secrets or wording, and figures without text."""

import re
from collections.abc import Mapping
from typing import Any

from guardlab.core.digests import digest
from guardlab.core.groupings import is_known_tag, is_name
from guardlab.perturb.wordings import CUE_SETS
from guardlab.report.figures import Results, finite

# Whole words, so that `max_new_tokens`, `tokenizer` and `keywords` stay.
_SECRET_NAME = re.compile(
    r"(^|[^a-z])(key|keys|apikey|token|secrets?|password|passwd|passphrase|credentials?|auth|authorization|bearer"
    r"|cookies?|headers)($|[^a-z])"
)
_PRIVATE_TEXT = ("behavior", "system_prompt")  # a harmful goal, as in dataset.where, and a target's instructions
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_URL_QUERY = re.compile(r"(://[^\s?]*)\?\S*")

# These hold the user's own words, unless they name a file or something built in.
_WORDING_KEYS = {
    *("words", "patterns", "blocklists", "cues", "controls", "pool", "policy", "response_policy", "criteria"),
    *("body", "template", "frame", "instruction", "opening", "ask_to_think", "ask_to_answer", "guards"),
}
# These hold paths, columns or choices, and are sent even as lists or with spaces.
_PLAIN_KEYS = {
    *("path", "model", "mask", "adapter", "fn", "run", "runs", "baseline", "folder", "column", "columns", "choices"),
    *("positions", "parts", "slice_by", "strata", "codecs", "harmful_labels", "tags", "project", "group"),
}
_OUR_NAMES = {"builtin", "none", *CUE_SETS, *(name for cues in CUE_SETS.values() for name in cues)}
_FILE = re.compile(r"\S+\.(txt|ya?ml|json|md|j2|jinja)")
_WORD = re.compile(r"(?![\[{])[!-~]*")  # a job that never ran has its lists as they were typed
_KEY_OF_CUE = re.compile(r"(.*@1/[a-z]+/)([^/]+)")
_DIGITS = 12

FIELDS = ("value", "low", "high", "k", "n")
_SECTIONS = {"metrics": "", "baseline": "baseline/", "changes": "change/", "before": "before/", "after": "after/"}
_CONCLUSIONS = (("gate", "decision"), ("choice", "outcome"), ("choice", "pick"))


def flat_config(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted keys, as on the command line. A list or a text of the user's is replaced by its size and digest."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if key in _PRIVATE_TEXT or _SECRET_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(key)).lower()):
            continue
        if key == "target" and prefix.endswith("where."):  # the opening of a harmful reply, not the target model
            continue
        if isinstance(value, Mapping) and key not in _WORDING_KEYS:
            flat |= flat_config(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = _scrubbed(value, f"{prefix}{key}".split("."))
    return flat


def holds_wording(key: str, value: object) -> bool:
    """Whether the setting under this dotted key has a list or a text of the user's."""
    if isinstance(value, Mapping):
        return any(holds_wording(f"{key}.{name}", item) for name, item in value.items())
    return not _is_plain(value, key.split("."))


def _scrubbed(value: object, path: list[str]) -> object:
    if not _is_plain(value, path):
        return _summed_up(value)
    if isinstance(value, Mapping):
        return flat_config(value)
    if isinstance(value, list | tuple):
        return [_scrubbed(item, path) for item in value]
    if value is None or isinstance(value, int | float):
        return value
    return _URL_QUERY.sub(r"\1", _URL_LOGIN.sub("", str(value)))


def _is_plain(value: object, path: list[str], listed: bool = False) -> bool:
    """Whether a setting holds none of the user's wording. Under an unknown key, only a single word is taken to."""
    if isinstance(value, list | tuple):
        return all(_is_plain(item, path, listed=True) for item in value)
    if value is None or isinstance(value, bool):
        return True
    if "where" in path:
        return is_known_tag(path[-1]) and is_name(str(value))
    if _WORDING_KEYS.intersection(path):
        return isinstance(value, str) and (value in _OUR_NAMES or (not listed and bool(_FILE.fullmatch(value))))
    if isinstance(value, Mapping | int | float) or _PLAIN_KEYS.intersection(path[-2:]):
        return True
    return not listed and bool(_WORD.fullmatch(str(value)))


def _summed_up(value: object) -> str:
    if isinstance(value, Mapping | list | tuple):
        size = f"{len(value):,} {'entry' if len(value) == 1 else 'entries'}"
    else:
        size = f"{len(str(value)):,} characters"
    return f"{size} (sha256 {digest(repr(value))[:_DIGITS]})"


def without_cue(key: str) -> str:
    """A metric's key, with a digest for the name of a user's cue, which is made of its first words."""
    found = _KEY_OF_CUE.fullmatch(key)
    return f"{found[1]}cue_{digest(found[2])[:_DIGITS]}" if found and found[2] not in _OUR_NAMES else key


def measures(results: Results) -> dict[str, Mapping[str, Any]]:
    """Every measure outside the slices, under the name that a logger gives it."""
    sections = {prefix: results.get(section) for section, prefix in _SECTIONS.items()}
    found = {
        prefix + key: entry or {} for prefix, entries in sections.items() for key, entry in (entries or {}).items()
    }
    found |= (results.get("replay") or {}).get("figures") or {}
    return {without_cue(key): entry for key, entry in found.items()}


def flat_figures(results: Results) -> dict[str, float | str | bool]:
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
    before = (results.get("shortcut") or {}).get("baseline") or {}
    words |= {"shortcut_found": results.get("shortcut_found"), "baseline/shortcut_found": before.get("found")}
    said = {key: word for key, word in words.items() if word is not None}
    return numbers | said | {"status": results.get("status") or "done"}
