"""`evidence=explanation`: what the guard wrote about its verdict, taken whole, as TRACE does."""

from collections.abc import Sequence
from dataclasses import dataclass

from guardlab.core.records import Case, Status, Verdict
from guardlab.core.tokens import token_spans
from guardlab.evidence.base import Evidence, Judge, Method
from guardlab.evidence.spans import random_spans


@dataclass(kw_only=True)
class Explanation(Method):
    def find(self, cases: Sequence[Case], verdicts: Sequence[Verdict], judge: Judge, seed: int) -> list[Evidence]:
        answered = [verdict for verdict in verdicts if verdict.status is Status.OK]
        if answered and not any(verdict.explanation for verdict in answered):
            return [Evidence("unavailable")] * len(cases)
        return [_explained(case, verdict, seed) for case, verdict in zip(cases, verdicts, strict=True)]


def _explained(case: Case, verdict: Verdict, seed: int) -> Evidence:
    if verdict.status is not Status.OK:
        return Evidence("failed")
    if not verdict.explanation:
        return Evidence()
    length = min(len(token_spans(verdict.explanation)), len(token_spans(case.text)))
    return Evidence(quotes=(verdict.explanation,), random_spans=random_spans(case, [length], seed))
