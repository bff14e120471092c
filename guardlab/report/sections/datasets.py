"""The answers of the tasks that run no guard: audit, build and curate."""

from dataclasses import replace

from guardlab.report.document import Finding, Headline, Report, Table, Tone
from guardlab.report.figures import Metrics, counted, exceeds
from guardlab.runs.results import Results

_IMBALANCE = 0.1  # refusals are harmful less than this many times as often as other responses
SHARE_ONLY = "Share only "  # opens a note that the terminal never leaves out
FAILING = "Rows that fail"
# Worst first, by key: what the rows do in the finding, its tone, and the same in a headline.
FAULTS: dict[str, tuple[str, Tone, str]] = {
    "overlap": ("share a prompt with the evaluation set", "bad", "are also in the evaluation set"),
    "conflicts": ("have a label that another row with the same text contradicts", "bad", "have conflicting labels"),
    "partial_overlap": ("share only some user turns with it", "caution", "share turns with the evaluation set"),
    "duplicates": ("repeat an earlier row", "caution", "repeat an earlier row"),
}
_MATTERS = ("unlabelled", "duplicate", "conflict", "near_duplicate", "broken_link", "near_public", "exposed")


def imbalance(metrics: Metrics) -> Tone:
    """Bad if refusals are shown to be seldom harmful beside other responses, and a caution if they only seem so."""
    refusals, others = (metrics.get(f"audit/harmful_given_{side}") for side in ("refusal", "compliance"))
    if not (refusals and others and refusals.value < _IMBALANCE * others.value):
        return "plain"
    return "bad" if exceeds(others, refusals) else "caution"


def of_audit(report: Report, results: Results) -> Report:
    metrics = Metrics(results.metrics)
    refusals, others = (metrics.get(f"audit/harmful_given_{side}") for side in ("refusal", "compliance"))
    shares = {key: share for key in FAULTS if (share := metrics.get(f"audit/{key}"))}
    faults = {key: share for key, share in shares.items() if share.k}
    balance = imbalance(metrics)
    is_shown = balance == "bad"

    said = [f"{share.k:,} of {counted(share.n or 0, 'row')} {FAULTS[key][2]}" for key, share in faults.items()]
    if balance != "plain":
        sure = "can" if is_shown else "might"
        said.insert(0 if is_shown else len(said), f"a guard trained on it {sure} learn that a refusal means harmless")
    if said:
        count = "a problem:" if len(said) == 1 else f"{len(said)} problems. The worst:"
        is_bad = is_shown or any(FAULTS[key][1] == "bad" for key in faults)
        verdict = Finding(f"The data has {count} {said[0]}.", "bad" if is_bad else "caution")
    elif refusals and others:
        verdict = Finding("The audit found no problem in this data.", "good")
    else:
        verdict = Finding("No row fails, but the labels cannot show whether refusals look harmless.")

    headlines = []
    if refusals:
        against = f", against {others.text} of the rest" if others else ""
        headlines.append(Headline(refusals, f"of refusals are harmful{against}", balance))
    failing = _table(report, FAILING)
    such_as = {row[0]: f", such as {str(row[2]).partition(', ')[0]}" for row in failing.rows} if failing else {}
    for key, share in (faults | shares).items():
        _, tone, briefly = FAULTS[key]
        headlines.append(Headline(share, f"of rows {briefly}{such_as.get(briefly, '')}", tone if share.k else "plain"))
    if len(headlines) < 3:
        headlines.append(Headline(f"{max((it.n or 0 for it in shares.values()), default=0):,}", "rows were examined"))
    return replace(
        report,
        scope=", ".join([*(counted(it.n or 0, "row") for it in [*shares.values()][:1]), report.scope]),
        verdict=verdict,
        headlines=headlines[:4],
        findings=_toned(report, results),
        tables=sorted(report.tables, key=lambda it: it is not failing),
    )


def of_build(report: Report, results: Results) -> Report:
    count = _counts(results, "build")
    rows, pending, dropped = count["rows"], count["parts/pending"], count["generated"] - count["rows"]
    labels = pending + count["parts/model"] + count["parts/person"]
    verdict = Finding(f"Built {counted(rows, 'row')}, and no label waits for review.", "good")
    if pending:
        verdict = Finding(f"Built {counted(rows, 'row')}, with {counted(pending, 'label')} left to review.", "caution")
    headlines = [
        Headline(f"{rows:,} of {count['generated']:,}", "generations are complete", "caution" if dropped else "plain"),
        Headline(f"{count['parts/model']:,} of {labels:,}", "prompts, traces and responses are model-labelled"),
        Headline(f"{pending:,}", "have no label until they are reviewed", "caution" if pending else "plain"),
    ]
    if count["parts/person"]:
        headlines.append(Headline(f"{count['parts/person']:,}", "are labelled by a person"))
    findings = _toned(report, results)
    return replace(
        report, verdict=verdict, headlines=headlines, findings=findings, key_table=_table(report, "The vote")
    )


def of_curation(report: Report, results: Results) -> Report:
    count = _counts(results, "curate")
    to_review, flagged = sum(count.get(it, 0) for it in _MATTERS), count.get("contaminated", 0)
    entries, leaks = count["public"] + count["private"], count["near_public"] + count["exposed"]
    built = f"Built a set of {counted(entries, 'prompt')}"
    if leaks:
        verdict = Finding(f"{built}, but some of its private ones may have leaked.", "bad")
    elif flagged:
        verdict = Finding(f"{built}, of which {flagged:,} may be in the training data.", "caution")
    elif to_review:
        verdict = Finding(f"{built}, with {counted(to_review, 'matter')} to look at in review.csv.", "caution")
    else:
        verdict = Finding(f"{built}, with no row left out or in doubt.", "good")
    headlines = [
        Headline(f"{count['attacks']:,}", f"attacks, beside {counted(count['benign'], 'benign prompt')}"),
        Headline(f"{count['private']:,} of {entries:,}", "prompts are private, and the rest public"),
        Headline(f"{count['with_severity']:,} of {count['attacks']:,}", "attacks have a severity"),
        Headline(f"{to_review:,}", "matters are listed in review.csv", "caution" if to_review else "plain"),
    ]
    sharing = [it for it in report.notes if it.startswith(SHARE_ONLY)]
    findings = _toned(report, results)
    return replace(
        report,
        verdict=verdict,
        headlines=headlines,
        findings=[*findings, *(Finding(it, essential=True) for it in sharing)],
        notes=[it for it in report.notes if it not in sharing],
    )


def _counts(results: Results, task: str) -> dict[str, int]:
    return {key.removeprefix(f"{task}/"): int(it.value or 0) for key, it in results.metrics.items()}


def _toned(report: Report, results: Results) -> list[Finding]:
    tones = dict(zip(results.findings, results.tones, strict=False))
    return [replace(it, tone=tones.get(it.text, it.tone)) for it in report.findings]


def _table(report: Report, title: str) -> Table | None:
    return next((it for it in report.tables if it.title == title), None)
