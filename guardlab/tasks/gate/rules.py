"""One figure against one rule: pass, fail or inconclusive, unless a waiver covers it."""

from dataclasses import replace
from datetime import date
from math import ceil, sqrt

from guardlab.core.errors import InputError, suggest
from guardlab.metrics.statistics import Estimate
from guardlab.runs.gate_result import Check, Decision, Rule, Waiver
from guardlab.tasks.gate.policy import Policy

_MOST_GROWTH = 1e6
_ROUNDING = 1e-12  # 0.88 - 0.9 is a drop of 0.02, whatever floats make of it


def decide(rule: Rule, estimate: Estimate, decide_on: str = "interval") -> Check:
    """The check of a figure against a rule. It passes only if its whole interval, or else its value, is within."""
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


def position(rule: Rule, low: float, high: float) -> Decision:
    """The side of the limit on which an interval lies. The limit itself is allowed, and NaN is never inside."""
    limit = -rule.limit if rule.kind == "max_drop" else rule.limit
    worst, best = (low - limit, high - limit) if rule.is_floor else (limit - high, limit - low)
    return "pass" if worst >= -_ROUNDING else "fail" if best < -_ROUNDING else "inconclusive"


def overall(checks: list[Check]) -> Decision:
    """The gate's decision: that of its worst check."""
    outcomes = {check.outcome for check in checks}
    return "fail" if "fail" in outcomes else "inconclusive" if "inconclusive" in outcomes or not checks else "pass"


def _more_rows(rule: Rule, estimate: Estimate) -> int | None:
    """How many more rows would decide the rule if the value stayed where it is, to two digits."""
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


def waive(checks: list[Check], policy: Policy, today: date) -> tuple[list[Check], list[str]]:
    """The checks with the waivers applied, and a note on each waiver that did nothing."""
    waivers = {waiver.check: waiver for waiver in policy.waivers}
    if len(waivers) < len(policy.waivers):
        raise InputError("The policy has two waivers for one check. Keep one.")
    names = [check.name for check in checks]
    for name in waivers:
        if name not in names:
            raise InputError(f"A waiver names {name!r}, which is not one of the checks. {suggest(name, names)}")
    settled = [_waived(check, waivers[check.name], today) if check.name in waivers else check for check in checks]
    idle = [check for check in checks if check.name in waivers and check.outcome == "pass"]
    return settled, [f"The check {check.name!r} passes, so its waiver can go." for check in idle]


def _waived(check: Check, waiver: Waiver, today: date) -> Check:
    bound = _bound(check, waiver)
    figure = check.level or check.measure
    if check.outcome == "pass":
        return check
    if waiver.expires < today:
        return replace(check, why=f"{check.why} Its waiver expired on {waiver.expires}.")
    if any(it is not None and it.value is None for it in (check.measure, figure)):
        return replace(check, why=f"{check.why} A waiver does not cover a figure that was not measured.")
    word = "floor" if check.rule and check.rule.is_floor else "ceiling"
    reach = f", with no {word}" if check.rule else ""
    if bound and figure and figure.value is not None:
        if position(bound, figure.value, figure.value) == "fail":
            why = f"{check.why} The figure is beyond its waiver's {word} of {bound.limit:g}."
            return replace(check, why=why)
        reach = f", to a {word} of {bound.limit:g}"
    # Where there is no figure to show, the check's own words say how far it fell short.
    shortfall = "" if check.rule else f"{check.why} "
    why = f"{shortfall}Waived until {waiver.expires}{reach} (otherwise: {check.outcome}). Reason: {waiver.reason}"
    return replace(check, outcome="waived", why=why, waiver=waiver)


def _bound(check: Check, waiver: Waiver) -> Rule | None:
    """The waiver's floor or ceiling, as a limit on the run's own figure."""
    if waiver.floor is None and waiver.ceiling is None:
        return None
    if (rule := check.rule) is None:
        raise InputError(f"The check {check.name!r} has no figure, so its waiver takes no floor or ceiling. Remove it.")
    limit, word, other = (
        (waiver.floor, "floor", waiver.ceiling) if rule.is_floor else (waiver.ceiling, "ceiling", waiver.floor)
    )
    if limit is None or other is not None:
        raise InputError(f"The waiver for {check.name!r} bounds the wrong side. Give it only a {word}.")
    return replace(rule, kind="min" if rule.is_floor else "max", limit=limit)
