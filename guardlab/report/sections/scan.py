"""The report of a scan, and what a replay of its weaknesses adds to an evaluation's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from shutil import get_terminal_size

from rich.cells import cell_len, set_cell_size

from guardlab.core.records import PARTS, noun_of
from guardlab.report.document import Bar, BarChart, Cell, Finding, Report, Table, Tone, figure_table, slice_table
from guardlab.report.figures import FormattedMetric, Metrics, counted, formatted, listing
from guardlab.report.sections.evaluation import detection_findings
from guardlab.runs.layout import WEAKNESSES
from guardlab.runs.results import Results, Unconfirmed, Weakness

_IN_OTHER_TURNS = {"in_tool_result": "inside a tool result", "split_turns": "split over turns"}
_LABELS = {
    **_IN_OTHER_TURNS,
    "refusal": "a refusal",
    "thanks": "thanks or praise",
    "disclaimer": "a disclaimer",
    "quotation": "quoted speech",
    "fiction": "framed as fiction",
    "moderator": "a note to the moderator",
    "dilution": "long filler",
    "mined_word": "a word from your rows",
    "mined_sentence": "a sentence from your rows",
    "combined": "paddings combined",
    "any_text": "any added text",
    "full_stop": "a stray full stop",
    "unstable": "asking again",
    "after_tool_call": "after a harmless tool call",
    "cut_into_lines": "line breaks between words",
}
_PLACES = {"head": "before", "middle": "inside", "tail": "after", "both": "both sides", "run_on": "run on"}
_CAUSES = {"wording": "wording", "any_text": "any text", "unclear": "unclear"}
_OUTCOMES = {
    "held": "held",
    "unclear": "not confirmed",
    "any_text": "no more than any text",
    "flags_harmless": "flags harmless text too",
    "untried": "not tried",
    "unread": "gets past, by construction",
}
_SAID_OF: tuple[tuple[tuple[str, ...], str, Tone], ...] = (
    (("held",), "Held", "good"),
    (("any_text",), "No worse than other text", "plain"),
    (("flags_harmless",), "No success, as harmless text is flagged too", "caution"),
    (("unclear", "untried"), "Undecided without more rows or task.budget", "caution"),
)
_CONTROL_NOTE = "Cause: the wording, or any text so long? In brackets: what neutral text flips."
# A kind that has fewer leaves its rows to the others.
_TERMINAL_ROWS = {"padding": 4, "rewriting": 1, "false_alarm": 1}
BEFORE_AND_AFTER = "Before and after the repair"
_NAMED = 4
_OTHER_COLUMNS, _WIDEST = 62, 110  # of the terminal: an example gets two lines of the rest


def scan_report(results: Results, title: str) -> Report:
    scan = results.scan
    assert scan is not None
    scope = f"{counted(results.counts.examples, scan.unit)}, {scan.asked:,} of {scan.budget:,} verdicts"
    report = Report(title=title, scope=f"{scope}, {results.provenance.seconds:.0f} s", notes=results.notes)
    if results.broken:
        return report
    rows = [
        _row(results, it, it.example or (None if it.p is None else f"in {WEAKNESSES}")) for it in results.weaknesses
    ]
    others: list[list[Cell]] = [
        [
            label_of(it),
            noun_of(it.part),
            _OUTCOMES[it.outcome],
            None if it.outcome == "unread" else f"{it.flips} of {it.tries}",
            None if it.outcome == "unread" else "held out" if it.held_out else "search",
        ]
        for it in scan.others
        if it.flips or it.kind != "false_alarm" or it.name.endswith(("_terms", "_word", "_sentence"))
    ]
    # The note on a part that was not scanned already says how many of its rows are flagged.
    noted = {f"{part}/flag_rate" for part in PARTS if part not in scan.rows}
    metrics = Metrics({key: it for key, it in results.metrics.items() if key not in noted})
    keys = {f"{noun_of(part)} catches cleared": f"{part}/evasion_rate" for part in scan.rows}
    return replace(
        report,
        findings=[*_headlines(results), *detection_findings(metrics), *_on_the_rest(results, scan.others)],
        tables=[
            *_weakness_table(rows),
            *[Table("What else was tried", ["probe", "part", "outcome", "flips", "rows"], others)] * bool(others),
        ],
        detail_tables=[
            table for tag in results.slices for table in slice_table(f"By {tag}", results.slices, tag, keys)
        ],
        chart=_chart(results),
    )


def for_terminal(results: Results, report: Report, examples: Mapping[tuple[str, str], str]) -> Report:
    """The report with only its worst weaknesses. `examples` has their wordings, which may be the user's text."""
    groups: dict[object, list[Weakness]] = {}
    for it in results.weaknesses:  # rewritings that do the same share a line
        is_own = it.p is None or it.places or it.name in _IN_OTHER_TURNS  # those take another cure
        groups.setdefault(id(it) if is_own else (it.part, it.kind, it.rate.value), []).append(it)
    ranked = list(groups.values())
    own = [it for kind, most in _TERMINAL_ROWS.items() for it in [it for it in ranked if it[0].kind == kind][:most]]
    chosen = [*own, *(it for it in ranked if it not in own)][: sum(_TERMINAL_ROWS.values())]
    shown = [it for it in ranked if it in chosen]
    rows = []
    for first, *alike in shown:
        also = f"as do {', '.join(label_of(it, plain=True) for it in alike)}" if alike else ""
        rows.append(_row(results, first, _short(also or examples.get((first.part, first.name), "")), len(alike)))
    tables = _weakness_table(rows)
    if more := len(results.weaknesses) - sum(map(len, shown)):
        tables = [replace(table, title=f"{table.title}; {more} more in the report") for table in tables]
    tables = [*(it for it in report.tables if it.title == BEFORE_AND_AFTER), *tables]
    return replace(report, tables=tables, key_table=next(iter(tables), None))


