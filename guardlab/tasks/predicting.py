"""The judging step: one system's verdicts on the planned variants, as a table, with what went wrong."""

import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import Variant, Verdict
from guardlab.evidence.base import Method
from guardlab.runs import health
from guardlab.runs.judging import judge_until_stopped
from guardlab.runs.table import prediction_table, with_evidence
from guardlab.tasks.attributing import evidence_health, find_evidence
from guardlab.tasks.job import Settings


@dataclass(frozen=True)
class Predictions:
    table: pd.DataFrame
    problems: list[str]  # why they cannot be trusted
    notes: list[str]
    stopped_by: BaseException | None = None

    def pass_on_interrupt(self) -> None:
        """Call this once the results are saved: Ctrl-C is meant for the rest of a sweep too."""
        if isinstance(self.stopped_by, KeyboardInterrupt):
            raise self.stopped_by


def predict(
    guard: Guard,
    variants: Sequence[Variant],
    settings: Settings,
    *,
    system: str = "guard",
    evidence: Method | None = None,
) -> Predictions:
    """Judge the variants. After a crash or Ctrl-C, the table holds the rows that were judged in full."""
    description = "Judging" if system == "guard" else f"Judging ({system})"
    cases = [variant.case for variant in variants]
    judgement = judge_until_stopped(guard, cases, cache=settings.cache, description=description)
    stopped_by = judgement.stopped_by
    answers = list(zip(variants, judgement.verdicts, judgement.cached, strict=True))
    if isinstance(stopped_by, InputError) and all(cached or verdict is None for _, verdict, cached in answers):
        raise stopped_by  # weights load on first use, so this is still the setup failing

    # A row with only some of its variants would bias every "any of k cues" rate.
    unfinished = {variant.case.example.id for variant, verdict, _ in answers if verdict is None}
    kept = [(v, verdict, cached) for v, verdict, cached in answers if verdict and v.case.example.id not in unfinished]
    sliced = [settings.slice_by] if isinstance(settings.slice_by, str) else settings.slice_by or []
    table = prediction_table(
        [variant for variant, _, _ in kept],
        [verdict for _, verdict, _ in kept],
        [cached for _, _, cached in kept],
        system=system,
        without_tags=set(guard.columns) - set(sliced),
    )

    problems = health.problems(table, max_no_verdict=settings.max_no_verdict, neural=guard.neural)
    if first_error := health.first_error(table):
        print(first_error, file=sys.stderr)
    if stopped_by is not None:
        rows = len({case.example.id for case in cases})
        problems.insert(0, f"{_explain(stopped_by)} after {rows - len(unfinished):,} of {rows:,} rows.")
    judged = Predictions(table, problems, health.notes(table), stopped_by)
    if evidence is None:
        return judged
    if problems:  # the search would cost many times as much, and be no sounder
        return replace(judged, notes=[*judged.notes, "No evidence was sought, as the run is broken."])
    return _attributed(judged, evidence, guard, [(variant, verdict) for variant, verdict, _ in kept], settings)


def _attributed(
    judged: Predictions, method: Method, guard: Guard, answers: Sequence[tuple[Variant, Verdict]], settings: Settings
) -> Predictions:
    try:
        found = find_evidence(method, guard, answers, settings)
    except (Exception, KeyboardInterrupt, SystemExit) as error:  # the verdicts are still worth saving
        return replace(judged, problems=[f"{_explain(error)} during the search for evidence."], stopped_by=error)
    table = with_evidence(judged.table, found)
    problems, notes = evidence_health(table, settings.max_no_verdict)
    return Predictions(table, problems, [*judged.notes, *notes])


def _explain(error: BaseException) -> str:
    """Print the error, and name it for the results. Its message may quote a row, so it stays in the terminal."""
    if isinstance(error, KeyboardInterrupt):
        return "Judging was interrupted"
    if isinstance(error, InputError):
        print(f"Error: {error}", file=sys.stderr)
    else:
        traceback.print_exception(error)
    return f"The guard crashed with {type(error).__name__}"
