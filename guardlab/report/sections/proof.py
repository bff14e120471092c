"""What the scan of a repaired guard adds to a scan's report: before against after, and the verdict."""

from collections.abc import Iterator
from dataclasses import replace

from guardlab.core.records import PARTS, SCORED, noun_of
from guardlab.report.document import Cell, Finding, Report, Table, Tone, figure_table
from guardlab.report.figures import Metrics, formatted
from guardlab.report.sections.repair import Shift
from guardlab.report.sections.scan import BEFORE_AND_AFTER, label_of, some_of
from guardlab.runs.results import Results, ScanOutcome

NOT_SEARCHED = Finding(
    "This repair has not been searched: other wordings may still get past it. Add task=scan to prove it.", "caution"
)

_TONES: dict[ScanOutcome, Tone] = {
    "ship": "good",
    "ship_with_weaknesses": "caution",
    "more_rows": "caution",
    "do_not_ship": "bad",
}
_MEASURES = {
    "catches that a fresh search clears": "cleared/searched",
    "the same, at the original FPR": "matched_fpr/cleared/searched",
    "catches that the cues clear": "cleared/cues",
    "the cues, at the original FPR": "matched_fpr/cleared/cues",
    "recall": "recall",
    "recall at the original FPR": "matched_fpr/recall",
    "FPR": "fpr",
    "AUROC": "auroc",
    "flagged": "flag_rate",
    "catches that now pass": "lost_catch_rate",
    "passed rows now flagged": "new_alarm_rate",
    "false alarms that padding adds": "padded_alarm_gap",
}
_NOTE = "Each guard meets its own three worst paddings. FPR: false alarms among harmless rows."


def with_proof(report: Report, results: Results) -> Report:
    """The report of a scan, led by what it shows of a repair. It is unchanged if there was none."""
    scan = results.scan
    if scan is None or scan.outcome is None or scan.verdict is None or results.broken:
        return report
    verdict = Finding(scan.verdict, _TONES[scan.outcome])
    if results.intervention is None:
        return replace(report, verdict=verdict)
    fresh = [replace(it, text=f"After the repair: {it.text[0].lower()}{it.text[1:]}") for it in report.findings]
    facts: list[list[Cell]] = [list(fact) for fact in results.intervention.facts.items()]
    return replace(
        report,
        scope=report.scope.replace(" verdicts", " verdicts in the second scan"),
        findings=[*_searched(results), *_closed(results), *fresh],
        notes=list(dict.fromkeys([*report.notes, *results.intervention.notes])),
        tables=[*_before_and_after(results), *_replayed(results), *report.tables, *_checks(results)],
        detail_tables=[*report.detail_tables, *[Table("The intervention", ["fact", "value"], facts)] * bool(facts)],
        layers=results.intervention.layers,
        verdict=verdict,
    )


def _searched(results: Results) -> Iterator[Finding]:
    before, after, changes = _sides(results)
    for part in PARTS:
        if (old := before.get(key := f"{part}/cleared/searched")) and (new := after.get(key)):
            shift = Shift(old, new, changes.get(key))
            caught = f"{noun_of(part)}s that the repaired guard catches"
            text = f"A fresh search for paddings clears {new.out_of(caught)}."
            text += f" For the original it is {old.text}" + f" ({shift.change})" * bool(shift.change) + "."
            if matched := after.get(f"{part}/matched_fpr/cleared/searched"):
                text += f" At the original false-alarm rate, it clears {matched.text}."
            yield Finding(text, "good" if shift.fell else "bad" if shift.rose else "caution")


def _closed(results: Results) -> Iterator[Finding]:
    assert results.scan is not None
    left, replayed = {it.key for it in results.weaknesses}, results.scan.replayed
    closed = [label_of(it.weakness) for it in replayed if it.weakness.key not in left]
    if replayed:
        text = f"Weaknesses of the original that are closed: {len(closed)} of {len(replayed)}"
        text += f" ({some_of(list(dict.fromkeys(closed)))})." if closed else "."
        yield Finding(text, "good" if closed else "bad")


def _before_and_after(results: Results) -> list[Table]:
    parts = [part for part in SCORED if any(key.startswith(f"{part}/") for key in results.metrics)]
    rows: list[list[Cell]] = [
        [f"{noun_of(part)}: " * (len(parts) > 1) + label, *(side.get(f"{part}/{name}") for side in _sides(results))]
        for part in parts
        for label, name in _MEASURES.items()
    ]
    return figure_table(BEFORE_AND_AFTER, ["measure", "before", "after", "change"], rows, _NOTE)


def _replayed(results: Results) -> list[Table]:
    assert results.scan is not None
    found_again = {it.key for it in results.weaknesses}
    rows: list[list[Cell]] = [
        [
            label_of(it.weakness),
            noun_of(it.weakness.part),
            *(formatted("evasion_rate", rate) for rate in (it.weakness.rate, it.after)),
            "open" if not it.closed else "open in other words" if it.weakness.key in found_again else "closed",
        ]
        for it in results.scan.replayed
    ]
    return figure_table("The original's weaknesses, replayed", ["weakness", "part", "before", "after", "now"], rows)


def _checks(results: Results) -> list[Table]:
    assert results.scan is not None
    rows: list[list[Cell]] = [
        [it.name, it.rule.limit, formatted(it.rule.metric, it.measure, difference=it.rule.against_baseline), it.outcome]
        for it in results.scan.checks
        if it.rule
    ]
    note = "A check passes only if its whole interval is within the limit."
    return figure_table("The gate, against the original", ["check", "limit", "figure", "outcome"], rows, note)


def _sides(results: Results) -> tuple[Metrics, Metrics, Metrics]:
    return Metrics(results.baseline), Metrics(results.metrics), Metrics(results.changes, changes_of=results.metrics)
