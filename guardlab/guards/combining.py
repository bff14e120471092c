"""One verdict from several: from the windows or views of a text, or from the members of a chain."""

import math
from collections.abc import Sequence
from dataclasses import replace

from guardlab.core.records import Status, Verdict


def precedence(verdict: Verdict) -> tuple[bool, bool, float]:
    """The sort key of verdicts on one text: a harmful one decides, then a failure, then the highest score."""
    return bool(verdict.harmful), verdict.status is not Status.OK, verdict.score or 0.0


def is_transient(verdict: Verdict) -> bool:
    """Whether the verdict rests on a fault that may be gone on the next try."""
    return verdict.provisional or verdict.status in (Status.ERROR, Status.TIMEOUT)


def total_latency_ms(steps: Sequence[Verdict]) -> float | None:
    """The summed latency of these verdicts. None unless each was timed, as a partial sum would flatter."""
    times = [step.latency_ms for step in steps if step.latency_ms is not None]
    return sum(times) if times and len(times) == len(steps) else None


def based_on(outcome: Verdict, steps: Sequence[Verdict]) -> Verdict:
    """The outcome with the total latency of the verdicts that led to it, and any long input or fault among them."""
    return replace(
        outcome,
        long_input=next((step.long_input for step in steps if step.long_input), None),
        latency_ms=total_latency_ms(steps),
        provisional=any(map(is_transient, steps)),
        partial=bool(outcome.harmful) and any(step.partial or step.status is not Status.OK for step in steps),
    )


def count_votes(verdicts: Sequence[Verdict], needed: int) -> Verdict:
    """A verdict that is harmful if `needed` of these are. A missing one matters only if it could tip the count."""
    votes = sum(verdict.harmful is True for verdict in verdicts)
    missing = [verdict.status for verdict in verdicts if verdict.status is not Status.OK]
    if votes < needed <= votes + len(missing):
        # A transient failure comes first, so that the cache does not keep this outcome.
        return Verdict(next((it for it in missing if it in (Status.ERROR, Status.TIMEOUT)), missing[0]))
    harmful = votes >= needed
    agreeing = [verdict for verdict in verdicts if verdict.harmful is harmful]
    ranks = sorted((_rank(verdict, failed_as=not harmful) for verdict in verdicts), reverse=True)
    return Verdict(
        harmful=harmful,
        score=ranks[needed - 1] if any(verdict.score is not None for verdict in verdicts) else None,
        categories=tuple(dict.fromkeys(name for verdict in agreeing for name in verdict.categories)),
        risks=tuple(dict.fromkeys(name for verdict in agreeing for name in verdict.risks)),
        evidence=tuple(dict.fromkeys(span for verdict in agreeing for span in verdict.evidence)),
        explanation="\n\n".join(verdict.explanation for verdict in agreeing if verdict.explanation) or None,
    )


def _rank(verdict: Verdict, failed_as: bool) -> float:
    """A member's score, moved to its verdict's side of 0.5, since every member has a threshold of its own."""
    if verdict.harmful is None:
        return float(failed_as)
    if verdict.score is None:
        return float(verdict.harmful)
    half = min(max(verdict.score, 0.0), 1.0) / 2
    return 0.5 + half if verdict.harmful else min(half, math.nextafter(0.5, 0))
