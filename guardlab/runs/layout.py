"""The names of a run folder's files, and `Layout`, which says which of them a task writes."""

import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from guardlab.core.files import EFFECTS_FILE, MASK_FILE, MODEL_FOLDER, ROWS
from guardlab.core.store import JOURNAL

CONFIG, PREDICTIONS, REPORT, RESULTS = "config.yaml", "predictions.parquet", "report.html", "results.json"
SHARD, SHARD_TABLE, RECEIPT = "shard.json", "shard.parquet", "job.json"
SWEEP_INDEX = "sweep.json"
SCORED_TASKS = ("evaluate", "train", "attack", "replay", "scan")  # those whose runs task=report sets side by side
LEDGER, UNFINISHED = ".written", ".unfinished"
# The last finished results, and their ledger. It is not hidden, so that a copy without dot files still has it.
PREVIOUS, PREVIOUS_LEDGER = "previous", "set-aside.txt"

SUMMARY = "summary.md"
WEAKNESSES, POLICY = "weaknesses.yaml", "policy.yaml"
_CALIBRATION = "calibration.json"
BUILD_FILES = ("build.json", "voted.jsonl", "dataset.jsonl", "retired.jsonl", JOURNAL)
PROMPT_SET_PARTS = ("public", "private")
PROMPT_SET_FILES = (*PROMPT_SET_PARTS, "ratings.csv", "review.csv")
# Weights and built data may be the only copy, so they stay in place until a run writes new ones.
LASTING = (MODEL_FOLDER, MASK_FILE, _CALIBRATION, *BUILD_FILES, *PROMPT_SET_FILES)
# These grow, or change with each review, so no digest can stand for them.
CHANGING = (JOURNAL, "dataset.jsonl")


@dataclass(frozen=True)
class Layout:
    """The names that a task writes in its folder, and the folders that it refuses."""

    writes: tuple[str, ...] = ()  # before the run starts, each must be absent or guardlab's, and no input
    may_write: tuple[str, ...] = ()  # the user's files may lie here too, so each is checked only as it is written
    reads_runs: bool = False  # a task that reads stored runs never replaces one
    refuses: tuple[str, ...] = ()  # a folder with any of these holds what this task must not replace
    holding: str = "a stored run, which would be overwritten"  # what such a folder holds, for the message


def publishing(*writes: str, may_write: tuple[str, ...] = ()) -> Layout:
    """The layout of a task that returns results, and writes these files too."""
    return Layout((CONFIG, RESULTS, REPORT, *writes), may_write)


def reading_runs(*writes: str, may_write: tuple[str, ...] = ()) -> Layout:
    """The layout of a task that reads stored runs, and so must never be run in the folder of one."""
    return replace(publishing(*writes, may_write=may_write), reads_runs=True, refuses=(PREDICTIONS, SHARD))


EVALUATION = publishing(PREDICTIONS)
_OWN_TASKS = ("guardlab.tasks.", "guardlab.server.")
# By class name, as a layout is also needed for a config that cannot be built: a mistyped one, or a stored one.
_BY_INTERVENTION = {
    "Lora": (MODEL_FOLDER,),
    "Gates": (MODEL_FOLDER, EFFECTS_FILE),
    "RandomMask": (MODEL_FOLDER, MASK_FILE),
    **dict.fromkeys(("RobustGates", "SparseGates"), (MODEL_FOLDER, MASK_FILE, EFFECTS_FILE)),
}


def layout_of(config: Mapping[str, Any], task: object = None) -> Layout:
    """The task's layout, with what the config's intervention and evidence add. By default, the config's own task."""
    layout: Layout = getattr(task or _task_class(config), "layout", EVALUATION)
    if REPORT in layout.writes:  # a user's file of that name costs the page, and not the run
        layout = replace(layout, may_write=(*layout.may_write, ROWS))
    if PREDICTIONS not in layout.writes:
        return layout
    repair = _files_of(config, "intervention", _class_of(config, "guard"))
    weights = (MODEL_FOLDER, MASK_FILE)  # which a plugin's intervention may write
    return replace(layout, writes=(*layout.writes, *repair), may_write=(*layout.may_write, *weights))


def _files_of(holder: Mapping[str, Any], key: str, guard: str) -> tuple[str, ...]:
    """What the intervention under this key writes, for a guard of this class."""
    intervention = _class_of(holder, key)
    if intervention in ("Auto", "Stack"):
        return tuple(dict.fromkeys(name for member in holder[key] for name in _files_of(holder[key], member, guard)))
    if intervention == "Threshold" and guard in ("ClassifierGuard", ""):
        return (MODEL_FOLDER,)
    if intervention == "Windows" and holder[key].get("false_alarms") is not None:
        return (_CALIBRATION,)
    return _BY_INTERVENTION.get(intervention, ())


def is_previous(folder: Path) -> bool:
    """Whether a folder holds results that a rerun set aside."""
    return folder.name == PREVIOUS and (folder / PREVIOUS_LEDGER).is_file()


def current(root: Path, name: str) -> list[Path]:
    """The files of this name below `root`, less those in hidden folders or set aside."""
    return [
        path
        for path in sorted(root.rglob(name))
        if not any(it.name.startswith(".") or is_previous(root / it) for it in path.relative_to(root).parents[:-1])
    ]


def _task_class(config: Mapping[str, Any]) -> object:
    """The class of a config's task, if it is guardlab's own. A stranger's folder must not get anything imported."""
    node = config.get("task")
    if isinstance(node, Mapping) and str(target := node.get("_target_")).startswith(_OWN_TASKS):
        with suppress(ImportError, AttributeError, ValueError):
            return pkgutil.resolve_name(str(target))
    return None


def _class_of(config: Mapping[str, Any], key: str) -> str:
    node = config.get(key)
    return str(node.get("_target_", "")).rpartition(".")[2] if isinstance(node, Mapping) else ""
