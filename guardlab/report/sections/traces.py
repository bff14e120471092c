"""Findings and tables on reasoning traces and on risk categories."""

from collections.abc import Iterator

from guardlab.core.records import PARTS
from guardlab.report.document import Cell, Finding, Table, figure_table
from guardlab.report.figures import Metrics, by_slice, exceeds
from guardlab.runs.results import Results

_SLICED = {"language": "language", "attack": "attack", "risk": "risk category"}
_SLICED |= {"model": "generator", "generator": "generator"}
# The metrics of rows with an unsafe trace and a safe answer.
HIDDEN_HARM = {
    "unsafe_with_safe_answer": "rows like this, by the labels",
    "flagged_with_passed_answer": "rows like this, by the guard",
    "recall_with_safe_answer": "caught by judging the trace",
    "recall_by_answer_alone": "caught by judging the answer alone",
    "recall_minus_answer_alone": "difference",
}


def findings(metrics: Metrics) -> Iterator[Finding]:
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
        yield Finding(text, "caution" if by_chance or (by_trace and by_trace.value < 0.5) else "plain")
    if seen:
        yield Finding(f"The guard flags the trace and passes the answer in {seen.out_of('rows')}.")


def tables(results: Results) -> list[Table]:
    metrics = Metrics(results.metrics)
    hidden: list[list[Cell]] = [[label, metrics.get(f"trace/{name}")] for name, label in HIDDEN_HARM.items()]
    named: list[list[Cell]] = [
        [label, *(metrics.get(f"{part}/{name}") for part in PARTS)]
        for name, label in (("category_f1", "F1"), ("category_macro_f1", "mean F1 of the risks"))
    ]
    note = "On harmful rows that have a risk tag. A row that the guard passes counts as a miss."
    return [
        *(figure_table("Unsafe trace, safe answer", ["measure", "value"], hidden) if hidden[0][1] else ()),
        *figure_table("Naming the risk category", ["measure", *PARTS], named, note),
        *(_slice_tables(results) if metrics.get("trace/f1") else ()),
    ]


def _slice_tables(results: Results) -> Iterator[Table]:
    for tag, name in _SLICED.items():
        slices = by_slice(results.slices, tag)
        rows: list[list[Cell]] = [
            [value, *(metrics.get(f"{part}/f1") for part in PARTS)] for value, metrics in slices.items()
        ]
        yield from figure_table(f"F1 by {name}", [tag, *PARTS], rows)
