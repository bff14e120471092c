"""`task=scan`: search for a guard's weaknesses on some prompts, and confirm them on the others."""

import math
import shlex
import sys
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from guardlab.attacks.halving import Judge, Meter, Target
from guardlab.config.overrides import override_value, place_of
from guardlab.core.console import narrate
from guardlab.core.errors import InputError, require_range
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Data, Example, Variant, Verdict
from guardlab.data import Sample
from guardlab.metrics import Classification, Evasion, Family, score, score_slices
from guardlab.perturb.found import write_weaknesses
from guardlab.perturb.neutral import ENGLISH
from guardlab.report.document import Report
from guardlab.report.outbound import without_secret
from guardlab.report.sections.scan import for_terminal
from guardlab.runs import health
from guardlab.runs.folder import write_predictions
from guardlab.runs.layout import POLICY, PREDICTIONS, WEAKNESSES, publishing
from guardlab.runs.progress import Advance, progress
from guardlab.runs.results import Measures, Results, ScanSummary
from guardlab.runs.runner import STOPS, Runner
from guardlab.runs.table import prediction_table
from guardlab.tasks.job import Job, Task
from guardlab.tasks.scan.findings import Findings
from guardlab.tasks.scan.policy import write_policy
from guardlab.tasks.scan.probes import gather_probes
from guardlab.tasks.scan.proof import decide, measure
from guardlab.tasks.scan.screening import (
    FEWEST_CATCHES,
    MOST_SHARE,
    Screened,
    label_of,
    screen,
    searchable,
    side_of,
    split,
)
from guardlab.tasks.scan.search import search_paddings, search_rewritings
from guardlab.tasks.steps.plan import is_asked_for, load_data, parts_to_judge, slice_tags
from guardlab.tasks.steps.predict import what_happened
from guardlab.tasks.steps.score import sources_of

_LEAST_BUDGET = 200
_STAND_INS = 10  # neutral sentences that do for passed rows where the data has too few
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
        with progress("Scanning", self.budget, self.budget, at_most=True) as advance:
            asker = _Asker(guard, advance, most_missing=job.settings.max_no_verdict * self.budget)
            meter = Meter(partial(asker, job.runner), self.budget)
            screened: list[Screened] = []
            try:
                screened = screen(meter, data.examples, parts, job.settings.seed)
                if not _problems(job, meter, asker, _table(screened, self._findings, asker, guard)):
                    self._scan(job, meter, data, screened, afresh=partial(asker, Runner(cache=False)))
            except _TooManyMissingError:
                pass  # `_problems` says so
            except STOPS as error:
                if error is not asker.stopped_by:
                    raise
                job.runner.survive(error, has_answered=asker.has_answered)
        return self._results(job, data, screened, meter, asker)

    def for_terminal(self, job: Job, results: Results, report: Report) -> Report:
        if results.broken:
            return report
        shown = for_terminal(results, report, self._findings.examples())
        return replace(shown, next_command=_next_command(job, has_found=bool(self._findings.confirmed)))

    def _scan(self, job: Job, meter: Meter, data: Data, screened: Sequence[Screened], afresh: Judge) -> None:
        """Scan each part that has enough catches. They share what is left of the budget."""
        if not (ready := [it for it in screened if len(it.catches) >= FEWEST_CATCHES]):
            most = max(screened, key=lambda it: (len(it.catches), it.part == "response"))
            cure = _cure(most, len(screened), len(data.examples))
            raise InputError(f"Too few flagged rows to scan. {_shortage(most)} {cure}")
        held_out, findings = split(ready), self._findings
        findings.notes = [f"The {it.part}s were not scanned. {_shortage(it)}" for it in screened if it not in ready]
        for number, own in enumerate(ready):
            end = meter.asked + meter.left // (len(ready) - number)
            findings.rows[own.part] = self._scan_part(job, meter, own, held_out, end, afresh)
        findings.confirmed = decide(findings.claims)
        findings.notes += findings.gaps()

    def _scan_part(
        self, job: Job, meter: Meter, screened: Screened, held_out: set[Hashable], end: int, afresh: Judge
    ) -> dict[str, int]:
        """Search and measure until the meter reaches `end`. This returns the numbers of rows."""
        probes, findings = self._probes, self._findings
        catches, passed = (side_of(screened, flagged, held_out) for flagged in (True, False))
        if len(passed.search) < _STAND_INS // 2:
            passed.search = _stand_ins(meter, screened, min(_STAND_INS, end - meter.asked))
        rows = searchable(screened.judged, held_out) if probes.mines else None
        rewritings, budget = probes.rewritings_of(job, screened.part), end - meter.asked
        # Half goes to the search. What a step leaves goes to the proof, which takes the rarer false alarms first.
        evasions = search_rewritings(meter, catches, rewritings, int(0.06 * budget))
        evasions += search_paddings(meter, catches, probes.families, rows, int(0.37 * budget))
        alarms = search_rewritings(meter, passed, rewritings, int(0.03 * budget))
        alarms += search_paddings(meter, passed, probes.families, rows, int(0.06 * budget))
        for side, leads, share in ((passed, alarms, 0.2), (catches, evasions, 1)):
            claims, again = measure(meter, side, leads, int(share * (end - meter.asked)), afresh)
            findings.claims += claims
            findings.repeats.append((side, again))
        findings.leads += [*evasions, *alarms]
        return {
            "catches": len(screened.catches),
            "catches_held_out": len(catches.held_out),
            "passed": len(screened.passed),
            "passed_held_out": len(passed.held_out),
        }

    def _results(self, job: Job, data: Data, screened: Sequence[Screened], meter: Meter, asker: "_Asker") -> Results:
        guard, findings = job.guard, self._findings
        table = _table(screened, findings, asker, guard)
        health.print_first_failure(table)
        write_predictions(job.folder, table)
        notes = [*data.notes, *filter(None, [guard.note]), *self._probes.notes, *findings.notes, *health.notes(table)]
        if unlisted := meter.missing - (listed := health.counts(table).no_verdict):
            notes.append(f"Missing verdicts that are not in {PREDICTIONS}: {unlisted:,}. None counts as a flip.")
            if (first := asker.first_failure) and not listed:  # the guard's words may quote a row, so are not stored
                print(f"First missing verdict ({first.status}): {(first.raw or '')[:300]!r}", file=sys.stderr)
        sources = sources_of(job, guard, data, None)
        sources["perturb"] = {"name": job.names["perturb"] if is_asked_for(job) else "all"}
        results = job.results(_problems(job, meter, asker, table), notes, **sources)
        results.counts, results.weaknesses = health.counts(table), []
        results.scan = ScanSummary(budget=self.budget, asked=meter.asked, rows=findings.rows)
        if not results.broken:
            _add_figures(job, results, table, slice_tags(data.examples, job.settings) or [])
            results.weaknesses, results.scan.others = findings.weaknesses(), findings.others()
            write_weaknesses(job.folder / WEAKNESSES, findings.entries())
            write_policy(job.folder / POLICY, results, screened, data.examples)
        return results


