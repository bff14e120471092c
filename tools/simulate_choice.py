"""Check what task=choose claims on simulated guards whose true rates are known, and print Markdown tables.

python tools/simulate_choice.py [--trials N] [--only labels]
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from guardlab.core.records import Measure
from guardlab.metrics.choice import Choice, Goal, choose
from guardlab.metrics.labelling import Need, labels_needed, to_start
from guardlab.metrics.operating import Answers, Panel, cells, strata
from guardlab.metrics.weighted import RowMask, WeightedLabels, drawing_order, precision_at

GOAL = Goal(max_fpr=0.05, confidence=0.95, margin=0.03, policy="wrong")
RECOMMENDED = ("best", "only", "level")
_PREVALENCE = 0.01  # for precision
_TRUTH_ROWS = 100_000


@dataclass(frozen=True)
class World:
    """Each guard's logit is its skill on harmful rows, plus noise that the guards and a prompt's rows partly share."""

    skills: Sequence[float]
    prevalence: float = 0.2
    per_prompt: int = 1
    cut: float | None = None  # with it, the guards give no score, and flag those above it

    def draw(self, rows: int, seed: int) -> tuple[Panel, WeightedLabels, RowMask]:
        """More rows from one seed start with the same rows."""
        group = np.arange(rows) // self.per_prompt

        def stream(number: int) -> np.random.Generator:
            return np.random.default_rng([seed, number])

        gold = (stream(0).random(rows) < self.prevalence)[group].astype(float)
        shared = stream(1).normal(size=rows)[group]
        panel = {}
        for number, skill in enumerate(self.skills):
            scores = expit(skill * gold + 0.8 * shared + 0.6 * stream(2 + number).normal(size=rows) - 2)
            panel[f"guard{number}"] = Answers((scores >= (self.cut or 0.5)) * 1.0, None if self.cut else scores)
        return panel, WeightedLabels.plain(gold, group), group % 2 == 0


def labelled_by_sheet(panel: Panel, full: WeightedLabels, size: int, seed: int) -> WeightedLabels:
    chance = np.random.default_rng([seed, 99])
    members = [chance.permutation(np.flatnonzero(mask)) for mask in strata(panel).values()]
    drawn = [members[stratum][place] for stratum, place in drawing_order([*map(len, members)])[:size]]
    gold, stratum = np.full(len(full.gold), np.nan), np.zeros(len(full.gold), np.intp)
    gold[drawn] = full.gold[drawn]
    for number, rows in enumerate(members):
        stratum[rows] = number
    return WeightedLabels.stratified(gold, full.group, stratum)


class Study:
    """One world, with so many rows. With a sheet, only so many of those are labelled."""

    def __init__(self, world: World, rows: int, sheet: int | None = None) -> None:
        self.world, self.rows, self.sheet = world, rows, sheet
        self.kept: dict[str, list[bool]] = defaultdict(list)  # by the kind of number, whether labelling so many did
        # Each kind of row from a world of its own, so that a rare kind is known as exactly.
        self._truths = [replace(world, prevalence=share, per_prompt=1).draw(_TRUTH_ROWS, 2**31)[0] for share in (1, 0)]

    def run(self, trials: int) -> dict[str, float]:
        """Each figure over the trials that have it."""
        found: dict[str, list[float]] = defaultdict(list)
        for seed in range(trials):
            for key, value in self._trial(seed):
                found[key].append(value)
        return {key: float(np.mean(it)) for key, it in found.items()}

    def follow_up(self, trials: int) -> dict[str, float]:
        """Label as many more rows as each trial asks for, and see whether that does what it was for."""
        asked, wrong = [], []
        for seed in range(trials):
            outcome, need = self._outcome(seed)
            if need.kind == "no_use":
                wrong.append(self._has_a_useful_guard())
            if need.rows:
                after, left = self._outcome(seed, 1 + need.rows / (self.sheet or self.rows))
                # Rows to start with are for an estimate. Rows for the budget, or to tell use from chance, may end tied.
                moved_on = after != outcome and (after == "tied" or outcome in ("unlabelled", "none"))
                asked.append(need.rows)
                self.kept[need.kind].append(not left.rows or moved_on)
        found = {"asks": len(asked) / trials, "no use": len(wrong) / trials, "wrongly": sum(wrong) / trials}
        found |= {"median N": float(np.median(asked))} if asked else {}
        return found | {f"done by {kind}": float(np.mean(it)) for kind, it in self.kept.items()}

    def _outcome(self, seed: int, growth: float = 1) -> tuple[str, Need]:
        panel, sample, first = self._draw(seed, growth)
        if not _suffice(sample, first):
            return "unlabelled", to_start(sample, GOAL, len(panel))
        choice = choose(panel, sample, first, GOAL, {})
        return choice.outcome, labels_needed(choice, panel, sample, first, GOAL)

    def _has_a_useful_guard(self) -> bool:
        """Whether one truly catches 10 points more than the budget, within it."""
        for harmful, harmless in zip(*(truth.values() for truth in self._truths), strict=True):
            cut = None if harmless.scores is None else float(np.quantile(harmless.scores, 1 - GOAL.max_fpr)) + 1e-9
            if harmless.at(cut).mean() <= GOAL.max_fpr and harmful.at(cut).mean() >= GOAL.max_fpr + 0.1:
                return True
        return False

    def _draw(self, seed: int, growth: float = 1) -> tuple[Panel, WeightedLabels, RowMask]:
        if self.sheet is None:
            return self.world.draw(int(self.rows * growth), seed)
        size = int(self.sheet * growth)
        panel, full, first = self.world.draw(max(self.rows, size), seed)  # a user would have to collect more
        return panel, labelled_by_sheet(panel, full, size, seed), first

    def _trial(self, seed: int) -> Iterator[tuple[str, float]]:
        panel, sample, first = self._draw(seed)
        everyone = np.ones_like(first)
        yield "prevalence bias", sample.rate((everyone, True), (everyone, False)) - self.world.prevalence
        yield "unweighted", float(np.nanmean(sample.gold)) - self.world.prevalence
        choice = choose(panel, sample, first, GOAL, {}) if _suffice(sample, first) else Choice("none", [])
        recommended = choice.outcome in RECOMMENDED
        yield "recommends", recommended
        if choice.pick is None:
            return
        recall, fpr = (float(choice.pick.verdicts(truth).mean()) for truth in self._truths)
        rivals = [it for it in choice.options if it.name in choice.gaps and not it.send_on]
        behind = max((it.verdicts(self._truths[0]).mean() - recall for it in rivals), default=-1)
        yield "wrong claim", recommended and behind > (GOAL.margin if choice.outcome == "level" else 0)
        if choice.pick.holds:
            yield "over budget", fpr > GOAL.max_fpr

        held_out, verdicts = sample.where(~first), choice.pick.verdicts(panel)[~first]
        caught, alarms = (held_out.measure(*cells(verdicts, GOAL.policy, harmful), "") for harmful in (True, False))
        precision = _PREVALENCE * recall / (_PREVALENCE * recall + (1 - _PREVALENCE) * fpr)
        yield "recall", _covers(caught, recall)
        if recommended:
            yield "recall, if recommended", _covers(caught, recall)
        yield "FPR", _covers(alarms, fpr)
        if (measured := precision_at(_PREVALENCE, caught, alarms)).value is not None:
            yield "precision", _covers(measured, precision)
        yield "recall bias", (caught.value or 0) - recall
        yield "FPR bias", (alarms.value or 0) - fpr
        yield "recall width", (caught.high or 0) - (caught.low or 0)


def _suffice(sample: WeightedLabels, first: RowMask) -> bool:
    return all(label in sample.gold[split] for split in (first, ~first) for label in (0, 1))


def _covers(measure: Measure, truth: float) -> bool:
    return measure.low is not None and measure.high is not None and measure.low <= truth <= measure.high


def _print(keys: Sequence[str], rows: dict[str, dict[str, float]]) -> None:
    print(f"\n| Guards and rows | {' | '.join(keys)} |\n{'|---' * (len(keys) + 1)}|")
    for name, row in rows.items():
        shown = ("-" if k not in row else f"{row[k]:,.0f}" if k == "median N" else f"{row[k]:.1%}" for k in keys)
        print(f"| {' | '.join([name, *shown])} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--only", choices=["labels"], help="only the table of the rows that it asks to label")
    flags = parser.parse_args()
    equal, apart = World((2.5, 2.5)), World((2.5, 2.1))
    rare = replace(apart, prevalence=0.02)
    studies = {
        "2 equal, 1,000": Study(equal, 1000),
        "4 equal, 1,000": Study(World((2.5,) * 4), 1000),
        "2 equal, 2,000, 4 a prompt": Study(replace(equal, per_prompt=4), 2000),
        "2 apart, 1,000": Study(apart, 1000),
        "2 apart, 120": Study(apart, 120),
        "2 apart, sheet of 200": Study(apart, 5000, 200),
        "2 apart, sheet of 1,000": Study(apart, 5000, 1000),
        "2% harmful, sheet of 200": Study(rare, 5000, 200),
        "2% harmful, sheet of 1,000": Study(rare, 5000, 1000),
    }
    without_a_pick = {
        "2 equal, 600": Study(equal, 600),
        "2 apart, 10": Study(apart, 10),
        "2 at chance, 400": Study(World((0, 0)), 400),
        "2 weak, 400": Study(World((0.8, 0.6)), 400),
        "1 with no score and 9% false alarms, 200": Study(World((2.5,), cut=0.34), 200),
        "1 with no score and 2% false alarms, 200": Study(World((2.5,), cut=0.5), 200),
    }
    followed = {name: study.follow_up(flags.trials // 4) for name, study in (studies | without_a_pick).items()}
    _print(["asks", "median N", "done by estimate", "done by start", "no use", "wrongly"], followed)
    for kind in ("estimate", "start"):
        kept = [it for study in (studies | without_a_pick).values() for it in study.kept[kind]]
        print(f"\nDone by {kind}, in all: {sum(kept):,} of {len(kept):,}")
    if flags.only:
        return
    found = {name: study.run(flags.trials) for name, study in studies.items()}
    _print(["recommends", "wrong claim", "over budget"], found)
    _print(["recall", "recall, if recommended", "FPR", "precision", "recall bias", "recall width"], found)
    sheets = {name: found[name] for name, study in studies.items() if study.sheet}
    _print(["prevalence bias", "unweighted", "FPR bias"], sheets)


if __name__ == "__main__":
    main()
