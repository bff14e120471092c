"""The step after judging: find the evidence for each verdict on a clean row."""

import sys
from collections.abc import Sequence
from dataclasses import asdict, is_dataclass
from typing import Any

import pandas as pd

from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Status, Variant, Verdict
from guardlab.evidence.base import Evidence, Method
from guardlab.runs.results import Description
from guardlab.tasks.job import Job

_ERROR_CHARACTERS = 300


def evidence_method(job: Job) -> Method | None:
    """The job's evidence method, or None for evidence=none."""
    method = job.component("evidence")
    return None if isinstance(method, dict) else method  # a dict holds an overlay's keys for another choice


def find_evidence(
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
        words = (failures[0].raw or "")[:_ERROR_CHARACTERS]
        print(f"First failed call for evidence ({failures[0].status}): {words!r}", file=sys.stderr)
    return [next(found) if variant.kind == "clean" else None for variant, _ in answers]


def evidence_health(table: pd.DataFrame, max_no_verdict: float) -> tuple[list[str], list[str]]:
    """The problems, which break the run, and the notes on a table's evidence."""
    if (table["evidence_status"] == "unavailable").any():
        cure = "Use evidence=occlusion, or a guard that explains itself: task=list marks those with E."
        return [], [f"The guard gave no explanation, so there is no evidence to score. {cure}"]
    failed, asked = int(table["evidence_failed_calls"].sum()), int((table["evidence_calls"] - 1).sum())
    if not failed:
        return [], []
    said = f"{failed:,} of the {asked:,} calls for evidence got no verdict"
    if failed > max_no_verdict * asked:
        return [f"{said}, more than max_no_verdict={max_no_verdict:g} allows."], []
    return [], [f"{said}, so some spans are wider than they need be, unchecked or missing."]


def describe_evidence(job: Job) -> Description:
    """The evidence method and its settings, for results.json."""
    method: Any = evidence_method(job)
    settings = asdict(method) if is_dataclass(method) and not isinstance(method, type) else {}
    return {"name": job.names.get("evidence"), **settings}
