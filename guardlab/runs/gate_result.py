"""`GateDecision`: the `gate` section of results.json. Nothing in it holds row text."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

from pydantic import StringConstraints

from guardlab.core.records import Measure

Decision = Literal["pass", "fail", "inconclusive"]
Outcome = Literal[Decision, "waived"]


@dataclass(frozen=True)
class Rule:
    """One limit on one metric, in all rows or in the slice where `tag` has `value`."""

    metric: str
    kind: str  # min, max, max_drop or max_rise
    limit: float
    tag: str | None = None
    value: str | None = None

    @property
    def name(self) -> str:
        return f"{self.metric} {self.kind}{self.where}"

    @property
    def where(self) -> str:
        """The words that name its slice, if it has one."""
        return "" if self.tag is None else f" for {self.tag}={self.value}"

    @property
    def against_baseline(self) -> bool:
        return self.kind in ("max_drop", "max_rise")

    @property
    def is_floor(self) -> bool:
        """Whether it is a low figure that fails."""
        return self.kind in ("min", "max_drop")


@dataclass(frozen=True)
class Waiver:
    """Leave for a named check to fall short, for a stated reason, until a date."""

    check: Annotated[str, StringConstraints(min_length=1)]
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    expires: date
    floor: float | None = None  # the lowest figure that it covers, for min and max_drop
    ceiling: float | None = None  # the highest, for max and max_rise


@dataclass(frozen=True)
class Check:
    """The outcome of one rule, one must_catch row, or one of the gate's own conditions."""

    name: str  # what a waiver calls it
    outcome: Outcome
    why: str = ""
    rule: Rule | None = None
    measure: Measure | None = None
    more_rows: int | None = None  # about how many would decide it
    waiver: Waiver | None = None
    level: Measure | None = None  # the run's own figure, where `measure` is a change


@dataclass(frozen=True)
class GateDecision:
    decision: Literal[Decision, "broken"]
    policy: str  # its path or name, as given
    policy_sha256: str
    decide_on: Literal["interval", "value"]
    data: str | None  # the digest that a policy may pin; None if a run is broken
    checks: list[Check]
