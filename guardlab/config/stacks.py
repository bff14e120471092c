"""`intervention=[a,b]`: each member's config goes under its own name, where Hydra would merge them all into one."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import IConfigRepository
from hydra.core.default_element import ResultDefault
from omegaconf import DictConfig, OmegaConf

from guardlab.core.errors import InputError

_GROUP = "intervention"
_STACK = "guardlab.interventions.stack.Stack"
_SHARED = ("max_steps", "cues", "unseen_per_row")  # a stack has these too, so that one sweep can set them for all
_ALONE = {"none": "changes nothing", "auto": "chooses a stack itself"}


class StackingLoader(ConfigLoaderImpl):
    """Hydra's loader, which makes a stack of a list of interventions, whether an override or an overlay gives it."""

    def _compose_config_from_defaults_list(self, defaults: list[ResultDefault], repo: IConfigRepository) -> DictConfig:
        compose = super()._compose_config_from_defaults_list
        primary = next((it.config_path for it in defaults if it.primary), None)
        chosen = [it for it in defaults if it.parent == primary and _is_intervention(it)]
        names = sorted(map(_name, chosen))
        if len(chosen) < 2:
            config = compose(defaults, repo)
        else:
            _check_names(names)
            files = {_name(it): _with_included(it, defaults) for it in sorted(chosen, key=_name)}
            members = {name: _node(name, compose(its, repo)) for name, its in files.items()}
            config = compose([it for it in defaults if not any(it in its for its in files.values())], repo)
            config[_GROUP] = OmegaConf.merge(_stack_of(members), config.get(_GROUP) or {})  # an overlay's keys
        if not any(it.override_key for it in chosen):  # Hydra records no choice for a list
            config.hydra.runtime.choices[_GROUP] = "+".join(names) or "none"
        return config


def wrong_level(key: str, node: Any, choice: str | None) -> str | None:
    """The complaint about a key that the chosen intervention has, but one level further up or down."""
    group, _, rest = key.partition(".")
    name, _, below = rest.partition(".")
    if group != _GROUP or not isinstance(node, Mapping) or name in node:
        return None
    if name == choice and below.partition(".")[0] in node:
        return f"{key} is not a key, as {_GROUP}={choice} is no stack. Write {_GROUP}.{below}."
    members = _members(node) if node.get("_target_") == _STACK else {}
    if meant := [f"{_GROUP}.{member}.{rest}" for member, keys in members.items() if name in keys]:
        return f"{key} is not a key, as a stack keeps each member's keys under its name. Write {' or '.join(meant)}."
    return None


def misplaced_keys(node: Mapping[str, Any], choice: str | None) -> list[str]:
    """`wrong_level` for the keys that a config already holds: those of an overlay, a sweep or `+`."""
    if node.get("_target_") == _STACK:
        listed = choice.split("+") if choice and "+" in choice else []
        if gone := [name for name in listed if name not in _members(node)]:  # reports would still name it
            return [f"{_GROUP}.{name} cannot be removed. Leave it out of {_GROUP}=[...] instead." for name in gone]
        known = {name: it for name, it in node.items() if name in (*_SHARED, "_target_", *_members(node))}
        keys = [name for name in node if name not in known]
    else:
        known = {name: it for name, it in node.items() if name != choice}
        keys = [f"{choice}.{name}" for name in inner] if isinstance(inner := node.get(choice or ""), dict) else []
    return [fault for key in keys if (fault := wrong_level(f"{_GROUP}.{key}", known, choice))]


def _members(stack: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    return {name: it for name, it in stack.items() if isinstance(it, Mapping) and "_target_" in it}


def _is_intervention(entry: ResultDefault) -> bool:
    return str(entry.config_path).startswith(f"{_GROUP}/") and entry.override_key in (None, _GROUP)


def _name(entry: ResultDefault) -> str:
    return str(entry.config_path).removeprefix(f"{_GROUP}/").removesuffix(".yaml")


def _check_names(names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{_GROUP} lists {name} more than once. Name each member of a stack once.")
        if name in _ALONE:
            raise InputError(f"{_GROUP}={name} {_ALONE[name]}, so it cannot be in a stack. Take it out of the list.")


def _with_included(root: ResultDefault, defaults: Sequence[ResultDefault]) -> list[ResultDefault]:
    """A file and all that its own defaults list brings in, in the order of merging."""
    family = [root]
    for entry in family:
        family += [it for it in defaults if it.parent == entry.config_path and it not in family]
    return [it for it in defaults if it in family]


def _node(name: str, config: DictConfig) -> dict[str, Any]:
    values = cast(dict[str, Any], OmegaConf.to_container(config))
    if list(values) != [_GROUP] or "_target_" not in values[_GROUP]:
        raise InputError(
            f"{_GROUP}={name} cannot be in a stack, as its file has no `_target_` or sets another group's keys. "
            "Use it alone, or mend the file."
        )
    return cast(dict[str, Any], values[_GROUP])


def _stack_of(members: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The stack's node. A shared key starts at a member's default, and the members with that default follow it."""
    shared = {}
    for key in _SHARED:
        if holders := [it for it in members.values() if key in it]:
            shared[key] = next((it[key] for it in holders if it[key] is not None), None)
            for member in holders:
                if member[key] == shared[key]:
                    member[key] = f"${{..{key}}}"
    return {"_target_": _STACK, **shared, **members}
