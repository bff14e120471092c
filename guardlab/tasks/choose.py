"""`task=choose`: which guard to use, and at what threshold."""

from dataclasses import dataclass, field
from typing import Any

from guardlab.core.errors import InputError, require_range
from guardlab.runs.layout import (
    reading_runs,
)
from guardlab.runs.results import Results
from guardlab.tasks.job import Job, Task


@dataclass
class Choose(Task):
    guards: list[str | dict[str, Any]] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    max_fpr: float = 0.05
    confidence: float = 0.95
    prevalence: float | None = None
    margin: float = 0.03
    cascades: bool = True
    timed_rows: int = 20
    sheet_rows: int | None = None
    labels: str | None = None
    plan: str | None = None

    uses = ("dataset", "perturb", "metric")
    layout = reading_runs("candidates.parquet", may_write=("conf",))

    def __post_init__(self) -> None:
        if not (self.guards or self.runs):
            raise InputError("task=choose needs candidates: 'task.guards=[keywords,smollm2]' or 'task.runs=[A,B]'.")
        for key in ("max_fpr", "prevalence", "margin"):
            if (share := getattr(self, key)) is not None and not 0 < share < 1:
                raise InputError(f"task.{key} cannot be {share:g}. Give a share between 0 and 1, such as 0.05 for 5%.")
        require_range("task.confidence", self.confidence, 0.5, 0.9999)
        require_range("task.timed_rows", self.timed_rows, 0)
        if self.sheet_rows is not None:
            require_range("task.sheet_rows", self.sheet_rows, 20)
        if self.plan and not self.labels:
            raise InputError("task.plan goes with a filled sheet. Add task.labels=FILE, or leave it out.")

    def run(self, job: Job) -> Results:
        from guardlab.tasks.choosing.steps import choose_and_report  # TEMPORARY: an import circle

        return choose_and_report(job, self)
