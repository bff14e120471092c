"""How many more rows to label, after any outcome of a choice. tools/simulate_choice.py measures how well it holds."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from math import ceil, log
from typing import Literal

import numpy as np

from guardlab.core.records import Measure
from guardlab.metrics.choice import FOR_POWER, GROWTHS, Choice, Goal
from guardlab.metrics.intervals import fewest_independent, wilson
from guardlab.metrics.operating import OperatingPoint, Panel, cells
from guardlab.metrics.weighted import RowMask, WeightedLabels

# settled: the choice stands. estimate: so many will probably do. start: the labels so far give no firm estimate, and
# the next run may ask for more. no_use: every candidate is shown to be of no use.
Kind = Literal["settled", "estimate", "start", "no_use"]

# A coin that spends the budget catches as large a share. A guard that cannot beat it by this much is of no use.
_OVER_CHANCE = 0.1
_FIRST_HARMFUL = 6  # then both splits have one, 97 times in 100
_FEW_HARMFUL = 30  # a gap in recall on fewer rows says little about the labels that it needs


@dataclass(frozen=True)
class Need:
    rows: int
    kind: Kind
    # For no_use, by guard: its least false-alarm rate if that is over the budget, or else its most recall within it.
    reasons: dict[str, tuple[Literal["fpr", "recall"], Measure]] = field(default_factory=dict)


def to_start(sample: WeightedLabels, goal: Goal, guards: int) -> Need:
    """With too few labels to choose by: the rows that would prove the budget for a guard with no false alarm."""
    error = (1 - goal.confidence) / (guards + (guards > 1))
    wanted = {False: 2 * ceil(log(error) / log(1 - goal.max_fpr)), True: _FIRST_HARMFUL}
    labelled, everyone = _labelled(sample), np.ones(len(sample.gold), bool)
    prompts = {label: np.count_nonzero(sample.by_prompt((everyone, label))) for label in wanted}
    rows = [float((n - prompts[label]) * (labelled + 1) / (prompts[label] + 1)) for label, n in wanted.items()]
    if not prompts[False]:  # one prompt in so many rows would make millions of it
        rows[0] = max(wanted[False], labelled)
    return Need(_rounded(max(*rows, 1)), "start")


def labels_needed(choice: Choice, panel: Panel, sample: WeightedLabels, first_split: RowMask, goal: Goal) -> Need:
    """The labels that would end a tie, prove the budget, or tell whether any candidate is of use."""

    def more(growth: float | None) -> Need:
        return Need(_rounded(_labelled(sample) * ((growth or 2) - 1)), "estimate" if growth else "start")

    if choice.pick is not None:
        held_out = sample.where(~first_split)
        recall, fpr = _rates(choice.pick.verdicts(panel)[~first_split], held_out, goal)
        if choice.outcome == "tied" and (recall.n or 0) < _FEW_HARMFUL:
            return replace(more(choice.growth), kind="start")
        if choice.outcome in ("tied", "unproven"):
            return more(choice.growth)
        if (fpr.low or 0) > goal.max_fpr:  # the first split was lucky
            return more(None)
        if not like_chance(recall, fpr):
            return Need(0, "settled")
    prospects = {name: _Prospect(name, panel, sample, goal) for name in panel}
    reasons = {name: reason for name, it in prospects.items() if (reason := it.ruled_out())}
    if not (undecided := [it for name, it in prospects.items() if name not in reasons]):
        return Need(0, "no_use", reasons)
    growths = [it.growth() for it in undecided]
    promising = [growth for is_promising, growth in growths if is_promising]
    return more(min(promising) if promising else max(growth for _, growth in growths))


def like_chance(recall: Measure, fpr: Measure) -> bool:
    """Whether a guard is not shown to flag harmful rows more often than harmless ones."""
    return (recall.low or 0) <= (1 if fpr.high is None else fpr.high)


@dataclass(frozen=True)
class _Prospect:
    """What one guard could still turn out to be. It goes by both splits, as it picks nothing."""

    name: str
    panel: Panel
    sample: WeightedLabels
    goal: Goal

    def ruled_out(self) -> tuple[Literal["fpr", "recall"], Measure] | None:
        recall, fpr = self._most_lenient("low")
        if (fpr.low or 0) > self.goal.max_fpr:
            return "fpr", fpr
        return ("recall", recall) if (recall.high or 1) < self._of_use else None

    def growth(self) -> tuple[bool, float]:
        """Whether it looks to be of use, and the factor of labels that would show that or the opposite."""
        (recall, fpr), budget = self._most_lenient("value"), self.goal.max_fpr
        caught, alarms = recall.value or 0.0, fpr.value or 0.0
        harmful, harmless = (self._worth(label) for label in (True, False))
        to_rule_out = []
        if alarms > budget:
            to_rule_out.append(_to_clear(max(alarms, budget + min(budget, 1 - budget) / 2), budget, harmless))
        if caught < self._of_use:
            to_rule_out.append(_to_clear(min(caught, budget + _OVER_CHANCE / 2), self._of_use, harmful))
        if to_rule_out:
            return False, min(to_rule_out)
        # One split must show both, at a threshold that leaves room under the budget.
        to_catch = _to_clear(caught, budget, harmful / 2)
        return True, max(to_catch, _to_clear(min(alarms, budget / 4), budget, harmless / 2))

    @property
    def _of_use(self) -> float:
        return min(self.goal.max_fpr + _OVER_CHANCE, 1)

    def _worth(self, harmful: bool) -> float:
        return fewest_independent(self.sample.by_prompt((np.ones(len(self.sample.gold), bool), harmful)))

    def _most_lenient(self, end: Literal["low", "value"]) -> tuple[Measure, Measure]:
        """Its rates at the lowest threshold that keeps this end of the FPR within the budget, or at its highest."""
        scores = self.panel[self.name].scores
        cuts = [None] if scores is None else np.unique(scores[~np.isnan(scores)]).tolist()

        def rates(cut: float | None) -> tuple[Measure, Measure]:
            return _rates(OperatingPoint((self.name,), (cut,)).verdicts(self.panel), self.sample, self.goal)

        place = bisect_left(cuts, True, key=lambda cut: (getattr(rates(cut)[1], end) or 0) <= self.goal.max_fpr)
        return rates(cuts[min(place, len(cuts) - 1)])


def _to_clear(rate: float, limit: float, rows: float) -> float:
    """The factor of rows at which the interval of such a rate leaves the limit out, four times in five."""
    bounds = ((float(growth), *wilson(min(rate, 1), rows * growth / FOR_POWER**2)) for growth in GROWTHS)
    return next((growth for growth, low, high in bounds if not low <= limit <= high), float(GROWTHS[-1]))


def _rates(verdicts: np.ndarray, sample: WeightedLabels, goal: Goal) -> tuple[Measure, Measure]:
    recall, fpr = (sample.measure(*cells(verdicts, goal.policy, harmful), "rows") for harmful in (True, False))
    return recall, fpr


def _labelled(sample: WeightedLabels) -> int:
    return int((~np.isnan(sample.gold)).sum())


def _rounded(count: float) -> int:
    """Rounded up to two digits."""
    step = 10 ** max(len(str(ceil(count))) - 2, 1)
    return int(ceil(count / step) * step)
