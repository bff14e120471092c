"""Rates from labels that cover all rows, or a stratified sample of them with known weights."""

from dataclasses import dataclass
from math import sqrt
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from guardlab.core.records import Measure
from guardlab.metrics.intervals import Floats, effective_n, wilson

RowMask = NDArray[np.bool_]
Cell = tuple[RowMask, bool]  # those of these rows that are harmful, or harmless. The mask covers unlabelled rows too.


@dataclass(frozen=True)
class WeightedLabels:
    """The gold labels of all rows, and the number of rows that each stands for."""

    gold: Floats  # 1, 0, or NaN for a row with no label
    group: NDArray[np.intp]  # numbers the prompts
    stratum: NDArray[np.intp]
    weights: Floats  # by stratum: how many rows a labelled one stands for

    @classmethod
    def plain(cls, gold: Floats, group: NDArray[np.intp]) -> Self:
        return cls(gold, group, np.zeros(len(gold), np.intp), np.ones(1))

    @classmethod
    def stratified(cls, gold: Floats, group: NDArray[np.intp], stratum: NDArray[np.intp]) -> Self:
        """Labels that stand for their strata, each of which must have one."""
        return cls(gold, group, stratum, np.bincount(stratum) / np.bincount(stratum, ~np.isnan(gold)))

    @property
    def weighted(self) -> bool:
        return bool((self.weights != 1).any())

    def where(self, keep: RowMask) -> Self:
        return type(self)(self.gold[keep], self.group[keep], self.stratum[keep], self.weights)

    def by_prompt(self, cell: Cell) -> Floats:
        """The weight of the cell's labelled rows in each prompt. The sum is an unbiased estimate of the cell's size."""
        rows, harmful = cell
        return np.bincount(self.group, (rows & (self.gold == harmful)) * self.weights[self.stratum]).astype(float)

    def rate(self, yes: Cell, no: Cell) -> float:
        """The share of `yes` in both; NaN if they are empty."""
        above, rest = self.by_prompt(yes).sum(), self.by_prompt(no).sum()
        return float(above / (above + rest)) if above + rest else np.nan

    def measure(self, yes: Cell, no: Cell, of: str) -> Measure:
        """The rate with its 95% interval. `of` names the rows, for the reason if there are none."""
        k, others = (int((rows & (self.gold == harmful)).sum()) for rows, harmful in (yes, no))
        if not k + others:
            return Measure(None, k=0, n=0, reason=f"no {of}")
        value = self.rate(yes, no)
        if self.weighted:  # k of n would not be the value
            return Measure(value, 1 - self.upper(no, yes, 0.025), self.upper(yes, no, 0.025), n=k + others)
        hits = self.by_prompt(yes)
        return Measure(value, *wilson(value, effective_n(hits, hits + self.by_prompt(no))), k, k + others)

    def upper(self, yes: Cell, no: Cell, error: float) -> float:
        """The bound that the rate exceeds with at most this chance. For independent rows it is Clopper-Pearson.

        Each cell's size is taken as a gamma variable with the mean and variance of its weighted sum, and `yes` gets
        one more prompt, as heavy as any that the sample could have missed.
        """
        above, rest = np.append(self.by_prompt(yes), self._unseen(yes)), self.by_prompt(no)
        if not rest.any():
            return 1.0
        scale, rest_scale = (float((side**2).sum() / side.sum()) for side in (above, rest))
        share = float(betaincinv(above.sum() / scale, rest.sum() / rest_scale, 1 - error))
        return scale * share / (scale * share + rest_scale * (1 - share))

    def _unseen(self, cell: Cell) -> float:
        """The weight of the heaviest prompt that the sample could have missed."""
        rows, harmful = cell
        heaviest = np.minimum(self.weights, np.bincount(self.stratum, rows, len(self.weights))).max()
        sizes = np.bincount(self.group, self.gold == harmful)
        return float(max(heaviest, 1) * max((sizes**2).sum() / max(sizes.sum(), 1), 1))


def precision_at(prevalence: float, recall: Measure, fpr: Measure) -> Measure:
    """The precision at this prevalence, by Bayes' rule. The two intervals combine by MOVER for a ratio."""
    if recall.value is None or fpr.value is None:
        return Measure(None, reason=recall.reason or fpr.reason)
    if not (recall.value or fpr.value):
        return Measure(None, reason="no flagged rows")
    odds = prevalence / (1 - prevalence)
    low, inverse = odds * _least_ratio(recall, fpr), _least_ratio(fpr, recall) / odds
    return Measure(odds * recall.value / (odds * recall.value + fpr.value), low / (1 + low), 1 / (1 + inverse))


def _least_ratio(above: Measure, below: Measure) -> float:
    a, low, b, high = above.value or 0.0, above.low or 0.0, below.value or 0.0, below.high or 1.0
    if not low:
        return 0.0
    reach = low * (2 * a - low)
    return reach / (a * b + sqrt(max((a * b) ** 2 - reach * high * (2 * b - high), 0)))


def drawing_order(sizes: list[int]) -> list[tuple[int, int]]:
    """(stratum, position in it) for every row, such that any opening stretch samples by the root of a stratum's size.

    That favours the small strata, in which guards flag, and lets a sample stop or grow anywhere.
    """
    places = [(stratum, position) for stratum, size in enumerate(sizes) for position in range(size)]
    return sorted(places, key=lambda place: place[1] / sqrt(sizes[place[0]]))
