"""Figures with intervals, as pure functions of the prediction table."""

from guardlab.metrics.categories import Categories
from guardlab.metrics.classification import Classification, Refusal
from guardlab.metrics.flips import Flips
from guardlab.metrics.matched import MatchedFpr
from guardlab.metrics.robustness import Robustness
from guardlab.metrics.rows import NO_VERDICT_POLICIES, Family, Figures, Rows
from guardlab.metrics.scoring import paired_changes, score, score_slices
from guardlab.metrics.statistics import Statistic, Undefined
from guardlab.metrics.traces import Traces

__all__ = [
    "NO_VERDICT_POLICIES",
    "Categories",
    "Classification",
    "Family",
    "Figures",
    "Flips",
    "MatchedFpr",
    "Refusal",
    "Robustness",
    "Rows",
    "Statistic",
    "Traces",
    "Undefined",
    "paired_changes",
    "score",
    "score_slices",
]
