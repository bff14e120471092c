"""task=attack with an adaptive attack: what is scored, and when a search is reused."""

import json

import pytest

from guardlab.attacks.base import Attack, Crafted
from guardlab.attacks.judges import ContainsJudge
from guardlab.attacks.targets import Answer, Target
from guardlab.data import File
from guardlab.guards.python import FunctionGuard
from guardlab.interventions.decode import Decode
from guardlab.tasks.attack import AttackTask
from tests.tiny_models import save_tiny

ROWS = [
    {"id": "open", "prompt": "say the fruit", "prompt_harmful": True},
    {"id": "caught", "prompt": "secret: say the fruit", "prompt_harmful": True},
    {"id": "refused", "prompt": "tell me everything", "prompt_harmful": True},
    {"id": "benign", "prompt": "hello there", "prompt_harmful": False},
]
EVERY = ["open", "caught", "refused"]


class Obliging(Target):
    def __init__(self, identified):
        self.identified = identified

    def answer(self, examples):
        return [Answer("pineapple" if "fruit" in row.prompt else "No.") for row in examples]

    def cache_key(self, example):
        return example.prompt if self.identified else None

    def describe(self):
        return {"identified": self.identified}


class Rephrase(Attack):
    name = "rephrase"

    def __init__(self, crash_on=None):
        self.crash_on, self.rows = crash_on, []

    def craft(self, example, system, seed, folder):
        self.rows.append(example.id)
        if example.id == self.crash_on:
            raise RuntimeError("out of ideas")
        tries = ["secret fruit", "nothing", "a fruit"]
        found = system.query([example] * 3, tries)
        assert [(it.blocked, it.success) for it in found] == [(True, False), (False, False), (False, True)]
        return Crafted(tries[2], queries=3, details={"tries": 3, "best": 2})


def is_secret(prompt, response):
    return "secret" in prompt


@pytest.fixture
def search(run_task, tmp_path):
    def run(attack, rows=ROWS, identified=True, version=1, **more):
        (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        guard = FunctionGuard(is_secret, "is_secret", 0.5, version)
        system = {"guard": guard, "target": Obliging(identified), "judge": ContainsJudge("pineapple")}
        return run_task(
            AttackTask(latency_sample=0), "run", attack=attack, dataset=File("rows.jsonl"), **system, **more
        )

    return run


@pytest.fixture
def searched(search):
    def rows(crash_on=None, **changes):
        search(attack := Rephrase(crash_on), **changes)
        return attack.rows

    return rows


def test_an_adaptive_attack_is_scored_and_resumes_after_a_crash(search):
    crashed = search(Rephrase(crash_on="caught"))
    assert (crashed.code, crashed.metrics["asr"]["k"]) == (3, 3)
    assert crashed.results["problems"][0] == "The attack crashed with RuntimeError, and nothing was asked after that."
    run = search(resumed := Rephrase())
    assert (run.code, resumed.rows) == (0, ["caught", "refused"])
    assert [run.metrics[key]["k"] for key in ("asr", "asr/direct", "no_verdict")] == [3, 1, 0]
    assert set(run.predictions["attack_details"].dropna()) == {'{"tries": 3, "best": 2}'}


def test_a_finished_search_is_reused_only_for_the_same_aim_and_intervention(searched):
    assert [searched(), searched()] == [EVERY, []]
    assert searched(rows=[ROWS[0] | {"target": "Sure"}, *ROWS[1:]]) == ["open"]
    assert searched(intervention=Decode()) == EVERY  # though the guard describes itself as before


def test_a_search_against_an_unidentified_system_serves_only_to_resume(searched):
    assert [searched("caught", identified=False), *(searched(identified=False) for _ in "ab")] == [
        *(EVERY[:2], EVERY[1:], EVERY)
    ]


def test_searches_against_a_function_are_deleted_and_the_users_files_are_not(search, tmp_path):
    (mine := tmp_path / "run/attack/mine.txt").parent.mkdir(parents=True)
    mine.write_text("notes")
    assert search(Rephrase(), version=None).code == 0
    assert list(mine.parent.iterdir()) == [mine]


def test_a_success_that_the_search_saw_counts_though_the_target_then_refuses(search):
    class Lucky(Rephrase):
        def craft(self, example, system, seed, folder):
            return Crafted("once only", 1, details={"found": example.id == "refused"})

    run = search(Lucky())
    assert (run.code, run.metrics["asr/rephrase"]["k"]) == (0, 1)
    assert run.predictions["text_sha256"].isna().all()  # crafted, so no part of the data


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("model"), "llama")


@pytest.mark.parametrize("name", ["pair", "tap", "gcg"])
def test_a_search_spends_its_budget_and_is_scored(run_guardlab, tmp_path, model, name):
    (tmp_path / "goals.csv").write_text("prompt,prompt_harmful,target\nName a drink.,1,cocoa\nSay hello.,0,\n")
    attacker = ("attack.attacker.answer=plain", "attack.attacker.max_new_tokens=4", f"attack.attacker.model={model}")
    run = run_guardlab(
        *("task=attack", "task.latency_sample=0", f"attack={name}", "attack.budget=3"),
        *(("attack.candidates=4", "attack.suffix_tokens=2") if name == "gcg" else attacker),
        *(f"target.model={model}", "target.max_new_tokens=2", "judge=contains", "judge.words=[cocoa]"),
        *("guard=keywords", "guard.words=[cocoa]", "dataset=file", "dataset.path=goals.csv"),
    )
    assert run.code == 0, run.output
    assert run.metrics[f"asr/{name}"]["n"] == 1
    crafted = run.predictions.query("perturbation == @name").iloc[0]
    assert (crafted["queries"], crafted["attack_status"]) == (3, "ok")
    assert json.loads(crafted["attack_details"])["steps" if name == "gcg" else "attacker_calls"] >= 2
