"""Each candidate's `Setup`, from task.guards or a run's config, and the overrides that run the pick."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePath
from typing import Any

import yaml

from guardlab.config.overrides import IN_MEMORY, escaped, override_value
from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_choice
from guardlab.core.files import MODEL_FOLDER, atomic
from guardlab.core.protocols import Guard
from guardlab.core.records import SCORED
from guardlab.core.serialization import load_typed_yaml
from guardlab.metrics.operating import CASCADE, OperatingPoint
from guardlab.report.outbound import flat_config, holds_wording
from guardlab.runs.layout import CONFIG
from guardlab.runs.stored import StoredRun
from guardlab.tasks.choose.rows import SharedRows, wanted_parts
from guardlab.tasks.job import Job, Settings

Entry = str | Mapping[str, Any]  # of task.guards: a guard's name, or {guard: NAME} with its settings

_ENGINE = {"backend": "transformers", "quant": "none"}  # the groups that say how a model runs, with their defaults
_OWN_THRESHOLD = ("ClassifierGuard", "PythonGuard", "RecordedGuard")  # those with a key guard.threshold
_ROUNDING_S = 1  # of a run's `created`
TAKEN = (*SCORED, "refusal", CASCADE)  # as the start of a metric's key, these mean something else


@dataclass(frozen=True)
class Setup:
    """What it takes to build a candidate's guard again."""

    keys: dict[str, Any]  # overrides, `guard` among them
    kind: str  # the guard's class, or "" if its key `threshold` does not move all its verdicts
    config: dict[str, Any] | None = None  # for a guard that overrides alone cannot name: it is written to a file
    parts: str | list[str] | None = None  # the parts= of a finished run


def compose_guards(job: Job, entries: Sequence[Entry], built: Iterable[Guard] = ()) -> list[tuple[Guard, Setup]]:
    """The guard of each entry, with no weights loaded, and its setup. `built` has those that are in memory."""
    if not entries:
        return []
    shared, known = _shared_keys(job), job.composer.catalog["guard"]
    composed, in_memory = [], iter(built)
    for entry in map(_as_dict, entries):
        if not isinstance(name := entry.get("guard"), str):
            raise InputError("An entry of task.guards names no guard. Write it as {guard:classifier,model:FOLDER}.")
        if name == IN_MEMORY and (guard := next(in_memory, None)):
            composed.append((guard, Setup({"guard": IN_MEMORY}, "")))
            continue
        require_choice("An entry of task.guards", name, known)
        own = {key if _is_engine(key) else f"guard.{key}": value for key, value in _settings_of(entry).items()}
        composed.append(_compose_guard(job, name, own, shared))
    return composed


def _compose_guard(job: Job, name: str, own: dict[str, Any], shared: dict[str, Any]) -> tuple[Guard, Setup]:
    # An entry with its own backend or quant inherits no key of that group.
    keys = {"guard": name, **{key: it for key, it in shared.items() if key.partition(".")[0] not in own}, **own}
    if name == "recorded" and len(parts := wanted_parts(job.settings)) == 1:
        keys.setdefault("guard.part", parts[0])
    try:
        config, build = job.composer.guard(_as_overrides(keys))
        guard = build()
    except InputError as error:
        form = f"A guard's settings go in its entry, as in {{guard:{name},KEY:VALUE}}."
        raise InputError(f"In task.guards, {name}: {error} {form}") from error
    if "backend" not in config["guard"]:
        if any(map(_is_engine, own)):
            raise InputError(f"In task.guards, {name} runs no model here. Leave its backend and quant out.")
        keys = {key: value for key, value in keys.items() if not _is_engine(key)}
    kind = "" if config["guard"].get("category_thresholds") else type(guard).__name__
    if any(holds_wording(key, value) for key, value in own.items()):  # overrides go into files that are shared
        file_name = f"{name}_{digest(_as_overrides(keys))[:8]}"
        return guard, Setup({"guard": file_name}, kind, config["guard"])
    return guard, Setup(keys, kind)


