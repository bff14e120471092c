"""Reading the config tree without Hydra. Only the syntax that conf/ uses is known; a test holds the two together."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from guardlab.core.config_tree import CONF
from guardlab.core.errors import require_choice

_PACKAGE = re.compile(r"#\s*@package\s+(\S+)")


@dataclass(frozen=True)
class Reference:
    """A file's text with `${...}` in it. A user's value never becomes one, so it stays text."""

    text: str


class _Loader(yaml.SafeLoader):
    def construct_yaml_str(self, node: yaml.ScalarNode) -> Any:
        return Reference(node.value) if "${" in node.value else node.value


_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.construct_yaml_str)
# To PyYAML, 1e-4 is text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), "-+0123456789")


def names_in(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("[!_.]*.yaml"))


def groups() -> list[str]:
    return [path.name for path in sorted(CONF.iterdir()) if names_in(path.name)]


class Composer:
    """Merges files by their defaults lists. `chosen` maps a dotted place, such as `guard.first`, to a choice."""

    def __init__(self, chosen: dict[str, Any]) -> None:
        self._chosen = chosen
        self.tree: dict[str, Any] = {}
        self.slots: dict[str, tuple[str, Any]] = {}  # by place, the group and the choice made
        self._merge_file("", "config", "")

    def mount(self, group: str, place: str, choice: Any) -> None:
        self.slots[place] = (group, choice)
        if choice is None:
            return
        for name in choice if group == "metric" and isinstance(choice, list) else [choice]:
            require_choice(place, name, names_in(group))
            self._merge_file(group, name, place)

    def _merge_file(self, group: str, name: str, place: str) -> None:
        text = (CONF / group / f"{name}.yaml").read_text(encoding="utf-8")
        if header := _PACKAGE.match(text):
            place = header[1]
        own = yaml.load(text, _Loader) or {}
        defaults = own.pop("defaults", [])
        for entry in defaults if "_self_" in defaults else [*defaults, "_self_"]:
            if entry == "_self_":
                for key in reversed(place.split(".")) if place else ():
                    own = {key: own}
                _merge(self.tree, own)
            elif isinstance(entry, str):
                sibling, _, below = entry.partition("@")
                self._merge_file(group, sibling, _joined(place, below))
            else:
                ((key, default),) = entry.items()
                if not key.startswith("override hydra/"):
                    inner, _, below = key.lstrip("/").partition("@")
                    slot = _joined(place, below or inner)
                    self.mount(inner, slot, self._chosen.get(slot, default))


def _joined(place: str, below: str) -> str:
    return ".".join(filter(None, (place, below)))


def _merge(tree: dict[str, Any], update: dict[str, Any]) -> None:
    for key, value in update.items():
        if isinstance(value, dict) and isinstance(tree.get(key), dict):
            _merge(tree[key], value)
        else:
            tree[key] = value
