"""What a guard is called where people read of it. `provenance.guard.name` stays the choice, which programs read."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from guardlab.core.files import MODEL_FOLDER

# These name a kind of guard, and not one guard. A library call's object is named by its class.
_GENERIC = (
    *("python", "classifier", "causal", "chat", "saved", "endpoint", "recorded", "chain"),
    *("PythonGuard", "ClassifierGuard", "GenerativeGuard", "StreamGuard", "Endpoint", "Chain", "SavedGuard"),
)
_DEFAULT, _DEFAULT_MODEL = "toxic_bert", "unitary/toxic-bert"  # with another model, it is guard=classifier
_LONGEST = 60


def guard_name(guard: Mapping[str, Any]) -> str | None:
    """The name of a guard's function, model or host, unless its choice says more.

    `guard` is its provenance, or its config with the choice as `name`. A plugin's may hold anything.
    """
    name = guard.get("name")
    has_other_model = name == _DEFAULT and guard.get("model") != _DEFAULT_MODEL
    own = _own_name(guard) if name is None or name in _GENERIC or has_other_model else None
    return own[:_LONGEST] if own else None if name is None else str(name)


def _own_name(guard: Mapping[str, Any]) -> str | None:
    texts = {key: it for key, it in guard.items() if isinstance(it, str) and it}
    if isinstance(members := guard.get("members"), Mapping):
        names = [guard_name(it) if isinstance(it, Mapping) else None for it in members.values()]
        return " & ".join(map(str, names)) if all(names) else None
    if "fn" in texts:  # module:client.check, file.py:check, or <outer.<locals>.check> for one in memory
        return re.split(r":|<locals>\.", texts["fn"])[-1].strip("<>")
    if texts.get("service", "Endpoint") != "Endpoint":
        return texts["service"]
    if "model" in texts:
        return _model_name(texts["model"])
    if "url" in texts:
        return _host(texts["url"])
    return f"recorded {texts['column']}" if "column" in texts else None


def _model_name(model: str) -> str | None:
    """The end of a hub id or a path. A run's weights are named after the run, and a hub snapshot after its model."""
    if "://" in model:
        return _host(model)
    steps = [it for it in re.split(r"[/\\]", model) if it.strip(".~")]
    if steps[-2:-1] == ["snapshots"] and len(steps) > 2:
        return steps[-3].rpartition("--")[2]
    return next((it for it in reversed(steps) if it != MODEL_FOLDER), None)


def _host(url: str) -> str | None:
    """The host alone, as a login, a path or a query may hold a key."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if "@" not in parts.path + parts.query + parts.fragment:  # a login with a slash in it would pass for the host
            return parts.hostname and parts.hostname + (f":{parts.port}" if parts.port else "")
    return None
