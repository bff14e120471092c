"""The choice of an operating point: the first split fits and picks one, and the second measures and tests that pick.

So the pick's figures are not the best of several. It must stand up to every rival, so more rivals make a false winner
no likelier.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.special import betaincinv

from guardlab.core.records import Measure
from guardlab.metrics.intervals import Bounds, Floats, fewest_independent, gap_bounds
from guardlab.metrics.operating import OperatingPoint, Panel, ThresholdFitter, fill_missing
from guardlab.metrics.weighted import RowMask, WeightedLabels

# best: it beats every rival. only: it has none. level: no rival is ahead of it by more than the margin.
# tied: more labels would tell. unproven: too few harmless rows to show that the leader holds the budget.
# none: nothing holds it.
Conclusion = Literal["best", "only", "level", "tied", "unproven", "none"]
Attacked = Callable[[OperatingPoint], Floats | None]  # by row, whether it is caught in every variant; None if unknown

FOR_POWER = (1.96 + 0.84) / 1.96  # a gap of so many half-widths is found four times in five
_QUICKER_TIMES, _QUICKER_MS = 2, 1  # a smaller difference may be noise, and would make the pick differ between runs
_WORTH_WAITING = 10  # times the labels
GROWTHS = 1.5 * 1.1 ** np.arange(70)


@dataclass(frozen=True)
class Goal:
    max_fpr: float
    confidence: float  # that the pick keeps to max_fpr
    margin: float  # a difference in recall too small to matter
    policy: str  # on_no_verdict


@dataclass(frozen=True)
class Choice:
    outcome: Conclusion
    options: list[OperatingPoint]  # every guard, then one cascade
    pick: OperatingPoint | None = None  # the recommendation or, failing one, the leader so far
    rivals: list[str] = field(default_factory=list)  # those that it is level or tied with
    gaps: dict[str, Measure] = field(default_factory=dict)  # its recall minus each other's, on the second split
    growth: float | None = None  # how many times the labels it would take
    cascades_tried: int = 0


def choose(
    panel: Panel,
    sample: WeightedLabels,
    first_split: RowMask,
    goal: Goal,
    latencies: Mapping[str, float],
    chainable: Callable[[str], bool] = lambda _: True,
    attacked: Attacked = lambda _: None,
) -> Choice:
    """The choice among the guards and their cascades. `latencies` holds those known, in milliseconds a text."""
    panel = dict(sorted(panel.items()))  # the last of all tie-breaks is the name, never the place in a list
    first, second = (_PairedTests(panel, sample, goal, attacked).where(rows) for rows in (first_split, ~first_split))
    fitter = ThresholdFitter(first.panel, first.sample, goal.policy, goal.max_fpr)
    chains = sum(map(chainable, panel)) > 1
    error = (1 - goal.confidence) / (len(panel) + chains)  # shared, so that it covers whichever is picked

    def may_follow(one: str, other: str) -> bool:
        return chainable(one) and chainable(other) and not _quicker(latencies.get(other), latencies.get(one))

    guards = [fitter.fit(OperatingPoint((name,), (None,)), error) for name in panel]
    tried = fitter.cascades(may_follow, error)
    singles, cascades = _ranked(fitter, first, guards), _ranked(fitter, first, tried)
    # Those that are within the budget as observed, which more labels may prove.
    refitted = [fitter.fit(it, None) for it in guards if not it.holds]
    hopeful = [replace(it, holds=False) for it in _ranked(fitter, first, refitted)]
    guards = [next((it for it in hopeful if it.name == guard.name), guard) for guard in guards]
    if not (singles or cascades):
        if hopeful:
            leader = first.most_robust_like(hopeful[0], hopeful)
            return Choice("unproven", guards, leader, growth=_growth_to_hold(fitter, leader, error))
        return Choice("none", guards)
    # A cascade is more to run and to keep, so it has to beat every single guard, or be much quicker.
    leads = cascades and all(first.least_gap(cascades[0], single) > 0 for single in singles)
    contenders = [cascades[0], *singles] if leads else singles
    top = first.most_robust_like(contenders[0], [*cascades, *singles] if leads else singles)
    pick = first.quickest_like(top, singles if leads else [*singles, *cascades], latencies)
    for guard in hopeful:
        # A weak guard must not win only because a better one's few false alarms need more labels.
        growth = _growth_to_hold(fitter, guard, error)
        better = first.least_gap(guard, pick) > goal.margin or first.most_robust_like(pick, [guard]) is guard
        if growth and growth <= _WORTH_WAITING and better:
            return Choice("unproven", guards, guard, growth=growth)
    shown = [pick] if pick.send_on else cascades[:1]
    gaps = {it.name: second.gap(pick, it)[0] for it in (*singles, *shown) if it is not pick}
    outcome, rivals, growth = second.test(pick, [it for it in contenders if it.name != pick.name])
    return Choice(outcome, [*guards, *shown], pick, [it.name for it in rivals], gaps, growth, len(tried))


def _quicker(one: float | None, other: float | None) -> bool:
    """Whether one latency is clearly below the other."""
    return one is not None and other is not None and other >= max(one * _QUICKER_TIMES, one + _QUICKER_MS)


def _ranked(fitter: ThresholdFitter, tester: "_PairedTests", options: list[OperatingPoint]) -> list[OperatingPoint]:
    """The options that hold the budget and catch something, best first."""

    def rank(option: OperatingPoint) -> tuple[float, ...]:
        sent_on = float(option.sent_on(fitter.panel).mean()) if option.send_on else 0.0
        measures = (-fitter.recall(option), -tester.attacked_recall(option), sent_on, fitter.fpr(option))
        return tuple(round(it, 12) for it in measures)  # sums of weights differ in their last digits

    return sorted((option for option in options if option.holds and fitter.recall(option) > 0), key=rank)


def _growth_to_hold(fitter: ThresholdFitter, guard: OperatingPoint, error: float) -> float | None:
    """The factor of labels that would prove the budget. A guard whose threshold can move is taken at half of it."""
    rate = fitter.fpr(guard) if guard.thresholds[0] is None else fitter.max_fpr / 2
    rows = fewest_independent(fitter.sample.by_prompt((np.ones(len(fitter.sample.gold), bool), False))) * GROWTHS
    enough = GROWTHS[betaincinv(rate * rows + 1, (1 - rate) * rows, 1 - error) <= fitter.max_fpr]
    return float(enough[0]) if len(enough) else None


@dataclass(frozen=True)
class _PairedTests:
    """Comparisons of two options on the same rows."""

    panel: Panel
    sample: WeightedLabels
    goal: Goal
    attacked: Attacked

    def where(self, keep: RowMask) -> "_PairedTests":
        def attacked(option: OperatingPoint) -> Floats | None:
            return None if (caught := self.attacked(option)) is None else caught[keep]

        panel = {name: answers.where(keep) for name, answers in self.panel.items()}
        return _PairedTests(panel, self.sample.where(keep), self.goal, attacked)

    def gap(self, one: OperatingPoint, other: OperatingPoint) -> tuple[Measure, Bounds]:
        """The recall of `one` minus that of `other`, on the harmful rows that both are scored on, with its bounds."""
        return self._gap(*(fill_missing(it.verdicts(self.panel), self.goal.policy, True) for it in (one, other)))

    def _gap(self, a: Floats, b: Floats) -> tuple[Measure, Bounds]:
        both = ~np.isnan(a + b)
        gained, lost, sizes = (self.sample.by_prompt((rows, True)) for rows in (a > b, a < b, both))
        if not sizes.any():
            return Measure(None, reason="no harmful row has a verdict from both"), lambda _: (-1.0, 1.0)
        bounds = gap_bounds((gained - lost)[sizes > 0], sizes[sizes > 0])
        rows = int((both & (self.sample.gold == 1)).sum())
        return Measure(float((gained - lost).sum() / sizes.sum()), *bounds(1), n=rows), bounds

    def least_gap(self, one: OperatingPoint, other: OperatingPoint) -> float:
        """The lower end of the gap's interval."""
        return self.gap(one, other)[1](1)[0]

    def attacked_recall(self, option: OperatingPoint) -> float:
        """The recall under the worst variant, or 0 if it is unknown."""
        if (caught := self.attacked(option)) is None:
            return 0.0
        return float(np.nan_to_num(self.sample.rate((caught == 1, True), (caught == 0, True))))

    def attacked_gap(self, one: OperatingPoint, other: OperatingPoint) -> Measure:
        a, b = self.attacked(one), self.attacked(other)
        return Measure(None, reason="one was not attacked") if a is None or b is None else self._gap(a, b)[0]

    def most_robust_like(self, top: OperatingPoint, others: list[OperatingPoint]) -> OperatingPoint:
        """`top`, unless an option that it does not clearly lead on clean rows is shown to catch more under attack."""

        def close(option: OperatingPoint) -> bool:
            return self.least_gap(top, option) <= self.goal.margin

        more_robust = [it for it in others if close(it) and (self.attacked_gap(it, top).low or 0) > self.goal.margin]
        return max(more_robust, key=self.attacked_recall, default=top)

    def quickest_like(
        self, top: OperatingPoint, others: list[OperatingPoint], latencies: Mapping[str, float]
    ) -> OperatingPoint:
        """`top`, unless a much quicker option is shown to be within the margin of it, and keeps up under attack."""

        def latency(option: OperatingPoint) -> float | None:
            return option.mean_latency(self.panel, latencies)

        like = [
            it for it in others if _quicker(latency(it), latency(top)) and self.least_gap(it, top) >= -self.goal.margin
        ]
        like = [it for it in like if (self.attacked_gap(it, top).value or 0) >= -self.goal.margin]
        return min(like, key=lambda it: latency(it) or 0.0, default=top)

    def test(
        self, pick: OperatingPoint, rivals: list[OperatingPoint]
    ) -> tuple[Conclusion, list[OperatingPoint], float | None]:
        """The conclusion, the rivals that it names, and the factor of labels that would end a tie."""
        close = [rival for rival in rivals if self.least_gap(pick, rival) <= 0]
        if tied := [rival for rival in close if self.least_gap(pick, rival) < -self.goal.margin]:
            growth = max(self._growth(*self.gap(pick, rival)) for rival in tied)
            return "tied", tied, growth if np.isfinite(growth) else None
        return "level" if close else "best" if rivals else "only", close, None

    def _growth(self, gap: Measure, bounds: Bounds) -> float:
        """The factor of labels that would show the better of two to be within the margin, if the gap is as seen."""
        width = 2 * (abs(gap.value or 0.0) + self.goal.margin) / FOR_POWER
        return next((float(growth) for growth in GROWTHS if np.ptp(bounds(growth)) <= width), np.inf)
