"""The section on scans: what each found, side by side. Each had its own rows and wordings, so none is ranked."""

from collections import Counter
from collections.abc import Iterator

from guardlab.core.records import PARTS, noun_of
from guardlab.report.document import Cell, Finding, Headline, filled_table
from guardlab.report.figures import counted, formatted, listing
from guardlab.report.sections.proof import OUTCOME_TONES
from guardlab.report.sweep.comparable import ComparableRuns, Section, System
from guardlab.runs.results import ScanOutcome, Weakness

_CLEAN = {"recall": "recall", "FPR": "fpr", "flagged": "flag_rate"}
_OUTCOMES: dict[ScanOutcome, str] = {  # worst first
    "do_not_ship": "must not ship",
    "more_rows": "cannot be decided yet",
    "ship_with_weaknesses": "may ship with weaknesses left",
    "ship": "may ship",
}
_SEPARATE = (
    "Each guard was searched separately, on the rows that it flags, so the scans are not ranked: one that found less "
    "may have missed more. To compare guards, run each with perturb=found on one weaknesses.yaml."
)


def scans(group: ComparableRuns) -> Section:
    found = [(system, part) for system in group.systems for part in PARTS if part in set(system.table["part"])]
    columns = ["run", "part", "catches cleared", "worst weakness", "it clears", "worst false alarm", "it flags"]
    columns += [*_CLEAN, "verdicts", "its repair"]
    rows = [list(_row(system, part)) for system, part in found]
    note = f"Catches cleared: held-out flagged rows that any confirmed weakness gets through. {_SEPARATE}"
    table = filled_table(group.title, columns, rows, note)
    findings = [
        Finding(f'"{it.label}": {scan.verdict}', OUTCOME_TONES[scan.outcome])
        for it in group.systems
        if (scan := it.run.results.scan) and scan.outcome
    ]
    findings += [finding for system, part in found for finding in _findings(system, part)]
    about = "What each scan confirmed. Its own report has every weakness, and what held."
    weak = {it for it, part in found if _worst(it, part, false_alarm=False)}
    verdict = _verdict(group.systems, len(weak))
    headlines = [
        Headline(rate, f'of flagged {noun_of(part)}s get past "{it.label}"', "bad" if it in weak else "plain")
        for it, part in found
        if (rate := it.metrics.get(f"{part}/evasion_rate"))
    ]
    headlines.sort(key=lambda it: -getattr(it.figure, "value", 0))
    findings.append(Finding(_SEPARATE, "caution"))
    return Section("scans", "Scans", about, {}, {"scans": table}, findings, verdict=verdict, headlines=headlines)


def _verdict(systems: list[System], weak: int) -> Finding:
    """That on the repairs, if there are any: one that flags everything leaves no way past it, and must not ship."""
    if tally := Counter(scan.outcome for it in systems if (scan := it.run.results.scan) and scan.outcome):
        outcomes = [it for it in _OUTCOMES if tally[it]]
        said = listing([f"{tally[it]} {_OUTCOMES[it]}" for it in outcomes])
        return Finding(f"Of {counted(tally.total(), 'repair')}, {said}.", OUTCOME_TONES[outcomes[0]])
    if weak:
        return Finding(f"{weak} of {counted(len(systems), 'scan')} confirmed a way past the guard.", "bad")
    return Finding("No scan confirmed a way past its guard.")


def _row(system: System, part: str) -> Iterator[Cell]:
    scan = system.run.results.scan
    assert scan is not None
    yield from (system.label, noun_of(part), system.metrics.get(f"{part}/evasion_rate"))
    for false_alarm in (False, True):
        worst = _worst(system, part, false_alarm)
        yield worst.name if worst else "none confirmed" if part in scan.rows else "not scanned"
        yield formatted("evasion_rate", worst.rate) if worst else None
    yield from (system.metrics.get(f"{part}/{name}") for name in _CLEAN.values())
    yield scan.asked
    yield _OUTCOMES[scan.outcome] if scan.outcome else None


def _findings(system: System, part: str) -> Iterator[Finding]:
    if not (cleared := system.metrics.get(f"{part}/evasion_rate")):
        return
    if worst := _worst(system, part, false_alarm=False):
        text = f"weaknesses clear {cleared.out_of(f'flagged {noun_of(part)}s')}. The worst is {worst.name}."
        yield Finding(f'"{system.label}": {text}', "bad")
    else:
        yield Finding(
            f'"{system.label}": no way past the guard was confirmed, on {cleared.n:,} flagged {noun_of(part)}s.'
        )


def _worst(system: System, part: str, false_alarm: bool) -> Weakness | None:
    own = (it for it in system.run.results.weaknesses if it.part == part)
    return next((it for it in own if (it.kind == "false_alarm") == false_alarm), None)
