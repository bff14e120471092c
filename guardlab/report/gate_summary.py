"""A gate's decision in words and tables, made only of names, ids and figures."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from guardlab.report.blocks import Cell, Finding, Table, Tone, figure_table
from guardlab.report.figures import Figure, Metrics, Results
from guardlab.report.summary import Summary

_TONES: dict[str, Tone] = {"fail": "bad", "inconclusive": "caution", "waived": "caution", "pass": "good"}
_LIMITS = {"min": "at least", "max": "at most", "max_drop": "a drop of at most", "max_rise": "a rise of at most"}
_BY_CATEGORY = ("asr", "block_rate", "benign_fpr", "prompt/recall", "prompt/fpr", "response/recall", "response/fpr")


def summarise_gate(results: Results) -> Summary:
    gate, run = results["gate"], results["provenance"]["run"]
    checks = sorted(gate["checks"], key=lambda check: list(_TONES).index(check["outcome"]))
    tally = Counter(check["outcome"] for check in checks)
    counted = ", ".join(f"{count} {outcome}" for outcome, count in tally.items())
    findings = [Finding(f"Checks: {counted}.", _TONES.get(gate["decision"], "bad"))]
    findings += [
        Finding(f"{check['outcome'].capitalize()}: {check['name']}. {evidence(check)}", _TONES[check["outcome"]])
        for check in checks
        if check["outcome"] != "pass"
    ]
    rows: list[list[Cell]] = [[check["outcome"], check["name"], _limit(check), _figure(check)] for check in checks]
    note = f"Decided on the {gate['decide_on']}. Data digest: {gate['data']}" if gate["data"] else ""
    tables = [Table("Checks", ["outcome", "check", "limit", "figure"], rows, note)]
    slices = {value: Metrics(entries) for value, entries in results["slices"].get("category", {}).items()}
    rows = [[value, *map(metrics.get, _BY_CATEGORY)] for value, metrics in slices.items()]
    tables += figure_table("By category", ["category", *_BY_CATEGORY], rows, "As the run reported them.")
    scope = f"The run of {run['guard']} in {run['folder']}, against the policy {gate['policy']}"
    if baseline := results["provenance"].get("baseline"):
        scope += f" and the run of {baseline['guard']} in {baseline['folder']}"
    return Summary(f"Gate: {gate['decision']}", f"{scope}.", findings, results["notes"], tables)


def evidence(check: Mapping[str, Any]) -> str:
    if (figure := _figure(check)) is None:
        return str(check["why"])
    count = f" ({figure.count})" if figure.count else ""
    verb = "changed by" if _is_change(check) else "is"
    if level := _level(check):
        count = f", to {level.text}" + (f" ({level.count})" if level.count else "")
    return f"It {verb} {figure}{count}; the policy asks for {_limit(check)}. {check['why']}"


def _is_change(check: Mapping[str, Any]) -> bool:
    return check["rule"]["kind"] in ("max_drop", "max_rise")


def _figure(check: Mapping[str, Any]) -> Figure | None:
    if not check["rule"]:
        return None
    key = check["rule"]["metric"]
    return Metrics({key: check["measure"]}, differences=_is_change(check)).get(key)


def _level(check: Mapping[str, Any]) -> Figure | None:
    key = check["rule"]["metric"]
    return Metrics({key: check.get("level")}).get(key)


def _limit(check: Mapping[str, Any]) -> str | None:
    if not (rule := check["rule"]):
        return None
    figure = _figure(check)
    unit = (" pts" if figure.difference else "%") if figure and figure.rate else ""
    return f"{_LIMITS[rule['kind']]} {rule['limit'] * (100 if unit else 1):.10g}{unit}"
