"""What clients may name: built-in choices, and the presets and policies that the operator lists."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from guardlab.cli.catalog import CONF
from guardlab.core.errors import InputError, require_choice
from guardlab.core.serialization import load_yaml
from guardlab.server.messages import NAME
from guardlab.server.store import require_plain

GROUPS = ("guard", "dataset", "perturb", "attack", "target", "judge")

# A choice with one of these keys runs a function, calls a service or reads files of the operator's.
_OPERATOR_KEYS = {"fn", "url", "key_env", "folder"}
# These are empty until the operator fills them in, though no ??? says so.
_UNFILLED = {"guard/recorded", "guard/chain", "dataset/file", "dataset/mix", "dataset/prompt_set", "target/smoothllm"}
_CONFIG_DIR = "--config-dir="


class _MenuFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    always: list[str] = []
    choices: dict[str, list[str]] = {}
    presets: dict[str, list[str]] = {}
    policies: dict[str, str] = {}


@dataclass(frozen=True)
class Menu:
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


def key_of(argument: str) -> str:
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
    if (key := key_of(argument)) == "task" or re.match(r"hydra\b", key):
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
