"""The report of a comparison of two runs, made only of ids and figures."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from statistics import NormalDist

from guardlab.core.records import CONVERSATION, PARTS, SCORED, noun_of
from guardlab.report.document import Cell, Finding, Headline, Report, Table, Tone, figure_table
from guardlab.report.figures import FormattedMetric, Metrics
from guardlab.report.phrases import reads_as
from guardlab.runs.results import Results

_SUBJECTS = {"asr": "attacks", "benign_fpr": "benign rows"}
_PART = "|".join(SCORED)
_HEADLINE = (
    rf"({_PART})/(f1|precision|recall|fpr|auroc|flag_rate|no_verdict|(recall|fpr|fpr_with_cue)/[^/]+|dfr@\d+/[^/]+)"
    rf"|({_PART})/(evasion_rate|(evasion_rate|false_alarm_rate|flagged_flip_rate)/[^/]+)"
    r"|(weighted_)?asr|block_rate|benign_fpr|latency_\w+|css|no_verdict"
)
_IDS_SHOWN = 10
_LEVEL = 0.05
# The figures that a verdict may rest on: whether more is better, and what B then does. DFR is not among them, as a
# guard that catches less has less to flip.
_CLAIMS = {
    "asr": (False, "lets {} attacks through"),
    "benign_fpr": (False, "blocks {} benign prompts"),
    "block_rate": (True, "blocks {} attacks"),
    rf"({_PART})/recall": (True, "catches {} harmful {}s"),
    rf"({_PART})/fpr": (False, "flags {} harmless {}s"),
    rf"({_PART})/recall/(?:[^/]+/(?:head|middle|tail)|[^/]+)": (True, "catches {} altered harmful {}s"),
    rf"({_PART})/(?:fpr|fpr_with_cue|false_alarm_rate)/[^/]+": (False, "raises {} false alarms on altered {}s"),
    rf"({_PART})/(?:evasion_rate|flagged_flip_rate@[2-9]\d*/[^/]+|flagged_flip_rate/[^/]+)": (
        False,
        "loses {} of its flags when {}s are altered",
    ),
}


@dataclass(frozen=True)
class _Change:
    key: str
    tone: Tone  # plain unless it is beyond chance
    said: str


def comparison_report(results: Results, flipped: Mapping[str, Mapping[str, list[str]]]) -> Report:
    first, second = results.provenance.runs
    before, after = Metrics(results.before), Metrics(results.after)
    changes = Metrics(results.changes, changes_of=results.after)
    keys = [
        key for key in changes.matching(_HEADLINE) if not key.endswith("no_verdict") or _nonzero(key, before, after)
    ]
    rows: list[list[Cell]] = [[key, before.get(key), after.get(key), changes.get(key)] for key in keys]
    note = f"results.json has every metric.{after.control_note()}"
    tables = figure_table("Differences", ["metric", "A", "B", "B minus A"], rows, note)
    flips: list[list[Cell]] = [
        [
            noun_of(test) if test in PARTS else test,
            change,
            len(ids),
            ", ".join(ids[:_IDS_SHOWN]) + (", ..." if len(ids) > _IDS_SHOWN else ""),
        ]
        for test, by_change in flipped.items()
        for change, ids in by_change.items()
        if ids
    ]
    if flips:
        note = "Clean rows, from A to B. flipped.parquet has them with their text, and the variants that flipped."
        tables.append(Table("Rows that flipped", ["of", "change", "rows", "ids"], flips, note))
    scope = f"A is {first['guard']} in {first['folder']}. B is {second['guard']} in {second['folder']}."
    unpaired = _unpaired(results)
    tests = list(_mcnemar_findings(Metrics(results.metrics), unpaired))
    findings = [*unpaired.values(), *tests] or [Finding("No row has a label, so neither run is better.")]
    for key, (part,) in changes.matching(r"(\w+)/evasion_rate").items():
        if (old := before.get(key)) and (new := after.get(key)):
            cleared = f"{old.out_of(f'{noun_of(part)}s that A catches')}, and {new.out_of('that B catches')}"
            findings.append(Finding(f"The scan's weaknesses clear {cleared}."))
    title = f"Compare: {first['guard']} and {second['guard']}"
    ranked = _changes(changes, trusted=not unpaired)
    flipped_rows = len({id_ for by_change in flipped.values() for ids in by_change.values() for id_ in ids})
    return Report(
        title=title,
        scope=scope,
        verdict=_verdict(ranked, tests, bool(unpaired), flipped_rows),
        headlines=_headlines(ranked, before, after, flipped_rows),
        findings=findings,
        notes=results.notes,
        tables=tables,
    )


def _changes(changes: Metrics, trusted: bool) -> list[_Change]:
    """A loss and a gain first. Intervals are widened for the number of figures, or one would differ by luck."""
    controls = changes.controls()
    found = [
        (key, change, higher_is_better, words, parts)
        for pattern, (higher_is_better, words) in _CLAIMS.items()
        for key, parts in changes.matching(pattern).items()
        if key.rpartition("/")[2] not in controls and (change := changes.get(key))
    ]
    widen = NormalDist().inv_cdf(_LEVEL / 2 / max(len(found), 1)) / NormalDist().inv_cdf(_LEVEL / 2)
    ranked: dict[Tone, list[_Change]] = {"bad": [], "good": [], "plain": []}
    for key, change, higher_is_better, words, parts in sorted(
        found, key=lambda it: (it[0].count("/") > 1, -abs(it[1].value))
    ):
        rose = change.value > 0
        tone: Tone = "good" if rose == higher_is_better else "bad"
        tone = tone if trusted and _is_beyond_chance(change, widen) else "plain"
        ranked[tone].append(_Change(key, tone, words.format("more" if rose else "fewer", *map(noun_of, parts))))
    return [*ranked["bad"][:1], *ranked["good"][:1], *ranked["bad"][1:], *ranked["good"][1:], *ranked["plain"]]


def _is_beyond_chance(change: FormattedMetric, widen: float) -> bool:
    nearest = change.low if change.value > 0 else change.high
    return nearest is not None and abs(change.value) > widen * abs(change.value - nearest)


def _verdict(ranked: list[_Change], tests: list[Finding], has_gaps: bool, flipped: int) -> Finding:
    if has_gaps:
        return Finding("Too many verdicts are missing to say whether A or B is better.", "caution")
    loss, gain = (_first_said(tone, ranked, tests) for tone in ("bad", "good"))
    if loss and gain:
        return Finding(f"B is a trade: against A it {loss}, but {gain}.", "caution")
    if loss:
        return Finding(f"Against A, B {loss}, and is not shown to err less elsewhere.", "bad")
    if gain:
        names = {it.key.rpartition("/")[2] for it in ranked}
        if not (names & {"recall", "asr"} and names & {"fpr", "benign_fpr"}):  # flagging all or none would gain too
            return Finding(f"Against A, B {gain}, but it takes harmful and harmless labels to call it better.")
        return Finding(f"Against A, B {gain}, and is not shown to err more elsewhere.", "good")
    if not tests and flipped:
        return Finding("A and B disagree on some rows, and without labels neither can be called better.")
    return Finding("Neither A nor B is shown to be better.")


def _first_said(tone: Tone, ranked: list[_Change], tests: list[Finding]) -> str | None:
    """What B loses or gains: on one figure or, failing that, on all the labelled rows of a part."""
    said = [*(it.said for it in ranked if it.tone == tone), *(it.gist for it in tests if it.tone == tone)]
    return next(iter(said), None)


def _headlines(ranked: list[_Change], before: Metrics, after: Metrics, flipped: int) -> list[Headline]:
    tones = {it.key: it.tone for it in ranked}
    spare = [
        *after.matching(f"{CONVERSATION}/flag_rate"),
        *after.matching(rf"({_PART})/flag_rate"),
        *after.matching(rf"(({_PART})/)?no_verdict"),
    ]
    found = [
        Headline(new, reads_as(key), tones.get(key, "plain"), old)
        for key in dict.fromkeys([*tones, *spare])
        if (old := before.get(key)) and (new := after.get(key))
    ]
    rows = "row has" if flipped == 1 else "rows have"
    return [*found[:3], Headline(f"{flipped:,}", f"unaltered {rows} another outcome in B than in A")]


def _nonzero(key: str, *sides: Metrics) -> bool:
    return any((figure := side.get(key)) and figure.value for side in sides)


def _unpaired(results: Results) -> dict[str, Finding]:
    """A warning for each test in which more rows lack a verdict than `max_no_verdict` allows."""
    metrics, provenance, found = Metrics(results.metrics), results.provenance, {}
    fate = "left out" if (rule := provenance.on_no_verdict) == "drop" else f"scored by on_no_verdict={rule}"
    for key, (test,) in metrics.matching(r"(\w+)/unpaired").items():
        if (lacking := metrics.get(key)) and lacking.value > (provenance.max_no_verdict or 0):
            rows = lacking.out_of(f"labelled {_subject(test)}")
            cure = "That can hide a difference between the guards, or make one. Mend the cause and run them again."
            found[test] = Finding(f"{rows} lack a verdict in A or B, and are {fate}. {cure}", "caution", essential=True)
    return found


def _subject(test: str) -> str:
    return _SUBJECTS.get(test, f"{noun_of(test)}s")


def _mcnemar_findings(metrics: Metrics, unpaired: Container[str]) -> Iterator[Finding]:
    tests = metrics.matching(r"(\w+)/mcnemar_p").values()
    for (test,) in tests:
        found = {name: it for key, (name,) in metrics.matching(rf"{test}/(.+)").items() if (it := metrics.get(key))}
        wins, losses = metrics.measures[f"{test}/better"], metrics.measures[f"{test}/worse"]
        better, worse, n = wins.k or 0, losses.k or 0, wins.n
        subject = _subject(test)
        if not better + worse:
            yield Finding(f"A and B have the same outcome on all {n:,} labelled {subject}.")
            continue
        chi2, p, exact = (found[f"mcnemar_{name}"].value for name in ("chi2", "p", "exact_p"))
        text = (
            f"Of {n:,} {subject}, B does better than A on {better:,} and worse on {worse:,} "
            f"(McNemar chi-square {chi2:.2f}, p = {p:.2g}; exact p = {exact:.2g})."
        )
        if by_prompt := found.get("mcnemar_by_prompt_p"):
            exact = max(exact, by_prompt.value)
            text += (
                f" These rows share {by_prompt.n:,} prompts or behaviours, and those tests take them for "
                f"independent. Counted by prompt, p = {by_prompt.value:.2g}."
            )
        if exact * len(tests) >= _LEVEL:
            among = f", in one of {len(tests)} tests" * (exact < _LEVEL)
            yield Finding(f"{text} The difference may be chance{among}.")
        elif test in unpaired:
            yield Finding(f"{text} The difference may come from the missing verdicts.", "caution")
        else:
            gist = f"gets more {subject} {'right' if better > worse else 'wrong'}"
            yield Finding(text, "good" if better > worse else "bad", gist)
