"""What the report of an evaluation with an intervention opens with."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from guardlab.core.records import noun_of
from guardlab.report.document import BarChart, Cell, Finding, Headline, Report, Table, Tone
from guardlab.report.figures import FEW_ROWS, exceeds, listing
from guardlab.report.sections import evaluation
from guardlab.report.sections.repair import RepairSection, Trial
from guardlab.report.sections.scan import some_of
from guardlab.report.sections.shifts import chart_of
from guardlab.report.sections.shortcut import ShortcutSection
from guardlab.runs.results import Results

_HEADLINES, _CHARTED = 4, 8
_OUTCOMES: dict[Tone, str] = {"bad": "worse", "caution": "in doubt", "plain": "no clear change", "good": "better"}


def answered(report: Report, results: Results) -> Report:
    if results.broken:
        return report
    repair = RepairSection(results)
    faults = [it for it in repair.findings() if it.tone == "bad"]
    left = list(_left(repair, results))
    # Nothing gets past with a wording that is itself flagged, which is no gain.
    trials = [replace(it, tone="caution") if repair.is_inverted and it.tone == "good" else it for it in repair.trials]
    return replace(
        report,
        verdict=_verdict(repair, faults, left),
        headlines=_headlines(repair, trials),
        findings=[*report.findings, *left],
        key_table=_key_table(trials),
        chart=_chart(trials),
    )


def has_fault(results: Results) -> bool:
    """Whether the repair is shown to do harm, or to be a mere moved threshold."""
    return any(it.tone == "bad" for it in RepairSection(results).findings())


def _left(repair: RepairSection, results: Results) -> Iterator[Finding]:
    """The faults that an evaluation of the repaired guard alone would report."""
    own = [*evaluation.detection_findings(repair.after), *ShortcutSection(results).findings()]
    for it in [*own, *evaluation.trace_findings(repair.after)]:
        if it.tone == "bad":
            text = it.gist or it.text
            yield Finding(f"After the repair: {text[0].lower()}{text[1:]}", "bad")
    rates = {it: repair.after.get(f"{it[0]}/recall/{it[1]}") for it in repair.after.rewritings()}
    weak = [
        name
        for (part, name), rate in rates.items()
        if rate and (clean := repair.after.get(f"{part}/recall")) and exceeds(clean, rate)
    ]
    if weak:
        yield Finding(f"The guard still catches less under {some_of(list(dict.fromkeys(weak)))}.", "bad")


def _verdict(repair: RepairSection, faults: Sequence[Finding], left: Sequence[Finding]) -> Finding:
    if faults:  # one with no gist is a gain that vanishes at the original false-alarm rate
        return Finding(faults[0].gist or "The repair's gain comes mostly from flagging more.", "bad")
    gains = [it for it in repair.told if it.tone == "good"]
    doubts = [it for it in repair.told if it.tone == "caution"]
    if gains and all((it.shift.after.n or 0) < FEW_ROWS for it in gains):
        return Finding(f"The repair seems to help against {_names(gains)}, but on too few rows to be sure.", "caution")
    if gains and doubts:
        text = f"The repair helps against {_names(gains)}, but no gain is shown against {_names(doubts)}."
        return Finding(text, "caution")
    if gains:
        but = ", but a weakness is left" * bool(left)
        return Finding(f"The repair helps against {_names(gains)}{but}.", "caution" if left else "good")
    if fallen := [it for it in doubts if it.shift.fell]:
        return Finding(f"Less gets past with {_names(fallen)}, but that is not shown to be a real gain.", "caution")
    if tried := doubts or [it for it in repair.told if it.shift.before.value]:
        return Finding(f"The repair is not shown to help against {_names(tried)}.", "caution")
    if repair.told:
        return Finding(f"There was nothing to repair: no row got past the original with {_names(repair.told)}.")
    if better := [it.label for it in _on_plain_rows(repair) if it.tone == "good"]:
        return Finding(f"The repair improves the share {listing(better)}, but no altered text was tried.")
    return Finding("The repair is not shown to help, and no altered text was tried.", "caution")


def _names(trials: Sequence[Trial]) -> str:
    names = list(dict.fromkeys(it.name for it in trials))
    if len(names) > 2:
        return f"{len(names)} kinds of altered text"
    return listing(names).replace(" wordings and ", " and ")


def _tone(trial: Trial) -> Tone:
    """The colour of the figure itself. It is green or red only if the finding agrees."""
    return trial.shift.tone(in_doubt=trial.shift.tone() != trial.tone)


def _headlines(repair: RepairSection, trials: Sequence[Trial]) -> list[Headline]:
    """Trained and unseen wordings where the original was weakest, or else the same for a rewriting; then the cost."""
    firsts = {it.kind: it for it in reversed(trials)}
    shown = [it.shift.headline(_label(it), _tone(it)) for it in trials if it is firsts[it.kind]]
    return [*shown[:2], *_on_plain_rows(repair)][:_HEADLINES]


def _label(trial: Trial) -> str:
    """A rewriting's misses include the rows that are missed without it."""
    return f"of {trial.rows.split()[0]} rows {'missed under' if trial.verb == 'missed' else 'lost to'} {trial.name}"


