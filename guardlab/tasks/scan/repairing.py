"""A scan with an intervention: repair the scanned guard, scan it afresh, and decide whether it may ship."""

from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from guardlab.core.console import narrate, quietly
from guardlab.core.conversation import cases_of
from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.files import cache_dir
from guardlab.core.records import Data, Example
from guardlab.interventions.auto import Auto, Flaw
from guardlab.interventions.base import Intervention, Repair
from guardlab.runs.results import Results
from guardlab.tasks.job import Job
from guardlab.tasks.scan.asking import Asker
from guardlab.tasks.scan.comparing import compare
from guardlab.tasks.scan.scanning import Scanning
from guardlab.tasks.scan.screening import FEWEST_CATCHES, NothingToScanError, Size, has_pieces, wording_of
from guardlab.tasks.scan.storing import scan_results, write_findings, write_held_findings
from guardlab.tasks.scan.verdict import Limits, conclude, gate
from guardlab.tasks.steps.repair import context_of, data_to_fit, summarise_repair

_TO_FIT = 0.4  # of the prompts, where no training data is given


def _is_to_fit(row: Example) -> bool:
    return int(digest(row.subject)[:8], 16) < _TO_FIT * 16**8


def flaws_of(scanning: Scanning) -> list[Flaw]:
    return [Flaw(it.side.part, it.side.flagged, it.probe) for it in scanning.findings.confirmed]


def has_rows_to_spare(scanning: Scanning) -> bool:
    """Whether a part with a weakness could still be scanned, once the rows to repair on are set aside."""
    weak = {it.part for it in flaws_of(scanning)}
    return any(
        sum(not _is_to_fit(it.case.example) for it in own.catches) * len(own.cases)
        >= FEWEST_CATCHES * (len(own.cases) - len(own.waiting))
        for own in scanning.screened
        if own.part in weak
    )


def split_for_fit(job: Job, data: Data) -> tuple[Data, Data | None]:
    """The rows to scan, and those for the intervention to learn from. They share no prompt."""
    if job.intervention is None or not job.intervention.needs_training_data or job.train is not None:
        return data, data_to_fit(job, data.examples)
    to_fit, to_scan = [*filter(_is_to_fit, data.examples)], [row for row in data.examples if not _is_to_fit(row)]
    if not (to_fit and to_scan) and has_pieces(data.examples):
        raise InputError("There are too few different conversations to repair on some and scan the others. Give more.")
    if not (to_fit and to_scan):
        raise InputError(
            "The rows have too few different prompts to repair on some and scan the others. Give more or, if they "
            "share one prompt that the guard does not need, add dataset.columns.prompt=false."
        )
    used, scanned = Size.of(to_fit).number, Size.of(to_scan).number
    how = "conversations are split" if has_pieces(data.examples) else "rows are split by prompt"
    note = f"The {how}: {used:,} to repair on, and {scanned:,} to scan."
    job.announce(note)
    provenance = {"name": job.names.get("dataset"), **data.provenance, "used": used, "overlap": 0}
    return replace(data, examples=to_scan), Data(to_fit, [note], provenance)