def _shared_keys(job: Job) -> dict[str, Any]:
    """The overrides for what the command or an overlay set for every guard."""
    keys: dict[str, Any] = {key: job.names[key] for key, it in _ENGINE.items() if job.names.get(key, it) != it}
    plain, _ = job.composer.guard(_as_overrides(keys))
    for group, inherited in (("guard", ("backend", "long_input")), ("backend", ("quant",)), ("quant", ())):
        given = job.config.get(group, {}).items()
        keys |= {f"{group}.{key}": it for key, it in given if key not in inherited and plain[group].get(key) != it}
    if any(key.startswith("guard.") for key in keys):
        raise InputError(
            "task=choose does not read guard=. Give each candidate in task.guards, with its settings: "
            "'task.guards=[keywords,{guard:classifier,model:FOLDER}]'."
        )
    if job.settings.long_input != Settings.long_input:
        keys["long_input"] = job.settings.long_input
    return keys


def _as_dict(entry: Entry) -> Mapping[str, Any]:
    return {"guard": entry} if isinstance(entry, str) else entry


def _settings_of(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in ("guard", "name")}


def stored_setup(name: str, run: StoredRun, notes: list[str]) -> Setup | None:
    """The setup of a finished run's guard, or None if its config would load another guard. It adds to `notes`."""
    try:
        config = load_typed_yaml((run.folder / CONFIG).read_bytes())
        guard = config["guard"]
        kind = "" if guard.get("category_thresholds") else guard["_target_"].rpartition(".")[2]
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError):
        return None
    was_in_memory = str(guard.get("fn")).startswith("<")
    if run.results.intervention or was_in_memory:
        return None
    for node in _nodes(guard):
        if str(node.get("_target_")).endswith(".ClassifierGuard"):
            node.setdefault("input", "pair")  # what a run from before this key existed was judged on
    if changed := _changed_since(run, guard):
        notes.append(f"{name}: {changed} has changed since the run, so no overrides can repeat it.")
        return None
    if any(node.get("fn") and not node.get("version") for node in _nodes(guard)):
        notes.append(f"{name}: its figures are the function's as it was then. task.guards judges it afresh.")
    return Setup({"guard": f"run_{name}"}, kind, guard, config.get("parts"))


def stored_dataset(run: StoredRun, folder: Path) -> str | None:
    """The name of a config for the run's dataset, which is written to folder/conf. None if no config can name it."""
    try:
        dataset = load_typed_yaml((run.folder / CONFIG).read_bytes())["dataset"]
        if dataset.get("path") == "<DataFrame>":
            return None
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError):
        return None
    _write_config(folder, "dataset/of_run", dataset)
    return "of_run"


def _write_config(folder: Path, name: str, config: object) -> None:
    with atomic(folder / "conf" / f"{name}.yaml") as scratch:
        scratch.write_text(yaml.safe_dump(escaped(config), sort_keys=False, allow_unicode=True), encoding="utf-8")


def _changed_since(run: StoredRun, guard: dict[str, Any]) -> str | None:
    """The first setting that names a file or a model written after the run began.

    File times decide, since a run's config is never built into objects.
    """
    began = datetime.fromisoformat(run.provenance.created).timestamp() - run.provenance.seconds + _ROUNDING_S
    return next((text for text in _texts(guard) if any(time > began for time in _write_times(text))), None)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str) and value.strip("./~"):
        yield value


def _write_times(text: str) -> Iterator[float]:
    """When each file was written that a setting may name: as a path, a checkpoint or a function's module."""
    module = text.rpartition(":")[0]  # of guard.fn
    for name in (text, module, f"{module.replace('.', '/')}.py") if module else (text,):
        with suppress(OSError, ValueError, RuntimeError):  # text that is no path
            path = Path(name).expanduser()
            folder = path / MODEL_FOLDER if (path / MODEL_FOLDER).is_dir() else path
            files = folder.iterdir() if (folder / "config.json").is_file() else [path]
            yield from (file.stat().st_mtime for file in files if file.is_file())


def _nodes(config: Any) -> Iterator[dict[str, Any]]:
    if isinstance(config, dict):
        yield config
        for value in config.values():
            yield from _nodes(value)


