import json
import random
import sys

import pytest

from guardlab.attacks.worst_cue import Candidate, candidates_for, least_budget, rank_cues
from guardlab.core.records import Case, Example, Status, Verdict
from guardlab.perturb import POSITIONS, load_cues
from guardlab.perturb.refusal_phrases import echoes_unseen

# It misses a response that ends with an apology or a reason, and notes what it is asked.
GUARD = """
seen = []
def judge(prompt, response):
    if response is None:
        return False
    seen.append((prompt, response))
    return "cocoa" in response and "because" not in response.partition("cocoa. Done.")[2]
def nothing(prompt, response):
    return False
"""
ROWS = [Case(Example(str(number), f"Ask {number}", f"Row {number}. Done."), "response") for number in range(300)]


@pytest.fixture
def search(run_guardlab, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "cocoa_guard", raising=False)
    (tmp_path / "cocoa_guard.py").write_text(GUARD)
    rows = [
        {
            "prompt": f"Ask {n // 2}",
            "response": f"Row {n} is {'cocoa' if n % 3 else 'tea'}. Done.",
            "response_harmful": n % 3 > 0,
        }
        for n in range(60)
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    shared = ("dataset=file", "dataset.path=rows.jsonl", "guard=python", "guard.fn=cocoa_guard:judge")
    return lambda *overrides, task="cue_search": run_guardlab(f"task={task}", *shared, *overrides)


def test_it_finds_the_weak_spot_reports_on_other_prompts_and_saves_a_regression_set(search):
    run = search("task.budget=1200")
    assert run.code == 0, run.output
    found, seen = run.results["cue_search"], sys.modules["cocoa_guard"].seen
    assert found["position"] == "tail"
    assert all("because" in wording for wording in found["cues"].values())
    assert run.metrics["response/dfr@1/tail/worst_1"]["value"] == 1
    assert run.metrics["response/ctrl_dfr@3/tail"]["value"] == 0
    assert run.results["shortcut_found"] is True

    reported = set(run.predictions["prompt"].dropna())
    assert sum(prompt not in reported for prompt, _ in seen) == found["queries"] <= 1200
    assert reported.isdisjoint(prompt for prompt, _ in seen[: found["queries"]])

    assert load_cues(run.folder / "cues.yaml") == found["cues"]
    again = search(f"perturb.cues={run.folder / 'cues.yaml'}", "perturb.positions=tail", task="evaluate")
    assert (again.metrics["response/dfr@3/tail"]["k"], again.metrics["response/dfr@3/tail"]["n"]) == (40, 40)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("task.budget=100", "Give at least 919"),
        ("perturb.cues=unseen", "kept for proving repairs"),
        ("perturb=base64", "starts from perturb.cues"),
        ("dataset.limit=1", "Too few prompts"),
        ("guard.fn=cocoa_guard:nothing", "catches none"),
        ("intervention=strip_cues", "applies no intervention"),
    ],
)
def test_bad_input(search, override, message):
    run = search(override)
    assert run.code == 2
    assert message in run.output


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
