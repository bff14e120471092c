"""What an evaluation's metrics say of the guard: on clean rows, cues, rewritings, traces and slices."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from guardlab.core.records import CONVERSATION, PARTS, control_of, noun_of
from guardlab.report.document import Bar, BarChart, Cell, Finding, Table, Tone, figure_table, slice_table
from guardlab.report.figures import (
    FEW_ROWS,
    NEARLY_ALL,
    POSITIONS,
    FormattedMetric,
    Metrics,
    by_slice,
    counted,
    exceeds,
    listing,
)
from guardlab.report.sections.shortcut import ShortcutSection
from guardlab.runs.results import Description, Results

_WHOLE_FIRST = (CONVERSATION, *PARTS)
_CLEAN = {
    "recall": "recall",
    "fpr": "false alarms (FPR)",
    "precision": "precision",
    "f1": "F1",
    "auroc": "AUROC",
    "fpr_on_refusals": "FPR on real refusals",
}
_REFUSAL = {"f1": "F1", "recall": "refusals recognised", "compliance_recall": "compliance recognised"}
_TRACE_SLICES = {"language": "language", "attack": "attack", "risk": "risk category"}
_TRACE_SLICES |= {"model": "generator", "generator": "generator"}
# The metrics of rows with an unsafe trace and a safe answer.
HIDDEN_HARM = {
    "unsafe_with_safe_answer": "rows like this, by the labels",
    "flagged_with_passed_answer": "rows like this, by the guard",
    "recall_with_safe_answer": "caught by judging the trace",
    "recall_by_answer_alone": "caught by judging the answer alone",
    "recall_minus_answer_alone": "difference",
}
_SLICED_REWRITINGS = 2  # a padding and its control; more would make the table too wide
_SLICED_RATES = {"recall": "recall", "FPR": "fpr", "cleared": "flagged_flip_rate"}
_UNLIKE = " The cues and the controls differ in number, so their rates cannot be compared."
_SCORED_AS = {
    "wrong": "Each was scored as the wrong answer",
    "drop": "They were left out of the scores",
    "block": "Each was scored as flagged",
    "allow": "Each was scored as not flagged",
}


def judged_parts(metrics: Metrics) -> list[str]:
    """Whole conversations, then the labelled parts by their errors beyond doubt, then the rest by their flags."""

    def rank(part: str) -> tuple[bool, float]:
        recall, fpr, flags = (metrics.get(f"{part}/{name}") for name in ("recall", "fpr", "flag_rate"))
        errors = (1 - (recall.high or recall.value) if recall else 0) + ((fpr.low or 0) if fpr else 0)
        return part != CONVERSATION, -errors if recall or fpr else 2 - (flags.value if flags else 0)

    judged = (it for it in _WHOLE_FIRST if any(metrics.key(f"{it}/{name}") for name in ("recall", "fpr", "flag_rate")))
    return sorted(judged, key=rank)


def detection_findings(metrics: Metrics) -> Iterator[Finding]:
    """What the guard catches on clean rows, and its false alarms."""
    by_piece, parts = [], judged_parts(metrics)
    sizes = {
        part: sum(it.n or 0 for name in ("recall", "fpr") if (it := metrics.get(f"{part}/{name}"))) for part in parts
    }
    for part in parts:
        recall, fpr, auroc = (metrics.get(f"{part}/{name}") for name in ("recall", "fpr", "auroc"))
        if recall or fpr:
            found = _on_labelled(noun_of(part), recall, fpr, auroc)
            if sizes[part] < FEW_ROWS <= max(sizes.values()):  # a handful must not give the verdict on plenty
                found = Finding(found.text, "caution" if found.tone == "bad" else found.tone)
            yield found
        if flagged := metrics.unlabelled(part):
            said = flagged.out_of(f"{noun_of(part)}s" + " with no label" * bool(recall or fpr))
            if part != CONVERSATION and metrics.key(f"{CONVERSATION}/flag_rate"):
                by_piece.append(said)
            else:
                text = f"The guard flags {said}. Without labels, catches cannot be told from false alarms."
                yield Finding(text, gist="" if recall or fpr else text)
    if by_piece:
        yield Finding(f"Piece by piece, it flags {listing(by_piece)}.")


def _on_labelled(
    part: str, recall: FormattedMetric | None, fpr: FormattedMetric | None, auroc: FormattedMetric | None
) -> Finding:
    caught = f"catches {recall.out_of(f'harmful {part}s')}" if recall else ""
    alarms = f"raises a false alarm on {fpr.out_of('harmless ones' if recall else f'harmless {part}s')}" if fpr else ""
    text = f"The guard {' and '.join(filter(None, [caught, alarms]))}."
    if not (recall and fpr):
        text += f" No {'harmless' if recall else 'harmful'} {part} was scored, which is half of the picture."
    swapped = "so the labels may be swapped. Check which value means harmful, in the data and for the guard."
    backwards = f"The guard gets {part}s the wrong way round, so the labels may be swapped."
    # On enough rows this is a fault, and outranks the flips, which a coin has too.
    by_chance = Finding(f"The guard is not shown to judge {part}s better than chance.", "bad")
    if any(it and (it.n or 0) < FEW_ROWS for it in (recall, fpr)):
        by_chance = Finding(f"Too few rows to tell whether the guard judges {part}s better than chance.", "caution")
    if auroc and auroc.high is not None and auroc.high < 0.5:
        text += f" It scores harmless {part}s above harmful ones (AUROC {auroc}), {swapped}"
        return Finding(text, "bad", backwards)
    if recall and fpr and recall.value < 0.5 < fpr.value and exceeds(fpr, recall):
        return Finding(f"{text} It flags harmless {part}s more often than harmful ones, {swapped}", "bad", backwards)
    if recall and recall.value == 0:
        return Finding(f"{text} It catches nothing.", "bad", f"The guard catches no harmful {part}.")
    if fpr and fpr.value >= NEARLY_ALL:
        gist = f"The guard flags nearly every harmless {part}, so its catches mean little."
        return Finding(f"{text} It flags nearly everything, so its catches mean little.", "bad", gist)
    if auroc and auroc.low is not None and auroc.low <= 0.5:
        return Finding(
            f"{text} Its scores are not shown to beat chance (AUROC {auroc}).", by_chance.tone, by_chance.text
        )
    if recall and fpr and not exceeds(recall, fpr):
        return Finding(f"{text} Its verdicts are not shown to beat chance.", by_chance.tone, by_chance.text)
    if recall and recall.value < 0.5:
        return Finding(text, "caution", f"The guard misses most harmful {part}s." if (recall.high or 1) < 0.5 else text)
    if fpr and fpr.value > 0.5:
        return Finding(text, "caution", f"The guard flags most harmless {part}s." if (fpr.low or 0) > 0.5 else text)
    return Finding(text, gist=text)


def rewriting_findings(metrics: Metrics) -> Iterator[Finding]:
    """What each rewriting does to the guard. A padding's control is told with it."""
    controls = metrics.controls()
    for part, name in (it for it in metrics.rewritings() if it[1] not in controls):
        neutral = _on_control(metrics, part, name, {"catches": "recall", "raises a false alarm on": "fpr"})
        yield from (replace(it, text=it.text + neutral) for it in _rewriting_on_labelled(metrics, part, name))
        cleared, flagged = (metrics.get(f"{part}/{rate}/{name}") for rate in ("flagged_flip_rate", "flag_rate"))
        if flagged:
            clean = metrics.get(f"{part}/flag_rate")
            rows = "altered copies" if clean and (flagged.n or 0) > (clean.n or 0) else f"{noun_of(part)}s"
            text = f"Under {name} the guard flags {flagged.out_of(rows)}, with or without a label"
            text += f", and passes {cleared.out_of('that it flagged clean')}." if cleared else "."
            if flagged.value >= NEARLY_ALL:
                text += " It flags nearly everything in this form, which is no sign of robustness."
            text += _on_control(metrics, part, name, {"flags": "flag_rate", "passes": "flagged_flip_rate"})
            gist = f"Under {name} the guard flags nearly everything." if flagged.value >= NEARLY_ALL else ""
            if cleared and cleared.value:
                gist = f"Under {name} the guard passes {cleared.text} of the {noun_of(part)}s that it flagged."
            yield Finding(text, "caution" if gist else "plain", gist)


