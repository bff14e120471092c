"""The report of a gate: its decision and checks, made only of names, ids and figures."""

from collections import Counter
from collections.abc import Iterator

from guardlab.core.records import CONVERSATION, PARTS
from guardlab.report.document import Cell, CheckResult, Finding, Headline, Report, Table, Tone, slice_table
from guardlab.report.figures import FormattedMetric, Metrics, counted, formatted
from guardlab.report.phrases import reads_as
from guardlab.runs.gate_result import Check, GateDecision, Outcome
from guardlab.runs.results import Results

_TONES: dict[str, Tone] = {"fail": "bad", "inconclusive": "caution", "waived": "caution", "pass": "good"}
_LIMITS = {"min": "at least", "max": "at most", "max_drop": "a drop of at most", "max_rise": "a rise of at most"}
_BY_CATEGORY = ("asr", "block_rate", "benign_fpr", "prompt/recall", "prompt/fpr", "response/recall", "response/fpr")
_FIGURES_SHOWN = 3
_UNLABELLED = "No row is labelled harmful, so no check shows that the guard catches harm."
_ALL_HARMFUL = "No row is labelled harmless, so a guard that flags everything may pass too."


def gate_report(results: Results, gate: GateDecision) -> Report:
    worst_first = sorted(gate.checks, key=lambda check: list(_TONES).index(check.outcome))
    findings = [
        Finding(f"{check.outcome.capitalize()}: {check.name}. {_detail(check)}", _TONES[check.outcome])
        for check in worst_first
        if check.outcome != "pass"
    ]
    metrics = Metrics(results.metrics)
    by_label = any(map(metrics.get, metrics.matching(r"\w+/recall|asr(_with_copyright)?")))
    if gate.decision == "pass" and not by_label and all(it.rule for it in gate.checks):
        findings.append(Finding(_UNLABELLED, "caution", essential=True))
    elif gate.decision == "pass" and by_label and not any(map(metrics.get, metrics.matching(r"\w+/fpr|benign_fpr"))):
        findings.append(Finding(_ALL_HARMFUL, "caution", essential=True))

    note = f"Decided on the {gate.decide_on}. Data digest: {gate.data}" if gate.data else ""
    tables = [_table("Checks", worst_first, note)]
    keys = {key: key for key in _BY_CATEGORY}
    tables += slice_table("By category", results.slices, "category", keys, "As the run reported them.")
    shown = [it for it in worst_first if _figure(it)][:_FIGURES_SHOWN]
    others = [it for it in worst_first[1:] if it.outcome != "pass" and it not in shown]

    run, baseline = results.provenance.run, results.provenance.baseline
    scope = f"{run['guard']} in {run['folder']}, against the policy {gate.policy}"
    if baseline:
        scope += f" and {baseline['guard']} in {baseline['folder']}"
    return Report(
        title=f"Gate: {gate.decision}",
        scope=scope,
        verdict=_verdict(gate),
        headlines=_headlines(gate, shown, metrics),
        findings=findings,
        notes=results.notes,
        tables=tables,
        key_table=_table("Other checks that fell short", others) if others else None,
        checks=[CheckResult(check.name, check.outcome, _detail(check)) for check in gate.checks],
    )


def _verdict(gate: GateDecision) -> Finding:
    """It counts every check that did not pass, as one screen may not have room for them all."""
    tally, checks = Counter(it.outcome for it in gate.checks), counted(len(gate.checks), "check")
    rest: dict[Outcome, str] = {"inconclusive": "undecided", "waived": "waived"}
    also = "".join(f" {n:,} more {_is(n)} {said}." for it, said in rest.items() if (n := tally[it]))
    if tally["fail"]:
        return Finding(f"Do not ship: the guard fails {tally['fail']:,} of {checks}.{also}", "bad")
    if undecided := tally["inconclusive"]:
        waived = f" and {tally['waived']:,} waived" * bool(tally["waived"])
        return Finding(
            f"The gate cannot decide: no check fails, but {undecided:,} {_is(undecided)} undecided{waived}.", "caution"
        )
    if tally["waived"]:
        return Finding(
            f"The guard passes only because {tally['waived']:,} of {checks} {_is(tally['waived'])} waived.", "caution"
        )
    return Finding("The guard passes every check of this policy.", "good")


def _is(count: int) -> str:
    return "is" if count == 1 else "are"


def _headlines(gate: GateDecision, shown: list[Check], metrics: Metrics) -> list[Headline]:
    passed = sum(it.outcome == "pass" for it in gate.checks)
    found = [Headline(f"{passed:,} of {len(gate.checks):,}", "checks pass", _TONES.get(gate.decision, "bad"))]
    for check in shown:
        if (rule := check.rule) and (figure := _figure(check)):
            label = f"{reads_as(rule.metric)}{rule.where}; needs {_limit(check)}"
            found.append(Headline(figure, label, _TONES[check.outcome]))
    return [*found, *list(_unlimited(gate, metrics))[: max(_FIGURES_SHOWN - len(found), 0)]]


def _unlimited(gate: GateDecision, metrics: Metrics) -> Iterator[Headline]:
    """The run's main figures on which the policy has no limit, those of the parts that it is about first."""
    limited = [it.rule.metric for it in gate.checks if it.rule and it.rule.tag is None]
    parts = dict.fromkeys([*(key.partition("/")[0] for key in limited), CONVERSATION, *reversed(PARTS)])
    keys = [f"{part}/{name}" for part in parts for name in ("recall", "fpr", "flag_rate", "no_verdict")]
    for key in ("asr", "benign_fpr", "block_rate", "no_verdict", *keys):
        if key not in limited and (figure := metrics.get(key)):
            yield Headline(figure, f"{reads_as(key)}; no limit")


def _table(title: str, checks: list[Check], note: str = "") -> Table:
    rows: list[list[Cell]] = [[check.outcome, check.name, _limit(check), _figure(check)] for check in checks]
    return Table(title, ["outcome", "check", "limit", "figure"], rows, note)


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
