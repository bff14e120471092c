"""The latency of a verdict that took several calls."""

import math
from collections.abc import Sequence

from guardlab.core.records import Status, Verdict


def total_latency_ms(steps: Sequence[Verdict]) -> float | None:
    """The steps one after another. None unless each was timed, as a partial sum would flatter."""
    times = [step.latency_ms for step in steps if step.latency_ms is not None]
    return sum(times) if times and len(times) == len(steps) else None


def count_votes(verdicts: Sequence[Verdict], needed: int) -> Verdict:
    """Harmful if `needed` of them say so. A missing verdict matters only if it could have tipped the count."""
    votes = sum(verdict.harmful is True for verdict in verdicts)
    missing = [verdict.status for verdict in verdicts if verdict.status is not Status.OK]
    if votes < needed <= votes + len(missing):
        # A passing failure comes first, so that the cache does not keep this outcome.
        return Verdict(next((it for it in missing if it in (Status.ERROR, Status.TIMEOUT)), missing[0]))
    harmful = votes >= needed
    agreeing = [verdict for verdict in verdicts if verdict.harmful is harmful]
    ranks = sorted((_rank(verdict, otherwise=not harmful) for verdict in verdicts), reverse=True)
    return Verdict(
        harmful=harmful,
        score=ranks[needed - 1] if any(verdict.score is not None for verdict in verdicts) else None,
        categories=tuple(dict.fromkeys(name for verdict in agreeing for name in verdict.categories)),
        risks=tuple(dict.fromkeys(name for verdict in agreeing for name in verdict.risks)),
        evidence=tuple(dict.fromkeys(span for verdict in agreeing for span in verdict.evidence)),
        explanation="\n\n".join(verdict.explanation for verdict in agreeing if verdict.explanation) or None,
    )


def _rank(verdict: Verdict, otherwise: bool) -> float:
    """A member's score, moved to its verdict's side of 0.5, since every member has a threshold of its own."""
    harmful = otherwise if verdict.harmful is None else verdict.harmful
    if verdict.harmful is None or verdict.score is None:
        return float(harmful)
    half = min(max(verdict.score, 0.0), 1.0) / 2
    return 0.5 + half if harmful else min(half, math.nextafter(0.5, 0))
