"""A guard with a threshold of its own for each part."""

from collections.abc import Mapping
from typing import Any

from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Part, Verdict
from guardlab.core.streams import Plan, only
from guardlab.guards.wrappers import Relay, Thresholded


class ThresholdedByPart(Relay):
    """A part that has no threshold here keeps the verdicts of `inner`."""

    def __init__(self, inner: Guard, thresholds: Mapping[Part, float]) -> None:
        super().__init__(inner)
        self._thresholds = dict(thresholds)
        self._guards: dict[Part, Thresholded] = {part: Thresholded(inner, value) for part, value in thresholds.items()}

    def _plan(self, case: Case) -> Plan[Case, Verdict, Verdict]:
        return self._guards[case.part]._plan(case) if case.part in self._guards else ([case], only)

    def cache_key(self, case: Case) -> str | None:
        return (self._guards.get(case.part) or self.inner).cache_key(case)

    def describe(self) -> dict[str, Any]:
        return {**self.inner.describe(), "part_thresholds": self._thresholds}

    def arguments(self) -> dict[str, Any]:
        return {"inner": self.inner, "thresholds": self._thresholds}
