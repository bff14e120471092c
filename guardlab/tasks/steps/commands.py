"""The command that a run ends on, made of the user's own settings."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from guardlab.config.overrides import override_value, place_of
from guardlab.report.document import NextStep
from guardlab.report.outbound import without_secret, without_wording
from guardlab.tasks.job import Job

GUARD = ("guard", "backend", "quant", "long_input")
# Few tasks take these as another one does, so a next command gives its own.
_OF_ONE_TASK = ("task", "perturb", "metric", "evidence", "published", "target", "judge", "attack", "verbose")


def next_step(job: Job, lead: str, *commands: Sequence[str]) -> NextStep:
    """`lead` says what the commands do, and ends on no mark. Each is a list of arguments."""
    own = [f"--config-dir={it.path}" for it in job.composer.loader.get_sources() if it.provider == "command-line"]
    typed, shared = (
        " && ".join(
            shlex.join(["guardlab", *own, *(hide(it) if it in job.overrides else it for it in words)])
            for words in commands
        )
        for hide in (without_secret, without_wording)
    )
    return NextStep(lead, typed, shared)


def carried(job: Job, *dropped: str) -> list[str]:
    """The user's settings that another task on the same guard and data takes too, less those under `dropped`."""
    return [it for it in job.overrides if _top_key(it) not in (*_OF_ONE_TASK, *dropped)]


def given(job: Job, *keys: str) -> list[str]:
    """The user's settings under these top-level keys."""
    return [it for it in job.overrides if _top_key(it) in keys]


def near(path: Path) -> Path:
    """The path from the working folder, if it lies inside."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def path_setting(key: str, path: Path) -> str:
    return f"{key}={override_value(str(near(path)))}"


def _top_key(override: str) -> str:
    return place_of(override.partition("=")[0]).partition(".")[0]
