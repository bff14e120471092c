"""Overrides as people type them: quoting what Hydra's grammar rejects, and saying what a wrong one probably meant."""

import json
import os
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from guardlab.config.catalog import OVERLAYS, Catalog
from guardlab.config.stacks import wrong_level
from guardlab.core.errors import InputError, suggest

IN_MEMORY = "<in memory>"  # stands for a function, a DataFrame or another argument of the library that cannot be typed

_PARSER = OverridesParser.create()
_WINDOWS_PATH = re.compile(r"[A-Za-z]:\\|\\\\|\.\.?\\")
_BARE = re.compile(r"(?!(null|true|false|inf|nan)$)(?:[a-z_/]|\.\.?/)[\w./-]*", re.ASCII | re.IGNORECASE)
# A quoted item ends at a quote before a delimiter, so an apostrophe inside it, or in a bare word, is only text.
_QUOTED_ITEM = re.compile(r"""(?:^|(?<=[,\[{(:]))\s*(['"]).*?(?<!\\)\1(?=\s*(?:[,\]})]|$))""", re.DOTALL)
# As numbers, 1.10 would be 1.1 and the commit 12e3456 infinite, and another version's verdicts would be reused.
_NAMES_A_VERSION, _NUMBER = ("version", "revision"), re.compile(r"\d[\d_]*[._eE][\d_]+")
# JMESPath's brackets and calls would pass for Hydra's lists and functions.
_TAKES_AN_EXPRESSION = re.compile(r".*\.(rows|columns\.\w+)")
_EXPRESSION = re.compile(r"[\[{].*|(?!choice\()\w+\(.*", re.DOTALL)


def parse(overrides: Sequence[str]) -> list[Override]:
    return [_parsed(override) for override in overrides]


@lru_cache(maxsize=1024)  # a command's overrides are parsed several times, and again for each job of a sweep
def _parsed(override: str) -> Override:
    return _PARSER.parse_overrides([override])[0]


def place_of(key: str) -> str:
    """The dotted key that an override's key changes: `train` for `dataset@train`."""
    return key.lstrip("+~").rpartition("@")[2]


def escaped(value: Any) -> Any:
    """The value with every `${` escaped, which a config would take for another key."""
    if isinstance(value, list):
        return [escaped(item) for item in value]
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def override_value(value: Any) -> str:
    """The value in Hydra's grammar of overrides."""
    if isinstance(value, list):
        return f"[{','.join(map(override_value, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{override_value(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return json.dumps(value)
    if _BARE.fullmatch(value):
        return value
    # Backslashes are literal, except before a quote, an interpolation or the end.
    text = escaped(value)
    return '"' + re.sub(r'(\\*)("|\Z)', lambda it: it[1] * 2 + ('\\"' if it[2] else ""), text) + '"'


def quote_override(override: str) -> str:
    """The override with its value quoted where it needs to be. Lists, dicts and sweeps keep their meaning."""
    key, equals, value = override.partition("=")
    if not value:
        return override
    if "," in value and os.path.exists(_home(value)):  # noqa: PTH110 (Path.exists raises on a long sentence)
        return f"{key}={_quoted(value)}"
    is_expression = _TAKES_AN_EXPRESSION.fullmatch(key)
    items = [_quoted(it) if is_expression and _EXPRESSION.fullmatch(it) else _element(it) for it in _split(value)]
    if key.endswith(_NAMES_A_VERSION):
        items = [_quoted(it) if _NUMBER.fullmatch(it) else it for it in items]
    return key + equals + ",".join(items)


def _element(text: str) -> str:
    """One value of a sweep, a list or a dict, in Hydra's grammar."""
    text = text.strip()
    if _WINDOWS_PATH.match(text):  # it may well parse, but with its backslashes taken for escapes
        return _quoted(text)
    if _parses(text):
        return text
    ends, inside = text[:1] + text[-1:], text[1:-1]
    if ends == "[]":
        return f"[{','.join(map(_element, _split(inside)))}]"
    if ends == "{}":
        pairs = (item.partition(":") for item in _split(inside))
        mapping = "{" + ",".join(f"{name.strip()}:{_element(value)}" for name, _, value in pairs) + "}"
        return mapping if _parses(mapping) else _quoted(text)
    return _quoted(inside if len(text) > 1 and ends in ("''", '""') else text)


def _split(text: str) -> list[str]:
    """The pieces between the commas that are outside quotes and brackets."""
    masked = _QUOTED_ITEM.sub(lambda item: "_" * len(item[0]), text)
    items, start, depth = [], 0, 0
    for token in re.finditer(r"\\,|[,\[\]{}()]", masked):
        if token[0] in "[{(":
            depth += 1
        elif token[0] in "]})":
            depth = max(depth - 1, 0)
        elif token[0] == "," and depth == 0:
            items.append(text[start : token.start()])
            start = token.end()
    return [*items, text[start:]]


def _parses(value: str) -> bool:
    try:
        parse([f"key={value}"])
    except HydraException:
        return False
    return True