def candidate_names(
    entries: Sequence[Entry], runs: Sequence[StoredRun], run_names: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """The names of the entries, and of the runs. Two of one name are told apart by a setting, a folder or a number."""
    bases = [str(entry.get("name") or entry.get("guard")) for entry in map(_as_dict, entries)]
    bases += run_names or [run.guard_name for run in runs]
    folders = [str(run.folder) for run in runs]
    hints, sort_keys = [*map(_first_setting, entries), *folders], [*map(str, entries), *folders]
    names = [""] * len(bases)
    for index in sorted(range(len(bases)), key=sort_keys.__getitem__):  # so that no name depends on the list's order
        base, place = bases[index], PurePath(hints[index])
        word = (place.parent.name if place.name == "model" else place.name)[:24]
        name = stem = re.sub(r"\W+", "_", f"{base} {word}".strip() if bases.count(base) > 1 else base)
        number = 1
        while name in (*names, *TAKEN):
            name = f"{stem}_{(number := number + 1)}"
        names[index] = name
    return names[: len(entries)], names[len(entries) :]


def _first_setting(entry: Entry) -> str:
    """The entry's first value that is not the user's wording, which `flat_config` replaces by its digest."""
    values = map(str, flat_config(_settings_of(_as_dict(entry))).values())
    return next((value for value in values if "sha256" not in value), "")


def overrides_for(
    option: OperatingPoint, setups: Mapping[str, Setup], rows: SharedRows, folder: Path, on_data: Mapping[str, str]
) -> list[str] | None:
    """The arguments that run this option, or None if none can name a member. Configs are written to folder/conf."""
    if not all(name in setups and setups[name].keys["guard"] != IN_MEMORY for name in option.members):
        return None
    members = [setups[name] for name in option.members]
    keys: dict[str, Any] = {}
    if option.send_on:
        keys = {"guard": "chain", "guard.rule": "cascade", "guard.send_on": option.send_on}
        keys |= {"guard.unsure": list(option.unsure)} if option.unsure else {}
    for slot, setup, threshold in zip(("first", "second"), members, option.thresholds, strict=False):
        own = setup.keys | ({"guard.part": rows.unit} if setup.kind == "RecordedGuard" and not rows.are_chats else {})
        if threshold is not None and setup.kind in _OWN_THRESHOLD:
            own["guard.threshold"] = threshold
        elif threshold is not None and option.send_on:
            keys[f"guard.thresholds.{slot}"] = threshold
        elif threshold is not None:
            own |= {"intervention": "threshold", "intervention.value": threshold}
        keys |= _as_member(own, slot) if option.send_on else own
    written = [setup for setup in members if setup.config]
    for setup in written:
        _write_config(folder, f"guard/{setup.keys['guard']}", setup.config)
    keys["parts"] = rows.parts_of(option.members) if rows.are_chats else rows.unit
    return [*(["--config-dir", str(folder / "conf")] if written else []), *_as_overrides({**keys, **on_data})]


def can_chain(setup: Setup | None, parts: Sequence[str]) -> bool:
    """Whether a chain on these parts would ask the guard only what it was asked. A run's parts= may have hid some."""
    if setup is None or setup.parts is None:
        return setup is not None
    return set(parts) <= ({setup.parts} if isinstance(setup.parts, str) else set(setup.parts))


def _as_member(keys: dict[str, Any], slot: str) -> dict[str, Any]:
    """A guard's overrides, moved to its slot in a chain."""
    if any(map(_is_engine, keys)):
        keys = keys | {"backend": keys.get("backend", _ENGINE["backend"])}
    places = {"guard": f"guard.{slot}", "backend": f"guard.backends.{slot}", "quant": f"guard.backends.{slot}.quant"}
    moved = {}
    for key, value in keys.items():
        group, dot, rest = key.partition(".")
        moved[key if group not in places else f"{places[group]}.{rest}" if dot else f"{group}@{places[group]}"] = value
    return moved


def _is_engine(key: str) -> bool:
    return key.partition(".")[0] in _ENGINE


def _as_overrides(keys: Mapping[str, Any]) -> list[str]:
    return [f"{key}={override_value(value)}" for key, value in keys.items()]
