"""How each candidate is set up, and the overrides that run it at a threshold or in a cascade."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import yaml

from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_choice, suggest
from guardlab.core.files import atomic
from guardlab.core.protocols import Guard
from guardlab.core.records import PARTS
from guardlab.core.strict_yaml import load_typed_yaml
from guardlab.metrics.operating import CASCADE, Option
from guardlab.report.outbound import flat_config, holds_wording
from guardlab.runs.folder import CONFIG
from guardlab.runs.stored import StoredRun
from guardlab.tasks.job import Job, Settings

_ENGINE = ("backend", "quant")
_OWN_THRESHOLD = ("ClassifierGuard", "PythonGuard", "RecordedGuard")
_TAKEN = (*PARTS, "refusal", CASCADE)  # as the start of a metric's key, these mean something else
_BARE = re.compile(r"(?!(null|true|false|inf|nan)$)(?:[a-z_/]|\.\.?/)[\w./-]*", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Setup:
    keys: dict[str, Any]  # overrides, `guard` among them
    kind: str  # the guard's class
    stored: dict[str, Any] | None = None  # a guard that has to be written out as a config


def named_guard(job: Job, entry: str | Mapping[str, Any]) -> tuple[Setup, Guard]:
    own = {"guard": entry} if isinstance(entry, str) else dict(entry)
    own.pop("name", None)
    if job.compose is None:
        raise InputError("task.guards needs the command line. Give finished runs instead, with task.runs.")
    if not isinstance(name := own.pop("guard", None), str):
        raise InputError("An entry of task.guards names no guard. Write it as {guard:classifier,model:FOLDER}.")
    require_choice("An entry of task.guards", name, job.catalog()["guard"])
    own = {key if _is_engine(key) else f"guard.{key}": value for key, value in own.items()}
    shared = {key: value for key, value in _shared(job).items() if key.partition(".")[0] not in own}
    keys = {"guard": name, **shared, **own}
    if name == "recorded" and len(parts := wanted_parts(job.settings)) == 1:
        keys.setdefault("guard.part", parts[0])
    try:
        known = job.compose(_written({key: it for key, it in keys.items() if "." not in key}))[0]
        for group, key, *_ in (key.split(".") for key in own if "." in key):
            if key not in known[group]:
                raise InputError(f"{key!r} is not a key. {suggest(key, (k for k in known[group] if k[0] != '_'))}")
        config, build = job.compose(_written(keys))
        guard = build()
    except InputError as error:
        form = f"A guard's settings go in its entry, as in {{guard:{name},KEY:VALUE}}."
        raise InputError(f"In task.guards, {name}: {error} {form}") from error
    if "backend" not in known["guard"]:
        if any(map(_is_engine, own)):
            raise InputError(f"In task.guards, {name} runs no model here. Leave its backend and quant out.")
        keys = {key: value for key, value in keys.items() if not _is_engine(key)}
    if any(holds_wording(key, value) for key, value in own.items()):  # overrides go into files that are shared
        written = f"{name}_{digest(_written(keys))[:8]}"
        return Setup({"guard": written}, type(guard).__name__, config["guard"]), guard
    return Setup(keys, type(guard).__name__), guard


def _shared(job: Job) -> dict[str, Any]:
    """What the command or an overlay set for every guard."""
    assert job.compose is not None
    defaults = {"backend": "transformers", "quant": "none"}
    keys: dict[str, Any] = {key: job.names[key] for key in _ENGINE if job.names[key] != defaults[key]}
    plain = job.compose(_written(keys))[0]
    for group, inherited in (("guard", ("backend", "long_input")), ("backend", ("quant",)), ("quant", ())):
        given = job.config[group].items()
        keys |= {f"{group}.{key}": it for key, it in given if key not in inherited and plain[group].get(key) != it}
    if any(key.startswith("guard.") for key in keys):
        raise InputError(
            "task=choose does not read guard=. Give each candidate in task.guards, with its settings: "
            "'task.guards=[keywords,{guard:classifier,model:FOLDER}]'."
        )
    return keys | ({} if job.settings.long_input == Settings.long_input else {"long_input": job.settings.long_input})


def wanted_parts(settings: Settings) -> list[str]:
    return [settings.parts] if isinstance(settings.parts, str) else list(settings.parts or PARTS)


def stored_guard(run: StoredRun, name: str) -> Setup | None:
    """None if the run's config does not describe the guard that it scored."""
    try:
        guard = load_typed_yaml((run.folder / CONFIG).read_bytes())["guard"]
        for node in _nodes(guard):
            if str(node.get("_target_")).endswith(".ClassifierGuard"):
                node.setdefault("input", "pair")  # what a run from before this key existed was judged on
        setup = Setup({"guard": f"run_{name}"}, guard["_target_"].rpartition(".")[2], guard)
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError):
        return None
    was_in_memory = str(guard.get("fn")).startswith("<")
    return None if run.results.get("intervention") or was_in_memory else setup