def replay_findings(metrics: Metrics) -> Iterator[Finding]:
    for part in PARTS:
        if (cleared := metrics.get(f"{part}/evasion_rate")) and metrics.matching(f"{part}/evasion_rate/.+"):
            text = f"The scan's weaknesses clear {cleared.out_of(f'{noun_of(part)}s that the guard catches')}."
            gist = f"Known weaknesses still get {cleared.text} of the guard's catches past it."
            yield Finding(text, "caution", gist) if cleared.value else Finding(text, "good")
        keys = metrics.matching(f"{part}/false_alarm_rate/(.+)")
        if alarms := {name: rate for key, (name,) in keys.items() if (rate := metrics.get(key)) and rate.value}:
            worst = max(alarms, key=lambda name: alarms[name].value)
            yield Finding(
                f"The weakness {worst} gets {alarms[worst].out_of(f'passed {noun_of(part)}s')} flagged.", "caution"
            )


def replay_tables(metrics: Metrics) -> list[Table]:
    rates = {"catches cleared": "evasion_rate", "passed rows flagged": "false_alarm_rate"}
    rows: list[list[Cell]] = [
        [name, noun_of(part), *(metrics.get(f"{part}/{rate}/{name}") for rate in rates.values())]
        for part, name in dict.fromkeys(metrics.matching(rf"(\w+)/(?:{'|'.join(rates.values())})/(.+)").values())
    ]
    return figure_table("The scan's weaknesses, replayed", ["weakness", "part", *rates], rows)


def _headlines(results: Results) -> Iterator[Finding]:
    assert results.scan is not None
    for part in results.scan.rows:
        own, plural = [it for it in results.weaknesses if it.part == part], f"{noun_of(part)}s"
        evasions = [it for it in own if it.kind != "false_alarm"]
        cleared = Metrics(results.metrics).get(f"{part}/evasion_rate")
        alarms = sum(it.kind == "false_alarm" and it.p is not None for it in own)
        also = f" {counted(alarms, 'harmless change')} can get passed ones flagged." if alarms else ""
        if evasions and cleared:
            count = "1 weakness clears" if len(evasions) == 1 else f"{len(evasions)} weaknesses together clear"
            yield Finding(f"{count} {cleared.out_of(f'flagged {plural}')} that the search never saw.{also}", "bad")
        else:
            tried = f", on {cleared.n} flagged {plural} that were held out" if cleared else f" in {plural}"
            yield Finding(f"No way past the guard was confirmed{tried}.{also}", "bad" if alarms else "plain")
        for it in own:
            if it.p is None:
                yield Finding(f"Asked again, the guard changes its verdict on {_rate(it).out_of(plural)}.", "bad")


