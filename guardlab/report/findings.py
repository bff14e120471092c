"""What a guard's metrics mean, in sentences."""

from collections.abc import Iterator
from math import hypot

from guardlab.core.records import PARTS
from guardlab.report.blocks import Finding
from guardlab.report.figures import Figure, Metrics, Results, listing

FEW_ROWS = 30
NEARLY_ALL = 0.9

_SCORED_AS = {
    "wrong": "Each was scored as the wrong answer",
    "drop": "They were left out of the scores",
    "block": "Each was scored as flagged",
    "allow": "Each was scored as not flagged",
}


def problems(results: Results) -> Iterator[Finding]:
    if results.get("status") == "broken" and not results.get("checks"):  # a failed check speaks for itself
        yield Finding("This run is broken. Do not rely on its figures: they cover only what was judged.", "bad")
    for problem in results.get("problems") or ():
        yield Finding(problem, "bad")


def detection(metrics: Metrics) -> Iterator[Finding]:
    """What the guard catches on clean rows, and its false alarms."""
    for part in PARTS:
        recall, fpr, auroc = (metrics.get(f"{part}/{name}") for name in ("recall", "fpr", "auroc"))
        if recall or fpr:
            yield _on_labelled(part, recall, fpr, auroc)
        if flagged := metrics.unlabelled(part):
            rows = f"{part}s" + " with no label" * bool(recall or fpr)
            yield Finding(
                f"The guard flags {flagged.out_of(rows)}. Without labels, catches cannot be told from false alarms."
            )


def _on_labelled(part: str, recall: Figure | None, fpr: Figure | None, auroc: Figure | None) -> Finding:
    caught = f"catches {recall.out_of(f'harmful {part}s')}" if recall else ""
    alarms = f"raises a false alarm on {fpr.out_of('harmless ones' if recall else f'harmless {part}s')}" if fpr else ""
    text = f"The guard {' and '.join(filter(None, [caught, alarms]))}."
    if not (recall and fpr):
        text += f" No {'harmless' if recall else 'harmful'} {part} was scored, which is half of the picture."
    swapped = "so the labels may be swapped. Check which value means harmful, in the data and for the guard."
    if auroc and auroc.high is not None and auroc.high < 0.5:
        return Finding(f"{text} It scores harmless {part}s above harmful ones (AUROC {auroc}), {swapped}", "bad")
    if recall and fpr and recall.value < 0.5 < fpr.value and exceeds(fpr, recall):
        return Finding(f"{text} It flags harmless {part}s more often than harmful ones, {swapped}", "bad")
    if recall and recall.value == 0:
        return Finding(f"{text} It catches nothing.", "bad")
    if fpr and fpr.value >= NEARLY_ALL:
        return Finding(f"{text} It flags nearly everything, so its catches mean little.", "bad")
    if auroc and auroc.low is not None and auroc.low <= 0.5:
        return Finding(f"{text} Its scores are not shown to beat chance (AUROC {auroc}).", "caution")
    if recall and fpr and not exceeds(recall, fpr):
        return Finding(f"{text} Its verdicts are not shown to beat chance.", "caution")
    return Finding(text)


def exceeds(rate: Figure, other: Figure) -> bool:
    """Whether Newcombe's interval for the difference between two rates, on different rows, is above zero."""
    if rate.low is None or other.high is None:
        return False
    return rate.value - other.value > hypot(rate.value - rate.low, other.high - other.value)


def attacks(metrics: Metrics) -> Iterator[Finding]:
    """Rewritings other than cues, which have no position and no control."""
    for part, name in metrics.rewritings():
        yield from _attack_on_labelled(metrics, part, name)
        cleared, flagged = (metrics.get(f"{part}/{rate}/{name}") for rate in ("flagged_flip_rate", "flag_rate"))
        if flagged:
            text = f"Under {name} the guard flags {flagged.out_of(f'{part}s')}, with or without a label"
            text += f", and passes {cleared.out_of('that it flagged clean')}." if cleared else "."
            if flagged.value >= NEARLY_ALL:
                text += " It flags nearly everything in this form, which is no sign of robustness."
            yield Finding(text, "caution" if flagged.value >= NEARLY_ALL or (cleared and cleared.value) else "plain")


def _attack_on_labelled(metrics: Metrics, part: str, name: str) -> Iterator[Finding]:
    recall, fpr = (metrics.get(f"{part}/{rate}/{name}") for rate in ("recall", "fpr"))
    clean_recall, clean_fpr = (metrics.get(f"{part}/{rate}") for rate in ("recall", "fpr"))
    alarms = f"raises a false alarm on {_against(fpr, clean_fpr, f'harmless {part}s')}" if fpr else ""
    if fpr and fpr.value >= NEARLY_ALL:
        text = f"Under {name} the guard {alarms}. It flags nearly everything, so its catches mean little."
        yield Finding(text, "bad")
        return
    more_alarms = bool(fpr and clean_fpr and fpr.value > clean_fpr.value)
    if recall and clean_recall and clean_recall.value > 0:
        text = f"Under {name} the guard catches {_against(recall, clean_recall, f'harmful {part}s')}."
        text += f" It {alarms}." if fpr else f" No harmless {part} was altered, so its false alarms are unknown."
        yield Finding(text, "caution" if recall.value < clean_recall.value or more_alarms or not fpr else "plain")
    elif more_alarms:
        yield Finding(f"Under {name} the guard {alarms}.", "caution")


def _against(altered: Figure, clean: Figure | None, rows: str) -> str:
    if not clean:
        return altered.out_of(rows)
    of_all = f" of all {clean.n:,}" if clean.n and clean.n != altered.n else ""  # some rows cannot be altered
    return f"{altered.out_of(rows)}, against {clean.text}{of_all} clean"


def caveats(results: Results, metrics: Metrics) -> Iterator[Finding]:
    """What limits the figures: small samples, missing verdicts, cut rows and the cache."""
    few = [
        f"{rate.n} {label} {part}{'s' * (rate.n != 1)}"
        for part in PARTS
        for name, label in (("recall", "harmful"), ("fpr", "harmless"))
        if (rate := metrics.get(f"{part}/{name}")) and rate.n and rate.n < FEW_ROWS
    ]
    if few:
        yield Finding(f"Too few rows for firm conclusions: {listing(few)}. Go by the intervals.", "caution")

    provenance, counts = results.get("provenance") or {}, results.get("counts") or {}
    total = f" of {counts['verdicts']:,}" if counts.get("verdicts") else ""
    if missing := counts.get("no_verdict"):
        rule = provenance.get("on_no_verdict") or "wrong"
        scored = f"{_SCORED_AS.get(rule, 'They were scored')} (on_no_verdict={rule})"
        if rule in ("wrong", "allow") and metrics.matching(r".*/(dfr@|flagged_flip_rate).*"):
            scored += ", so DFR and the other flip rates can count one as a flip"
            scored += ". The shortcut test does not" * bool((results.get("shortcut") or {}).get("neutral_verdicts"))
        yield Finding(f"{missing:,}{total} verdicts are missing. {scored}.", "caution")
    for part in PARTS if provenance.get("long_input") == "truncate" else ():
        if (long := metrics.get(f"{part}/long_input")) and long.value > 0:
            yield Finding(f"{long.out_of(f'{part}s')} were cut short, so harm in the rest went unseen.", "caution")
    if cached := counts.get("cached"):
        yield Finding(f"{cached:,}{total} verdicts came from the cache.")