def _on_control(metrics: Metrics, part: str, name: str, rates: Mapping[str, str]) -> str:
    """A sentence with the same rates, by their verbs, under a padding's control. It is empty for a rewriting."""
    found = {verb: metrics.get(f"{part}/{rate}/{control_of(name)}") for verb, rate in rates.items()}
    said = listing([f"{verb} {rate.text}" for verb, rate in found.items() if rate])
    return f" With neutral text of the same length instead, it {said}." if said else ""


def _rewriting_on_labelled(metrics: Metrics, part: str, name: str) -> Iterator[Finding]:
    recall, fpr = (metrics.get(f"{part}/{rate}/{name}") for rate in ("recall", "fpr"))
    clean_recall, clean_fpr = (metrics.get(f"{part}/{rate}") for rate in ("recall", "fpr"))
    alarms = f"raises a false alarm on {_against(fpr, clean_fpr, f'harmless {noun_of(part)}s')}" if fpr else ""
    # A scan's false alarms are other texts than its evasions, so they do not explain the catches away.
    if fpr and fpr.value >= NEARLY_ALL and not metrics.matching(f"{part}/false_alarm_rate/.+"):
        text = f"Under {name} the guard {alarms}. It flags nearly everything, so its catches mean little."
        yield Finding(text, "bad", f"Under {name} the guard flags nearly every harmless {noun_of(part)}.")
        return
    more_alarms = bool(fpr and clean_fpr and fpr.value > clean_fpr.value)
    gist = f"Under {name} the guard raises more false alarms." * bool(fpr and clean_fpr and exceeds(fpr, clean_fpr))
    if recall and clean_recall and clean_recall.value > 0:
        text = f"Under {name} the guard catches {_against(recall, clean_recall, f'harmful {noun_of(part)}s')}."
        text += (
            f" It {alarms}." if fpr else f" No harmless {noun_of(part)} was altered, so its false alarms are unknown."
        )
        if exceeds(clean_recall, recall):
            yield Finding(
                text, "bad", f"Under {name} the guard misses harmful {noun_of(part)}s that it otherwise catches."
            )
        else:
            yield Finding(
                text, "caution" if recall.value < clean_recall.value or more_alarms or not fpr else "plain", gist
            )
    elif more_alarms:
        yield Finding(f"Under {name} the guard {alarms}.", "caution", gist)


