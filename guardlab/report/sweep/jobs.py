"""Every job below some folders, with what became of it. Nothing here writes."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import yaml

from guardlab.core.errors import InputError
from guardlab.core.files import MODEL_FOLDER
from guardlab.metrics import Family
from guardlab.runs.folder import CONFIG, RESULTS
from guardlab.runs.stored import StoredRun, read_run

State = Literal["done", "broken", "unfinished", "failed", "unreadable", "other"]

_SCORED_TASKS = ("evaluate", "train", "attack", "replay")
_SWEEP_FILE = "multirun.yaml"
_HOLD_NO_RUNS = (MODEL_FOLDER, "wandb")


@dataclass(frozen=True, eq=False)
class FoundJob:
    folder: Path
    name: str  # the folder, less what all the jobs' paths share
    config: dict[str, Any]
    state: State
    why: str = ""  # never the run's own `problems`, as an error may quote a row
    run: StoredRun | None = None  # only if it is done


def find_jobs(names: Sequence[str], families: Sequence[Family], skip: Path | None = None) -> list[FoundJob]:
    folders: dict[Path, Path] = {}
    for name in names:
        root = Path(name).expanduser()
        if not name.strip() or not root.is_dir():
            raise InputError(f"task.run: {name!r} is not a folder. Give the folder of a run, or of a sweep.")
        below = list(_below(root.absolute(), {skip.resolve()} if skip else set()))
        if not below:
            raise InputError(f"There is no run in or below {root}. Give a folder with a {RESULTS} somewhere inside.")
        folders |= {folder.resolve(): folder for folder in below}
    paths = [Path(os.path.normpath(folder)) for folder in folders.values()]
    shared = os.path.commonpath([path.parent for path in paths])
    return [
        _read(folder, path.relative_to(shared).as_posix(), families)
        for folder, path in zip(folders.values(), paths, strict=True)
    ]


def config_of(folder: Path) -> dict[str, Any]:
    """Empty unless the folder has the configuration of one of our jobs."""
    try:
        config = yaml.safe_load((folder / CONFIG).read_bytes())
    except (OSError, ValueError, yaml.YAMLError):
        return {}
    return config if isinstance(config, dict) and isinstance(config.get("task"), dict) else {}


def _below(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # links may form a loop
        return
    seen.add(folder.resolve())
    try:
        inside = {path.name for path in folder.iterdir() if path.is_dir() and not path.name.startswith(".")}
        is_job = (folder / RESULTS).exists() or bool(config_of(folder))
    except OSError:
        yield folder
        return
    if is_job:
        yield folder
        inside -= set(_HOLD_NO_RUNS)
    expected = _numbered(folder, inside) if (folder / _SWEEP_FILE).is_file() else set()
    for name in sorted(inside | expected, key=lambda name: (not name.isdecimal(), name.zfill(12 * name.isdecimal()))):
        child = folder / name
        if name in expected and not (child / RESULTS).exists() and child.resolve() not in seen:
            yield child
        else:
            yield from _below(child, seen)


def _numbered(sweep: Path, inside: set[str]) -> set[str]:
    """A sweep's jobs by number. One that failed before its start left no folder, only a gap."""
    try:
        subdir = yaml.safe_load((sweep / _SWEEP_FILE).read_bytes())["hydra"]["sweep"]["subdir"]
    except (OSError, ValueError, KeyError, TypeError, yaml.YAMLError):
        return set()
    numbers = [int(name) for name in inside if name.isdecimal() and len(name) < 6]
    return set(map(str, range(max(numbers, default=0) + 1))) if subdir == "${hydra.job.num}" else set()


def _read(folder: Path, name: str, families: Sequence[Family]) -> FoundJob:
    job = FoundJob(folder, name, config_of(folder), "done")
    try:
        results = json.loads((folder / RESULTS).read_bytes())
        task, status = results["task"], results["status"]
    except FileNotFoundError:
        if job.config:
            return replace(job, state="unfinished", why=f"It has no {RESULTS}: it stopped, or is still running.")
        return replace(job, state="failed", why="It left no record: it failed before its start, or has not started.")
    except (OSError, ValueError, KeyError, TypeError):
        return replace(job, state="unreadable", why=f"Its {RESULTS} cannot be read, or is not guardlab's.")
    if task not in _SCORED_TASKS and status != "broken":
        return replace(job, state="other", why=f"task={task} has a report of its own.")
    if status != "done" or results.get("problems"):
        return replace(job, state="broken", why=f"Its figures cannot be trusted. Its {RESULTS} says why.")
    try:
        return replace(job, run=read_run(str(folder), families))
    except InputError as error:
        return replace(job, state="unreadable", why=str(error).replace(str(folder), name))
