"""Write down the guard that a run offers. Each guard's `arguments()` say what it takes to build it again."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guardlab.backends.checkpoint import ModelFiles
from guardlab.backends.http import HttpBackend
from guardlab.backends.local import TransformersBackend
from guardlab.backends.vllm import VllmBackend
from guardlab.core.errors import InputError
from guardlab.core.files import MODEL_FOLDER
from guardlab.core.protocols import Guard
from guardlab.core.records import Part
from guardlab.core.serialization import to_jsonable
from guardlab.formats.base import Format
from guardlab.guards.chain import layers
from guardlab.guards.neural import NeuralGuard
from guardlab.guards.python import FunctionGuard
from guardlab.guards.saved import SavedGuard
from guardlab.metrics.operating import OperatingPoint
from guardlab.runs.layout import CONFIG
from guardlab.runs.results import Results
from guardlab.shipping.card import write_card
from guardlab.shipping.loading import each_place, identity, refusing_damage
from guardlab.shipping.manifest import FORMATS, GUARDS, HOSTED, Node, read_manifest, write_manifest
from guardlab.shipping.weights import moved, place_of

_BACKENDS = {"transformers": TransformersBackend, "vllm": VllmBackend, "http": HttpBackend}
_KINDS = {it: kind for table in (GUARDS, FORMATS, _BACKENDS) for kind, it in table.items()}


class _NotDataError(InputError):
    """The guard holds an object that no stored kind stands for."""


def store(
    folder: Path,
    results: Results,
    offered: object,
    parts: Sequence[Part] | None,
    configured: tuple[Guard | None, Any],
) -> None:
    """Write guard.json and any model card. `offered` is a guard, a `pick_of`, or the reason why there is none.

    `configured` is the job's own guard with its config, by which a plugin's guard is stored.
    """
    node, reason = None, offered if isinstance(offered, str) else None
    if reason is None:
        try:
            node = _Writer(folder, *configured).value(offered)
        except InputError as error:  # the figures are sound all the same
            reason = str(error)
    inside = list(layers(offered)) if isinstance(offered, Guard) else []
    models = [it for it in inside if isinstance(it, NeuralGuard) and it.base and _reads_run(it, folder)]
    if models:
        write_card(folder, results, models[0], [it for it in inside if it is not models[0]])
    is_all_weights = bool(models) and len(inside) == 1
    beyond_model = not is_all_weights and (results.intervention is not None or isinstance(offered, str))
    write_manifest(folder, results, guard=node, reason=reason, parts=parts, beyond_model=beyond_model)


def needs_trust(guard: Guard) -> bool:
    """Whether loading the guard will take `trust`, as it runs the user's code or sends text to a host."""

    def is_mere_data(it: Guard) -> bool:
        if isinstance(it, NeuralGuard) and (
            isinstance(it.backend, HttpBackend) or it.arguments().get("trust_remote_code")
        ):
            return False
        return isinstance(it, SavedGuard) or _KINDS.get(type(it), "plugin") not in ("plugin", "python", *HOSTED)

    return not all(map(is_mere_data, layers(guard)))


def _reads_run(guard: NeuralGuard, folder: Path) -> bool:
    return Path(guard.checkpoint.name).resolve() == (folder / MODEL_FOLDER).resolve()


def pick_of(option: OperatingPoint, candidates: Mapping[str, Guard | Path]) -> Any:
    """What task=choose measured. A candidate that is a run stands for its guard, which is never built."""
    members: list[Any] = []
    for name, threshold in zip(option.members, option.thresholds, strict=True):
        guard = _OfRun(it) if isinstance(it := candidates[name], Path) else it
        members.append(guard if threshold is None else {"kind": "threshold", "inner": guard, "threshold": threshold})
    if not option.send_on:
        return members[0]
    band = {"unsure": option.unsure} if option.unsure else {}
    cascade = {"kind": "chain", "rule": "cascade", "send_on": option.send_on, **band}
    return {**cascade, "first": members[0], "second": members[1]}


@dataclass
class _OfRun:
    folder: Path


@dataclass
class _Writer:
    folder: Path
    own: Guard | None
    own_config: Any

    def value(self, value: Any) -> Any:
        """The value with a node for each object in it."""
        if isinstance(value, Guard):
            return self._guard(value)
        if isinstance(value, _OfRun):
            return self._borrowed(value.folder)
        if isinstance(value, ModelFiles | Path):
            return self._place(value)
        if isinstance(value, Mapping):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if value is None or isinstance(value, str | int | float):
            return value
        return self._node(value)

    def _guard(self, guard: Guard) -> Node:
        if isinstance(guard, SavedGuard):
            return self._guard(guard.inner)
        if not guard.reads_text:
            raise InputError("its verdicts were recorded, and it cannot judge a new text")
        if isinstance(guard, FunctionGuard):
            raise InputError("its guard was a function in memory. Put it in a file, and evaluate it with guard=python")
        try:
            return self._node(guard)
        except _NotDataError:
            if guard is not self.own or "_target_" not in self.own_config:
                raise
        return {"kind": "plugin", "config": to_jsonable(self.own_config), "sha256": identity(guard)}

    def _node(self, part: Any) -> Node:
        if (kind := _KINDS.get(type(part))) is None:
            raise _NotDataError(
                f"its guard holds a {type(part).__name__}, which guardlab cannot store. A plugin's guard is stored "
                "if it is chosen with guard=NAME and its weights are not repaired"
            )
        return {"kind": kind, **self.value(part.arguments if isinstance(part, Format) else part.arguments())}

    def _place(self, held: ModelFiles | Path) -> Node:
        try:
            place = place_of(held, self.folder)
            written = [it.stat().st_mtime for it in ([held] if isinstance(held, Path) else held.files)]
        except OSError as error:
            raise InputError(f"{error.filename} could not be read when the run ended. Repeat the run") from error
        started = (self.folder / CONFIG).stat().st_mtime
        if "was_at" in place and any(started < it <= time.time() for it in written):
            raise InputError(f"{place['was_at']} changed while it was measured. Repeat the run")
        return place

    def _borrowed(self, run: Path) -> Node:
        node: Node = read_manifest(run)["guard"]
        with refusing_damage(run):
            for holder, key in each_place(node):
                holder[key] = moved(holder[key], run, self.folder)
        return node
