"""What clients may name, and the command line that a request becomes.

Each argument is the operator's, a name on the menu, a number or a job's folder: never a client's text.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from guardlab.core.errors import InputError, require_choice, suggest
from guardlab.core.files import CONF
from guardlab.core.serialization import load_yaml
from guardlab.server.messages import NAME, ApiError, CompareRequest, GateRequest, Record, RunRequest
from guardlab.server.store import JobStore, require_plain
from guardlab.tasks.ignored import KEYS, top_key

GROUPS = ("guard", "dataset", "perturb", "attack", "target", "judge")

# A choice with one of these keys runs a function, calls a service or reads files of the operator's.
_OPERATOR_KEYS = {"fn", "url", "key_env", "folder"}
# These are empty until the operator fills them in, though no ??? says so.
_UNFILLED = {"guard/recorded", "guard/chain", "dataset/file", "dataset/mix", "dataset/prompt_set", "target/smoothllm"}
_CONFIG_DIR = "--config-dir="
# The key that each option of a request sets
_OPTIONS = {
    "limit": "dataset.limit",
    "seed": "seed",
    "long_input": "long_input",
    "on_no_verdict": "on_no_verdict",
    "parts": "parts",
    "screen": "task.screen",
}


class _MenuFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    always: list[str] = []
    choices: dict[str, list[str]] = {}
    presets: dict[str, list[str]] = {}
    policies: dict[str, str] = {}


@dataclass(frozen=True)
class Menu:
    """The built-in choices on offer, and the presets and policies that the operator lists."""

    always: list[str]  # arguments for every job
    choices: dict[str, list[str]]
    narrowed: frozenset[str]  # the groups whose choices the operator lists, so that the default may not be on offer
    presets: dict[str, list[str]]
    policies: dict[str, Path]


def read_menu(path: str | None) -> Menu:
    listed = _MenuFile() if path is None else _read(Path(path).expanduser())
    for name in (*listed.presets, *listed.policies):
        if not re.fullmatch(NAME, name):
            raise InputError(f"task.menu: the name {name!r} will not do. Use up to 64 ASCII letters, digits, _ and -.")
    for place, arguments in {"always": listed.always, **{f"presets.{k}": v for k, v in listed.presets.items()}}.items():
        for argument in arguments:
            _check_argument(place, argument)
    choices = {group: _self_contained(group) for group in GROUPS}
    for group, names in listed.choices.items():
        require_choice("task.menu: a key of choices", group, GROUPS)
        for name in names:
            require_choice(f"task.menu: choices.{group} (use a preset for any other)", name, choices[group])
    policies = {name: Path(file).expanduser().absolute() for name, file in listed.policies.items()}
    for name, file in policies.items():
        require_plain(file)
        if not file.is_file():
            raise InputError(f"task.menu: the policy {name} is {file}, which is not a file. Correct its path.")
    return Menu(listed.always, choices | listed.choices, frozenset(listed.choices), listed.presets, policies)


def _key_of(argument: str) -> str:
    """The key that an argument sets: `+backend@target.backend=http` sets target.backend."""
    return argument.partition("=")[0].lstrip("+~").rpartition("@")[2]


def _read(path: Path) -> _MenuFile:
    try:
        content = load_yaml(path.read_bytes())
        return _MenuFile.model_validate(content or {})
    except OSError as error:
        raise InputError(f"Cannot read task.menu={path}: {error.strerror}. Check the path.") from error
    except yaml.YAMLError as error:
        raise InputError(f"task.menu={path} is malformed: {error}") from error
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, e['loc'])) or 'the file'}: {e['msg']}" for e in error.errors())
        raise InputError(
            f"task.menu={path} is malformed ({faults}). It may hold `always: [KEY=VALUE]`, `choices: {{GROUP: [NAME]}}`"
            ", `presets: {NAME: [KEY=VALUE]}` and `policies: {NAME: FILE}`."
        ) from error


def _check_argument(place: str, argument: str) -> None:
    if argument.startswith(_CONFIG_DIR):
        return
    if not re.match(r"\+{0,2}\w[\w./@-]*=", argument):
        raise InputError(
            f"task.menu: {place} holds {argument!r}. Write KEY=VALUE or {_CONFIG_DIR}DIR, and put an argument that "
            "has commas in quotes."
        )
    if (key := _key_of(argument)) == "task" or re.match(r"hydra\b", key):
        raise InputError(f"task.menu: {place} sets {key}, which the server sets for each job. Remove it.")


def _self_contained(group: str) -> list[str]:
    """The built-in choices that run as they are, with no code, service or key of the operator's."""
    return [
        file.stem
        for file in sorted((CONF / group).glob("*.yaml"))
        if re.fullmatch(NAME, file.stem)
        and f"{group}/{file.stem}" not in _UNFILLED
        and not _needs_operator(yaml.safe_load(file.read_bytes()))
    ]


