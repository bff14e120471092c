"""What each task writes into its run folder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from guardlab.core.files import MASK_FILE, MODEL_FOLDER, ROWS

CONFIG, PREDICTIONS, REPORT, RESULTS = "config.yaml", "predictions.parquet", "report.html", "results.json"
SHARD, SHARD_TABLE, RECEIPT = "shard.json", "shard.parquet", "job.json"
SWEEP_INDEX = "sweep.json"
LEDGER, UNFINISHED = ".written", ".unfinished"
# The last finished results, and their ledger. It is not hidden, so that a copy without dot files still has it.
PREVIOUS, PREVIOUS_LEDGER = "previous", "set-aside.txt"

JOURNAL = "journal.jsonl"
_CALIBRATION, _SUMMARY = "calibration.json", "summary.md"
_BUILD = ("build.json", "voted.jsonl", "dataset.jsonl", "retired.jsonl", JOURNAL)
_PARTS = ("public", "private")
_PROMPT_SET = (*_PARTS, "ratings.csv", "review.csv")
# These are no results, and may be the only copy, so they stay until a run writes new ones.
LASTING = (MODEL_FOLDER, MASK_FILE, _CALIBRATION, *_BUILD, *_PROMPT_SET)
# These grow, or change with each review, so no digest can stand for them.
CHANGING = (JOURNAL, "dataset.jsonl")


@dataclass(frozen=True)
class Layout:
    writes: tuple[str, ...] = ()  # before the run starts, each must be absent or guardlab's, and no input
    may_write: tuple[str, ...] = ()  # the user's files may lie here too, so each is checked only as it is written
    reads_runs: bool = False  # so it never replaces one
    refuses: tuple[str, ...] = ()  # a folder with any of these holds what this task must not replace
    holding: str = "a stored run, which would be overwritten"


_ALWAYS = (CONFIG, RESULTS, REPORT)
_JUDGING = Layout((*_ALWAYS, PREDICTIONS))


def _reading(*writes: str, may_write: tuple[str, ...] = ()) -> Layout:
    return Layout((*_ALWAYS, *writes), may_write, reads_runs=True, refuses=(PREDICTIONS, SHARD))


_BY_TASK = {
    "AttackTask": replace(_JUDGING, may_write=("relabel.csv",)),
    "Audit": Layout((*_ALWAYS, "cues.txt")),
    "Build": Layout((*_ALWAYS, *_BUILD)),
    "Check": Layout((*_JUDGING.writes, "inputs.txt")),
    "Choose": _reading("candidates.parquet", may_write=("conf",)),
    "Compare": _reading(_SUMMARY, "flipped.parquet"),
    "CueSearch": Layout((*_JUDGING.writes, "cues.yaml")),
    "Curate": Layout((*_ALWAYS, *_PROMPT_SET), refuses=_PARTS, holding="a prompt set, which is never overwritten"),
    "Download": Layout(),
    "Gate": _reading(_SUMMARY, "junit.xml"),
    "Listing": Layout(),
    "Merge": replace(_JUDGING, refuses=(SHARD,), holding="a shard"),
    "PaperTable": _reading(_SUMMARY),
    "Report": _reading(_SUMMARY, ROWS, may_write=("tables", "figures")),
    "Serve": Layout(),
    "Shard": Layout((CONFIG, RESULTS, SHARD, SHARD_TABLE)),
    "Train": Layout((*_JUDGING.writes, MODEL_FOLDER)),
}
_BY_INTERVENTION = {
    "Lora": (MODEL_FOLDER,),
    **dict.fromkeys(("RandomMask", "RobustGates", "SparseGates"), (MODEL_FOLDER, MASK_FILE)),
}


def layout_of(config: Mapping[str, Any]) -> Layout:
    """That of an evaluation, unless the config names another of guardlab's tasks."""
    layout = _BY_TASK.get(_class_of(config, "task"), _JUDGING)
    if PREDICTIONS not in layout.writes:
        return layout
    intervention = _class_of(config, "intervention")
    repair = _BY_INTERVENTION.get(intervention, ())
    if intervention == "Threshold" and _class_of(config, "guard") in ("ClassifierGuard", ""):
        repair = (MODEL_FOLDER,)
    elif intervention == "Windows" and config["intervention"].get("false_alarms") is not None:
        repair = (_CALIBRATION,)
    weights = (MODEL_FOLDER, MASK_FILE)  # which a plugin's intervention may write
    rows = (ROWS,) if (config.get("evidence") or {}).get("report_rows") else ()
    return replace(layout, writes=(*layout.writes, *repair, *rows), may_write=(*layout.may_write, *weights))


def is_previous(folder: Path) -> bool:
    """Whether it holds results that a rerun set aside. Whatever looks for runs passes over it."""
    return folder.name == PREVIOUS and (folder / PREVIOUS_LEDGER).is_file()


def current(root: Path, name: str) -> list[Path]:
    """The files of this name below `root`, less those in hidden folders or set aside."""
    return [
        path
        for path in sorted(root.rglob(name))
        if not any(it.name.startswith(".") or is_previous(root / it) for it in path.relative_to(root).parents[:-1])
    ]


def _class_of(config: Mapping[str, Any], key: str) -> str:
    node = config.get(key)
    return str(node.get("_target_", "")).rpartition(".")[2] if isinstance(node, Mapping) else ""
