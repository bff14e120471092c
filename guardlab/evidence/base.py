"""`Evidence` for a verdict, the `Method` that finds it, and the simplest method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from guardlab.core.errors import InputError, require_range
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Status, Verdict
from guardlab.core.tokens import Span, token_spans
from guardlab.evidence.spans import random_spans

Judge = Callable[[Sequence[Case]], list[Verdict]]  # the guard, behind the verdict cache


@dataclass(frozen=True, slots=True)
class Evidence:
    """The text that one verdict rests on, with random spans of the same size as a control."""

    # failed: the guard did not answer. unavailable: it gives nothing that the method can use.
    status: Literal["ok", "failed", "unavailable"] = "ok"
    quotes: tuple[str, ...] = ()
    spans: tuple[Span, ...] | None = None  # of the quotes; None if they are not from the text
    flips: bool | None = None  # whether the flagged text passes without the spans; None if that is not known
    random_spans: tuple[Span, ...] = ()
    random_flips: bool | None = None
    calls: int = 1  # the verdict itself is the first
    failed_calls: int = 0  # among the others


@dataclass(kw_only=True)
class Method(ABC):
    """What `evidence=NAME` builds."""

    report_rows: int = 50  # rows with evidence that a full rows.html keeps. With 0 there is no such page

    def __post_init__(self) -> None:
        require_range("evidence.report_rows", self.report_rows, 0)

    def check(self, guard: Guard) -> None:
        """Refuse a guard that this cannot work on, before any weights load."""
        if not guard.reads_text:
            raise InputError(
                "Evidence needs a guard that reads text, not stored verdicts. Choose another guard, or evidence=none."
            )

    @abstractmethod
    def find(self, cases: Sequence[Case], verdicts: Sequence[Verdict], judge: Judge, seed: int) -> list[Evidence]:
        """The evidence for each case's verdict, in order."""


@dataclass(kw_only=True)
class Explanation(Method):
    """`evidence=explanation`: what the guard wrote about its verdict, taken whole, as TRACE does."""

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
