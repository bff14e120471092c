"""Every config by group and name, with its keys and `_target_`s, and the GitHub action's inputs and outputs."""

import re
from functools import cache
from pathlib import Path

import yaml

import guardlab

ROOT = Path(guardlab.__file__).parents[1]
_OVERLAYS = ("experiments", "multirun")


def config_names():
    names = [path.relative_to(ROOT / "conf") for path in (ROOT / "conf").rglob("[!_]*.yaml")]
    names += [path.relative_to(ROOT) for folder in _OVERLAYS for path in (ROOT / folder).rglob("[!_]*.yaml")]
    return {name.with_suffix("").as_posix(): list(dict.fromkeys(_offered(name.with_suffix("")))) for name in names}


def action_names():
    action = yaml.safe_load((ROOT / "action.yml").read_bytes())
    required = [name for name, it in action["inputs"].items() if it.get("required")]
    return {"inputs": [*action["inputs"]], "outputs": [*action["outputs"]], "a step requires": required}


def _file(name):
    return (ROOT if name.parts[0] in _OVERLAYS else ROOT / "conf") / f"{name}.yaml"


@cache
def _read(name):
    text = _file(name).read_text(encoding="utf-8")
    package = re.match(r"#\s*@package\s+(?!_global_)(\S+)", text)
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}, f"{package[1]}." if package else ""


def _offered(name, prefix=""):
    """Included files are followed, so that keys may move between them."""
    content, package = _read(name)
    prefix = package or prefix
    own = list(_keys({key: value for key, value in content.items() if key != "defaults"}, prefix))
    replaced = {key.partition("=")[0] for key in own}
    yield from own
    for entry in content.get("defaults", []):
        if isinstance(entry, dict):
            group, _, place = next(iter(entry)).split()[-1].lstrip("/").partition("@")
            yield f"{group}@{prefix}{place or group}" if prefix or place else f"{group}@"
        elif entry != "_self_":
            path, _, place = entry.partition("@")
            included = Path(path[1:]) if path.startswith("/") else name.parent / path
            if _file(included).is_file():
                inherited = _offered(included, f"{prefix}{place}." if place else prefix)
                yield from (key for key in inherited if key.partition("=")[0] not in replaced)
            else:
                yield f"all of {entry}"  # a Hydra plugin's


def _keys(node, prefix):
    for key, value in node.items():
        if isinstance(value, dict) and value:
            yield from _keys(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={value}" if key == "_target_" else f"{prefix}{key}"
