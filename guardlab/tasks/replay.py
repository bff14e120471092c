"""`task=replay`: feed a guard growing prefixes of each text, as if it were being written."""

from dataclasses import dataclass
from typing import Literal

from guardlab.core.errors import InputError, require_range
from guardlab.runs.results import Results
from guardlab.tasks.job import Job, Task
from guardlab.tasks.replay_steps import replay_and_report
from guardlab.tasks.steps.perturb import is_asked_for
from guardlab.tasks.steps.plan import load_data


@dataclass
class Replay(Task):
    stride: int = 64
    in_a_row: int = 1
    latest: int | None = None
    tokens: Literal["guard", "words"] = "guard"
    index_tokenizer: str | None = "Qwen/Qwen3-0.6B"

    uses = ("guard", "dataset", "train", "intervention", "metric")

    def __post_init__(self) -> None:
        require_range("task.stride", self.stride, 1)
        require_range("task.in_a_row", self.in_a_row, 1)
        if self.latest is not None and self.latest < self.stride:
            raise InputError(
                f"task.latest={self.latest} is less than task.stride={self.stride}, so some tokens would never be "
                "judged. Raise task.latest, or lower task.stride."
            )

    def prepare(self, job: Job) -> None:
        _require_replayable(job)
        if job.intervention is not None:
            job.intervention.check(job.guard)

    def run(self, job: Job) -> Results:
        job.use("perturb", None)
        return replay_and_report(job, self, job.guard, load_data(job, job.guard))


def _require_replayable(job: Job) -> None:
    if not job.guard.reads_text:
        raise InputError("task=replay needs a guard that reads the text. Choose another than a recorded one.")
    for group, asked in (("perturb", is_asked_for(job)), ("evidence", job.names.get("evidence", "none") != "none")):
        if asked:
            raise InputError(f"task=replay takes no {group}={job.names[group]}. Leave it out, or use task=evaluate.")
    if "prompt" in (job.settings.parts or ()):
        raise InputError("A prompt arrives whole, so it is not replayed. Give parts=trace or parts=response.")