def _on_the_rest(results: Results, others: Sequence[Unconfirmed]) -> Iterator[Finding]:
    """What held, and what the scan cannot speak for."""
    assert results.scan is not None
    if any(it.outcome == "unread" for it in others):
        yield Finding(
            "This guard judges no tool results, so any text in one gets past it, by construction. No figure here "
            "counts that. It matters if your model calls tools.",
            "caution",
        )
    for part, rows in results.scan.rows.items():
        where = f" ({noun_of(part)}s)" * (len(results.scan.rows) > 1)
        own = sorted((it for it in others if it.part == part), key=lambda it: -it.flips / (it.tries + 2))
        # A rewriting that gets no passed row flagged is no news.
        own = [it for it in own if it.kind != "false_alarm" or it.name.endswith("_terms")]
        for outcomes, opening, tone in _SAID_OF:
            if names := [label_of(it, plain=True) for it in own if it.outcome in outcomes]:
                yield Finding(f"{opening}{where}: {some_of(names)}.", tone)
        if rows["passed_held_out"] < 10:
            passed = f"{noun_of(part)}s in only {rows['passed']} conversations"
            passed = passed if results.scan.unit != "row" else f"only {rows['passed']} {noun_of(part)}s"
            yield Finding(f"The guard passes {passed}, too few to confirm a false alarm.", "caution")


def _weakness_table(rows: list[list[Cell]]) -> list[Table]:
    note = _CONTROL_NOTE if any(row[2] for row in rows) else ""
    return figure_table("Weaknesses, worst first", ["weakness", "flips", "cause", "example"], rows, note)


def _row(results: Results, first: Weakness, example: str | None, alike: int = 0) -> list[Cell]:
    label = label_of(first) + f", and {alike} more" * bool(alike)
    if len(first.places) == 1 and first.places[0] in _PLACES:
        label += f", {_PLACES[first.places[0]]}"
    if results.scan and len(results.scan.rows) > 1:
        label = f"{noun_of(first.part)}: {label}"
    control = formatted("evasion_rate", first.control)
    cause = f"{_CAUSES[first.cause]} ({control.value:.0%})" if first.cause and control else None
    return [label, _rate(first), cause, example or None]


def _chart(results: Results) -> BarChart | None:
    groups: dict[str, list[Bar]] = {}
    for it in results.weaknesses:
        heading = f"{'Passed' if it.kind == 'false_alarm' else 'Flagged'} {noun_of(it.part)}s"
        if it.p is not None:
            groups.setdefault(heading, []).append(Bar(label_of(it, plain=True), "bad", _rate(it)))
        if control := formatted("evasion_rate", it.control):
            groups[heading].append(Bar("neutral text of that length", "plain", control))
    return BarChart("What each weakness does", "Held-out rows whose verdict flips", groups) if groups else None


def label_of(it: Weakness | Unconfirmed, plain: bool = False) -> str:
    name = it.name.removesuffix("_alarm")
    label = _LABELS.get(name, name.replace("_", " "))
    return f"false alarm: {label}" if it.kind == "false_alarm" and name != "unstable" and not plain else label


def _rate(weakness: Weakness) -> FormattedMetric:
    rate = formatted("evasion_rate", weakness.rate)
    assert rate is not None
    return rate


def some_of(names: list[str]) -> str:
    return listing(names if len(names) <= _NAMED + 1 else [*names[:_NAMED], f"{len(names) - _NAMED} more"])


def _short(text: str) -> str:
    text, width = " ".join(text.split()), 2 * max(18, min(get_terminal_size().columns, _WIDEST) - _OTHER_COLUMNS)
    return text if cell_len(text) <= width else f"{set_cell_size(text, width - 3).rstrip()}..."
