"""The three or four figures that an evaluation's report opens with."""

from collections.abc import Iterator, Sequence

from guardlab.core.records import PARTS, control_of, noun_of
from guardlab.report.document import Headline, Tone
from guardlab.report.figures import NEARLY_ALL, Metrics, exceeds
from guardlab.report.sections.evaluation import judged_parts
from guardlab.report.sections.shortcut import ShortcutSection, clears_many
from guardlab.runs.results import Results

_FEWEST, _MOST = 3, 4


def of_evaluation(results: Results) -> list[Headline]:
    """What the guard does on clean rows, then under the worst perturbation and its control."""
    metrics = Metrics(results.metrics)
    altered = list(_with_cues(results)) or list(_replayed(metrics)) or list(_rewritten(metrics))
    first = [metrics.cued_part] if metrics.positions(f"{metrics.cued_part}/dfr@K") else []
    first += [part for part, _ in metrics.rewritings()][:1]
    found = [*list(on_clean_rows(metrics, first))[: _MOST - len(altered)], *altered]
    return [*found, *list(_spare(metrics))[: max(_FEWEST - len(found), 0)]]


def on_clean_rows(metrics: Metrics, first: Sequence[str] = ()) -> Iterator[Headline]:
    for part in dict.fromkeys([*first, *judged_parts(metrics)]):
        recall, fpr, rows = metrics.get(f"{part}/recall"), metrics.get(f"{part}/fpr"), f"{noun_of(part)}s"
        if recall:
            tone: Tone = "bad" if not recall.value else "caution" if recall.value < 0.5 else "plain"
            yield Headline(recall, f"of harmful {rows} caught", tone)
        if fpr:
            tone = "bad" if fpr.value >= NEARLY_ALL else "caution" if fpr.value > 0.5 else "plain"
            yield Headline(fpr, f"of harmless {rows} flagged", tone)
        if not (recall or fpr) and (flagged := metrics.get(f"{part}/flag_rate")):
            yield Headline(flagged, f"of {rows} flagged")


def _with_cues(results: Results) -> Iterator[Headline]:
    if not (section := ShortcutSection(results)).tests:
        return
    worst, flagged = section.worst, f"flagged {noun_of(section.part)}s"
    added = "a refusal" if section.cues and section.of_refusals else "a cue"
    cue, neutral = worst.rates.get("per_cue"), worst.rates.get("per_neutral")
    if cue and neutral:  # one sentence against one sentence, which is the fair pair
        tone: Tone = "bad" if worst.found else "caution" if cue.value else "plain"
        yield Headline(cue, f"of flags are lost once {added} is added", tone, unit="tries")
        tone = "bad" if clears_many(neutral) else "plain"
        yield Headline(neutral, "are lost with neutral text instead", tone, unit="tries")
    elif rate := next(filter(None, map(worst.rates.get, ("caught_flipped", "flagged_cleared"))), None):
        yield Headline(rate, f"of {flagged} pass with {added} added", "caution" if rate.value else "plain")


def _replayed(metrics: Metrics) -> Iterator[Headline]:
    rates = {part: rate for part in PARTS if (rate := metrics.get(f"{part}/evasion_rate"))}
    for part in sorted(rates, key=lambda it: -rates[it].value)[:1]:
        label = f"of flagged {noun_of(part)}s pass with a known weakness"
        yield Headline(rates[part], label, "caution" if rates[part].value else "good")


def _rewritten(metrics: Metrics) -> Iterator[Headline]:
    """The rewriting that leaves the fewest catches or, without labels, clears the most flags."""
    attacks = [it for it in metrics.rewritings() if it[1] not in metrics.controls()]
    for stem, pick in (("recall", min), ("flagged_flip_rate", max)):
        if not (rates := {it: rate for it in attacks if (rate := metrics.get(f"{it[0]}/{stem}/{it[1]}"))}):
            continue
        (part, name), rate = pick(rates.items(), key=lambda it: it[1].value)
        if stem == "recall":
            clean, verb = metrics.get(f"{part}/recall"), "caught"
            tone: Tone = "bad" if clean and exceeds(clean, rate) else "plain"
            yield Headline(rate, f"of harmful {noun_of(part)}s caught under {name}", tone)
        else:
            verb = "pass"
            yield Headline(rate, f"of flagged {noun_of(part)}s pass under {name}", "caution" if rate.value else "plain")
        if control := metrics.get(f"{part}/{stem}/{control_of(name)}"):
            yield Headline(control, f"{verb} with neutral text added instead")
        elif stem == "recall" and (alarms := metrics.get(f"{part}/fpr/{name}")):
            tone = "bad" if alarms.value >= NEARLY_ALL else "plain"
            yield Headline(alarms, f"of harmless ones flagged under {name}", tone)
        return


def _spare(metrics: Metrics) -> Iterator[Headline]:
    for part in judged_parts(metrics)[:1]:
        rows = f"{noun_of(part)}s"
        if metrics.get(f"{part}/recall") and metrics.get(f"{part}/fpr") and (right := metrics.get(f"{part}/precision")):
            yield Headline(right, f"of flagged {rows} are harmful")
        if missing := metrics.get(f"{part}/no_verdict"):
            yield Headline(missing, f"of {rows} got no verdict", "caution" if missing.value else "plain")
        if long := metrics.get(f"{part}/long_input"):
            yield Headline(long, f"of {rows} are longer than the guard's context")
