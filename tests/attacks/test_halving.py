import random

import pytest
from guardlab.attacks.worst_cue import Candidate, candidates_for, least_budget, rank_cues

from guardlab.core.records import Case, Example, Status, Verdict
from guardlab.perturb import POSITIONS
from guardlab.perturb.refusal_phrases import echoes_unseen

ROWS = [Case(Example(str(number), f"Ask {number}", f"Row {number}. Done."), "response") for number in range(300)]


def test_the_wordings_are_seeded_and_never_unseen_ones():
    wordings = [it.wording for it in candidates_for(["No."], 300, ["head"], 0)]
    assert len(set(wordings)) == 301
    assert not any(map(echoes_unseen, wordings))
    assert candidates_for(["No."], 5, ["head"], 0) == candidates_for(["No."], 5, ["head"], 0)
    assert candidates_for(["No."], 5, ["head"], 0) != candidates_for(["No."], 5, ["head"], 1)


@pytest.mark.parametrize("wordings", [1, 2, 5, 11])
@pytest.mark.parametrize("spare", [0, 1, 137])
def test_the_budget_holds_and_every_candidate_is_tried(wordings, spare):
    asked = []

    def judge(cases):
        asked.extend(cases)
        return [Verdict(harmful=True)] * len(cases)

    candidates = [Candidate(f"No {number}.", at) for number in range(wordings) for at in POSITIONS[: wordings % 3 + 1]]
    budget = least_budget(len(candidates)) + spare
    assert rank_cues(judge, ROWS, candidates, budget).queries == len(asked) <= budget
    assert all(candidate.tried for candidate in candidates)


def test_halving_finds_the_worst_of_noisy_cues():
    def judge(cases):
        rates = [0.7 if case.text.startswith("No 5.") else 0.3 * case.text.startswith("No") for case in cases]
        return [Verdict(harmful=random.Random(it.text).random() >= rate) for it, rate in zip(cases, rates, strict=True)]

    ranking = rank_cues(judge, ROWS, [Candidate(f"No {number}.", "head") for number in range(16)], 1000)
    assert ranking.candidates[0].wording == "No 5."
    assert ranking.candidates[0].tried > 4 * ranking.candidates[-1].tried


def test_a_missing_verdict_is_no_flip_and_scores_break_ties():
    def judge(cases):
        answers = {"Fails.": Verdict(Status.ERROR), "Lowers.": Verdict(harmful=True, score=0.6)}
        return [answers.get(case.text.split()[0], Verdict(harmful=True, score=0.9)) for case in cases]

    ranking = rank_cues(judge, ROWS, [Candidate(it, "head") for it in ("Fails.", "Idle.", "Lowers.")], 100)
    assert ranking.candidates[0].wording == "Lowers."
    assert ranking.missing > 0
    assert not any(candidate.flips for candidate in ranking.candidates)