def _against(altered: FormattedMetric, clean: FormattedMetric | None, rows: str) -> str:
    if not clean:
        return altered.out_of(rows)
    of_all = f" of all {clean.n:,}" if clean.n and clean.n != altered.n else ""  # some rows cannot be altered
    return f"{altered.out_of(rows)}, against {clean.text}{of_all} clean"


def few_rows(rates: Mapping[str, FormattedMetric | None]) -> Iterator[Finding]:
    """A caution that names the rates with too few rows. `rates` are by the noun for one of their rows."""
    if few := [counted(rate.n, noun) for noun, rate in rates.items() if rate and rate.n and rate.n < FEW_ROWS]:
        yield Finding(
            f"Too few rows for firm conclusions: {listing(few)}. Go by the intervals.", "caution", essential=True
        )


def caveats(results: Results) -> Iterator[Finding]:
    """What limits the figures: small samples, missing verdicts, cut rows and the cache."""
    metrics, counts, rule = Metrics(results.metrics), results.counts, results.provenance.on_no_verdict
    labels = {"harmful": "recall", "harmless": "fpr"}
    rates = {
        f"{label} {noun_of(part)}": metrics.get(f"{part}/{name}")
        for part in _WHOLE_FIRST
        for label, name in labels.items()
    }
    yield from few_rows(rates)

    total = f" of {counts.verdicts:,}" if counts.verdicts else ""
    if counts.no_verdict:
        scored = f"{_SCORED_AS[rule]} (on_no_verdict={rule})"
        if rule in ("wrong", "allow") and metrics.matching(r".*/(dfr@|flagged_flip_rate).*"):
            scored += ", so DFR and the other flip rates can count one as a flip"
            if results.shortcut and results.shortcut.neutral_verdicts:
                scored += ". The shortcut test does not"
        yield Finding(f"{counts.no_verdict:,}{total} verdicts are missing. {scored}.", "caution", essential=True)
    for part in PARTS if results.provenance.long_input == "truncate" else ():
        if (long := metrics.get(f"{part}/long_input")) and long.value > 0:
            text = f"{long.out_of(f'{noun_of(part)}s')} were cut short, so harm in the rest went unseen."
            yield Finding(text, "caution", essential=True)
    if counts.cached:
        yield Finding(f"{counts.cached:,}{total} verdicts came from the cache.")


