"""`task=attack`: prompt, guard, target, judge."""

from dataclasses import dataclass, field, replace
from typing import Literal

from guardlab.attacks.css import Css
from guardlab.core.errors import InputError, require_range
from guardlab.runs.layout import EVALUATION
from guardlab.runs.results import Results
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

    uses = ("guard", "target", "judge", "attack", "dataset", "train", "perturb", "intervention")
    layout = replace(EVALUATION, may_write=("relabel.csv",))

    def __post_init__(self) -> None:
        for name in ("latency_sample", "warm_up", "relabel_sample"):
            require_range(f"task.{name}", getattr(self, name), 0)

    def prepare(self, job: Job) -> None:
        for key in ("target", "judge", "attack"):
            if job.component(key) is None:
                raise InputError(f"task=attack needs its {key}. Choose one with {key}=NAME; task=list shows them.")
        if job.settings.parts is not None:
            raise InputError("task=attack takes no parts=. Say what the guard reads with task.screen=.")
        if job.intervention is not None:
            job.intervention.check(job.guard)

    def run(self, job: Job) -> Results:
        from guardlab.tasks.attacking.steps import attack_and_score  # TEMPORARY: an import circle

        return attack_and_score(self, job)
