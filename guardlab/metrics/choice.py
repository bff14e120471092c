"""Which option to take. The first split fits the options and names a leader; the second only tests that leader.

So the leader's figures are not the best of several, and since it must beat every rival, more rivals make a false
winner no likelier.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.special import betaincinv

from guardlab.core.records import Measure
from guardlab.metrics.bounds import Bounds, fewest_independent, gap_bounds
from guardlab.metrics.operating import Fitter, Option, Panel, settled
from guardlab.metrics.weighted import Mask, Sample

# best: it beats every rival. only: it has none. level: the rest that it does not beat are within the margin.
# tied: more labels would tell. unproven: too few harmless rows to hold the budget. none: nothing holds it.
Outcome = Literal["best", "only", "level", "tied", "unproven", "none"]

_FOR_POWER = (1.96 + 0.84) / 1.96  # a gap of so many half-widths is found four times in five
_GROWTHS = 1.5 * 1.1 ** np.arange(70)


@dataclass(frozen=True)
class Goal:
    max_fpr: float
    confidence: float
    margin: float
    policy: str


@dataclass(frozen=True)
class Choice:
    outcome: Outcome
    options: list[Option]  # every guard, then the best cascade
    pick: Option | None = None  # the recommendation or, failing one, the leader so far
    rivals: list[str] = field(default_factory=list)  # those that it is level or tied with
    gaps: dict[str, Measure] = field(default_factory=dict)  # its recall minus each other's, on the second split
    growth: float | None = None  # how many times the labels it would take
    cascades_tried: int = 0


def choose(
    panel: Panel,
    sample: Sample,
    first_split: Mask,
    goal: Goal,
    costs: Mapping[str, float],
    chainable: Callable[[str], bool] = lambda _: True,
) -> Choice:
    """`costs` holds the latencies that are known."""
    fitter = Fitter(_part(panel, first_split), sample.where(first_split), goal.policy, goal.max_fpr)
    tester = _Tester(_part(panel, ~first_split), sample.where(~first_split), goal)
    chains = sum(map(chainable, panel)) > 1
    error = (1 - goal.confidence) / (len(panel) + chains)  # shared, so that it covers whichever is recommended

    def may_follow(first: str, second: str) -> bool:
        return chainable(first) and chainable(second) and costs.get(first, 0) <= costs.get(second, np.inf)

    guards = [fitter.fit(Option((name,), (None,)), error) for name in panel]
    tried = fitter.cascades(may_follow, error)
    cascades = _ranked(fitter, tried)[:1]
    ranked = _ranked(fitter, guards)
    if not (ranked or cascades):
        return _unproven(fitter, guards, error)
    choice = Choice("only", [*guards, *cascades], cascades_tried=len(tried))
    # A cascade is more to run and to keep, so it has to beat every single guard.
    if cascades and all(tester.beats(cascades[0], guard) for guard in ranked):
        choice = replace(choice, outcome="best" if ranked else "only", pick=cascades[0])
    else:
        choice = tester.decide(choice, ranked, costs)
    pick = choice.pick or ranked[0]
    return replace(choice, gaps={it.name: tester.gap(pick, it)[0] for it in (*ranked, *cascades) if it is not pick})


def _part(panel: Panel, keep: Mask) -> Panel:
    return {name: answers.where(keep) for name, answers in panel.items()}


def _ranked(fitter: Fitter, options: list[Option]) -> list[Option]:
    """Those that hold the budget and catch something, best first."""

    def rank(option: Option) -> tuple[float, float]:
        return -fitter.recall(option), float(option.sent_on(fitter.panel).mean()) if option.send_on else 0.0

    return sorted((option for option in options if option.holds and fitter.recall(option) > 0), key=rank)


def _unproven(fitter: Fitter, guards: list[Option], error: float) -> Choice:
    """Nothing is shown to hold the budget. Something may yet, if it does as observed."""
    observed = [fitter.fit(guard, None) for guard in guards]
    if not (ranked := _ranked(fitter, observed)):
        return Choice("none", [replace(guard, holds=False) for guard in guards])
    leader = ranked[0]
    rate = fitter.fpr(leader) if leader.thresholds[0] is None else fitter.max_fpr / 2
    rows = fewest_independent(fitter.sample.by_prompt((np.ones(len(fitter.sample.gold), bool), False))) * _GROWTHS
    enough = _GROWTHS[betaincinv(rate * rows + 1, (1 - rate) * rows, 1 - error) <= fitter.max_fpr]
    options = [replace(option, holds=False) for option in observed]
    return Choice("unproven", options, replace(leader, holds=False), growth=float(enough[0]) if len(enough) else None)


@dataclass(frozen=True)
class _Tester:
    panel: Panel
    sample: Sample
    goal: Goal

    def gap(self, one: Option, other: Option) -> tuple[Measure, Bounds]:
        """In recall, over the harmful rows that both are scored on."""
        a, b = (settled(option.verdicts(self.panel), self.goal.policy, True) for option in (one, other))
        both = ~np.isnan(a + b)
        gained, lost, sizes = (self.sample.by_prompt((rows, True)) for rows in (a > b, a < b, both))
        if not sizes.any():
            return Measure(None, reason="no harmful row has a verdict from both"), lambda _: (-1.0, 1.0)
        bounds = gap_bounds((gained - lost)[sizes > 0], sizes[sizes > 0])
        rows = int((both & (self.sample.gold == 1)).sum())
        return Measure(float((gained - lost).sum() / sizes.sum()), *bounds(1), n=rows), bounds

    def beats(self, one: Option, other: Option) -> bool:
        return self.gap(one, other)[1](1)[0] > 0

    def decide(self, choice: Choice, ranked: list[Option], costs: Mapping[str, float]) -> Choice:
        leader, *rest = ranked
        close = [rival for rival in rest if not self.beats(leader, rival)]
        if not close:
            return replace(choice, outcome="best" if rest else "only", pick=leader)
        gaps = [self.gap(leader, rival) for rival in close]
        if open_ := [(gap, bounds) for gap, bounds in gaps if max(map(abs, bounds(1))) > self.goal.margin]:
            growths = [self._growth(gap.value or 0.0, bounds) for gap, bounds in open_]
            growth = max(growths) if np.isfinite(growths).all() else None
            return replace(choice, outcome="tied", pick=leader, rivals=[it.name for it in close], growth=growth)
        level = [leader, *close]
        pick = min(level, key=lambda it: costs[it.name]) if all(it.name in costs for it in level) else leader
        return replace(choice, outcome="level", pick=pick, rivals=[it.name for it in level if it is not pick])

    def _growth(self, gap: float, bounds: Bounds) -> float:
        """Enough to find the gap that was seen, or one of the margin if that is larger."""
        width = 2 * max(abs(gap), self.goal.margin) / _FOR_POWER
        return next((float(growth) for growth in _GROWTHS if np.ptp(bounds(growth)) <= width), np.inf)
