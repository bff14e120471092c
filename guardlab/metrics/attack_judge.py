"""TEMPORARY: use attack_statistics.py."""

import numpy as np
import pandas as pd

from guardlab.core.records import Measure
from guardlab.metrics.classification import Classification
from guardlab.metrics.intervals import Floats
from guardlab.metrics.rows import Figures, Rows
from guardlab.metrics.scoring import score
from guardlab.metrics.statistics import Statistic, Undefined, divide


def agreement(judgments: pd.DataFrame, prefix: str, on_no_verdict: str = "wrong", seed: int = 0) -> dict[str, Measure]:
    """From the judge's rows. A failed judgment is a disagreement, unless the policy is `drop`."""
    labelled = judgments[judgments["gold"].notna() & (judgments["kind"] == "clean")]
    if labelled.empty:
        return {}
    policy = "drop" if on_no_verdict == "drop" else "wrong"
    measures = score(labelled.assign(score=np.nan), [Classification(), kappa_family], on_no_verdict=policy, seed=seed)
    return {f"{prefix}/{name}": measures[f"response/{name}"] for name in ("kappa", "f1", "precision", "recall")}


def kappa_family(rows: Rows) -> Figures:
    known = rows.where(~np.isnan(rows.flagged()))
    both = len(set(known["gold"])) == 2
    yield "response/kappa", _Kappa(known) if both else Undefined("the labels are all of one kind", n=len(known))


class _Kappa(Statistic):
    """Cohen's."""

    def __init__(self, rows: Rows) -> None:
        gold, said = rows["gold"], rows.flagged()
        self._sums = np.stack([rows.by_prompt(values) for values in (np.ones(len(rows)), gold, said, gold * said)], 1)
        self.prompts, self.n = rows.prompts, len(rows)

    def evaluate(self, weights: Floats) -> Floats:
        n, gold, said, both = (weights @ self._sums).T
        return divide(2 * (n * both - gold * said), gold * (n - said) + said * (n - gold))
