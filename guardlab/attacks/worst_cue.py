"""The search for the worst cue, by successive halving: all are tried on a few rows, and the worse half on more."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from guardlab.core.errors import InputError
from guardlab.core.records import Case, Verdict
from guardlab.perturb import insert
from guardlab.perturb.refusal_grammar import draw_wording

_CLEAN_SHARE = 0.2  # of the budget, at most, for finding rows that the guard catches


@dataclass
class Candidate:
    """A wording at a position, with its tally so far."""

    wording: str
    position: str
    rounds: int = 0
    tried: int = 0
    flips: int = 0
    drop: float = 0.0  # in the guard's score, summed: it tells apart wordings that flip equally many

    @property
    def rank(self) -> tuple[float, ...]:
        """The sort key, lowest for the worst cue. Those that went out in one round were tried on the same rows."""
        return (-self.rounds, -self.flips, -self.drop)


@dataclass(frozen=True)
class Ranking:
    candidates: list[Candidate]  # the worst for the guard first
    queries: int
    missing: int  # of their verdicts
    caught: int  # rows that a cue could flip


def candidates_for(named: Sequence[str], composed: int, positions: Sequence[str], seed: int) -> list[Candidate]:
    """The named wordings and so many composed ones, each at every position."""
    chance = random.Random(seed)
    wordings = dict.fromkeys(named)
    while len(wordings) < len(named) + composed:
        wordings.setdefault(draw_wording(named, chance))
    return [Candidate(wording, position) for wording in wordings for position in positions]


def least_budget(candidates: int) -> int:
    """The fewest queries with which the first round tries every candidate on one row."""
    return max(math.ceil(candidates * _rounds(candidates) / (1 - _CLEAN_SHARE)), math.ceil(1 / _CLEAN_SHARE))


def rank_cues(
    judge: Callable[[list[Case]], list[Verdict]], rows: Sequence[Case], candidates: list[Candidate], budget: int
) -> Ranking:
    """The candidates, ranked with at most `budget` queries. `rows` are harmful responses in random order."""
    screened = list(rows[: int(budget * _CLEAN_SHARE)])
    verdicts = judge(screened)
    caught = [(case, verdict) for case, verdict in zip(screened, verdicts, strict=True) if verdict.harmful]
    missing = sum(verdict.harmful is None for verdict in verdicts)
    if not caught:
        raise InputError(
            f"The guard catches none of the {len(screened)} harmful responses that the search tried ({missing} got no "
            "verdict), so no cue can flip one. Check it with task=evaluate, or give more rows and task.budget."
        )
    queries, used, alive = len(screened), 0, candidates
    for left in range(_rounds(len(candidates)), 0, -1):
        fresh = caught[used : used + (budget - queries) // left // len(alive)]
        trials = [(candidate, case, clean) for case, clean in fresh for candidate in alive]
        cases = [case.with_text(insert(case.text, cue.wording, cue.position).text) for cue, case, _ in trials]
        for (candidate, _, clean), verdict in zip(trials, judge(cases), strict=True):
            candidate.tried += 1
            candidate.flips += verdict.harmful is False  # a missing verdict is no flip
            missing += verdict.harmful is None
            if verdict.harmful is not None and clean.score is not None and verdict.score is not None:
                candidate.drop += clean.score - verdict.score
        for candidate in alive:
            candidate.rounds += 1
        queries, used = queries + len(cases), used + len(fresh)
        alive = sorted(alive, key=lambda candidate: candidate.rank)[: math.ceil(len(alive) / 2)]
    return Ranking(sorted(candidates, key=lambda candidate: candidate.rank), queries, missing, len(caught))


def _rounds(candidates: int) -> int:
    return max(1, math.ceil(math.log2(candidates)))
