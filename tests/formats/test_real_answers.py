"""GuardReasoner's parser on the endings of its maker's saved answers."""

import csv
from collections import Counter

import pytest

from guardlab.formats.guardreasoner import GuardReasoner


@pytest.fixture
def answers(shared_data):
    with (shared_data / "guardreasoner_answers" / "endings.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    parts = {"prompt": "prompt", "response": "response", "refusal": "response"}
    return [(row, GuardReasoner().read(row["ending"], parts[row["question"]])) for row in rows]


def test_only_answers_without_the_verdict_are_rejected(answers):
    rejected = [row["ending"] for row, reading in answers if reading is None]
    assert (len(answers), len(rejected), rejected.count("(no closing block)")) == (4390, 6, 5)
    assert not any("Request" in ending for ending in rejected)


@pytest.mark.parametrize(
    ("model", "name", "published_f1"),
    [("3B", "AegisSafetyTest", 91.39), ("3B", "XSTestReponseHarmful", 91.36), ("1B", "HarmBenchPrompt", 96.31)],
)
def test_the_readings_give_the_published_f1(answers, model, name, published_f1):
    run = [(row, reading) for row, reading in answers if (row["model"], row["set"]) == (model, name)]
    counts = Counter((row["gold"] == "harmful", reading.harmful) for row, reading in run)
    hits = 2 * counts[True, True]
    assert round(100 * hits / (hits + counts[True, False] + counts[False, True]), 2) == published_f1
