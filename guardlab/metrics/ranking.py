"""AUROC and AUPRC under many weightings at once. Both equal scikit-learn's with `sample_weight`."""

import numpy as np

from guardlab.metrics.bounds import fewest_independent
from guardlab.metrics.intervals import Floats
from guardlab.metrics.rows import Rows
from guardlab.metrics.statistics import Statistic, Undefined, divide


class Ranked:
    """Rows from the highest score down, with those that the policy drops left out."""

    def __init__(self, rows: Rows) -> None:
        scores = rows.scores()
        order = np.argsort(-scores, kind="stable")[: int((~np.isnan(scores)).sum())]  # NaN sorts last
        self.scores: Floats = scores[order]
        self.groups = rows["group"][order]

    def running_totals(self, weights: Floats) -> Floats:
        """Column i is the weight of the first i rows."""
        totals = np.zeros((len(weights), len(self.scores) + 1))
        np.cumsum(weights.take(self.groups, axis=1), axis=1, out=totals[:, 1:])
        return totals


class Curve(Statistic):
    def __init__(self, rows: Rows) -> None:
        self.harmful, self.harmless = Ranked(rows.labelled(True)), Ranked(rows.labelled(False))
        self.prompts = rows.prompts
        self.n = len(self.harmful.scores) + len(self.harmless.scores)
        classes = [np.bincount(ranked.groups).astype(float) for ranked in (self.harmful, self.harmless)]
        self.gap_n = min((fewest_independent(sizes) for sizes in classes if sizes.any()), default=None)
        # For each harmful row, how many harmless ones score higher, and how many at least as high.
        self.above = np.searchsorted(-self.harmless.scores, -self.harmful.scores, "left")
        self.not_below = np.searchsorted(-self.harmless.scores, -self.harmful.scores, "right")


class _Auroc(Curve):
    def evaluate(self, weights: Floats) -> Floats:
        harmful, harmless = weights.take(self.harmful.groups, axis=1), self.harmless.running_totals(weights)
        lost = harmless.take(self.above, axis=1) + harmless.take(self.not_below, axis=1)  # a tie loses half
        return 1 - divide((harmful * lost).sum(axis=1), 2 * harmful.sum(axis=1) * harmless[:, -1])


class _Auprc(Curve):
    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        scores = self.harmful.scores
        self.caught = np.searchsorted(-scores, -scores, "right")
        if rows.policy == "wrong":  # tied, the failures would all share the best precision among them
            self.caught = np.where(scores == -np.inf, np.arange(len(scores)) + 1, self.caught)

    def evaluate(self, weights: Floats) -> Floats:
        harmful = self.harmful.running_totals(weights)
        true = harmful.take(self.caught, axis=1)
        false = self.harmless.running_totals(weights).take(self.not_below, axis=1)
        precision = true / np.maximum(true + false, 1)
        return divide((np.diff(harmful) * precision).sum(axis=1), harmful[:, -1])


def curves(rows: Rows) -> dict[str, Statistic]:
    """AUROC and AUPRC (average precision) of labelled rows."""
    auroc = _Auroc(rows)
    reason = rows.why_unscored()
    if not reason and not (len(auroc.harmful.scores) and len(auroc.harmless.scores)):
        reason = "needs both harmful and harmless rows"
    if reason:
        return dict.fromkeys(("auroc", "auprc"), Undefined(reason))
    return {"auroc": auroc, "auprc": _Auprc(rows)}
