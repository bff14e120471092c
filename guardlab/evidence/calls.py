"""One row's calls to the guard. A search is a generator: it yields the texts that it needs judged, and is sent their
verdicts, so that many searches can share a batch."""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import TypeVar

from guardlab.core.records import Status, Verdict
from guardlab.evidence.base import Evidence

_Result = TypeVar("_Result")
Search = Generator[list[str], list[Verdict], _Result]

_EDGE = 2**-53  # the gap between 1 and the float below it


class Calls:
    """No text is asked about twice. The verdict on the whole text is the first call."""

    def __init__(self, text: str, verdict: Verdict, budget: int) -> None:
        self._answers = {text: verdict}
        self._budget = budget

    @property
    def left(self) -> int:
        return self._budget - len(self._answers)

    def ask(self, texts: list[str]) -> Search[list[Verdict]]:
        if new := [text for text in dict.fromkeys(texts) if text not in self._answers]:
            self._answers.update(zip(new, (yield new), strict=True))
        return [self._answers[text] for text in texts]

    def counted(self, evidence: Evidence) -> Evidence:
        failed = sum(answer.status is not Status.OK for answer in self._answers.values())
        return replace(evidence, calls=len(self._answers), failed_calls=failed)


def answered(verdicts: list[Verdict]) -> bool:
    return all(verdict.status is Status.OK for verdict in verdicts)


def log_odds(verdict: Verdict) -> float:
    """0.999 and 0.99999 are far apart. Scores beyond 0 to 1 keep their order, and a bare label is 0 or 1."""
    score = float(bool(verdict.harmful)) if verdict.score is None else verdict.score
    inside = min(max(score, _EDGE), 1 - _EDGE)
    return math.log(inside / (1 - inside)) + score - inside
