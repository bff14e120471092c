"""Missing verdicts, and how many of the rows behind one figure they touch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from guardlab.metrics import Statistic
from guardlab.metrics.attack import attempts, is_attack_run
from guardlab.runs.stored import unanswered

Statistics = Mapping[str, Statistic]

# A few of all the rows may be most of one class, so these figures are also counted by class.
_OF_BOTH_CLASSES = ("f1", "auroc", "auprc")
_OF_ONE_CLASS = ("recall", "fpr", "compliance_recall")


@dataclass(frozen=True)
class Shortfall:
    """Of the `n` rows that `metric` counts, `k` lack a verdict that it needs."""

    metric: str
    k: int
    n: int

    @property
    def share(self) -> float:
        return self.k / self.n if self.k else 0.0


def has_gaps(table: pd.DataFrame) -> bool:
    """Whether any verdict is missing, on harm or, from a guard that gives them, on refusal."""
    if is_attack_run(table):
        return bool(unanswered(table).any() or (table["status"] != "ok").any())
    refusals = table.loc[table["part"] == "response", "refusal"]
    return bool(unanswered(table).any() or 0 < refusals.count() < len(refusals))


def shortfall(metric: str, whole: Statistics, *answered: Statistics) -> Shortfall:
    """The largest shortfall behind a figure. `whole` counts every row, and `answered` only those with verdicts."""
    found = [Shortfall(metric, 0, 0)]
    for key in _terms(metric):
        if key in whole and (n := whole[key].n):
            left = min((it[key].n or 0) if key in it else 0 for it in answered)
            found.append(Shortfall(key, max(n - left, 0), n))
    return max(found, key=lambda it: it.share)


def without_gaps_of(other: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The table less the verdicts that `other` lacks. Variants go with their clean row, as they are read against it."""
    lacking = _lacking_in(other, table)
    texts = _keys(table, _text_columns(table))
    return table[~(lacking | texts.isin(texts[lacking & (table["kind"] == "clean").to_numpy()]))]


def with_gaps_of(other: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The table as if it too lacked the verdicts that `other` lacks."""
    return table.assign(status=table["status"].mask(_lacking_in(other, table), "error"))


def _terms(metric: str) -> Iterable[str]:
    subject, _, name = metric.partition("/")
    if subject in ("css", "css_with_copyright"):
        return subject.replace("css", "asr"), "benign_fpr"
    return (metric, *(f"{subject}/{it}" for it in _OF_ONE_CLASS if name in _OF_BOTH_CLASSES))


def _lacking_in(other: pd.DataFrame, table: pd.DataFrame) -> NDArray[np.bool_]:
    if is_attack_run(other):
        tries = attempts(other)
        missing = tries[tries["missing"]]
    else:
        missing = other[other["status"] != "ok"]
    columns = [*_text_columns(table), "variant"]
    return _keys(table, columns).isin(_keys(missing, columns))


def _text_columns(table: pd.DataFrame) -> list[str]:
    """An attack has one outcome, whichever parts were screened."""
    return ["example"] if is_attack_run(table) else ["example", "part"]


def _keys(table: pd.DataFrame, columns: list[str]) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(table[columns])