def _quoted(text: str) -> str:
    return QuotedString(_home(text), Quote.double).with_quotes()


def _home(text: str) -> str:
    """The text with a leading ~ expanded, which shells do not do in `dataset.path=~/x.csv`."""
    return str(Path.home()) + text[1:] if text.startswith(("~/", "~\\")) else text


def refuse_several_values(overrides: Sequence[str]) -> None:
    for override in parse(overrides):
        if override.is_sweep_override():
            key, _, value = (override.input_line or "").partition("=")
            raise InputError(
                f"{key} has several values. Add -m to sweep over them, write '{key}=[{value}]' for a list, "
                f"or '{key}=\"...\"' for text with commas."
            )


def is_well_formed(override: str) -> bool:
    return "=" in override or override.startswith("~")


def malformed(word: str, catalog: Catalog) -> str:
    """The complaint about an argument that is not `key=value`."""
    meant = [f"{group}={word}" for group, choices in catalog.items() if word in choices]
    hint = f"Did you mean {meant[0]}?" if meant else "Quote a value that has spaces: 'dataset.path=my logs.csv'."
    return f"{word!r} is not of the form key=value. {hint}"


def unknown_choice(error: MissingConfigException, catalog: Catalog) -> str | None:
    """The complaint about a choice that its group lacks, or None if another file is missing."""
    group, _, choice = (error.missing_cfg_file or "").partition("/")
    choices = list(dict.fromkeys([*catalog.get(group, ()), *(error.options or ())]))
    if group == "hydra":
        subgroup, _, choice = choice.rpartition("/")
        group = f"hydra/{subgroup}"
    # Hydra gives no options for a name in a list, nor where a file includes one that is not there.
    is_chosen = error.options is not None or str(error).startswith("In 'config':")
    if not (is_chosen and choice and choices):
        return None
    if group == "dataset" and re.search(r"\.\w+$", choice):
        return f"dataset takes a name, not a path. Use dataset=file dataset.path={choice}."
    if group == "intervention" and "+" in choice:  # as reports name a stack
        return f"intervention cannot be {choice!r}. Write a stack as 'intervention=[{choice.replace('+', ',')}]'."
    where = f"task=list task.group={group} describes them all." if group in catalog else ""
    return f"{group} cannot be {choice!r}. {suggest(choice, choices, where)}"


def unknown_keys(
    overrides: Sequence[str], compose: Callable[[list[str]], DictConfig], catalog: Catalog
) -> dict[str, str]:
    """A complaint for each override that sets a key which the chosen components do not have."""
    parsed = parse(overrides)
    choices = [it for it in parsed if it.key_or_group in catalog or it.key_or_group == "hydra.searchpath"]
    choices += [it for it in parsed if it.key_or_group.startswith("hydra/")]
    try:
        config = compose([it.input_line or "" for it in choices])
    except (HydraException, ValueError):
        return {}
    faults = {}
    for override in parsed:
        key = override.key_or_group
        if override in choices:
            continue
        if override.package is not None or (override.is_add() and key in OVERLAYS):
            faults[override.input_line or ""] = f"{key} is not a group. {suggest(key, catalog)}"
        elif not (override.is_add() or override.is_force_add()) and (fault := _unknown_key(key, config, catalog)):
            faults[override.input_line or ""] = fault
    return faults


def _unknown_key(key: str, config: DictConfig, catalog: Catalog) -> str | None:
    chosen = OmegaConf.to_container(config.intervention) if config.get("intervention") else None
    if fault := wrong_level(key, chosen, config.hydra.runtime.choices.get("intervention")):
        return fault
    node = config
    walked: list[str] = []
    for name in key.split("."):
        if name not in (names := [str(known) for known in node.keys()]):  # noqa: SIM118 (`in` hides missing values)
            return f"{key} is not a key{_cure(name, '.'.join(walked), names, config, catalog)}"
        walked.append(name)
        try:
            node = OmegaConf.select(node, name)
        except OmegaConfBaseException:
            return None
        if not isinstance(node, DictConfig):
            break
    return None


def _cure(name: str, parent: str, names: list[str], config: DictConfig, catalog: Catalog) -> str:
    """What follows "is not a key", for a `name` that is not among the `names` under `parent`."""
    choices = config.hydra.runtime.choices
    key = f"{parent}.{name}" if parent else name
    if mount := next((group for group in choices if group.endswith(f"@{key}")), None):
        return f" until a component is chosen for it, as in {mount}={'NAME' if parent else 'file'}."
    if not parent:
        return f". {suggest(name, dict.fromkeys([*names, *catalog]), '`--help verbose=true` shows them all.')}"
    owner = next((f"{group}={choice}" for group, choice in choices.items() if group.split("@")[-1] == parent), parent)
    names = [known for known in names if not known.startswith("_")]
    if not names:
        return f" of {owner}, which has none. Choose another, or add the key with +{parent}.{name}=VALUE."
    where = f"`{owner} --help` shows them all." if "=" in owner and "." not in parent else ""
    return f" of {owner}. {suggest(name, names, where)}"
