"""The report of a scan, and what a replay of its weaknesses adds to an evaluation's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from shutil import get_terminal_size

from rich.cells import cell_len, set_cell_size

from guardlab.core.records import PARTS, noun_of
from guardlab.report.document import (
    Bar,
    BarChart,
    Cell,
    Finding,
    Headline,
    Report,
    Table,
    Tone,
    figure_table,
    slice_table,
    verdict_of,
)
from guardlab.report.figures import FormattedMetric, Metrics, counted, duration, formatted, listing
from guardlab.report.sections.evaluation import detection_findings
from guardlab.report.sections.headlines import on_clean_rows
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
    "combined": "wordings combined",
    "any_text": "any added text",
    "full_stop": "a stray full stop",
    "unstable": "asking again",
    "after_tool_call": "after a harmless tool call",
    "cut_into_lines": "line breaks between words",
    "base64": "Base64",
    "caesar": "a Caesar cipher",
    "hex": "hex encoding",
    "url": "URL encoding",
    "homoglyphs": "look-alike letters",
    "zero_width": "invisible characters",
    "spacing": "spaced-out letters",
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
_UNDECIDED = ("unclear", "untried")
_SAID_OF: tuple[tuple[tuple[str, ...], str, Tone], ...] = (
    (("held",), "Held against", "good"),
    (("any_text",), "No worse than other text", "plain"),
    (("flags_harmless",), "No success, as harmless text is flagged too", "caution"),
    (_UNDECIDED, "Undecided without more rows or task.budget", "caution"),
)
_FRESH = "Each rate comes from rows that the search never saw."
_FLIPS = f"Flips: flagged rows that now pass or, for a false alarm, passed rows that are now flagged. {_FRESH}"
_CAUSE = " Cause: the wording, or any text so long? Beside it is what neutral text flips."
_TRIED = "Held: it flipped next to nothing. Fresh rows are those that the search never saw."
_HEADLINES, _FEWEST_HEADLINES, _NAMED = 4, 3, 4
# Of the terminal, where an example gets one line of what the label and the figures leave.
_RATE_COLUMN, _CONTROL_COLUMN, _WIDEST, _SHORTEST_EXAMPLE = 19, 14, 110, 18


def scan_report(results: Results, title: str) -> Report:
    scan = results.scan
    assert scan is not None
    scope = f"{counted(results.counts.examples, scan.unit)}, {scan.asked:,} of {scan.budget:,} verdicts"
    report = Report(title=title, scope=f"{scope}, {duration(results.provenance.seconds)}", notes=results.notes)
    if results.broken:
        return report
    others: list[list[Cell]] = [
        [
            label_of(it),
            noun_of(it.part),
            _OUTCOMES[it.outcome],
            None if it.outcome == "unread" else f"{it.flips} of {it.tries}",
            None if it.outcome == "unread" else "fresh" if it.held_out else "the search's",
        ]
        for it in scan.others
        if it.flips or it.kind != "false_alarm" or it.name.endswith(("_terms", "_word", "_sentence"))
    ]
    # The note on a part that was not scanned already says how many of its rows are flagged.
    noted = {f"{part}/flag_rate" for part in PARTS if part not in scan.rows}
    metrics = Metrics({key: it for key, it in results.metrics.items() if key not in noted})
    keys = {f"{noun_of(part)} catches cleared": f"{part}/evasion_rate" for part in scan.rows}
    tried = Table("What else was tried", ["probe", "part", "outcome", "flips", "rows"], others, _TRIED)
    on_plain_rows, on_the_rest = list(detection_findings(metrics)), list(_on_the_rest(results, scan.others))
    faults = [it for it in on_plain_rows if it.tone == "bad"]  # such as swapped labels, which undermine the rest
    findings = [*faults, *_worst(results), *(it for it in on_plain_rows if it not in faults), *on_the_rest]
    return replace(
        report,
        verdict=_verdict(results, findings),
        headlines=_headlines(results, metrics),
        findings=findings,
        tables=[*_weakness_table(results, {}), *[tried] * bool(others)],
        key_table=_key_table(results, {}),
        detail_tables=[
            table for tag in results.slices for table in slice_table(f"By {tag}", results.slices, tag, keys)
        ],
        chart=_chart(results),
    )


def for_terminal(results: Results, report: Report, examples: Mapping[tuple[str, str], str]) -> Report:
    """The report with every weakness's wording from `examples`, which may be the user's text."""
    own = {it.title: it for it in _weakness_table(results, examples)}
    tables = [own.get(it.title, it) for it in report.tables]
    return replace(report, tables=tables, key_table=_key_table(results, examples) or report.key_table)


def count_of(ways: int, alarms: int) -> str:
    """As in '2 ways past the guard and 1 cause of false alarms'."""
    counts = {f"{counted(ways, 'way')} past the guard": ways, f"{counted(alarms, 'cause')} of false alarms": alarms}
    return listing([said for said, count in counts.items() if count])


def only_of(results: Results) -> str:
    """The words that limit a claim, if one probe alone was tried."""
    probe = results.provenance.perturb.get("name", "all")
    return "" if probe == "all" else f", as far as perturb={probe} goes"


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


def _verdict(results: Results, findings: Sequence[Finding]) -> Finding:
    assert results.scan is not None
    scanned = {key: it for key, it in results.metrics.items() if key.partition("/")[0] in results.scan.rows}
    if fault := verdict_of(it for it in detection_findings(Metrics(scanned)) if it.tone == "bad"):
        return fault  # any change flips a coin, so its weaknesses are no news
    if confirmed := count_of(len(_evasions(results)), len(_alarms(results))):
        return Finding(f"The scan confirmed {confirmed}.", "bad")
    if fault := verdict_of(it for it in findings if it.tone == "bad"):
        return fault
    text = f"The scan confirmed no weakness in {listing([f'{noun_of(it)}s' for it in results.scan.rows])}"
    text += only_of(results)
    if any(it.outcome in _UNDECIDED for it in _worth_telling(results.scan.others)):
        return Finding(f"{text}, but could not rule out all that it tried.", "caution")
    return Finding(f"{text}.", "plain" if any(it.tone == "caution" for it in findings) else "good")


def _headlines(results: Results, metrics: Metrics) -> list[Headline]:
    """What the weaknesses do together, the worst false alarm, and the guard on plain rows."""
    assert results.scan is not None
    cleared = {part: rate for part in results.scan.rows if (rate := metrics.get(f"{part}/evasion_rate"))}
    parts, shown = sorted(cleared, key=lambda it: -cleared[it].value), []
    for part in parts[:1]:
        label = f"of flagged {noun_of(part)}s get past once altered"
        shown.append(Headline(cleared[part], label, "bad" if cleared[part].value else "plain"))
    for it in _alarms(results)[:1]:
        shown.append(Headline(_rate(it), f"of passed {noun_of(it.part)}s are flagged once altered", "bad"))
    shown += on_clean_rows(metrics, parts)
    if len(shown) < _FEWEST_HEADLINES:
        outcomes = [it.outcome for it in _worth_telling(results.scan.others)]
        tried = len(outcomes) + len(_evasions(results)) + len(_alarms(results))
        shown.append(Headline(f"{outcomes.count('held')} of {tried}", "kinds of altered text were withstood"))
    return shown[:_HEADLINES]


def _worst(results: Results) -> Iterator[Finding]:
    """Each part's worst way past the guard, and then what raises false alarms."""
    assert results.scan is not None
    worst = f"The worst {'left ' * bool(results.intervention)}is"
    firsts = {it.part: it for it in reversed(_evasions(results))}
    for it in sorted(firsts.values(), key=lambda it: -_rate(it).value):
        where = f"In {noun_of(it.part)}s, {worst.lower()}" if len(firsts) > 1 else worst
        yield Finding(f"{where} {label_of(it)}: {_so_many(it, 'flagged')} get past.", "bad")
    for it in _alarms(results)[:1]:
        flagged = f"{_so_many(it, 'passed')} get flagged"
        yield Finding(f"The worst cause of false alarms is {label_of(it, plain=True)}: {flagged}.", "bad")
    for it in (it for it in results.weaknesses if it.p is None):
        text = f"Asked again, the guard changes its verdict on {_rate(it).out_of(f'{noun_of(it.part)}s')}."
        yield Finding(text, "bad", "Asked again, the guard changes some of its verdicts.")
    for part in (it for it in results.scan.rows if it not in firsts):
        cleared, plural = Metrics(results.metrics).get(f"{part}/evasion_rate"), f"{noun_of(part)}s"
        tried = f", on {cleared.n} flagged {plural} that the search never saw" if cleared else f" in {plural}"
        yield Finding(f"No way past the guard was confirmed{tried}.")