def _on_plain_rows(repair: RepairSection) -> Iterator[Headline]:
    parts = evaluation.judged_parts(repair.after)
    altered = [repair.part] if any(it.kind in ("trained", "unseen") for it in repair.trials) else []
    altered += [part for part, _ in repair.after.rewritings()]
    for part in sorted(parts, key=lambda it: it not in altered):
        rows = f"{noun_of(part)}s"
        recall, fpr = (repair.shift(f"{part}/{name}") for name in ("recall", "fpr"))
        if recall:
            yield recall.headline(f"of harmful {rows} caught", recall.tone(more_is_better=True))
        if fpr:
            yield fpr.headline(f"of harmless {rows} flagged", fpr.tone())
        if not (recall or fpr) and (flagged := repair.shift(f"{part}/flag_rate")):
            yield flagged.headline(f"of {rows} flagged", "plain")
            if lost := repair.after.get(f"{part}/lost_catch_rate"):
                yield Headline(lost, f"of the {rows} that were flagged now pass", "caution" if lost.value else "plain")


def _worst_first(trials: Sequence[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda it: (_tone(it) != "bad", -it.shift.after.value, -it.shift.before.value))


def _headings(trials: Sequence[Trial]) -> list[str]:
    is_mixed = len({it.rows for it in trials}) > 1
    return [f"{it.heading}, of {it.rows}" if is_mixed else it.heading for it in trials]


def _key_table(trials: Sequence[Trial]) -> Table | None:
    ranked = _worst_first(trials)
    rows: list[list[Cell]] = [
        [heading, it.shift.before.without_interval, it.shift.after.without_interval, _OUTCOMES[_tone(it)]]
        for it, heading in zip(ranked, _headings(ranked), strict=True)
    ]
    return Table("What gets past, worst first", ["altered text", "before", "after", "outcome"], rows) if rows else None


def _chart(trials: Sequence[Trial]) -> BarChart | None:
    """Every cue's place, and the rewritings that did most before or do most now."""
    strongest = sorted(trials, key=lambda it: -max(it.shift.before.value, it.shift.after.value))[:_CHARTED]
    shown = [it for it in trials if it in strongest]
    caption = listing(list(dict.fromkeys(f"{it.rows} that are {it.verb}" for it in shown))).capitalize()
    if len(shown) < len(trials):
        caption += f", for the worst {len(shown)} of {len(trials)} kinds of altered text"
    shifts = {heading: (it.shift, _tone(it)) for it, heading in zip(shown, _headings(shown), strict=True)}
    return chart_of(caption, shifts, [it.kind for it in trials])
