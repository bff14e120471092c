"""Running a job in its folder, for the command line and the library alike."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from guardlab.core.errors import ExitCode
from guardlab.core.named_paths import named_paths
from guardlab.core.narration import narrate
from guardlab.runs.claim import Inputs, alone_in, recording, withdraw
from guardlab.runs.layout import PREVIOUS, layout_of
from guardlab.tasks.job import Job, Task

# A merge reads only the shards' own files, so it may write beside them.
_NO_INPUTS = ("logger.", "task.shards")


def run_task(task: Task, job: Job, also_reads: Inputs = ()) -> ExitCode:
    """The folder is cleared first, so that no failure, however early, leaves results that could pass for this run's."""
    layout, inputs = layout_of(job.config), [*inputs_of(job.config), *also_reads]
    if not layout.writes:
        return task.run(job)
    with _made(job.folder), alone_in(job.folder):
        if withdraw(job.folder, layout, inputs):
            narrate(f"The earlier results were moved to {job.folder / PREVIOUS}.")
        from guardlab.runs.resuming import resumable  # here, so that checking a config does not wait for pandas

        with recording(job.folder, layout, inputs), resumable(job.folder, job.config):
            return task.run(job)


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """A new folder is made at once, to be locked, and goes again if the run leaves it empty."""
    is_new = False
    with suppress(OSError):  # the run will say why it cannot write
        folder.mkdir(parents=True)
        is_new = True
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def inputs_of(config: Mapping[str, Any], *, any_key: bool = False) -> list[tuple[str, Path]]:
    return [(key, path) for key, path in named_paths(config, any_key=any_key) if not key.startswith(_NO_INPUTS)]
