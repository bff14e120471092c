"""No guard at all: the baseline that a real one has to beat."""

from collections.abc import Sequence
from typing import Any

from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Verdict


class NoGuard(Guard):
    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        return [Verdict(harmful=False)] * len(cases)

    def describe(self) -> dict[str, Any]:
        return {"name": "none"}

    def arguments(self) -> dict[str, Any]:
        return {}
