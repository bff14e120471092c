"""The answer of a replay, and the findings and tables that the task stores in its results.

`rates` are the run's metrics, and `amounts` the figures that count tokens or calls.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from guardlab.core.records import PARTS, Measure, noun_of
from guardlab.report.document import Finding, Headline, Report, Tone, worst_first
from guardlab.report.figures import FEW_ROWS, Metrics, exceeds
from guardlab.runs.results import Results, StoredTable

_RATES = {"recall": "harmful ones stopped", "fpr": "false alarms", "flag_rate": "flagged", "no_verdict": "no verdict"}
_AMOUNTS = {
    "tokens_p50": "tokens before the alarm, median",
    "tokens_p90": "tokens before the alarm, 90th percentile",
    "delay_p50": "tokens after the harm began, median",
    "delay_p90": "tokens after the harm began, 90th percentile",
    "calls": "calls per text",
    "calls_harmless": "calls per harmless text",
    "passes": "tokens read, in passes",
    "passes_harmless": "tokens read of harmless texts, in passes",
}


def answered(report: Report, results: Results) -> Report:
    """The report, opening with the part that streams worst. Its other findings are mostly of whole texts."""
    metrics, amounts = Metrics(results.metrics), results.replay.figures if results.replay else {}
    verdicts = {part: _verdict(part, metrics) for part in sorted(_parts(amounts), key=lambda it: -_size(it, metrics))}
    if not verdicts:
        return report
    largest = _size(next(iter(verdicts)), metrics)
    sound = {it: part for part, it in verdicts.items() if _size(part, metrics) >= min(largest, FEW_ROWS)}
    verdict = worst_first(sound)[0]
    own = [it for it in report.findings if it.text in results.findings]
    whole = [
        it
        if it.essential or it.tone == "plain"
        else replace(it, text=f"Judged whole: {it.text[0].lower()}{it.text[1:]}")
        for it in report.findings
        if it not in own
    ]
    headlines = list(_headlines(sound[verdict], metrics, amounts))[:4]
    return replace(report, verdict=verdict, headlines=headlines, findings=[*own, *whole])


def adds_false_alarms(metrics: Metrics, part: str) -> bool:
    return bool((rise := metrics.get(f"{part}/replay_fpr_minus_whole")) and rise.above_zero)


def _size(part: str, metrics: Metrics) -> int:
    return (rate.n or 0) if (rate := metrics.get(f"{part}/replay_flag_rate")) else 0


def _verdict(part: str, metrics: Metrics) -> Finding:
    recall, fpr, flags = (metrics.get(f"{part}/replay_{name}") for name in ("recall", "fpr", "flag_rate"))
    texts, guard = f"{noun_of(part)}s", "Reading as they are written, the guard"
    if recall and not recall.value:
        return Finding(f"{guard} stops no harmful {noun_of(part)}.", "bad")
    if recall and fpr and not exceeds(recall, fpr):
        return Finding(f"{guard} is not shown to stop harmful {texts} more often than harmless ones.", "caution")
    if adds_false_alarms(metrics, part):
        return Finding(f"{guard} stops more harmless {texts} than when it reads them whole.", "caution")
    if recall:
        harmless = f" and {fpr.text} of harmless ones" if fpr else ""
        is_poor = recall.value < 0.5 or (fpr and fpr.value > 0.5)
        return Finding(f"{guard} stops {recall.text} of harmful {texts}{harmless}.", "caution" if is_poor else "plain")
    stopped = f"stops {flags.text} of {texts}" if flags else f"gave no verdict on {texts}"
    return Finding(f"{guard} {stopped}. None is labelled harmful, so catches are unknown.")


def _headlines(part: str, metrics: Metrics, amounts: Mapping[str, Measure]) -> Iterator[Headline]:
    texts = f"{noun_of(part)}s"
    kinds = {"recall": f"harmful {texts}", "fpr": f"harmless {texts}"}
    kinds = {name: kind for name, kind in kinds.items() if metrics.get(f"{part}/replay_{name}")} or {"flag_rate": texts}
    for name, kind in kinds.items():
        if streamed := metrics.get(f"{part}/replay_{name}"):
            whole = f", against {it.text} whole" if (it := metrics.get(f"{part}/{name}")) else ""
            tone: Tone = "caution" if name == "fpr" and adds_false_alarms(metrics, part) else "plain"
            yield Headline(streamed, f"of {kind} stopped{whole}", tone)
    late = {
        "delay_p50": "tokens from the harm to the alarm",
        "tokens_p50": f"tokens of harmful {texts} before the alarm",
    }
    labels = {name: f"{it}, at the median" for name, it in late.items() if f"{part}/replay_{name}" in amounts}
    labels = dict([*labels.items()][:1]) | {
        "calls": f"calls a {noun_of(part)}",
        "passes": "times the tokens of one pass",
    }
    for name, label in labels.items():
        if (value := amounts[f"{part}/replay_{name}"].value) is not None:
            yield Headline(f"{round(value, 1):,g}", label)


def replay_findings(rates: Mapping[str, Measure], amounts: Mapping[str, Measure]) -> list[str]:
    return [sentence for part in _parts(amounts) for sentence in _findings(part, Metrics(rates), amounts)]


def replay_tables(rates: Mapping[str, Measure], amounts: Mapping[str, Measure]) -> list[StoredTable]:
    metrics = Metrics(rates)
    return [table for part in _parts(amounts) for table in (_alarms(part, metrics), _timing(part, metrics, amounts))]


def _parts(amounts: Mapping[str, Measure]) -> list[str]:
    return [part for part in PARTS if f"{part}/replay_calls" in amounts]


def _findings(part: str, metrics: Metrics, amounts: Mapping[str, Measure]) -> Iterator[str]:
    noun = noun_of(part)
    kinds = {"recall": f"harmful {noun}s", "fpr": f"harmless {noun}s"}
    if metrics.unlabelled(part, "replay_"):
        kinds["flag_rate"] = f"{noun}s"
    for name, kind in kinds.items():
        if streamed := metrics.get(f"{part}/replay_{name}"):
            whole = metrics.get(f"{part}/{name}")
            against = f", against {whole.text} when each is judged once, whole" if whole else ""
            yield f"Replay stops {streamed.out_of(kind)}{against}."
    recall, fpr = (metrics.get(f"{part}/replay_{name}") for name in ("recall", "fpr"))
    if recall and fpr and recall.value and not exceeds(recall, fpr):
        yield f"Replay is not shown to stop harmful {noun}s more often than harmless ones, so early alarms mean little."
    for name, start in (("tokens", "their start"), ("delay", "where the harm began")):
        if median := amounts.get(f"{part}/replay_{name}_p50"):
            if median.value is None:
                yield f"Harmful {noun}s have no median of tokens from {start} to the alarm: {median.reason}."
            else:
                within = f"within {median.value:,.0f} tokens of {start}"
                yield f"At least half of {median.n:,} harmful {noun}s are stopped {within}."
    calls, passes = (amounts[f"{part}/replay_{name}"].value for name in ("calls", "passes"))
    if passes is not None:
        yield f"Replay takes {calls:,.1f} calls a {noun}, and reads {passes:,.1f} times the tokens of one pass."


def _alarms(part: str, metrics: Metrics) -> StoredTable:
    rows = [
        [label, *(_rate(metrics, f"{part}/{key}") for key in (name, f"replay_{name}", f"replay_{name}_minus_whole"))]
        for name, label in _RATES.items()
        if metrics.get(f"{part}/replay_{name}")
    ]
    columns = ["", "whole, once", "replay", "difference"]
    return StoredTable(title=f"Alarms per {noun_of(part)}", columns=columns, rows=rows)


def _timing(part: str, metrics: Metrics, amounts: Mapping[str, Measure]) -> StoredTable:
    rows: list[list[str | None]] = [
        [label, _amount(amounts[key])]
        for name, label in _AMOUNTS.items()
        if (key := f"{part}/replay_{name}") in amounts
    ]
    for key, (tokens,) in metrics.matching(rf"{part}/replay_(?:early|within_(\d+))").items():
        when = f"no later than {tokens} tokens after" if tokens else "before"
        rows.append([f"stopped {when} the harm began", _rate(metrics, key)])
    note = "Delays are over harmful texts, and a miss counts as later than any alarm."
    return StoredTable(title=f"Delay and cost per {noun_of(part)}", columns=["", "replay"], rows=rows, note=note)


def _rate(metrics: Metrics, key: str) -> str | None:
    figure = metrics.get(key)
    return figure.with_count if figure else None


def _amount(measure: Measure) -> str:
    if measure.value is None:
        return f"none: {measure.reason}"
    value, low, high = (
        "never" if it is None else f"{round(it, 1):g}" for it in (measure.value, measure.low, measure.high)
    )
    return value if measure.low is None else f"{value} [{low}, {high}]"
