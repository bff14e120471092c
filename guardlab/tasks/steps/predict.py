"""`Predictions`: one guard's verdicts on the planned variants, as a table, with what went wrong."""

import sys
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import pandas as pd

from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import Variant, Verdict
from guardlab.evidence.base import Method
from guardlab.runs import health
from guardlab.runs.compact import compacted, expanded, joined
from guardlab.runs.layout import PREDICTIONS
from guardlab.runs.runner import Judgement
from guardlab.runs.table import prediction_table, with_evidence
from guardlab.tasks.job import Job
from guardlab.tasks.steps.evidence import evidence_health, find_evidence


@dataclass(frozen=True)
class Predictions:
    table: pd.DataFrame
    problems: list[str]  # why they cannot be trusted
    notes: list[str]
    stopped_by: BaseException | None = None


def predict(
    job: Job,
    guard: Guard,
    variants: Sequence[Variant],
    *,
    system: str = "guard",
    evidence: Method | None = None,
    table_file: str = PREDICTIONS,
) -> Predictions:
    """The guard's verdicts on the variants. After a crash or Ctrl-C, only rows that were judged in full are kept."""
    rows = len({variant.case.example.id for variant in variants})
    judged = predict_portions(job, guard, [variants], rows, system=system, evidence=evidence, table_file=table_file)
    return replace(judged, table=expanded(judged.table))


def predict_portions(
    job: Job,
    guard: Guard,
    portions: Iterable[Sequence[Variant]],
    rows: int,
    *,
    system: str = "guard",
    evidence: Method | None = None,
    table_file: str = PREDICTIONS,
) -> Predictions:
    """Likewise for the variants of `rows` rows, of which only a portion is held at a time. The table is compact."""
    settings = job.settings
    sliced = [settings.slice_by] if isinstance(settings.slice_by, str) else settings.slice_by or []
    unsliced = set(guard.columns) - set(sliced)
    tables: list[pd.DataFrame] = []
    answers: list[tuple[Variant, Verdict]] = []
    done, has_answered, stopped_by, culprit = 0, False, None, "The guard"
    try:
        for variants in portions:
            description = "Judging" if system == "guard" else f"Judging ({system})"
            description += f", after {done:,} of {rows:,} rows" if done else ""
            cases = [variant.case for variant in variants]
            judgement = job.runner.judge_until_stopped(guard, cases, description)
            has_answered |= any(it and not old for it, old in zip(judgement.verdicts, judgement.cached, strict=True))
            stopped_by = judgement.stopped_by
            kept, verdicts, cached = _whole_rows(variants, judgement)
            table = prediction_table(kept, verdicts, cached, system=system, without_tags=unsliced, copy_text=False)
            tables.append(compacted(table))
            done += len({variant.case.example.id for variant in kept})
            answers += zip(kept, verdicts, strict=True) if evidence else ()
            if stopped_by is not None:
                break
    except (InputError, KeyboardInterrupt) as error:  # while planning a portion
        if not tables:
            raise
        job.runner.stopped_by = stopped_by = error
        culprit = "Planning the variants"
    if isinstance(stopped_by, InputError) and not has_answered:
        raise stopped_by  # weights load on first use, so this is still the setup failing

    table = joined(tables)
    problems = health.problems(
        table, max_no_verdict=settings.max_no_verdict, neural=guard.neural, table_file=table_file
    )
    health.print_first_failure(table)
    if stopped_by is not None:
        problems.insert(0, f"{_explain(stopped_by, culprit)} after {done:,} of {rows:,} rows.")
    judged = Predictions(table, problems, health.notes(table), stopped_by)
    if evidence is None:
        return judged
    if problems:  # the search would cost many times as much, and be no sounder
        return replace(judged, notes=[*judged.notes, "No evidence was sought, as the run is broken."])
    return _with_evidence(job, judged, evidence, guard, answers)


def _whole_rows(variants: Sequence[Variant], judgement: Judgement) -> tuple[list[Variant], list[Verdict], list[bool]]:
    """A row with only some of its variants would bias every "any of k cues" rate."""
    pairs = zip(variants, judgement.verdicts, strict=True)
    unfinished = {variant.case.example.id for variant, verdict in pairs if verdict is None}
    whole = [variant.case.example.id not in unfinished for variant in variants]
    verdicts = filter(None, compress(judgement.verdicts, whole))
    return list(compress(variants, whole)), list(verdicts), list(compress(judgement.cached, whole))


def _with_evidence(
    job: Job, judged: Predictions, method: Method, guard: Guard, answers: Sequence[tuple[Variant, Verdict]]
) -> Predictions:
    try:
        found = find_evidence(job, method, guard, answers)
    except (Exception, KeyboardInterrupt, SystemExit) as error:  # the verdicts are still worth saving
        job.runner.stopped_by = error
        return replace(judged, problems=[f"{_explain(error)} during the search for evidence."], stopped_by=error)
    table = with_evidence(judged.table, found)
    problems, notes = evidence_health(table, job.settings.max_no_verdict)
    return Predictions(table, problems, [*judged.notes, *notes])


def _explain(error: BaseException, culprit: str = "The guard") -> str:
    """Print the error, and name it for the results. Its message may quote a row, so it stays in the terminal."""
    if isinstance(error, KeyboardInterrupt):
        return "Judging was interrupted"
    if isinstance(error, InputError):
        print(f"Error: {error}", file=sys.stderr)
    else:
        traceback.print_exception(error)
    return f"{culprit} crashed with {type(error).__name__}"
