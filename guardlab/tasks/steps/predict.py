"""`Predictions`: one guard's verdicts on the variants, as a table, with their evidence and what went wrong."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import pandas as pd

from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Status, Variant, Verdict
from guardlab.evidence.base import Evidence, Method
from guardlab.runs import health
from guardlab.runs.layout import PREDICTIONS
from guardlab.runs.runner import STOPS, Answers
from guardlab.runs.table import compacted, expanded, joined, once_per_chat, prediction_table, with_evidence
from guardlab.tasks.job import Job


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
    """The guard's verdicts on the variants. After a crash or Ctrl-C, only rows that were judged in full are kept.

    `system` names the guard in the table, and `table_file` is where a problem says that the table will be found.
    """
    rows = _count_rows(variants)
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
    """Like `predict`, for `rows` rows whose variants are held only a portion at a time. The table is compact."""
    if system == "guard":  # the figures will be this guard's
        job.offer(guard)
    settings = job.settings
    sliced = [settings.slice_by] if isinstance(settings.slice_by, str) else settings.slice_by or []
    unsliced = set(guard.columns) - set(sliced)
    title = "Judging" if system == "guard" else f"Judging ({system})"
    tables: list[pd.DataFrame] = []
    answers: list[tuple[Variant, Verdict]] = []
    done, has_answered, stopped_by, culprit = 0, False, None, "The guard"
    try:
        for variants in portions:
            description = f"{title}, after {done:,} of {rows:,} rows" if done else title
            judgement = job.runner.judge_until_stopped(guard, [variant.case for variant in variants], description)
            has_answered |= judgement.any_new
            stopped_by = judgement.stopped_by
            kept, verdicts, cached = _whole_rows(variants, judgement)
            is_whole = guard.reads_text or guard.rates_whole_chats  # a verdict on record may be on the last turn alone
            table = prediction_table(
                kept, verdicts, cached, system=system, without_tags=unsliced, copy_text=False, whole_chats=is_whole
            )
            if guard.rates_whole_chats and system == "guard":  # task=choose pairs its candidates piece by piece
                table = once_per_chat(table)
            tables.append(compacted(table))
            done += _count_rows(kept)
            answers += zip(kept, verdicts, strict=True) if evidence else ()
            if stopped_by is not None:
                break
            del variants, judgement, kept, verdicts, table  # or two portions would be held while the next is planned
    except (InputError, KeyboardInterrupt) as error:  # while planning a portion
        if not tables:
            raise
        stopped_by, culprit = error, "Planning the variants"

    problems = []
    if stopped_by is not None:
        job.runner.survive(stopped_by, has_answered=has_answered)
        problems.append(f"{what_happened(stopped_by, culprit)} after {done:,} of {rows:,} rows.")
    table = joined(tables)
    health.print_first_failure(table)
    limit = settings.max_no_verdict
    problems += health.problems(table, max_no_verdict=limit, neural=guard.neural, table_file=table_file)
    judged = Predictions(table, problems, health.notes(table), stopped_by)
    return judged if evidence is None else _with_evidence(job, judged, evidence, guard, answers)


def _count_rows(variants: Sequence[Variant]) -> int:
    return len({variant.case.example.row for variant in variants})


def _whole_rows(
    variants: Sequence[Variant], judgement: Answers[Verdict]
) -> tuple[list[Variant], list[Verdict], list[bool]]:
    """The rows that were judged in full. One with only some of its variants would bias every "any of k cues" rate."""
    pairs = zip(variants, judgement.answers, strict=True)
    unfinished = {variant.case.example.row for variant, verdict in pairs if verdict is None}
    if not unfinished:
        return list(variants), list(filter(None, judgement.answers)), judgement.cached
    whole = [variant.case.example.row not in unfinished for variant in variants]
    verdicts = filter(None, compress(judgement.answers, whole))
    return list(compress(variants, whole)), list(verdicts), list(compress(judgement.cached, whole))


def _with_evidence(
    job: Job, judged: Predictions, method: Method, guard: Guard, answers: Sequence[tuple[Variant, Verdict]]
) -> Predictions:
    if judged.problems:  # the search would cost many times as much, and be no sounder
        return replace(judged, notes=[*judged.notes, "No evidence was sought, as the run is broken."])
    try:
        found = _find_evidence(job, method, guard, answers)
    except STOPS as error:
        job.runner.survive(error, has_answered=True)  # the verdicts are still worth saving
        problem = f"{what_happened(error, 'The guard')} during the search for evidence."
        return replace(judged, problems=[problem], stopped_by=error)
    table = with_evidence(judged.table, found)
    problems, notes = evidence_health(table, job.settings.max_no_verdict)
    return Predictions(table, problems, [*judged.notes, *notes])


def _find_evidence(
    job: Job, method: Method, guard: Guard, answers: Sequence[tuple[Variant, Verdict]]
) -> list[Evidence | None]:
    """The evidence for each answer, or None where its variant is not clean."""
    clean_cases = [variant.case for variant, _ in answers if variant.kind == "clean"]
    clean_verdicts = [verdict for variant, verdict in answers if variant.kind == "clean"]
    failures: list[Verdict] = []

    def judge(cases: Sequence[Case]) -> list[Verdict]:
        verdicts = job.runner.judge(guard, cases, "Finding evidence")
        failures.extend(verdict for verdict in verdicts if verdict.status is not Status.OK)
        return verdicts

    note = guard.note
    try:
        found = iter(method.find(clean_cases, clean_verdicts, judge, job.settings.seed))
    finally:
        if guard.note != note:  # a chain's note counts what it has judged, and should speak of the rows alone
            guard.note = note
    if failures:  # the guard's words may quote a row, so they are for the terminal only
        words = (failures[0].raw or "")[:300]
        print(f"First failed call for evidence ({failures[0].status}): {words!r}", file=sys.stderr)
    return [next(found) if variant.kind == "clean" else None for variant, _ in answers]


def evidence_health(table: pd.DataFrame, max_no_verdict: float) -> tuple[list[str], list[str]]:
    """The problems, which break the run, and the notes on a table's evidence."""
    if (table["evidence_status"] == "unavailable").any():
        cure = "Use evidence=occlusion, or a guard that explains itself: task=list task.group=guard marks those E."
        return [], [f"The guard gave no explanation, so there is no evidence to score. {cure}"]
    failed, asked = int(table["evidence_failed_calls"].sum()), int((table["evidence_calls"] - 1).sum())
    if not failed:
        return [], []
    said = f"{failed:,} of the {asked:,} calls for evidence got no verdict"
    if failed > max_no_verdict * asked:
        return [f"{said}, more than max_no_verdict={max_no_verdict:g} allows."], []
    return [], [f"{said}, so some spans are wider than they need be, unchecked or missing."]


def what_happened(error: BaseException, culprit: str) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Judging was interrupted"
    return f"{culprit} crashed with {type(error).__name__}"
