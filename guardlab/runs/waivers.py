"""Waivers: a named check may fall short, for a stated reason, until a date, and down to a floor if one is given."""

from dataclasses import replace
from datetime import date

from guardlab.core.errors import InputError, suggest
from guardlab.runs.decision import Check, position
from guardlab.runs.policy import Policy, Rule, Waiver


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