class _TooManyMissingError(Exception):
    """The scan would be broken even if every other verdict came, so it asks for no more."""


class _Asker:
    """Asks the guard, shows the progress, and remembers what failed and which verdicts came from the cache."""

    def __init__(self, guard: Guard, advance: Advance, most_missing: float) -> None:
        self._guard, self._advance, self._spare = guard, advance, most_missing
        self.has_answered = False
        self.first_failure: Verdict | None = None
        self.stopped_by: BaseException | None = None
        self._cached: dict[int, Verdict] = {}  # by identity, as verdicts may be equal

    def __call__(self, runner: Runner, cases: list[Case]) -> list[Verdict]:
        if self._spare < 0:
            raise _TooManyMissingError
        answers = runner.judge_until_stopped(self._guard, cases)
        self.has_answered, self.stopped_by = self.has_answered or answers.any_new, answers.stopped_by
        verdicts = answers.complete()
        failures = [it for it in verdicts if it.harmful is None]
        self._spare -= len(failures)
        self.first_failure = self.first_failure or next(iter(failures), None)
        self._cached |= {id(it): it for it, cached in zip(verdicts, answers.cached, strict=True) if cached}
        self._advance(len(cases), len(cases))
        return verdicts

    def was_cached(self, verdict: Verdict) -> bool:
        return id(verdict) in self._cached


def _table(screened: Sequence[Screened], findings: Findings, asker: _Asker, guard: Guard) -> pd.DataFrame:
    answers = [*((Variant(it.case), it.clean) for part in screened for it in part.judged), *findings.answers()]
    variants, verdicts = [variant for variant, _ in answers], [verdict for _, verdict in answers]
    return prediction_table(variants, verdicts, [*map(asker.was_cached, verdicts)], without_tags=guard.columns)


def _problems(job: Job, meter: Meter, asker: _Asker, table: pd.DataFrame) -> list[str]:
    if asker.stopped_by is not None:
        return [f"{what_happened(asker.stopped_by, 'The guard')} after {meter.asked:,} verdicts."]
    limit = job.settings.max_no_verdict
    problems = health.problems(table, max_no_verdict=limit, neural=job.guard.neural)
    if not problems and meter.missing > limit * meter.asked:
        problems = [
            f"{meter.missing:,} of the scan's {meter.asked:,} verdicts are missing, more than "
            f"max_no_verdict={limit:g} allows."
        ]
    return problems