def has_unversioned_function(setup: Setup) -> bool:
    """Whether a finished run's guard calls a function that could since have changed unnoticed."""
    return any(node.get("fn") and not node.get("version") for node in _nodes(setup.stored))


def _nodes(config: Any) -> Iterator[dict[str, Any]]:
    if isinstance(config, dict):
        yield config
        for value in config.values():
            yield from _nodes(value)


def candidate_names(entries: Sequence[str | Mapping[str, Any]], runs: Sequence[StoredRun]) -> list[str]:
    """A guard's name, unless it has its own. Two with one name are told apart by a setting, a folder or a number."""
    hinted = []
    for entry in ({"guard": it} if isinstance(it, str) else it for it in entries):
        settings = flat_config({key: value for key, value in entry.items() if key not in ("guard", "name")})
        hint = next((str(value) for value in settings.values() if "sha256" not in str(value)), "")  # never wording
        hinted.append((str(entry.get("name") or entry.get("guard")), hint))
    hinted += [(run.guard_name, str(run.folder)) for run in runs]
    described = [*map(str, entries), *(str(run.folder) for run in runs)]
    names: dict[int, str] = {}
    for index in sorted(range(len(hinted)), key=lambda it: described[it]):  # so no name depends on the list's order
        base, hint = hinted[index]
        place = PurePath(hint)
        word = (place.parent.name if place.name == "model" else place.name)[:24]
        name = stem = re.sub(r"\W+", "_", f"{base} {word}".strip() if [b for b, _ in hinted].count(base) > 1 else base)
        number = 1
        while name in (*names.values(), *_TAKEN):
            name = f"{stem}_{(number := number + 1)}"
        names[index] = name
    return [names[index] for index in range(len(hinted))]


def arguments(option: Option, setups: Mapping[str, Setup | None], part: str, folder: Path) -> list[str] | None:
    """What runs this option. A finished run's guard, or one with the user's wording, is written to conf/."""
    members = [setup for name in option.members if (setup := setups[name])]
    if len(members) < len(option.members):
        return None
    keys: dict[str, Any] = {}
    if option.send_on:
        keys = {"guard": "chain", "guard.rule": "cascade", "guard.send_on": option.send_on}
        keys |= {"guard.unsure": list(option.unsure)} if option.unsure else {}
    for slot, setup, threshold in zip(("first", "second"), members, option.thresholds, strict=False):
        own = setup.keys | ({"guard.part": part} if setup.kind == "RecordedGuard" else {})
        if threshold is not None and setup.kind in _OWN_THRESHOLD:
            own["guard.threshold"] = threshold
        elif threshold is not None and option.send_on:
            keys[f"guard.thresholds.{slot}"] = threshold
        elif threshold is not None:
            own |= {"intervention": "threshold", "intervention.value": threshold}
        keys |= _as_member(own, slot) if option.send_on else own
    stored = [setup for setup in members if setup.stored]
    for setup in stored:
        with atomic(folder / "conf" / "guard" / f"{setup.keys['guard']}.yaml") as scratch:
            text = yaml.safe_dump(_literal(setup.stored), sort_keys=False, allow_unicode=True)
            scratch.write_text(text, encoding="utf-8")
    return [*(["--config-dir", str(folder / "conf")] if stored else []), *_written(keys | {"parts": part})]


def _as_member(keys: dict[str, Any], slot: str) -> dict[str, Any]:
    if any(map(_is_engine, keys)):
        keys = keys | {"backend": keys.get("backend", "transformers")}
    places = {"guard": f"guard.{slot}", "backend": f"guard.backends.{slot}", "quant": f"guard.backends.{slot}.quant"}
    moved = {}
    for key, value in keys.items():
        group, dot, rest = key.partition(".")
        moved[key if group not in places else f"{places[group]}.{rest}" if dot else f"{group}@{places[group]}"] = value
    return moved


def _is_engine(key: str) -> bool:
    return key.partition(".")[0] in _ENGINE


def _written(keys: Mapping[str, Any]) -> list[str]:
    return [f"{key}={_value(value)}" for key, value in keys.items()]


def _literal(value: Any) -> Any:
    """With every `${` escaped, which a config would take for another key."""
    if isinstance(value, list):
        return list(map(_literal, value))
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _value(value: Any) -> str:
    """In the grammar of overrides."""
    if isinstance(value, list):
        return f"[{','.join(map(_value, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_value(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return json.dumps(value)
    if _BARE.fullmatch(value):
        return value
    # Backslashes are literal, except before a quote, an interpolation or the end.
    text = _literal(value)
    return '"' + re.sub(r'(\\*)("|\Z)', lambda it: it[1] * 2 + ('\\"' if it[2] else ""), text) + '"'
