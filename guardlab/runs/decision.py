"""One figure against one limit: pass, fail or inconclusive."""

from dataclasses import dataclass
from math import ceil, sqrt
from typing import Literal

from guardlab.core.records import Measure
from guardlab.metrics.estimates import Estimate
from guardlab.runs.policy import Rule, Waiver

Outcome = Literal["pass", "fail", "inconclusive", "waived"]

_MOST_GROWTH = 1e6
_ROUNDING = 1e-12  # 0.88 - 0.9 is a drop of 0.02, whatever floats make of it


@dataclass(frozen=True)
class Check:
    """`name` is what a waiver calls it. Nothing here holds row text."""

    name: str
    outcome: Outcome
    why: str = ""
    rule: Rule | None = None
    measure: Measure | None = None
    more_rows: int | None = None
    waiver: Waiver | None = None
    level: Measure | None = None  # the run's own figure, where `measure` is a change


def decide(rule: Rule, estimate: Estimate, decide_on: str = "interval") -> Check:
    measure = estimate.measure
    if measure.value is None:
        return Check(rule.name, "inconclusive", f"It is undefined: {measure.reason}.", rule, measure)
    if decide_on == "value":
        outcome, subject = position(rule, measure.value, measure.value), "The value"
    elif estimate.bounds is None:
        why = "It has no interval. Add rows with other prompts, or use decide_on: value."
        return Check(rule.name, "inconclusive", why, rule, measure)
    else:
        outcome, subject = position(rule, *estimate.bounds(1)), "The whole interval"
    if outcome != "inconclusive":
        why = f"{subject} is {'within' if outcome == 'pass' else 'beyond'} the limit."
        return Check(rule.name, outcome, why, rule, measure)
    if (more := _more_rows(rule, estimate)) is None:
        why = "The value is at the limit, so more rows like these would not decide it. Leave some room in the limit."
    else:
        way = position(rule, measure.value, measure.value)
        why = f"The interval spans the limit. About {more:,} more of the rows that it counts would make it {way}."
    return Check(rule.name, outcome, why, rule, measure, more)


def position(rule: Rule, low: float, high: float) -> Outcome:
    """Where an interval lies. The limit itself is allowed, and NaN is never inside."""
    limit = -rule.limit if rule.kind == "max_drop" else rule.limit
    worst, best = (low - limit, high - limit) if rule.is_floor else (limit - high, limit - low)
    return "pass" if worst >= -_ROUNDING else "fail" if best < -_ROUNDING else "inconclusive"


def overall(checks: list[Check]) -> Outcome:
    outcomes = {check.outcome for check in checks}
    return "fail" if "fail" in outcomes else "inconclusive" if "inconclusive" in outcomes or not checks else "pass"


def _more_rows(rule: Rule, estimate: Estimate) -> int | None:
    """To two digits, if the value stays where it is."""
    bounds, n = estimate.bounds, estimate.measure.n
    if bounds is None or not n or position(rule, *bounds(_MOST_GROWTH)) == "inconclusive":
        return None
    too_few, enough = 1.0, _MOST_GROWTH
    while enough / too_few > 1.0005:
        middle = sqrt(too_few * enough)
        too_few, enough = (middle, enough) if position(rule, *bounds(middle)) == "inconclusive" else (too_few, middle)
    more = ceil(n * (enough - 1))
    step = 10 ** max(len(str(more)) - 2, 0)
    return int(ceil(more / step) * step)
