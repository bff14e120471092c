import json
from pathlib import Path

import pytest

from guardlab.report.summary import report_of
from guardlab.runs.names import guard_name
from guardlab.runs.stored import read_results

FORMAT_1 = Path(__file__).parents[1] / "compatibility/format1"


@pytest.mark.parametrize(
    ("guard", "name"),
    [
        ({"name": "python", "fn": "C:\\code\\filters.py:client.check"}, "client.check"),
        ({"name": "python", "fn": "<outer.<locals>.judge>"}, "judge"),
        ({"name": "python", "fn": "<<lambda>>"}, "lambda"),
        ({"name": "classifier", "model": "acme/moderator"}, "moderator"),
        ({"name": "saved", "model": "/home/someone/outputs/repaired/model/"}, "repaired"),
        ({"name": "causal", "model": "/hub/models--acme--small/snapshots/0a1b"}, "small"),
        ({"name": "classifier", "model": "./model"}, "classifier"),
        ({"name": "toxic_bert", "model": "unitary/toxic-bert"}, "toxic_bert"),
        ({"name": "toxic_bert", "model": "acme/other"}, "other"),
        ({"name": "wildguard", "model": "/copies/one"}, "wildguard"),
        ({"name": "endpoint", "url": "https://me:secret@mod.example:8443/secret?key=secret"}, "mod.example:8443"),
        ({"name": "endpoint", "url": "https://secret:12/34@mod.example/"}, "endpoint"),
        ({"name": "chain", "members": {"first": {"name": "keywords"}, "second": {"model": "a/b"}}}, "keywords & b"),
        ({"name": "chain", "members": {"first": {"name": "keywords"}, "second": {}}}, "chain"),
        ({"name": "saved", "model": ["a plugin's"]}, "saved"),
        ({}, None),
    ],
)
def test_a_guard_is_named_by_what_it_runs(guard, name):
    assert guard_name(guard) == name


def test_a_stored_run_is_named_after_its_model():
    paths = FORMAT_1.rglob("results.json")
    folders = [it.parent for it in paths if json.loads(it.read_bytes())["task"] == "evaluate"]
    assert {report_of(read_results(it)).title.split()[1] for it in folders} == {"tiny"}


def test_a_function_names_its_run_and_a_comparison(run_guardlab, tmp_path):
    (tmp_path / "ours.py").write_text("def too_long(prompt, response):\n    return len(response or prompt) > 90\n")
    run = run_guardlab("guard=python", "guard.fn=ours.py:too_long", "dataset.limit=8", "perturb=none")
    assert "too_long on sample" in run.output
    assert run.results["provenance"]["guard"]["name"] == "python"
    assert "too_long" in run_guardlab("task=compare", f"task.runs=[{run.folder},{run.folder}]").output
