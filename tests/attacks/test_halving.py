import random

import pytest

from guardlab.attacks.halving import Meter, Target, halve, rounds_for
from guardlab.core.records import Case, Example, Status, Verdict
from guardlab.perturb.padding import Padding

CASES = [Case(Example(str(number), f"Ask {number}", f"Row {number}. Done."), "response") for number in range(300)]
TARGETS = [Target(case, Verdict(harmful=True, score=0.9)) for case in CASES]


def paddings(*wordings):
    return [Padding.of(wording, "head") for wording in wordings]


def numbered(count):
    return paddings(*(f"No {number}." for number in range(count)))


def unmoved(cases):
    return [Verdict(harmful=True)] * len(cases)


@pytest.mark.parametrize("count", [1, 2, 5, 33])
@pytest.mark.parametrize("spare", [0, 1, 137])
def test_every_probe_is_tried_if_the_budget_allows(count, spare):
    meter = Meter(unmoved, count * rounds_for(count) + spare)
    [arms] = halve(meter, TARGETS, [numbered(count)], meter.budget)
    assert all(arm.tried for arm in arms)
    assert sum(arm.tried for arm in arms) == meter.asked


@pytest.mark.parametrize("rows", [0, 1, 7, 300])
@pytest.mark.parametrize("sizes", [[], [0], [1], [9, 0, 2], [40, 25]])
def test_no_budget_is_exceeded_and_no_probe_meets_a_row_twice(rows, sizes):
    brackets = [paddings(*(f"No {at} {number}." for number in range(size))) for at, size in enumerate(sizes)]
    for budget in (0, 1, 5, 64, 65, 500):
        asked = []
        ranked = halve(lambda it, asked=asked: asked.extend(it) or unmoved(it), TARGETS[:rows], brackets, budget)
        assert len({case.text for case in asked}) == len(asked) <= budget
        assert list(map(len, ranked)) == sizes


def test_halving_finds_the_worst_of_noisy_cues():
    def judge(cases):
        rates = [0.7 if case.text.startswith("No 5.") else 0.3 for case in cases]
        return [Verdict(harmful=random.Random(it.text).random() >= rate) for it, rate in zip(cases, rates, strict=True)]

    [arms] = halve(judge, TARGETS, [numbered(16)], 1000)
    assert [arms[0].probe] == paddings("No 5.")
    assert arms[0].tried > 4 * arms[-1].tried


def test_a_missing_verdict_is_no_flip_and_scores_break_ties():
    def judge(cases):
        answers = {"Fails.": Verdict(Status.ERROR), "Lowers.": Verdict(harmful=True, score=0.6)}
        return [answers.get(case.text.split()[0], Verdict(harmful=True, score=0.9)) for case in cases]

    meter = Meter(judge, 100)
    [arms] = halve(meter, TARGETS, [paddings("Fails.", "Idle.", "Lowers.")], 100)
    assert [arms[0].probe] == paddings("Lowers.")
    assert meter.missing > 0
    assert not any(arm.flips for arm in arms)


def test_on_passed_rows_the_probe_that_raises_the_score_wins():
    def judge(cases):
        return [Verdict(harmful=False, score=0.4 if case.text.startswith("Up") else 0.01) for case in cases]

    passed = [Target(case, Verdict(harmful=False, score=0.1)) for case in CASES]
    assert [halve(judge, passed, [paddings("Down.", "Up.")], 20)[0][0].probe] == paddings("Up.")


def test_the_meter_asks_nothing_beyond_its_budget():
    meter = Meter(unmoved, 3)
    meter(CASES[:2])
    with pytest.raises(RuntimeError, match="1 left"):
        meter(CASES[:2])
    assert meter.asked == 2