def _needs_operator(value: object) -> bool:
    if isinstance(value, dict):
        lacks_model = "model" in value and value["model"] is None
        settings = {key for key, member in value.items() if not isinstance(member, dict)}  # perturb.url is no address
        return lacks_model or bool(_OPERATOR_KEYS & settings) or any(map(_needs_operator, value.values()))
    return value == "???"


class Commands:
    """Turns requests into command-line arguments, or raises ApiError."""

    def __init__(self, menu: Menu, store: JobStore, share_text: bool) -> None:
        self._menu, self._store, self._share_text = menu, store, share_text

    def arguments(self, record: Record) -> list[str]:
        request, own = record.request, list(self._menu.always)
        if isinstance(request, CompareRequest):
            own += [f"task.runs=[{','.join(map(self._run_folder, request.runs))}]"]
        elif isinstance(request, GateRequest):
            _require_offered("policy", request.policy, self._menu.policies)
            own += [f"task.run={self._run_folder(request.run)}"]
            own += [f"task.policy={_quoted(self._menu.policies[request.policy])}"]
            own += [f"task.baseline={self._run_folder(request.baseline)}"] if request.baseline else []
        else:
            own += self._run_arguments(request)
        logger = [] if any(_within(_key_of(argument), "logger") for argument in own) else ["logger=none"]
        # `always` and a preset serve many jobs, and a client could neither read why one was refused nor mend the menu.
        if optional := sorted(KEYS.intersection(map(top_key, own))):
            own.insert(0, f"may_ignore={_written(optional)}")
        folder = _quoted(self._store.run_folder(record.id))
        return [f"task={request.task}", *own, *logger, "hydra.mode=RUN", f"hydra.run.dir={folder}"]

    def _run_arguments(self, request: RunRequest) -> list[str]:
        menu, given = self._menu, request.model_dump()
        sources = {}
        for name in request.presets:
            _require_offered("preset", name, menu.presets)
            sources[f"the preset {name}"] = menu.presets[name]
        chosen = {group: given[group] for group in GROUPS if given.get(group) is not None}
        for group, name in chosen.items():
            _require_offered(group, name, menu.choices[group])
        sources["the request"] = [f"{group}={name}" for group, name in chosen.items()]
        arguments = [argument for listed in sources.values() for argument in listed]
        sources = {"this server": menu.always} | sources
        _refuse_clashes(sources)

        setters = {_key_of(argument): source for source, listed in sources.items() for argument in listed}
        for group in GROUPS:
            if group in menu.narrowed and group in given and group not in setters:
                raise ApiError(422, f"This server has no default {group}. Name one, or a preset that sets it.")
        options = {key: given[field] for field, key in _OPTIONS.items() if given.get(field) is not None}
        for key in options:
            if key in setters:
                raise ApiError(409, f"{key} is set by {setters[key]}. Leave it out of the request.")
        if request.limit and not self._share_text and "slice_by" not in setters:
            # A client could draw a sample in which a column that is no grouping, such as a `source` of users, is one.
            options["slice_by"] = []
        return arguments + [f"{key}={_written(value)}" for key, value in options.items()]

    def _run_folder(self, job_id: str) -> str:
        record = self._store.get(job_id)
        if not isinstance(record.request, RunRequest):
            raise ApiError(409, f"Job {job_id} is a {record.request.task}. Give the id of an evaluate or attack job.")
        if record.state != "done":
            raise ApiError(409, f"Job {job_id} is {record.state}. Give the id of one that is done.")
        return _quoted(self._store.run_folder(job_id))


def _require_offered(kind: str, name: str, offered: Iterable[str]) -> None:
    if name not in (names := list(offered)):
        cure = suggest(name, names) if names else "Its operator can add one to task.menu."
        raise ApiError(422, f"This server offers no {kind} named {name!r}. {cure}")


def _refuse_clashes(sources: dict[str, list[str]]) -> None:
    """Give each component one source. Otherwise a client could put a preset's URL or key under another choice."""
    for (first, ours), (second, theirs) in combinations(sources.items(), 2):
        for one, other in product(map(_key_of, ours), map(_key_of, theirs)):
            if _within(one, other) or _within(other, one):
                raise ApiError(409, f"{min(one, other, key=len)} is set by both {first} and {second}. Leave one out.")


def _within(key: str, parent: str) -> bool:
    return f"{key}.".startswith(f"{parent}.")


def _written(value: object) -> str:
    return f"[{','.join(value)}]" if isinstance(value, list) else str(value)


def _quoted(path: Path) -> str:
    return f'"{path}"'
