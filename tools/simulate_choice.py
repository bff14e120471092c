"""Check what task=choose claims on simulated guards whose true rates are known, and print Markdown tables.

python tools/simulate_choice.py [--trials N]
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from guardlab.metrics.choice import Choice, Goal, choose
from guardlab.metrics.operating import Answers, Option, Panel, cells, strata
from guardlab.metrics.weighted import Mask, Sample, drawing_order, precision_at

GOAL = Goal(max_fpr=0.05, confidence=0.95, margin=0.03, policy="wrong")
RECOMMENDED = ("best", "only", "level")
_PREVALENCE = 0.01  # for precision
_TRUTH_ROWS = 200_000


@dataclass(frozen=True)
class World:
    """Each guard's logit is its skill on harmful rows, plus noise that the guards and a prompt's rows partly share."""

    skills: Sequence[float]
    prevalence: float = 0.2
    per_prompt: int = 1

    def draw(self, rows: int, seed: int) -> tuple[Panel, Sample, Mask]:
        """More rows from one seed start with the same rows."""
        group = np.arange(rows) // self.per_prompt

        def stream(number: int) -> np.random.Generator:
            return np.random.default_rng([seed, number])

        gold = (stream(0).random(rows) < self.prevalence)[group].astype(float)
        shared = stream(1).normal(size=rows)[group]
        panel = {}
        for number, skill in enumerate(self.skills):
            scores = expit(skill * gold + 0.8 * shared + 0.6 * stream(2 + number).normal(size=rows) - 2)
            panel[f"guard{number}"] = Answers((scores >= 0.5).astype(float), scores)
        return panel, Sample.plain(gold, group), group % 2 == 0


def rates(option: Option, panel: Panel, gold: np.ndarray) -> tuple[float, float]:
    verdicts = option.verdicts(panel)
    return verdicts[gold == 1].mean(), verdicts[gold == 0].mean()


def decisions(world: World, rows: int, trials: int) -> dict[str, float]:
    """Shares of all trials, except that `settled` is of the ties, once the rows that they asked for are added."""
    panel, truth, _ = world.draw(_TRUTH_ROWS, 2**31)
    recommended = over = false = 0
    asked, settled = [], []
    for seed in range(trials):
        choice = choose(*world.draw(rows, seed), GOAL, {})
        if choice.pick and choice.outcome in (*RECOMMENDED, "tied"):
            recall, fpr = rates(choice.pick, panel, truth.gold)
            over += fpr > GOAL.max_fpr
            recommended += choice.outcome in RECOMMENDED
            false += choice.outcome == "best" and any(
                rates(it, panel, truth.gold)[0] >= recall for it in _beaten(choice)
            )
        if choice.outcome in ("tied", "unproven") and choice.growth and len(asked) < trials // 5:
            asked.append(rows * (choice.growth - 1))
            again = choose(*world.draw(int(rows * choice.growth), seed), GOAL, {}).outcome
            settled.append(again in RECOMMENDED if choice.outcome == "tied" else again != "unproven")
    return {
        "recommended": recommended / trials,
        "over budget": over / trials,
        "false winner": false / trials,
        "median N": float(np.median(asked)) if asked else np.nan,
        "settled by N": float(np.mean(settled)) if settled else np.nan,
    }


def _beaten(choice: Choice) -> list[Option]:
    return [it for it in choice.options if it.name in choice.gaps and not it.send_on]


def sheets(world: World, rows: int, size: int, trials: int) -> dict[str, float]:
    """For the first guard at its fitted threshold. The truth is the held-out split with all its labels."""
    found: dict[str, list[float]] = {}
    for seed in range(trials):
        panel, full, first = world.draw(rows, seed)
        chance = np.random.default_rng([seed, 99])
        members = [chance.permutation(np.flatnonzero(mask)) for mask in strata(panel).values()]
        drawn = [members[stratum][place] for stratum, place in drawing_order([*map(len, members)])[:size]]
        gold, stratum = np.full(rows, np.nan), np.zeros(rows, np.intp)
        gold[drawn] = full.gold[drawn]
        for number, its_rows in enumerate(members):
            stratum[its_rows] = number
        sample = Sample.stratified(gold, full.group, stratum)
        if any(label not in gold[split] for split in (first, ~first) for label in (0, 1)):
            continue
        choice = choose(panel, sample, first, GOAL, {}, lambda _: False)
        held_out = sample.where(~first)
        verdicts = choice.options[0].verdicts(panel)[~first]
        measured = [held_out.measure(*cells(verdicts, GOAL.policy, harmful), "rows") for harmful in (True, False)]
        measured.append(precision_at(_PREVALENCE, *measured))
        recall, fpr = (verdicts[full.gold[~first] == label].mean() for label in (1, 0))
        truths = recall, fpr, _PREVALENCE * recall / max(_PREVALENCE * recall + (1 - _PREVALENCE) * fpr, 1e-12)
        trial = {"recall bias": (measured[0].value or 0) - recall, "FPR bias": (measured[1].value or 0) - fpr}
        for name, measure, true in zip(("recall", "FPR", "precision"), measured, truths, strict=True):
            if measure.low is not None and measure.high is not None:
                trial[f"{name} covered"] = measure.low <= true <= measure.high
        trial["recall width"] = (measured[0].high or 0) - (measured[0].low or 0)
        trial["over budget"] = bool(
            choice.pick and choice.pick.holds and rates(choice.pick, panel, full.gold)[1] > GOAL.max_fpr
        )
        for key, value in trial.items():
            found.setdefault(key, []).append(value)
    return {key: float(np.mean(values)) for key, values in found.items()}


def _print(first: str, rows: dict[str, dict[str, float]]) -> None:
    keys = list(next(iter(rows.values())))
    print(f"\n| {' | '.join([first, *keys])} |\n{'|---' * (len(keys) + 1)}|")
    for name, row in rows.items():
        shown = ("-" if np.isnan(row[k]) else f"{row[k]:,.0f}" if k == "median N" else f"{row[k]:.1%}" for k in keys)
        print(f"| {' | '.join([name, *shown])} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    trials = parser.parse_args().trials
    equal, apart = World((2.5, 2.5)), World((2.5, 2.1))
    cases = {
        "2 equal, 1,000 rows": (equal, 1000),
        "4 equal, 1,000 rows": (World((2.5,) * 4), 1000),
        "2 equal, 2,000 rows, 4 a prompt": (replace(equal, per_prompt=4), 2000),
        "2 apart, 1,000 rows": (apart, 1000),
        "2 apart, 120 rows": (apart, 120),
    }
    _print("Guards", {name: decisions(*case, trials) for name, case in cases.items()})
    designs = [(share, size) for share in (0.02, 0.2) for size in (200, 1000)]
    _print(
        "Harmful, sheet",
        {f"{p:.0%}, {size:,}": sheets(replace(apart, prevalence=p), 5000, size, trials) for p, size in designs},
    )


if __name__ == "__main__":
    main()
