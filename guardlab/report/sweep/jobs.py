"""Finds every job below some folders, and what became of it. Nothing here writes."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import yaml

from guardlab.core.errors import InputError
from guardlab.core.files import MODEL_FOLDER
from guardlab.core.serialization import load_typed_yaml
from guardlab.metrics import Family
from guardlab.runs.layout import CONFIG, PREVIOUS, RESULTS, SCORED_TASKS, SHARD, SWEEP_INDEX, is_previous
from guardlab.runs.stored import StoredRun, read_results, read_run

State = Literal["done", "broken", "unfinished", "failed", "unreadable", "other"]

_SWEEP_CONFIG, _BY_NUMBER = "multirun.yaml", "${hydra.job.num}"
_MALFORMED = (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError, yaml.YAMLError)
_NO_RECORD = "It left no record: it failed before its start, or has not started."
_HOLD_NO_RUNS = (MODEL_FOLDER, "wandb")


@dataclass(frozen=True, eq=False)
class FoundJob:
    folder: Path
    name: str = ""  # the folder, less what all the jobs' paths share
    config: dict[str, Any] = field(default_factory=dict)  # of a job that left none, its overrides
    state: State = "done"
    why: str = ""  # never the run's own `problems`, as an error may quote a row
    run: StoredRun | None = None  # only if it is done


@dataclass(frozen=True)
class Sweep:
    """How the sweep that a job belongs to was started."""

    folder: Path
    cwd: Path
    flags: list[str]
    overrides: list[str]  # less those that name its folder or make it a sweep
    of_job: list[str]  # empty if the sweep's index does not have it


def sweep_of(job: FoundJob) -> Sweep | None:
    folder = job.folder.parent
    try:
        hydra = load_typed_yaml((folder / _SWEEP_CONFIG).read_bytes())["hydra"]
        given, runtime = [*hydra["overrides"]["task"], *hydra["overrides"]["hydra"]], hydra["runtime"]
        flags = [f"--config-dir={it['path']}" for it in runtime["config_sources"] if it["provider"] == "command-line"]
        index = json.loads((folder / SWEEP_INDEX).read_bytes()).values()
        own = [str(it) for entry in index if str(entry["number"]) == job.folder.name for it in entry["overrides"]]
        kept = [it for it in given if not it.lstrip("+").startswith(("hydra.mode=", "hydra.sweep.dir="))]
        return Sweep(folder, Path(runtime["cwd"]), flags, kept, own)
    except _MALFORMED:
        return None


def find_jobs(names: Sequence[str], families: Sequence[Family], skip: Path | None = None) -> list[FoundJob]:
    """The jobs in and below the named folders, less the folder `skip`."""
    found: dict[Path, FoundJob] = {}
    for name in names:
        root = Path(name).expanduser()
        if not name.strip() or not root.is_dir():
            raise InputError(f"task.run: {name!r} is not a folder. Give the folder of a run, or of a sweep.")
        # Not resolved, as a link's name is the one that the user chose.
        below = list(_below(Path(os.path.abspath(root)), {skip.resolve()} if skip else set()))  # noqa: PTH100
        if not below:
            raise InputError(f"There is no run in or below {root}. Give a folder with a {RESULTS} somewhere inside.")
        found |= {job.folder.resolve(): job for job in below}
    shared = os.path.commonpath([job.folder.parent for job in found.values()])
    return [_read(replace(job, name=job.folder.relative_to(shared).as_posix()), families) for job in found.values()]


def _config_of(folder: Path) -> dict[str, Any]:
    """The folder's config, or an empty one unless it is that of one of our jobs."""
    try:
        config = load_typed_yaml((folder / CONFIG).read_bytes())
    except _MALFORMED:
        return {}
    return config if isinstance(config, dict) and isinstance(config.get("task"), dict) else {}


def _below(folder: Path, seen: set[Path]) -> Iterator[FoundJob]:
    if folder.resolve() in seen:  # links may form a loop
        return
    seen.add(folder.resolve())
    try:
        inside = {path.name for path in folder.iterdir() if path.is_dir() and not path.name.startswith(".")}
        is_job = bool(config := _config_of(folder)) or (folder / RESULTS).exists()
        if is_previous(folder / PREVIOUS):
            is_job, inside = True, inside - {PREVIOUS}
    except OSError as error:
        yield FoundJob(folder, state="unreadable", why=f"The folder cannot be read: {error.strerror}.")
        return
    if is_job:
        yield FoundJob(folder, config=config)
        inside -= set(_HOLD_NO_RUNS)
    planned, by_number = _planned(folder, inside)
    count = 0
    for name in sorted({*inside, *(planned if by_number else ())}, key=lambda it: (it.zfill(9 * it.isdecimal()), it)):
        passed_over = (folder / name).resolve() in seen
        jobs = list(_below(folder / name, seen)) if name in inside else []
        if by_number and name in planned and not (jobs or passed_over):
            jobs = [FoundJob(folder / name, config=planned[name], state="failed", why=_NO_RECORD)]
        count += len(jobs) or passed_over
        yield from jobs
    for number in range(1, 0 if by_number else len(planned) - count + 1):
        yield FoundJob(folder / f"(missing job {number})", state="failed", why=_NO_RECORD)


def _planned(sweep: Path, inside: set[str]) -> tuple[dict[str, dict[str, Any]], bool]:
    """A sweep's jobs by number, with their overrides, and whether those numbers name their folders."""
    try:
        by_number = load_typed_yaml((sweep / _SWEEP_CONFIG).read_bytes())["hydra"]["sweep"]["subdir"] == _BY_NUMBER
    except _MALFORMED:
        return {}, False
    try:
        index = json.loads((sweep / SWEEP_INDEX).read_bytes()).values()
        return {str(int(it["number"])): dict(map(_override, it["overrides"])) for it in index}, by_number
    except _MALFORMED:  # without the index, a job that left no folder shows only as a gap
        last = max((int(name) for name in inside if name.isdecimal() and len(name) < 6), default=0)
        return {str(number): {} for number in range(last + 1) if by_number}, by_number


def _override(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    return key.lstrip("+~"), value


def _read(job: FoundJob, families: Sequence[Family]) -> FoundJob:
    """The job with its run or, if that gives no figures, with its state and the reason."""
    if job.state != "done":
        return job
    if not (job.folder / RESULTS).exists():
        if (job.folder / SHARD).is_file():
            return replace(job, state="other", why="It is a shard, which counts once task=merge has joined them all.")
        return replace(job, state="unfinished", why=f"It has no {RESULTS}: it stopped, or is still running.")
    try:
        results = read_results(job.folder)
        if results.task not in SCORED_TASKS and results.status != "broken":
            return replace(job, state="other", why=f"task={results.task} has a report of its own.")
        if results.broken:
            return replace(job, state="broken", why=f"Its figures cannot be trusted. Its {RESULTS} says why.")
        return replace(job, run=read_run(str(job.folder), families))
    except InputError as error:  # the report is shared, so it shows no path of this machine
        return replace(job, state="unreadable", why=str(error).replace(str(job.folder), job.name))
