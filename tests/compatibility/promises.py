"""Holding the interface against interface.yaml. Run this module to add to that file; it never drops a promise."""

import ast
import sys
from pathlib import Path

import yaml

PINNED = Path(__file__).with_name("interface.yaml")
COMMAND = "python -m tests.compatibility.promises"
_HEADER = f"""\
# What guardlab promises to keep: see "Compatibility" in docs/runs.md. Add to it with `{COMMAND}`.
# A list may grow, unless it says what something `requires`. A signature may gain optional arguments, unless it is
# `exactly` that. `GROUP@PLACE` is where a component can be chosen, and `*` is any item.
"""


def interface():
    from guardlab.core.errors import ExitCode
    from tests.compatibility.config_names import action_names, config_names
    from tests.compatibility.python_names import python_names
    from tests.compatibility.result_names import result_names
    from tests.compatibility.route_names import route_names

    return {
        "python": python_names(),
        "exit codes": {"guardlab": [f"{code.name}={code.value}" for code in ExitCode]},
        "configs": config_names(),
        "results": result_names(),
        "routes": route_names(),
        "action": action_names(),
    }


def read(path=PINNED):
    return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def broken(pinned, current):
    """A sentence for each promise that is no longer kept."""
    for section, name, old in _entries(pinned):
        new = current.get(section, {}).get(name)
        where = f"{section}: {name}"
        if new is None:
            yield f"{where} is gone. Promised: {old}"
        elif type(old) is not type(new) or (isinstance(old, str) and not _takes_the_same_calls(old, new)):
            yield f"{where} is now {new}. Promised: {old}"
        elif isinstance(old, list) and name.endswith(" requires"):
            if more := [item for item in new if item not in old]:
                yield f"{where} {', '.join(more)} too. Promised: only {old}"
        elif isinstance(old, list) and (lost := [item for item in old if not _kept(item, new)]):
            yield f"{where} has lost what was promised: {', '.join(lost)}"


def unlisted(pinned, current):
    """What the interface has beyond its promises."""
    for section, name, new in _entries(current):
        old = pinned.get(section, {}).get(name)
        if isinstance(old, list) and isinstance(new, list):
            if more := [item for item in new if item not in old]:
                yield f"{section}: {name}: {', '.join(more)}"
        elif old != new:
            yield f"{section}: {name}"


def add(current, path=PINNED):
    """Write the file only if every promise in it is kept, and otherwise return those that are not."""
    if faults := list(broken(read(path), current)):
        return faults
    ordered = {section: dict(sorted(entries.items())) for section, entries in current.items()}
    text = yaml.safe_dump(ordered, default_flow_style=None, sort_keys=False, width=110)
    path.write_text(_HEADER + text, encoding="utf-8")
    return []


def _entries(sections):
    return [(section, name, value) for section, entries in sections.items() for name, value in entries.items()]


def _kept(item, items):
    """A key that gains keys below it is still there."""
    return item in items or any(other.startswith(f"{item}.") for other in items)


def _takes_the_same_calls(old, new):
    if old == new or "exactly " in (old[:8], new[:8]):
        return old == new
    (old_order, old_defaults), (new_order, new_defaults) = _arguments(old), _arguments(new)
    return (
        new_order[: len(old_order)] == old_order
        and all(
            name in new_defaults and default in (None, new_defaults[name]) for name, default in old_defaults.items()
        )
        and all(default is not None for name, default in new_defaults.items() if name not in old_defaults)
    )


def _arguments(signature):
    """The positional arguments in order, and each argument's default as source code, or None if it is required."""
    parsed = ast.parse(f"def f{signature}: ...").body[0].args
    order = [f"{it.arg}/" for it in parsed.posonlyargs] + [it.arg for it in parsed.args]
    names = order + [it.arg for it in parsed.kwonlyargs]
    defaults = [None] * (len(order) - len(parsed.defaults)) + parsed.defaults + parsed.kw_defaults
    rest = {stars: "empty" for stars, it in (("*", parsed.vararg), ("**", parsed.kwarg)) if it}
    return order, {name: it and ast.unparse(it) for name, it in zip(names, defaults, strict=True)} | rest


if __name__ == "__main__":
    if faults := add(interface()):
        sys.exit("\n".join([*faults, f"{PINNED.name} is unchanged. Bring these back, and run this again."]))
