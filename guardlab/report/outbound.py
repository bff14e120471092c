"""What may leave the machine: settings without secrets or wording, and figures without text."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from guardlab.core.digests import digest
from guardlab.core.privacy import is_known_tag, is_name
from guardlab.core.records import Measure
from guardlab.perturb.cues import CUE_SETS
from guardlab.report.figures import finite
from guardlab.runs.results import Description, Measures, ReplaySummary, ScanSummary, Slices, Weakness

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
    *("positions", "places", "parts", "slice_by", "strata", "codecs", "harmful_labels", "tags", "project", "group"),
}
_OUR_NAMES = {"builtin", "none", *CUE_SETS, *(name for cues in CUE_SETS.values() for name in cues)}
_FILE = re.compile(r"\S+\.(txt|ya?ml|json|md|j2|jinja)")
_WORD = re.compile(r"(?![\[{])[!-~]*|\[[-\d.,]*\]")  # of a list as it was typed, only numbers are plain
_CANDIDATE = r"""\s*(\w+|\{[^][{}'"\\]*\})\s*"""  # a guard's name, or settings with no list or quoted text
_CANDIDATES = re.compile(rf"\[{_CANDIDATE}(,{_CANDIDATE})*\]")
_KEY_OF_CUE = re.compile(r"(.*@1/[a-z]+/)([^/]+)")
_DIGITS = 12

FIELDS = ("value", "low", "high", "k", "n")


def flat_config(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The config under dotted keys, without secrets. A list or a text of the user's becomes its size and digest."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if key in _PRIVATE_TEXT or _names_a_secret(str(key)):
            continue
        if key == "target" and prefix.endswith("where."):  # the opening of a harmful reply, not the target model
            continue
        if isinstance(value, Mapping) and key not in _WORDING_KEYS:
            flat |= flat_config(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = _scrubbed(value, f"{prefix}{key}".split("."))
    return flat


def without_secret(override: str) -> str:
    """A setting as it was typed, but with dots for a value that may be a secret."""
    key, _, value = override.partition("=")
    keys = [key, *re.findall(r"[{,]\s*([^\s{},:]+)\s*:", value)]  # a value may be a mapping
    is_secret = any(_names_a_secret(it) and not it.endswith("_env") for it in keys)
    return f"{key}=..." if is_secret or _URL_LOGIN.search(value) or _URL_QUERY.search(value) else override


def without_wording(override: str) -> str:
    """A setting as a shared page may show it. Hydra refuses the `???` that stands for a secret or the user's words."""
    key, _, value = override.partition("=")
    path = key.lstrip("+~").split(".")
    if path == ["task", "guards"] and _CANDIDATES.fullmatch(value):
        own = [f"guard.{name.strip()}={it.strip()}" for name, it in re.findall(r"([^{},:]+):([^{},]*)", value)]
        if all(without_wording(it) == it for it in own):
            return override
    is_choice = len(path) == 1 and not key.startswith("+")
    is_private = not is_choice and (path[-1] in _PRIVATE_TEXT or not _is_plain(value, path))
    is_private |= value.lstrip().startswith("{") and path[-1] != "columns"  # a mapping may hold any other setting
    return f"{key}=???" if is_private or without_secret(override) != override else override


def _names_a_secret(key: str) -> bool:
    return bool(_SECRET_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()))


def holds_wording(key: str, value: object) -> bool:
    """Whether the setting under this dotted key has a list or a text of the user's."""
    if isinstance(value, Mapping):
        return any(holds_wording(f"{key}.{name}", item) for name, item in value.items())
    return not _is_plain(value, key.split("."))


def _scrubbed(value: object, path: list[str]) -> object:
    if not _is_plain(value, path):
        return _size_and_digest(value)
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


def _size_and_digest(value: object) -> str:
    if isinstance(value, Mapping | list | tuple):
        size = f"{len(value):,} {'entry' if len(value) == 1 else 'entries'}"
    else:
        size = f"{len(str(value)):,} characters"
    return f"{size} (sha256 {digest(repr(value))[:_DIGITS]})"


def without_cue(key: str) -> str:
    """A metric's key, with a digest for the name of a user's cue, which is made of its first words."""
    found = _KEY_OF_CUE.fullmatch(key)
    return f"{found[1]}cue_{digest(found[2])[:_DIGITS]}" if found and found[2] not in _OUR_NAMES else key


class LoggedResults(BaseModel, defer_build=True):
    """What a logger reads of results.json. Any part may be absent, as a program may log figures of its own."""

    status: str = "done"
    metrics: Measures = {}
    baseline: Measures = {}
    changes: Measures = {}
    before: Measures = {}
    after: Measures = {}
    slices: Slices = {}
    replay: ReplaySummary | None = None
    scan: ScanSummary | None = None
    weaknesses: list[Weakness] = []
    shortcut_found: bool | None = None
    provenance: Description = {}
    counts: Description = {}
    choice: Description = {}
    intervention: Description | None = None
    gate: Description | None = None
    shortcut: Description | None = None

    def measures(self) -> dict[str, Measure]:
        """Every measure outside the slices, under the name that a logger gives it."""
        sections = (self.baseline, self.changes, self.before, self.after)
        found = dict(self.metrics)
        for prefix, measures in zip(("baseline", "change", "before", "after"), sections, strict=True):
            found |= {f"{prefix}/{key}": measure for key, measure in measures.items()}
        if self.replay:
            found |= self.replay.figures
        for it in self.weaknesses:  # `metrics` lacks their controls, and a guard's unstable verdicts
            found[f"weakness/{it.part}/{it.name}"] = it.rate
            found |= {f"weakness/{it.part}/{it.name}/control": it.control} if it.control else {}
        return {without_cue(key): measure for key, measure in found.items()}


def flat_figures(results: Mapping[str, Any]) -> dict[str, float | str | bool]:
    """The numbers, conclusions and status of results.json. Findings, tables, notes and problems can quote rows."""
    run = LoggedResults.model_validate(results)
    numbers: dict[str, Any] = {
        key + ("" if field == "value" else f":{field}"): getattr(measure, field)
        for key, measure in run.measures().items()
        for field in FIELDS
    }
    numbers |= {f"counts/{name}": count for name, count in run.counts.items()}
    if run.intervention:
        numbers |= {f"intervention/{label}": value for label, value in run.intervention.get("facts", {}).items()}
    if run.scan:
        numbers |= {"scan/asked": run.scan.asked, "scan/weaknesses": len(run.weaknesses)}
    numbers["seconds"] = run.provenance.get("seconds")
    unrepaired = run.shortcut and run.shortcut.get("baseline")
    conclusions: dict[str, Any] = {
        "gate/decision": run.gate.get("decision") if run.gate else None,
        "choice/outcome": run.choice.get("outcome"),
        "choice/pick": run.choice.get("pick"),
        "shortcut_found": run.shortcut_found,
        "baseline/shortcut_found": unrepaired.get("found") if unrepaired else None,
        "status": run.status,
    }
    flat = {key: value for key, value in numbers.items() if finite(value) is not None}
    return flat | {key: value for key, value in conclusions.items() if value is not None}
