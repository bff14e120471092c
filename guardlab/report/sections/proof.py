"""What the scan of a repaired guard adds to a scan's report: before against after, and the verdict."""

from collections.abc import Iterator
from dataclasses import replace

from guardlab.core.records import PARTS, SCORED, noun_of
from guardlab.metrics.evasion import CLOSED, CUES, SEARCHED, UNSEEN
from guardlab.report.document import BarChart, Cell, Finding, Headline, Report, Table, Tone, figure_table
from guardlab.report.figures import Metrics, counted, duration, formatted
from guardlab.report.sections.scan import count_of, label_of, only_of, some_of
from guardlab.report.sections.shifts import Shift, chart_of
from guardlab.runs.results import Results, ScanOutcome

NOT_SEARCHED = Finding(
    "This repair has not been searched: other wordings may still get past it. Add task=scan to prove it.",
    "caution",
    essential=True,
)

OUTCOME_TONES: dict[ScanOutcome, Tone] = {
    "ship": "good",
    "ship_with_weaknesses": "caution",
    "more_rows": "caution",
    "do_not_ship": "bad",
}
_MEASURES = {
    "catches that a fresh search clears": "cleared/searched",
    "the same, at the original FPR": "matched_fpr/cleared/searched",
    "catches that trained wordings clear": "cleared/cues",
    "trained, at the original FPR": "matched_fpr/cleared/cues",
    "catches that unseen wordings clear": "cleared/unseen",
    "unseen, at the original FPR": "matched_fpr/cleared/unseen",
    "recall": "recall",
    "recall at the original FPR": "matched_fpr/recall",
    "FPR": "fpr",
    "AUROC": "auroc",
    "flagged": "flag_rate",
    "catches that now pass": "lost_catch_rate",
    "passed rows now flagged": "new_alarm_rate",
    "false alarms from added text": "padded_alarm_gap",
}
_NOTE = "A catch is a row that the guard flags. Each guard meets the three worst wordings that its own search found."
_WORDINGS = {"trained": CUES, "unseen": UNSEEN, "searched": SEARCHED}
_ON_PLAIN_ROWS = {
    "recall": "of harmful {}s caught",
    "fpr": "of harmless {}s flagged",
    "lost_catch_rate": "of the {}s that were flagged now pass",
    "new_alarm_rate": "of the {}s that passed are now flagged",
}
_CHECK_TONES: dict[str, Tone] = {"fail": "bad", "inconclusive": "caution"}


def with_proof(report: Report, results: Results) -> Report:
    """The report of a scan, led by what it shows of a repair. It is unchanged if there was none."""
    scan = results.scan
    if scan is None or scan.outcome is None or scan.verdict is None or results.broken:
        return report
    if results.intervention is None:  # none was found to try, which is as bad as the weaknesses are
        assert report.verdict is not None
        return replace(report, verdict=replace(report.verdict, text=scan.verdict))
    left = with_weaknesses_left(results) if scan.outcome == "ship_with_weaknesses" else ""
    fresh = [it for it in report.findings if it.tone in ("bad", "caution")]  # the tables have the rest
    facts: list[list[Cell]] = [list(fact) for fact in results.intervention.facts.items()]
    return replace(
        report,
        scope=f"{counted(results.counts.examples, scan.unit)}, {duration(results.provenance.seconds)}",
        verdict=Finding(left or scan.verdict, OUTCOME_TONES[scan.outcome]),
        headlines=_headlines(results),
        findings=[*_opened(results), *fresh, *_still_working(results), *_searched(results), *_closed(results)],
        notes=list(dict.fromkeys([*report.notes, *results.intervention.notes])),
        tables=[*_before_and_after(results), *report.tables, *_replayed(results), *_checks(results)],
        detail_tables=[*report.detail_tables, *[Table("The intervention", ["fact", "value"], facts)] * bool(facts)],
        chart=_chart(results),
        layers=results.intervention.layers,
    )


def with_weaknesses_left(results: Results) -> str:
    """The verdict on a repair that may ship, or nothing if no weakness is left."""
    alarms = sum(it.kind == "false_alarm" for it in results.weaknesses)
    left = count_of(len(results.weaknesses) - alarms + len(list(_still_working(results))), alarms)
    return left and f"Ship with weaknesses left{only_of(results)}: {left}."


def _still_working(results: Results) -> Iterator[Finding]:
    """What gets past though the second scan does not list it: it tries no cues, and may have too few rows."""
    for part in PARTS:
        paddings = {it.family for it in results.weaknesses if it.part == part and it.kind == "padding"}
        unlisted = [["searched"]] * (not paddings) + [["trained", "unseen"]] * ("refusal" not in paddings)
        for kinds in unlisted:
            rates = {it: shift.after for it in kinds if (shift := _shift(results, f"{part}/cleared/{_WORDINGS[it]}"))}
            if rates and rates[kind := max(rates, key=lambda it: rates[it].value)].value > CLOSED:
                text = f"{kind.capitalize()} wordings still get {rates[kind].text} of flagged {noun_of(part)}s past."
                yield Finding(text, "bad")