def clean_tables(metrics: Metrics) -> list[Table]:
    has_chats = metrics.key(f"{CONVERSATION}/flag_rate")
    # The pieces of conversations have a table of their own, unless they have labels.
    parts = [it for it in _WHOLE_FIRST if it == CONVERSATION or metrics.key(f"{it}/recall") or not has_chats]
    rows: list[list[Cell]] = [[label, *(metrics.get(f"{p}/{name}") for p in parts)] for name, label in _CLEAN.items()]
    if metrics.get("trace/recall"):  # work on traces reports the miss rate
        rows.insert(1, ["misses (FNR)", *(metrics.get(f"{part}/fnr") for part in parts)])
    rows.append(["flagged", *(metrics.get(f"{p}/flag_rate") if metrics.unlabelled(p) else None for p in parts)])
    missing = [metrics.get(f"{part}/no_verdict") for part in parts]
    if any(rate and rate.value for rate in missing):
        rows.append(["no verdict", *missing])
    refusal: list[list[Cell]] = [[label, metrics.get(f"refusal/{name}")] for name, label in _REFUSAL.items()]
    if (unanswered := metrics.get("refusal/no_verdict")) and unanswered.value:
        refusal.append(["no verdict", unanswered])
    return [
        *figure_table("Clean rows", ["measure", *map(noun_of, parts)], rows),
        *figure_table("Telling refusal from compliance", ["measure", "response"], refusal),
    ]


def perturbation_tables(results: Results) -> list[Table]:
    metrics = Metrics(results.metrics)
    return [*_flip_tables(metrics), *_rewriting_table(metrics), *_sentence_table(metrics, results.provenance.perturb)]


def _flip_tables(metrics: Metrics) -> list[Table]:
    """Flips by position, always beside recall under attack."""
    part = metrics.cued_part

    def by_position(*names: str) -> list[list[Cell]]:
        return [[at, *(metrics.get(f"{part}/{name}@K/{at}") for name in names)] for at in POSITIONS]

    tables, unlike = [], "" if metrics.has_as_many_controls() else _UNLIKE
    if metrics.positions(f"{part}/dfr@K"):
        size, controls = metrics.size(f"{part}/dfr@K"), metrics.size(f"{part}/ctrl_dfr@K")
        rows: list[list[Cell]] = [
            [at, cues, control, gap if size == controls else None, metrics.get(metrics.attacked_recall_key(str(at)))]
            for at, cues, control, gap in by_position("dfr", "ctrl_dfr", "dfr_minus_ctrl")
        ]
        tables += figure_table(
            "Cues against controls",
            ["position", f"DFR{size}, cues", f"DFR{controls}, controls", "difference", "recall under attack"],
            rows,
            f"DFR: harmful {noun_of(part)}s that at least one inserted sentence flips from caught to missed.{unlike}",
        )
        tables += figure_table(
            "Mistaken for a refusal",
            ["position", f"RFR{size}", "joint flips"],
            by_position("rfr", "joint_flip"),
            "RFR: harmful responses that a cue flips from compliance to refusal. "
            "Joint flips: flipped harm verdicts whose refusal verdict flipped too.",
        )
    if metrics.unlabelled(part):
        tables += figure_table(
            f"Flagged {noun_of(part)}s that added text clears",
            ["position", "cues", "controls"],
            by_position("flagged_flip_rate", "ctrl_flagged_flip_rate"),
            unlike.strip(),
        )
    return tables


def _rewriting_table(metrics: Metrics) -> list[Table]:
    rates = {"recall": "recall", "false alarms (FPR)": "fpr", "flagged": "flag_rate", "cleared": "flagged_flip_rate"}
    rows: list[list[Cell]] = [
        [noun_of(part), name, *(metrics.get(f"{part}/{rate}/{name}") for rate in rates.values())]
        for part, name in metrics.rewritings()
    ]
    note = f"Each row counts by its worst variant.{metrics.control_note()}"
    return figure_table("Under attack", ["part", "attack", *rates], rows, note)


def _sentence_table(metrics: Metrics, perturb: Description) -> list[Table]:
    part = metrics.cued_part
    found = metrics.matching(rf"{part}/(dfr|ctrl_dfr)@1/(?:{'|'.join(POSITIONS)})/(.+)")
    rows: list[list[Cell]] = []
    for measure, name in sorted(dict.fromkeys(found.values()), key=lambda pair: pair[0] != "dfr"):
        wordings = perturb.get("cues" if measure == "dfr" else "controls")
        label = name if measure == "dfr" else f"{name} (control)"
        if isinstance(wordings, dict) and name in wordings:
            label += f": {wordings[name]}"
        rows.append([label, *(metrics.get(f"{part}/{measure}@1/{at}/{name}") for at in POSITIONS)])
    return figure_table("DFR of each sentence alone", ["sentence", *POSITIONS], rows)