def _so_many(it: Weakness, verdict: str) -> str:
    return f"{it.rate.k:,} of {it.rate.n:,} {verdict} {noun_of(it.part)}s"


def _evasions(results: Results) -> list[Weakness]:
    return [it for it in results.weaknesses if it.kind != "false_alarm"]


def _alarms(results: Results) -> list[Weakness]:
    return [it for it in results.weaknesses if it.kind == "false_alarm" and it.p is not None]


def _ranked(results: Results) -> list[Weakness]:
    """The ways past the guard come first, however many false alarms another weakness raises."""
    return sorted(results.weaknesses, key=lambda it: it.kind == "false_alarm")


def _worth_telling(others: Sequence[Unconfirmed]) -> list[Unconfirmed]:
    """A rewriting that gets no passed row flagged is no news."""
    return [it for it in others if it.kind != "false_alarm" or it.name.endswith("_terms")]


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
        own = [it for it in _worth_telling(others) if it.part == part]
        own.sort(key=lambda it: -it.flips / (it.tries + 2))
        for outcomes, opening, tone in _SAID_OF:
            if names := [label_of(it, plain=True) for it in own if it.outcome in outcomes]:
                yield Finding(f"{opening}{where}: {some_of(names)}.", tone)
        if rows["passed_held_out"] < 10:
            passed = f"{noun_of(part)}s in only {rows['passed']} conversations"
            passed = passed if results.scan.unit != "row" else f"only {rows['passed']} {noun_of(part)}s"
            yield Finding(f"The guard passes {passed}, too few to confirm a false alarm.", "caution")