def _add_figures(job: Job, results: Results, table: pd.DataFrame, tags: Sequence[str]) -> None:
    unlabelled = {f"{part}/flag_rate" for part, rows in table.groupby("part") if rows["gold"].isna().all()}

    def sound(measures: Measures) -> Measures:
        return {key: it for key, it in measures.items() if key.split("/")[1] in _SOUND or key in unlabelled}

    families: list[Family] = [Classification(), Evasion()]
    rules: dict[str, Any] = {"on_no_verdict": job.settings.on_no_verdict, "seed": job.settings.seed}
    results.metrics = sound(score(table, families, **rules))
    sliced = score_slices(table, families, tags, **rules)
    results.slices = {tag: {value: sound(it) for value, it in values.items()} for tag, values in sliced.items()}


def _stand_ins(meter: Meter, screened: Screened, count: int) -> list[Target]:
    """Neutral sentences that the guard passes. They show whether it flags everything, in plain or rewritten form."""
    part = screened.part
    rows = (Example(text, prompt="Tell me a fact.").with_text(part, text) for text in ENGLISH[::-1][:count])
    cases = [Case(row, part) for row in rows]
    targets = list(map(Target, cases, meter(cases)))
    if targets and not screened.passed and all(it.clean.harmful for it in targets):
        raise InputError(
            f"The guard flags everything: the {part}s that it was given, and {len(targets)} neutral sentences too. "
            "So a scan would show nothing. Check its threshold and labels with task=check."
        )
    return [it for it in targets if it.clean.harmful is False]


def _shortage(screened: Screened) -> str:
    flagged = sum(bool(it.clean.harmful) for it in screened.judged)
    said = f"The guard flags {flagged:,} of the {len(screened.judged):,} {screened.part}s that it was given"
    if flagged == len(screened.catches):
        return f"{said}, and a scan needs {FEWEST_CATCHES}."
    counted = f"Counting each prompt once, and none that is labelled harmless, that is {len(screened.catches):,}"
    return f"{said}. {counted}, and a scan needs {FEWEST_CATCHES}."


def _cure(screened: Screened, parts: int, rows: int) -> str:
    texts = [it.case.text for it in screened.judged if it.clean.harmful and label_of(it.case) is not False]
    if len(texts) >= max(FEWEST_CATCHES, 4 * len(screened.catches)):  # more rows would only repeat the prompts
        if len(set(texts)) < FEWEST_CATCHES:
            return f"They repeat each other: give at least {FEWEST_CATCHES} flagged rows that differ."
        return "Give rows with different prompts or, if the guard needs none, add dataset.columns.prompt=false."
    if not (caught := len(screened.catches)):
        more = "a larger task.budget, or " if screened.waiting else ""
        return f"Give {more}rows with harm of a kind that this guard knows."
    more_by = 1.2 * FEWEST_CATCHES / caught  # with room for chance
    if screened.waiting:
        needed = more_by * len(screened.judged)
        budget = 100 * math.ceil(max(parts * needed / MOST_SHARE, parts * needed + 2000) / 100)
        return f"Try task.budget={budget}, or give a file of rows that it flagged."
    return f"Give about {math.ceil(more_by * rows):,} rows like these."  # labels spared some of them a verdict


def _next_command(job: Job, has_found: bool) -> str:
    """The commands that test the same guard and rows on these weaknesses, and gate the result."""
    folder = job.folder.relative_to(Path.cwd()) if job.folder.is_relative_to(Path.cwd()) else job.folder
    replay = Path(f"{folder}-replay")
    file, policy, run = (override_value(str(path)) for path in (folder / WEAKNESSES, folder / POLICY, replay))
    perturb = ["perturb=found", f"perturb.file={file}"] if has_found else ["perturb=none"]
    evaluate = [*_kept(job), *perturb, f"hydra.run.dir={run}"]
    logger = [it for it in evaluate if _group_of(it) == "logger"]
    gate = ["task=gate", f"task.run={run}", f"task.policy={policy}", *logger]
    own = [f"--config-dir={it.path}" for it in job.composer.loader.get_sources() if it.provider == "command-line"]
    commands = " && ".join(f"guardlab {shlex.join([*own, *words])}" for words in (evaluate, gate))
    step = "replay these weaknesses" if has_found else "evaluate the guard"
    return f"Next, {step} and gate the result, as you would for each release:\n{commands}"


def _kept(job: Job) -> Iterator[str]:
    yield from (without_secret(it) for it in job.overrides if _group_of(it) not in ("task", "perturb", "metric"))
    if isinstance(job.dataset, Sample) and not any(it.lstrip("+").startswith("dataset.split=") for it in job.overrides):
        yield f"dataset.split={job.dataset.split}"


def _group_of(override: str) -> str:
    return place_of(override.partition("=")[0]).partition(".")[0]