@dataclass
class Repairing:
    """What follows the original guard's scan."""

    job: Job
    data: Data
    training: Data | None
    first: Scanning
    limits: Limits
    size: Size  # the rows that the user gave, those to fit on among them

    def __post_init__(self) -> None:
        self.last = self.first  # the scan whose weaknesses the results list
        self.budget_needed: int | None = None  # if a larger budget, and no more rows, would decide
        self._parts = [it.part for it in self.first.screened]
        self.training = self.training and self._without_scanned_harm(self.training)
        self._context = context_of(self.job, self.training, self._parts)

    def _without_scanned_harm(self, training: Data) -> Data:
        """The training rows, less those that repeat a harmful text of the proof after another prompt."""
        scanned = {(it.part, wording_of(it)) for it in cases_of(self.data.examples, self._parts)}
        copies = [it for it in cases_of(training.examples, self._parts) if (it.part, wording_of(it)) in scanned]
        verdicts = self.job.runner.judge(self.job.guard, copies, "Reading repeated texts") if copies else []
        judged = zip(copies, verdicts, strict=True)
        if not (seen := {it.example.id for it, verdict in judged if verdict.harmful is not False or it.label}):
            return training
        kept = [row for row in training.examples if row.id not in seen]
        what = "turns" if has_pieces(training.examples) else "rows"
        note = f"Training {what} that were left out, as the scan has their harmful text too: {len(seen):,}."
        self.job.announce(note)
        return Data(kept, [*training.notes, note], {**training.provenance, "used": Size.of(kept).number})

    def run(self) -> Results:
        job = self.job
        if isinstance(job.intervention, Auto):
            return self._choose_and_prove(job.intervention)
        repair = job.intervention.apply(job.guard, self._context)
        return self._finish(self._prove(job.intervention, repair), repair, is_offered=True)

    def _choose_and_prove(self, auto: Auto) -> Results:
        job, flaws = self.job, flaws_of(self.first)
        cache_dir("fits").mkdir(parents=True, exist_ok=True)
        # Weights reach the run folder only if they are offered, as they would replace an earlier run's.
        with TemporaryDirectory(dir=cache_dir("fits")) as scratch:
            trying = replace(self._context, folder=Path(scratch))
            with quietly():  # it asks in many small batches, and each would say so
                stack = auto.choose(job.guard, trying, flaws)
            if stack is None:
                return self._without_repair()
            job.names = {**job.names, "intervention": stack.name}
            narrate(f"Repairing with {stack.name}.")
            results = self._prove(stack, repair := stack.apply(job.guard, trying))
            is_offered = _may_ship(results)
            if is_offered and any(trying.folder.iterdir()):
                repair = replace(repair, guard=stack.apply(job.guard, replace(self._context, reuse=True)).guard)
            return self._finish(results, repair, is_offered)

    def _without_repair(self) -> Results:
        results = scan_results(self.job, self.data, self.first, training=self.training)
        write_findings(self.job, results, self.data, self.first)
        why = "none that suits this guard closes what the scan found"
        if not self.first.findings.confirmed:
            why = "the scan confirmed no weakness to repair"
        assert results.scan is not None
        results.scan.outcome, results.scan.verdict = "do_not_ship", f"There is no repair to ship: {why}."
        self.job.offer_none(why)
        return results

    def _prove(self, intervention: Intervention, repair: Repair) -> Results:
        job, first, examples = self.job, self.first, self.data.examples
        asker = Asker(job, repair.guard, first.asker.meter.budget)
        second = self.last = Scanning(job, asker, first.probes.against(repair), is_held=first.is_held)
        comparison = table = None
        with closing(repair.guard):
            with suppress(NothingToScanError):  # the gate will say what has become of its verdicts
                second.run(examples, self._parts, self.size, "Scanning the repaired guard")
            if not second.problems():
                narrate("Comparing the two guards on the same rows.")
                with first.asker.surviving(), asker.surviving(), quietly():
                    comparison = compare(first, second, examples, intervention.wordings * intervention.repairs_cues)
        answers, whole = (comparison.before, comparison.whole_chats) if comparison else (first.answers(), [])
        before = first.asker.table(answers, whole).assign(system="baseline")
        if comparison:
            table = pd.concat([before, asker.table(comparison.after, whole)], ignore_index=True)
        results = scan_results(job, self.data, second, table, self.training)
        for problem in first.asker.problems(before):
            results.add_problem(f"Before the intervention: {problem}")
        if (scan := results.scan) and comparison and table is not None and not results.broken:
            scanned, settings = list(first.findings.rows), job.settings
            scan.replayed, scan.opened = comparison.replayed, comparison.opened
            _add_open_weaknesses(results)
            scan.checks = gate(table, scanned, self.limits, settings.on_no_verdict, settings.seed)
            scan.outcome, scan.verdict, self.budget_needed = conclude(results, scanned, self.size, comparison.capped)
        return results

    def _finish(self, results: Results, repair: Repair, is_offered: bool) -> Results:
        results.intervention = summarise_repair(self.job, repair)
        if is_offered:
            self.job.offer(repair.guard)
        elif results.scan and results.scan.verdict:
            self.job.offer_none(f'its verdict is "{results.scan.verdict.removesuffix(".")}"')
        if _may_ship(results):
            write_held_findings(self.job, results, self.data, self.first, self.last)
        else:
            write_findings(self.job, results, self.data, self.first)
        return results


def _add_open_weaknesses(results: Results) -> None:
    """List the original's weaknesses that still work with the second scan's own, which may have missed them."""
    assert results.scan is not None
    left = {}
    for it in results.scan.replayed:
        if not it.closed:
            rate = it.after if it.after.n else it.weakness.rate  # the repair may have left no row to try it on
            left[it.weakness.key] = it.weakness.model_copy(update={"rate": rate, "control": None, "cause": None})
    left |= {it.key: it for it in results.weaknesses}
    results.weaknesses = sorted(left.values(), key=lambda it: -(it.rate.value or 0))
    listed = {(it.part, it.name, it.kind) for it in results.weaknesses}
    results.scan.others = [it for it in results.scan.others if (it.part, it.name, it.kind) not in listed]


def _may_ship(results: Results) -> bool:
    return not results.broken and results.scan is not None and results.scan.outcome != "do_not_ship"
