"""Which groups and top-level keys each task reads, and the complaint about a setting that it would ignore."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from guardlab.config.compose import Composer
from guardlab.config.overrides import place_of
from guardlab.core.errors import InputError
from guardlab.tasks.job import Settings

_ENGINE = ("backend", "quant", "long_input")  # they reach a guard only through its config
_JUDGING = ("guard", "dataset", "seed", "cache", "max_no_verdict")
_SCORING = (*_JUDGING, "on_no_verdict", "slice_by", "published")
_EVALUATING = (*_SCORING, "perturb", "evidence", "metric", "parts")
_REPAIRING = ("intervention", "train")
_ATTACKING = ("target", "judge", "attack")
_GROUPS = ("guard", "backend", "quant", "dataset", "perturb", "intervention", "evidence", "metric", *_ATTACKING)
KEYS = frozenset((*_GROUPS, *_ENGINE, *_EVALUATING, *_REPAIRING))  # any other, such as `logger`, is always allowed

# By class. A plugin's task says the same with `Task.reads`.
READS: Mapping[str, tuple[str, ...]] = {
    "Evaluate": (*_EVALUATING, *_REPAIRING),
    "Scan": (*_SCORING, *_REPAIRING, "perturb", "parts"),
    "Check": ("guard", "dataset", "seed", "max_no_verdict", "parts"),
    "Choose": ("dataset", "perturb", "metric", "parts", "seed", "cache", "max_no_verdict", "on_no_verdict"),
    "CueSearch": (*_SCORING, "perturb", "metric"),
    "AttackTask": (*_SCORING, *_REPAIRING, *_ATTACKING, "perturb"),
    "Replay": (*_SCORING, *_REPAIRING, "metric", "parts"),
    "Train": (*(key for key in _EVALUATING if key != "guard"), *_ENGINE, "train"),
    "Shard": _EVALUATING,
    "Merge": ("metric",),
    "Compare": ("metric", "seed", "on_no_verdict", "max_no_verdict"),
    "Gate": ("metric", "seed"),
    "Report": ("metric", "seed"),
    "PaperTable": (),
    "Audit": ("dataset", "train", "seed"),
    "Curate": ("dataset", "train", "seed"),
    "Build": ("dataset", "seed", "cache", "max_no_verdict"),
    "Download": ("guard", "dataset", "train", "seed", *_ATTACKING),
    "Serve": (),
    "Listing": _GROUPS,  # it marks the choices
}

_LEAVE = "Leave it out"
_REPAIR_FIRST = "Repair first, and then give guard=saved guard.run=RUN"
_ELSEWHERE: dict[tuple[str | None, str | None], str] = {  # by class and key, either of which may be None for any
    ("AttackTask", "parts"): "Say what the guard reads with task.screen",
    ("Audit", "guard"): "It examines data alone. Leave it out, or measure the guard with task=evaluate",
    ("Build", "backend"): "Each model has its own, as in backend@task.generators.first.backend=http",
    ("Build", "quant"): "Each model has its own, as in quant@task.generators.first.backend.quant=int8",
    ("Check", "cache"): "It always asks the guard afresh. Leave it out",
    ("Check", "intervention"): _REPAIR_FIRST,
    ("Choose", "guard"): "Name the candidates as in 'task.guards=[keywords,{guard:classifier,model:FOLDER}]'",
    ("Choose", "intervention"): "Run task=evaluate with it, and give that run in task.runs",
    ("CueSearch", "intervention"): _REPAIR_FIRST,
    ("CueSearch", "parts"): "Choose the part with perturb.part",
    ("Gate", "on_no_verdict"): "Set it in the policy",
    ("Serve", "guard"): "Serve the guard of a finished run with task.guard=RUN",
    ("Shard", "intervention"): _REPAIR_FIRST,
    ("Train", "guard"): "Name the model to train with task.model",
    ("Train", "intervention"): "Train first, and then repair the run's model/",
    ("Compare", None): "Leave it out, or give it to the runs that you compare",
    ("Gate", None): "Leave it out, or give it to the run that you gate",
    ("Merge", None): "The merge takes its settings from the shards. Leave it out, or give it to them",
    ("Serve", None): "A run's guard is served as it was measured, and jobs take `always` in task.menu. Leave it out",
    **{(None, key): "Leave it out, or use task=attack" for key in _ATTACKING},
    **{(None, key): "Leave it out, or use task=evaluate" for key in ("evidence", "perturb", "metric", "published")},
}


def top_key(override: str) -> str:
    """`train` for `dataset@train=file`, and for `train.path`."""
    return place_of(override.partition("=")[0]).partition(".")[0]


def unread(task: type, config: Mapping[str, Any], keys: Collection[str], composer: Composer) -> dict[str, str]:
    """For each of these top-level keys that this task with this config does not read, what follows the complaint."""
    kind = task.__name__ if task.__module__.startswith("guardlab.") else None
    reads = vars(task).get("reads", READS.get(kind or ""))  # not inherited, as a subclass may read more
    if reads is None:
        return {}
    found = {}
    for key in (it for it in keys if it in KEYS):
        if key in reads:
            why = _idle(kind, key, config)
        elif key in _ENGINE and ("guard" in reads or kind == "Choose"):
            why = None if _reaches_a_guard(kind, key, reads, config, composer) else _no_engine(kind, key)
        else:
            cures = (_ELSEWHERE.get(it) for it in ((kind, key), (kind, None), (None, key)))
            why = f". {next(filter(None, cures), _LEAVE)}."
        if why:
            found[key] = why
    return found


def complaints(ignored: Mapping[str, str], given: Iterable[str], names: Mapping[str, str | None]) -> dict[str, str]:
    """A fault for each top-level key that is `ignored`, which names what was `given` under it, but no value."""
    shown: dict[str, list[str]] = {}
    for key in given:
        top = top_key(key)
        choice = names.get(top) if place_of(key) == top else None
        asks_nothing = key.startswith("~") or (choice == "none" and top != "guard")
        if top in ignored and not asks_nothing:
            shown.setdefault(top, []).append(key.lstrip("+") + (f"={choice}" if choice else ""))
    return {top: f"task={names.get('task')} takes no {' or '.join(keys)}{ignored[top]}" for top, keys in shown.items()}


def _idle(kind: str | None, key: str, config: Mapping[str, Any]) -> str | None:
    """Why a key that the task can read comes to nothing beside the other settings."""
    own, value = config["task"], config.get(key)
    if key in ("intervention", "evidence") and not (isinstance(value, dict) and "_target_" in value):
        return f" beside {key}=none. Choose another {key}, or leave it out."
    if key == "train" and "intervention" in READS.get(kind or "", ()) and _idle(kind, "intervention", config):
        return " without an intervention to learn from it. Add one, such as intervention=auto, or leave it out."
    if kind == "Choose" and key in ("dataset", "perturb", "cache", "max_no_verdict") and not own.get("guards"):
        return f", as task.runs are scored on their own rows and attacks. Leave {key}= out, or add task.guards."
    if kind == "Check" and key in ("dataset", "seed") and own.get("canaries") != "dataset" and not own.get("rows"):
        return " with task.rows=0. Add task.canaries=dataset, or leave it out."
    return None


def _reaches_a_guard(
    kind: str | None, key: str, reads: Collection[str], config: Mapping[str, Any], composer: Composer
) -> bool:
    guards = [config.get("guard")] if "guard" in reads else []
    guards += [judge.get("guard")] if "judge" in reads and isinstance(judge := config.get("judge"), dict) else []
    if _takes(guards, key, config.get(key)):
        return True
    entries = config["task"].get("guards") if kind in ("Choose", "Download") else None
    return isinstance(entries, list) and any(_candidate_takes(it, key, composer) for it in entries)


def _no_engine(kind: str | None, key: str) -> str:
    cause = "no guard of this run " + ("reads that key" if key == "long_input" else "has a model for it")
    if kind == "AttackTask" and key != "long_input":
        example = "backend@target.backend=http" if key == "backend" else "quant@target.backend.quant=int8"
        return f", as {cause}. Leave it out, or give it to the target, as in {example}."
    return f", as {cause}. {_LEAVE}."


def _takes(node: Any, key: str, value: Any) -> bool:
    """Whether a guard's resolved config has this top-level key or its value, as `${backend}` puts it there."""
    if isinstance(node, dict) and key != "long_input" and str(node.get("_target_")).endswith(".saved_guard"):
        return _holds_a_model(node.get("run"))
    if isinstance(node, dict) and key == "backend" and isinstance(own := node.get("backends"), dict):
        node = {slot: it for slot, it in node.items() if slot != "backends" and not own.get(slot)}  # of a chain
    inside = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return node == value or (isinstance(node, dict) and key in node) or any(_takes(it, key, value) for it in inside)


def _holds_a_model(run: Any) -> bool:
    """Whether a run's guard has a model that `backend` would run. One on a server stays there."""
    from guardlab.shipping.loading import each_node, refusing_damage  # it imports every kind of guard
    from guardlab.shipping.manifest import read_manifest

    folder = Path(str(run)).expanduser()
    try:
        with refusing_damage(folder):
            nodes = each_node(read_manifest(folder)["guard"])
            return any("backend" in it and it["backend"]["kind"] != "http" for it in nodes)
    except InputError:
        return True  # the guard will say what is wrong with it


def _candidate_takes(entry: Any, key: str, composer: Composer) -> bool:
    """The same for an entry of task.guards, which inherits no group that it sets itself."""
    settings = entry if isinstance(entry, dict) else {"guard": entry}
    try:
        config = {"long_input": Settings.long_input, **composer.guard([f"guard={settings.get('guard')}"])[0]}
    except InputError:
        return True  # the task will say what is wrong with it
    return key not in settings and _takes(config["guard"], key, config[key])
