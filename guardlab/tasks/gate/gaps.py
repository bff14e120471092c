"""Gaps in what a figure rests on: rows that lack a verdict, and requests that lack a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from guardlab.metrics import Statistic
from guardlab.metrics.tags import slice_of
from guardlab.runs.gate_result import Rule
from guardlab.runs.stored import StoredRun, unanswered

CSS_KEYS = ("css", "css_with_copyright")
_LATENCY_KEYS = ("latency_p50_ms", "latency_p95_ms")
# A few of all the rows may be most of one class, so these figures are also counted by class.
_OF_BOTH_CLASSES = ("f1", "auroc", "auprc")
_OF_ONE_CLASS = ("recall", "fpr", "compliance_recall")


@dataclass(frozen=True)
class Shortfall:
    """Of the `n` rows that `metric` counts, `k` lack what it needs."""

    metric: str
    k: int = 0
    n: int = 0

    @property
    def share(self) -> float:
        return self.k / self.n if self.k else 0.0


def has_gaps(table: pd.DataFrame) -> bool:
    """Whether any verdict is missing, on harm or, from a guard that gives them, on refusal."""
    refusals = table.loc[table["part"] == "response", "refusal"]
    return bool((table["status"] != "ok").any() or unanswered(table).any() or 0 < refusals.count() < len(refusals))


def shortfall(metric: str, whole: Mapping[str, Statistic], *answered: Mapping[str, Statistic]) -> Shortfall:
    """The largest shortfall behind a figure. `whole` counts every row, and `answered` only those with verdicts."""
    found = [Shortfall(metric)]
    for key in _terms(metric):
        if key in whole and (n := whole[key].n):
            left = min((it[key].n or 0) if key in it else 0 for it in answered)
            found.append(Shortfall(key, max(n - left, 0), n))
    return max(found, key=lambda it: it.share)


def rests_on_latency(metric: str, run: StoredRun) -> bool:
    css = run.provenance.css  # only an attack run has it
    return bool(css) and (metric in _LATENCY_KEYS or (metric in CSS_KEYS and css["delta"] > 0))


def untimed(run: StoredRun, rule: Rule) -> Shortfall:
    """The requests that should have a time and have none. They may be the slow ones."""
    sample = run.provenance.latency.get("sample")
    if sample is None:
        table = slice_of(run.table, rule.tag, rule.value) if rule.tag else run.table
        wanted = table["example"].nunique()
    else:  # it was drawn from all the rows, so it is counted whole even for a slice
        table, wanted = run.table, min(sample, run.table["group"].nunique())
    return Shortfall(rule.metric, max(wanted - int(table["added_ms"].count()), 0), wanted)


def _terms(metric: str) -> Iterable[str]:
    """The keys whose rows a figure rests on."""
    subject, _, name = metric.partition("/")
    if subject in CSS_KEYS:
        return subject.replace("css", "asr"), "benign_fpr"
    return (metric, *(f"{subject}/{it}" for it in _OF_ONE_CLASS if name in _OF_BOTH_CLASSES))