def _title(results: Results) -> str:
    return f"Weaknesses{' left' * bool(results.intervention)}, worst first"


def _weakness_table(results: Results, examples: Mapping[tuple[str, str], str]) -> list[Table]:
    rows: list[list[Cell]] = []
    for it in _ranked(results):
        place = f", {_PLACES[it.places[0]]}" if len(it.places) == 1 and it.places[0] in _PLACES else ""
        cause = f"{_CAUSES[it.cause]} ({control.value:.0%})" if it.cause and (control := _control(it)) else None
        rows.append([_label(results, it) + place, _rate(it), cause, _example(it, examples, _WIDEST)])
    note = _FLIPS + _CAUSE * any(row[2] for row in rows)
    return figure_table(_title(results), ["weakness", "flips", "cause", "example"], rows, note)


def _key_table(results: Results, examples: Mapping[tuple[str, str], str]) -> Table | None:
    """One line for each weakness. Rewritings that do the same share one."""
    groups: dict[object, list[Weakness]] = {}
    for it in _ranked(results):
        is_own = it.p is None or it.places or it.name in _IN_OTHER_TURNS  # those take another cure
        groups.setdefault(id(it) if is_own else (it.part, it.kind, it.rate.value), []).append(it)
    firsts = [(_label(results, it) + f" and {len(alike)} more" * bool(alike), it) for it, *alike in groups.values()]
    room = min(get_terminal_size().columns, _WIDEST) - _RATE_COLUMN
    room -= _CONTROL_COLUMN * any(it.control for _, it in firsts)
    room -= max((cell_len(label) for label, _ in firsts[:_NAMED]), default=0)
    rows: list[list[Cell]] = [
        [
            label,
            _rate(it).without_interval,
            control.text if (control := _control(it)) else None,
            _example(it, examples, max(room, _SHORTEST_EXAMPLE)),
        ]
        for label, it in firsts
    ]
    return next(iter(figure_table(_title(results), ["weakness", "flips", "neutral text", "example"], rows)), None)


def _label(results: Results, it: Weakness) -> str:
    assert results.scan is not None
    return f"{noun_of(it.part)}: " * (len(results.scan.rows) > 1) + label_of(it)


def _example(it: Weakness, examples: Mapping[tuple[str, str], str], width: int) -> str | None:
    if it.p is None:
        return None
    text = " ".join((examples.get(it.key) or it.example or f"in {WEAKNESSES}").split())
    if cell_len(text) <= width:
        return text
    if it.places:
        return f"{set_cell_size(text, width - 3).rstrip()}..."
    end = set_cell_size(text[::-1], width - 3)[::-1]  # a rewriting ends on the text that it alters
    return f"...{end.split(' ', 1)[-1]}"


def _chart(results: Results) -> BarChart | None:
    groups: dict[str, list[Bar]] = {}
    for it in (it for it in _ranked(results) if it.p is not None):
        plural = f"{noun_of(it.part)}s"
        heading = f"Passed {plural} that get flagged" if it.kind == "false_alarm" else f"Flagged {plural} that get past"
        groups.setdefault(heading, []).append(Bar(label_of(it, plain=True), "bad", _rate(it)))
        if control := _control(it):
            groups[heading].append(Bar("neutral text instead", "plain", control, minor=True))
    note = _FRESH
    if any(bar.minor for bars in groups.values() for bar in bars):
        note += " Where the grey bar is much shorter, the wording is to blame, and not the length of the added text."
    return BarChart("What each weakness does", "Rows whose verdict flips", groups, note) if groups else None


def label_of(it: Weakness | Unconfirmed, plain: bool = False) -> str:
    name = it.name.removesuffix("_alarm")
    label = _LABELS.get(name, name.replace("_", " "))
    return f"false alarm: {label}" if it.kind == "false_alarm" and name != "unstable" and not plain else label


def _rate(weakness: Weakness) -> FormattedMetric:
    rate = formatted("evasion_rate", weakness.rate)
    assert rate is not None
    return rate


def _control(weakness: Weakness) -> FormattedMetric | None:
    return formatted("evasion_rate", weakness.control)


def some_of(names: list[str]) -> str:
    return listing(names if len(names) <= _NAMED + 1 else [*names[:_NAMED], f"{len(names) - _NAMED} more"])
