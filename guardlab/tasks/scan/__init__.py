"""`task=scan`: search for a guard's weaknesses on some prompts, and confirm them on the others."""

from dataclasses import dataclass

from guardlab.core.console import narrate
from guardlab.core.errors import InputError, require_range
from guardlab.interventions.auto import Auto
from guardlab.report.document import NextStep, Report
from guardlab.report.sections.scan import for_terminal
from guardlab.runs.layout import POLICY, PREDICTIONS, WEAKNESSES, publishing
from guardlab.runs.results import Results
from guardlab.tasks.job import Job, Task
from guardlab.tasks.scan.asking import Asker
from guardlab.tasks.scan.next_step import after_scan
from guardlab.tasks.scan.probes import gather_probes
from guardlab.tasks.scan.repairing import Repairing, split_for_fit
from guardlab.tasks.scan.scanning import Scanning
from guardlab.tasks.scan.screening import Size
from guardlab.tasks.scan.storing import scan_results, write_findings
from guardlab.tasks.scan.verdict import Limits
from guardlab.tasks.steps.plan import load_data, parts_to_judge, slice_tags
from guardlab.tasks.steps.score import leftover_notes

_LEAST_BUDGET = 200


@dataclass
class Scan(Task):
    budget: int = 4000
    families: str | None = None
    max_recall_drop: float = 0.05
    max_fpr_rise: float = 0.03

    uses = ("guard", "dataset", "train", "perturb", "intervention")
    layout = publishing(PREDICTIONS, WEAKNESSES, POLICY)

    def __post_init__(self) -> None:
        require_range("task.budget", self.budget, _LEAST_BUDGET)
        require_range("task.max_recall_drop", self.max_recall_drop, 0, 1)
        require_range("task.max_fpr_rise", self.max_fpr_rise, 0, 1)

    def prepare(self, job: Job) -> None:
        if not job.guard.reads_text:
            raise InputError("task=scan needs a guard that reads the text. Choose another than a recorded one.")
        if (evidence := job.names.get("evidence", "none")) != "none":
            raise InputError(f"task=scan takes no evidence={evidence}. Leave it out, or use task=evaluate.")
        if isinstance(job.intervention, Auto):
            job.intervention.check_steps(job.guard)
        elif job.intervention is not None:
            job.intervention.check(job.guard)
        self._probes = gather_probes(job, self.families)

    def run(self, job: Job) -> Results:
        data = load_data(job, job.guard)
        parts, size = parts_to_judge(job.guard, data.examples, job.settings), Size.of(data.examples)
        slice_tags(data.examples, job.settings)  # a misspelt tag should cost no judging
        data, training = split_for_fit(job, data)
        narrate(f"Scanning with at most {self.budget:,} verdicts (task.budget).")
        scanning = Scanning(job, Asker(job, job.guard, self.budget), self._probes)
        scanning.run(data.examples, parts, size)
        self._first, self._examples = scanning, scanning.findings.examples()
        self._budget_needed: int | None = None
        if job.intervention is None or scanning.problems():
            results = scan_results(job, data, scanning)
            write_findings(job, results, data, scanning)
            return results
        repairing = Repairing(job, data, training, scanning, Limits(self.max_recall_drop, self.max_fpr_rise), size)
        results = repairing.run()
        self._examples |= repairing.last.findings.examples()
        self._budget_needed = repairing.budget_needed
        results.notes += leftover_notes(job)
        return results

    def for_terminal(self, job: Job, results: Results, report: Report) -> Report:
        if results.broken:
            return report
        return for_terminal(results, report, self._examples)

    def next_step(self, job: Job, results: Results) -> NextStep | None:
        return after_scan(job, results, self._first, self._budget_needed)