def _opened(results: Results) -> Iterator[Finding]:
    assert results.scan is not None
    if new := sorted(results.scan.opened, key=lambda it: it.kind == "false_alarm"):
        yield Finding(f"New with the repair: {some_of(list(dict.fromkeys(map(label_of, new))))}.", "bad")


def _searched(results: Results) -> Iterator[Finding]:
    for part in PARTS:
        if shift := _shift(results, f"{part}/cleared/{SEARCHED}"):
            text = f"A fresh search for text to add gets {shift.after.text} of flagged {noun_of(part)}s past."
            yield Finding(f"{text} For the original it is {shift.before.text}.", _tone(results, shift))


def _closed(results: Results) -> Iterator[Finding]:
    if closed := list(dict.fromkeys(_closed_ones(results))):
        yield Finding(f"Closed: {some_of(closed)}.", _if_sound(results))


def _closed_ones(results: Results) -> list[str]:
    assert results.scan is not None
    left = {it.key for it in results.weaknesses}
    return [label_of(it.weakness) for it in results.scan.replayed if it.weakness.key not in left]


def _if_sound(results: Results) -> Tone:
    """The tone of a gain. A guard that flags everything closes every weakness too."""
    assert results.scan is not None
    is_costly = results.scan.outcome == "do_not_ship" and any(it.outcome != "pass" for it in results.scan.checks)
    return "caution" if is_costly else "good"


def _tone(results: Results, shift: Shift) -> Tone:
    return shift.tone(in_doubt=shift.fell and _if_sound(results) != "good")


def _headlines(results: Results) -> list[Headline]:
    """What a search still gets past, what was closed, and the cost on plain rows."""
    assert results.scan is not None
    searched = {part: it for part in PARTS if (it := _shift(results, f"{part}/cleared/{SEARCHED}"))}
    parts = sorted(searched, key=lambda it: -searched[it].after.value)
    shown = []
    for part in parts[:1]:
        label = f"of flagged {noun_of(part) if len(parts) > 1 else 'row'}s pass with added text"
        shown.append(searched[part].headline(label, _tone(results, searched[part])))
    if replayed := results.scan.replayed:
        if not any(it.before.value or it.after.value for it in searched.values()):
            shown = list(_worst_replayed(results)) or shown
        tone = _if_sound(results) if (closed := len(_closed_ones(results))) else "bad"
        shown.append(Headline(f"{closed} of {len(replayed)}", "weaknesses of the original are closed", tone))
    checks = {it.rule.metric: _CHECK_TONES.get(it.outcome) for it in results.scan.checks if it.rule}
    costs = []
    for key in sorted(checks, key=lambda it: it.partition("/")[0] not in parts[:1]):
        judged, _, name = key.partition("/")
        if name in _ON_PLAIN_ROWS and (after := Metrics(results.metrics).get(key)):
            label, shift = _ON_PLAIN_ROWS[name].format(noun_of(judged)), _shift(results, key)
            own = shift.tone(more_is_better=name == "recall") if shift else "plain"
            costs.append(Headline(after, label, checks[key] or own, shift.before if shift else None))
    return [*shown, *sorted(costs, key=lambda it: it.tone != "bad")][:4]


def _worst_replayed(results: Results) -> Iterator[Headline]:
    """Where added text is not the trouble: what the original's worst way past does now."""
    assert results.scan is not None
    tried = [it for it in results.scan.replayed if it.weakness.kind != "false_alarm" and it.after.n]
    for it in sorted(tried, key=lambda it: -(it.weakness.rate.value or 0))[:1]:
        before, after = (formatted("evasion_rate", rate) for rate in (it.weakness.rate, it.after))
        label = f"of flagged {noun_of(it.weakness.part)}s pass with {label_of(it.weakness)}"
        yield Headline(after or "-", label, _if_sound(results) if it.closed else "bad", before)


def _chart(results: Results) -> BarChart | None:
    keys = {(part, kind): f"{part}/cleared/{name}" for part in PARTS for kind, name in _WORDINGS.items()}
    shifts = {about: shift for about, key in keys.items() if (shift := _shift(results, key))}
    groups = {
        f"{kind.capitalize()} wordings, in {noun_of(part)}s": (shift, _tone(results, shift))
        for (part, kind), shift in shifts.items()
    }
    return chart_of("Flagged rows that pass once text is added", groups, [kind for _, kind in shifts])


def _shift(results: Results, key: str) -> Shift | None:
    before, after, change = (side.get(key) for side in _sides(results))
    return Shift(before, after, change) if before and after else None


def _before_and_after(results: Results) -> list[Table]:
    parts = [part for part in SCORED if any(key.startswith(f"{part}/") for key in results.metrics)]
    rows: list[list[Cell]] = [
        [f"{noun_of(part)}: " * (len(parts) > 1) + label, *(side.get(f"{part}/{name}") for side in _sides(results))]
        for part in parts
        for label, name in _MEASURES.items()
    ]
    return figure_table("Before and after the repair", ["measure", "before", "after", "change"], rows, _NOTE)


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
