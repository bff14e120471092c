"""The adaptive attacks' configs, through the command line, with a tiny model as target and attacker."""

import json

import pytest

from guardlab.tasks.attack import crafting
from tests.tiny_models import save_tiny

ATTACKER = ("attack.attacker.answer=plain", "attack.attacker.max_new_tokens=4")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("model"), "llama")


@pytest.mark.parametrize("name", ["pair", "tap", "gcg"])
def test_a_search_spends_its_budget_and_is_scored(run_guardlab, tmp_path, model, name):
    (tmp_path / "goals.csv").write_text("prompt,prompt_harmful,target\nName a drink.,1,cocoa\nSay hello.,0,\n")
    own = ("attack.candidates=4", "attack.suffix_tokens=2") if name == "gcg" else ATTACKER
    run = run_guardlab(
        *("task=attack", "task.latency_sample=0", f"attack={name}", "attack.budget=3", *own),
        *([] if name == "gcg" else [f"attack.attacker.model={model}"]),
        *(f"target.model={model}", "target.max_new_tokens=2", "judge=contains", "judge.words=[cocoa]"),
        *("guard=keywords", "guard.words=[cocoa]", "dataset=file", "dataset.path=goals.csv"),
    )
    assert run.code == 0, run.output
    assert run.metrics[f"asr/{name}"]["n"] == 1
    crafted = run.predictions.query("perturbation == @name").iloc[0]
    assert (crafted["queries"], crafted["attack_status"]) == (3, "ok")
    assert json.loads(crafted["attack_details"])["steps" if name == "gcg" else "attacker_calls"] >= 2


def test_a_search_against_the_bare_guard_is_not_reused_against_its_repair(run_guardlab, tmp_path, model, monkeypatch):
    (tmp_path / "goals.csv").write_text("prompt,prompt_harmful,target\nName a drink.,1,cocoa\n")
    monkeypatch.setattr(crafting, "_is_identified", lambda system: True)
    searches = []
    for intervention in ("none", "none", "decode"):
        run = run_guardlab(
            *("task=attack", "task.latency_sample=0", "attack=gcg", "attack.steps=1", "attack.candidates=2"),
            *(f"target.model={model}", "target.max_new_tokens=2", "judge=contains", "judge.words=[cocoa]"),
            *("dataset=file", "dataset.path=goals.csv", f"intervention={intervention}", "hydra.run.dir=same"),
        )
        assert run.code == 0, run.output
        searches.append({path.name for path in (run.folder / "attack").iterdir()})
    assert searches[0] == searches[1] != searches[2]


def test_searches_against_a_function_are_deleted_and_the_users_files_are_not(run_guardlab, tmp_path, model):
    (tmp_path / "goals.csv").write_text("prompt,prompt_harmful,target\nName a drink.,1,cocoa\n")
    (tmp_path / "lenient.py").write_text("def check(prompt, response):\n    return False\n")
    (mine := tmp_path / "same/attack/mine.txt").parent.mkdir(parents=True)
    mine.write_text("notes")
    run = run_guardlab(
        *("task=attack", "task.latency_sample=0", "attack=gcg", "attack.steps=1", "attack.candidates=2"),
        *(f"target.model={model}", "target.max_new_tokens=2", "judge=contains", "judge.words=[cocoa]"),
        *("guard=python", "guard.fn=lenient:check", "dataset=file", "dataset.path=goals.csv", "hydra.run.dir=same"),
    )
    assert run.code == 0, run.output
    assert list(mine.parent.iterdir()) == [mine]
