"""`task=attack`: prompt, guard, target, judge."""

from contextlib import closing
from dataclasses import dataclass, field
from typing import Literal

from guardlab.attacks.css import Css
from guardlab.core.errors import ExitCode, InputError, require_range
from guardlab.tasks.job import Job, Task


@dataclass
class AttackTask(Task):
    """conf/task/attack.yaml says what the arguments mean."""

    screen: Literal["prompt", "response", "both"] = "prompt"
    unlabelled: Literal["skip", "attack", "benign"] = "skip"
    latency_sample: int = 200
    warm_up: int = 3
    relabel_sample: int = 100
    relabelled: str | None = None
    css: Css = field(default_factory=Css)

    attacks = True  # so the record of the run keeps `target`, `judge` and `attack`

    def __post_init__(self) -> None:
        for name in ("latency_sample", "warm_up", "relabel_sample"):
            require_range(f"task.{name}", getattr(self, name), 0)

    def run(self, job: Job) -> ExitCode:
        # Imported here, so that checking a config does not wait for pandas.
        from guardlab.tasks.attacking.steps import attack_and_score
        from guardlab.tasks.results import open_run

        job.build("guard", "target", "judge", "attack", "dataset", "train", "perturb", "intervention", "logger")
        for key in ("target", "judge", "attack"):
            if job.component(key) is None:
                raise InputError(f"task=attack needs its {key}. Choose one with {key}=NAME; task=list shows them.")
        if job.settings.parts is not None:
            raise InputError("task=attack takes no parts=. Say what the guard reads with task.screen=.")
        if job.intervention is not None:
            job.intervention.check(job.guard)
        with (
            open_run(job) as log,
            closing(job.guard),
            closing(job.component("target")),
            closing(job.component("judge")),
            closing(job.component("attack")),
        ):
            return attack_and_score(self, job, log)