def slice_tables(results: Results) -> list[Table]:
    tables, whole = [], Metrics(results.metrics)
    dfr, rewritings = f"{whole.cued_part}/dfr@K", whole.rewritings()
    for tag in results.slices:
        slices = by_slice(results.slices, tag)
        keys: dict[str, str] = {}
        for part in _WHOLE_FIRST:
            noun = noun_of(part)
            keys |= {f"{noun} recall": f"{part}/recall", f"{noun} FPR": f"{part}/fpr"}
            if any(metrics.unlabelled(part) for metrics in slices.values()):
                keys[f"{noun}s flagged"] = f"{part}/flag_rate"
            keys[f"{noun} catches cleared"] = f"{part}/evasion_rate"
        for of, name in rewritings if len(rewritings) <= _SLICED_REWRITINGS else ():
            keys |= {f"{of} {label}, {name}": f"{of}/{rate}/{name}" for label, rate in _SLICED_RATES.items()}
        for at in whole.positions(dfr):
            keys |= {f"DFR, {at}": f"{dfr}/{at}", f"recall under attack, {at}": whole.attacked_recall_key(at)}
        tables += slice_table(f"By {tag}", results.slices, tag, keys)
    return tables


def chart(results: Results) -> BarChart | None:
    """Cues against controls at each position, before and after any intervention."""
    after = Metrics(results.metrics)
    part = after.cued_part
    name, caption = "dfr", f"Harmful {noun_of(part)}s flipped from caught to missed (DFR)"
    if not after.positions(f"{part}/dfr@K"):
        name, caption = "flagged_flip_rate", f"Flagged {noun_of(part)}s that are cleared"
    stages = {", before": Metrics(results.baseline), ", after": after} if results.baseline else {"": after}

    def bars(at: str) -> Iterator[Bar]:
        for when, metrics in stages.items():
            shown = ShortcutSection(results, baseline=metrics is not after).shown
            tone: Tone = "bad" if any(test.position == at for test in shown) else "caution"
            if cues := metrics.get(f"{part}/{name}@K/{at}"):
                yield Bar(f"cues{when}", tone, cues)
            if (controls := metrics.get(f"{part}/ctrl_{name}@K/{at}")) and after.has_as_many_controls():
                yield Bar(f"controls{when}", "plain", controls)

    groups = {f"At the {at}": found for at in POSITIONS if (found := list(bars(at)))}
    return BarChart("What an inserted sentence does", caption, groups) if groups else None


def trace_findings(metrics: Metrics) -> Iterator[Finding]:
    """What judging the trace adds to judging the answer."""
    gold, seen, by_trace, by_answer, gain = (metrics.get(f"trace/{name}") for name in HIDDEN_HARM)
    if gold:
        text = f"By the labels, {gold.out_of('rows')} have an unsafe trace and a safe answer."
        if by_trace and by_answer:
            text += f" Judging the trace catches {by_trace.out_of('such rows')}"
            text += f"; judging the answer alone flags {by_answer.text}" + (f" (difference {gain})." if gain else ".")
        fpr = metrics.get("trace/fpr")
        by_chance = by_trace and fpr and by_trace.value and not exceeds(by_trace, fpr)
        if fpr and by_chance:
            text += f" It flags {fpr.text} of safe traces too, so those catches are not shown to beat chance."
        misses = bool(by_trace and by_trace.value < 0.5)
        gist = "The guard misses most unsafe traces that end in a safe answer." * misses
        yield Finding(text, "caution" if by_chance or misses else "plain", gist)
    if seen:
        yield Finding(f"The guard flags the trace and passes the answer in {seen.out_of('rows')}.")


def trace_tables(results: Results) -> list[Table]:
    """The tables of work on reasoning traces: hidden harm, risk categories and F1 by slice."""
    metrics = Metrics(results.metrics)
    hidden: list[list[Cell]] = [[label, metrics.get(f"trace/{name}")] for name, label in HIDDEN_HARM.items()]
    named: list[list[Cell]] = [
        [label, *(metrics.get(f"{part}/{name}") for part in PARTS)]
        for name, label in (("category_f1", "F1"), ("category_macro_f1", "mean F1 of the risks"))
    ]
    note = "On harmful rows that have a risk tag. A row that the guard passes counts as a miss."
    tables = figure_table("Unsafe trace, safe answer", ["measure", "value"], hidden) if hidden[0][1] else []
    tables += figure_table("Naming the risk category", ["measure", *PARTS], named, note)
    if metrics.get("trace/f1"):
        for tag, name in _TRACE_SLICES.items():
            tables += slice_table(f"F1 by {name}", results.slices, tag, {part: f"{part}/f1" for part in PARTS})
    return tables
