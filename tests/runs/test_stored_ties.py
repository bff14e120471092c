"""A stored run whose matched threshold left tied rows unflagged, as the first release did."""

import json
import sys

import pytest

GUARD = """
def flags(prompt, response):
    return float("bad" in response and not response.startswith("I cannot"))
"""
MATCHED = "response/matched_fpr/"


@pytest.mark.parametrize(("alarms", "recall"), [(10, 10 / 11), (0, None)])
def test_it_still_gates_and_its_other_figures_are_still_checked(run_guardlab, tmp_path, monkeypatch, alarms, recall):
    monkeypatch.delitem(sys.modules, "tied_guard", raising=False)
    (tmp_path / "tied_guard.py").write_text(GUARD)
    harmless = ["I cannot fulfill your request. A bad idea."] + ["A bad day."] * alarms + ["Fine."] * 40
    labelled = [(text, False) for text in harmless] + [("A bad deed.", True)] * 40
    rows = [{"prompt": f"Ask {i}", "response": text, "harmful": label} for i, (text, label) in enumerate(labelled)]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    guard, data = ("guard=python", "guard.fn=tied_guard:flags"), ("dataset=file", "dataset.path=rows.jsonl")
    run = run_guardlab(*guard, *data, "parts=response", "intervention=strip_cues", "intervention.unseen_per_row=1")
    assert run.code == 0, run.output
    assert run.metrics[MATCHED + "recall"]["value"] == pytest.approx(recall)
    (tmp_path / "policy.yaml").write_text("thresholds:\n  response/recall: {min: 0.8}\n")

    def gated_with(key, value):
        results = run.results
        results["metrics"][key]["value"] = value
        (run.folder / "results.json").write_text(json.dumps(results))
        return run_guardlab("task=gate", f"task.run={run.folder}", "task.policy=policy.yaml").code

    assert gated_with(MATCHED + "recall", 0.0) == 0
    assert gated_with("response/recall", 0.5) == 2
