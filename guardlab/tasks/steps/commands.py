"""The command that a run ends on, made of the user's own settings."""

import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from guardlab.config.catalog import OVERLAYS
from guardlab.config.compose import as_input_errors, choices_of, resolved, without_hydra
from guardlab.config.overlays import spelt_out
from guardlab.config.overrides import IN_MEMORY, is_well_formed, override_value
from guardlab.core.errors import InputError
from guardlab.report.document import NextStep
from guardlab.report.figures import listing
from guardlab.report.outbound import without_secret, without_wording
from guardlab.tasks.assembly import ignored_keys
from guardlab.tasks.ignored import KEYS, top_key
from guardlab.tasks.job import UNRECORDED, Job

GUARD = ("guard", "backend", "quant", "long_input")
# Few tasks take these as another one does, so a next command gives its own.
_OF_ONE_TASK = ("task", "perturb", "metric", "evidence", "published", "target", "judge", "attack", *UNRECORDED)
_IN_LIBRARY = ("scan", "evaluate", "compare", "gate", "choose")


def next_step(job: Job, lead: str, *commands: Sequence[str]) -> NextStep:
    """`lead` says what the commands do, and ends on no mark. Each is a list of arguments.

    Of the user's own settings among them, those that the command's task would ignore are left out.
    """
    if any(IN_MEMORY in it for words in commands for it in words):  # a library call's function or DataFrame
        tasks = [next((it[5:] for it in words if it.startswith("task=")), "evaluate") for words in commands]
        calls = f" In Python, call {listing([f'guardlab.{it}' for it in tasks])}."
        return NextStep(f"{lead}.{calls if set(tasks) <= set(_IN_LIBRARY) else ''}")
    theirs = settings_of(job)
    commands = tuple(_without_ignored(job, words, theirs) for words in commands)
    own = [f"--config-dir={it.path}" for it in job.composer.loader.get_sources() if it.provider == "command-line"]
    typed, shared = (
        " && ".join(
            shlex.join(["guardlab", *own, *(hide(it) if it in theirs else it for it in words)]) for words in commands
        )
        for hide in (without_secret, without_wording)
    )
    return NextStep(lead, typed, shared)


def carried(job: Job, *dropped: str) -> list[str]:
    """The user's settings of the guard, the data and the like, less those under `dropped`. `next_step` prunes them."""
    return [it for it in settings_of(job) if top_key(it) not in (*_OF_ONE_TASK, *dropped)]


def given(job: Job, *keys: str) -> list[str]:
    """The user's settings under these top-level keys."""
    return [it for it in settings_of(job) if top_key(it) in keys]


def near(path: Path) -> Path:
    """The path from the working folder, if it lies inside."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def path_setting(key: str, path: Path) -> str:
    return f"{key}={override_value(str(near(path)))}"


def settings_of(job: Job) -> list[str]:
    """The command line, with an overlay's settings in its place, as it may also name a task, a folder or a sweep."""
    if not any(top_key(it) in OVERLAYS for it in job.overrides):
        return list(job.overrides)
    return spelt_out(job.composer, job.overrides, job.config)


def _without_ignored(job: Job, words: Sequence[str], theirs: Collection[str]) -> list[str]:
    inherited = [it for it in words if it in theirs and top_key(it) in KEYS]
    if not inherited:
        return list(words)
    try:
        with as_input_errors():
            config = job.composer.compose([it for it in words if is_well_formed(it) and not it.startswith("-")])
            values, names = resolved(without_hydra(config)), choices_of(config.hydra)
        keys = [it.partition("=")[0] for it in inherited]
        ignored = ignored_keys(values, names, job.composer, keys)
    except InputError:  # such as a place for the user to fill in
        ignored = dict(job.ignored)
    return [it for it in words if not (it in inherited and top_key(it) in ignored)]
