"""`task=scan`: search for a guard's weaknesses on some prompts, and confirm them on the others."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from guardlab.core.console import narrate
from guardlab.core.errors import InputError, require_range
from guardlab.core.records import Data
from guardlab.metrics import Classification, Evasion, Family, score, score_slices
from guardlab.perturb.found import write_weaknesses
from guardlab.report.document import Report
from guardlab.report.sections.scan import for_terminal
from guardlab.runs import health
from guardlab.runs.folder import write_predictions
from guardlab.runs.layout import POLICY, PREDICTIONS, WEAKNESSES, publishing
from guardlab.runs.results import Measures, Results, ScanSummary
from guardlab.tasks.job import Job, Task
from guardlab.tasks.scan.asking import Asker
from guardlab.tasks.scan.findings import Findings
from guardlab.tasks.scan.next_step import next_command
from guardlab.tasks.scan.policy import write_policy
from guardlab.tasks.scan.probes import gather_probes
from guardlab.tasks.scan.proof import decide, measure
from guardlab.tasks.scan.screening import (
    STAND_INS,
    Screened,
    clean_answers,
    screen,
    searchable,
    side_of,
    split,
    stand_ins,
    with_enough,
)
from guardlab.tasks.scan.search import search_paddings, search_rewritings
from guardlab.tasks.steps.plan import is_asked_for, load_data, parts_to_judge, slice_tags
from guardlab.tasks.steps.score import sources_of

_LEAST_BUDGET = 200
# The rows are picked by their labels, so figures that depend on how common harm is would be wrong.
_SOUND = ("recall", "fpr", "auroc", "evasion_rate", "false_alarm_rate", "no_verdict", "long_input")


@dataclass
class Scan(Task):
    budget: int = 4000
    families: str | None = None

    uses = ("guard", "dataset", "perturb")
    layout = publishing(PREDICTIONS, WEAKNESSES, POLICY)

    def __post_init__(self) -> None:
        require_range("task.budget", self.budget, _LEAST_BUDGET)

    def prepare(self, job: Job) -> None:
        if job.intervention is not None:
            raise InputError("task=scan applies no intervention. Scan the repaired guard: guard.model=RUN_FOLDER.")
        if not job.guard.reads_text:
            raise InputError("task=scan needs a guard that reads the text. Choose another than a recorded one.")
        if (evidence := job.names.get("evidence", "none")) != "none":
            raise InputError(f"task=scan takes no evidence={evidence}. Leave it out, or use task=evaluate.")
        self._probes = gather_probes(job, self.families)

    def run(self, job: Job) -> Results:
        guard, self._findings = job.guard, Findings()
        data = load_data(job, guard)
        parts = parts_to_judge(guard, data.examples, job.settings)
        slice_tags(data.examples, job.settings)  # a misspelt tag should cost no judging
        narrate(f"Scanning with at most {self.budget:,} verdicts (task.budget).")
        asker = Asker(job, self.budget)
        screened: list[Screened] = []
        with asker.at_work():
            screened = screen(asker.meter, data.examples, parts, job.settings.seed)
            if not asker.problems(asker.table(clean_answers(screened))):
                self._scan(job, asker, data, screened)
        return self._results(job, data, screened, asker)

    def for_terminal(self, job: Job, results: Results, report: Report) -> Report:
        if results.broken:
            return report
        shown = for_terminal(results, report, self._findings.examples())
        return replace(shown, next_command=next_command(job, has_found=bool(self._findings.confirmed)))

    def _scan(self, job: Job, asker: Asker, data: Data, screened: Sequence[Screened]) -> None:
        """Scan each part that has enough catches. They share what is left of the budget."""
        findings, meter = self._findings, asker.meter
        ready, findings.notes = with_enough(screened, len(data.examples))
        held_out = split(ready)
        for number, own in enumerate(ready):
            end = meter.asked + meter.left // (len(ready) - number)
            findings.rows[own.part] = self._scan_part(job, asker, own, held_out, end)
        findings.confirmed = decide(findings.claims)
        findings.notes += findings.gaps()

    def _scan_part(
        self, job: Job, asker: Asker, screened: Screened, held_out: set[Hashable], end: int
    ) -> dict[str, int]:
        """Search and measure until the meter reaches `end`. This returns the numbers of rows."""
        probes, findings, meter = self._probes, self._findings, asker.meter
        catches, passed = (side_of(screened, flagged, held_out) for flagged in (True, False))
        if len(passed.search) < STAND_INS // 2:
            passed.search = stand_ins(meter, screened, min(STAND_INS, end - meter.asked))
        rows = searchable(screened.judged, held_out) if probes.mines else None
        rewritings, budget = probes.rewritings_of(job, screened.part), end - meter.asked
        # Half goes to the search. What a step leaves goes to the proof, which takes the rarer false alarms first.
        evasions = search_rewritings(meter, catches, rewritings, int(0.06 * budget))
        evasions += search_paddings(meter, catches, probes.families, rows, int(0.37 * budget))
        alarms = search_rewritings(meter, passed, rewritings, int(0.03 * budget))
        alarms += search_paddings(meter, passed, probes.families, rows, int(0.09 * budget))
        for side, leads, share in ((passed, alarms, 0.2), (catches, evasions, 1)):
            claims, again = measure(meter, side, leads, int(share * (end - meter.asked)), asker.afresh)
            findings.claims += claims
            findings.repeats.append((side, again))
        findings.leads += [*evasions, *alarms]
        return {
            "catches": len(screened.catches),
            "catches_held_out": len(catches.held_out),
            "passed": len(screened.passed),
            "passed_held_out": len(passed.held_out),
        }

    def _results(self, job: Job, data: Data, screened: Sequence[Screened], asker: Asker) -> Results:
        guard, findings = job.guard, self._findings
        table = asker.table([*clean_answers(screened), *findings.answers()])
        write_predictions(job.folder, table)
        notes = [*data.notes, *filter(None, [guard.note]), *self._probes.notes, *findings.notes]
        notes += asker.tell_of_failures(table)
        sources = sources_of(job, guard, data, None)
        sources["perturb"] = {"name": job.names["perturb"] if is_asked_for(job) else "all"}
        results = job.results(asker.problems(table), notes, **sources)
        results.counts, results.weaknesses = health.counts(table), []
        results.scan = ScanSummary(budget=self.budget, asked=asker.meter.asked, rows=findings.rows)
        if not results.broken:
            _add_figures(job, results, table, slice_tags(data.examples, job.settings) or [])
            results.weaknesses, results.scan.others = findings.weaknesses(), findings.others()
            write_weaknesses(job.folder / WEAKNESSES, findings.entries())
            write_policy(job.folder / POLICY, results, screened, data.examples)
        return results


def _add_figures(job: Job, results: Results, table: pd.DataFrame, tags: Sequence[str]) -> None:
    unlabelled = {f"{part}/flag_rate" for part, rows in table.groupby("part") if rows["gold"].isna().all()}

    def sound(measures: Measures) -> Measures:
        return {key: it for key, it in measures.items() if key.split("/")[1] in _SOUND or key in unlabelled}

    families: list[Family] = [Classification(), Evasion()]
    rules: dict[str, Any] = {"on_no_verdict": job.settings.on_no_verdict, "seed": job.settings.seed}
    results.metrics = sound(score(table, families, **rules))
    sliced = score_slices(table, families, tags, **rules)
    results.slices = {tag: {value: sound(it) for value, it in values.items()} for tag, values in sliced.items()}
