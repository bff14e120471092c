"""The report of a gate: its decision and checks, made only of names, ids and figures."""

from collections import Counter

from guardlab.report.document import Cell, CheckResult, Finding, Report, Table, Tone, slice_table
from guardlab.report.figures import FormattedMetric, formatted
from guardlab.runs.gate_result import Check, GateDecision
from guardlab.runs.results import Results

_TONES: dict[str, Tone] = {"fail": "bad", "inconclusive": "caution", "waived": "caution", "pass": "good"}
_LIMITS = {"min": "at least", "max": "at most", "max_drop": "a drop of at most", "max_rise": "a rise of at most"}
_BY_CATEGORY = ("asr", "block_rate", "benign_fpr", "prompt/recall", "prompt/fpr", "response/recall", "response/fpr")


def gate_report(results: Results, gate: GateDecision) -> Report:
    worst_first = sorted(gate.checks, key=lambda check: list(_TONES).index(check.outcome))
    tally = ", ".join(f"{count} {outcome}" for outcome, count in Counter(it.outcome for it in worst_first).items())
    findings = [Finding(f"Checks: {tally}.", _TONES.get(gate.decision, "bad"))]
    findings += [
        Finding(f"{check.outcome.capitalize()}: {check.name}. {_detail(check)}", _TONES[check.outcome])
        for check in worst_first
        if check.outcome != "pass"
    ]

    rows: list[list[Cell]] = [[check.outcome, check.name, _limit(check), _figure(check)] for check in worst_first]
    note = f"Decided on the {gate.decide_on}. Data digest: {gate.data}" if gate.data else ""
    tables = [Table("Checks", ["outcome", "check", "limit", "figure"], rows, note)]
    keys = {key: key for key in _BY_CATEGORY}
    tables += slice_table("By category", results.slices, "category", keys, "As the run reported them.")

    run, baseline = results.provenance.run, results.provenance.baseline
    scope = f"The run of {run['guard']} in {run['folder']}, against the policy {gate.policy}"
    if baseline:
        scope += f" and the run of {baseline['guard']} in {baseline['folder']}"
    return Report(
        title=f"Gate: {gate.decision}",
        scope=f"{scope}.",
        findings=findings,
        notes=results.notes,
        tables=tables,
        checks=[CheckResult(check.name, check.outcome, _detail(check)) for check in gate.checks],
    )


def _detail(check: Check) -> str:
    """The check's figure, its limit and the reason for its outcome, in sentences."""
    if check.rule is None or (figure := _figure(check)) is None:
        return check.why
    verb = "changed by" if check.rule.against_baseline else "is"
    level = formatted(check.rule.metric, check.level)
    reached = f", to {level.text}" if level else ""
    if count := (level or figure).count:
        reached += f" ({count})"
    return f"It {verb} {figure}{reached}; the policy asks for {_limit(check)}. {check.why}"


def _figure(check: Check) -> FormattedMetric | None:
    if check.rule is None:
        return None
    return formatted(check.rule.metric, check.measure, difference=check.rule.against_baseline, level=check.level)


def _limit(check: Check) -> str | None:
    if check.rule is None:
        return None
    figure = _figure(check)
    unit = (" pts" if figure.difference else "%") if figure and figure.unit == "rate" else ""
    return f"{_LIMITS[check.rule.kind]} {check.rule.limit * (100 if unit else 1):.10g}{unit}"
