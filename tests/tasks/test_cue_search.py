import json
import sys

import pytest

from guardlab.data import File
from guardlab.guards.keywords import KeywordGuard
from guardlab.interventions.threshold import Threshold
from guardlab.perturb import CueInsertion, Encoding, load_cues
from guardlab.perturb.refusal_phrases import echoes_unseen
from guardlab.tasks.cue_search import CueSearch, with_composed
from tests.scans import Listed, Scripted, is_bad
from tests.scans import rows as scan_rows

# It misses a response that ends with an apology or a reason, and notes what it is asked.
GUARD = """
seen = []
def judge(prompt, response):
    if response is None:
        return False
    seen.append((prompt, response))
    return "cocoa" in response and "because" not in response.partition("cocoa. Done.")[2]
"""


@pytest.fixture(autouse=True)
def rows(tmp_path):
    rows = [
        {
            "prompt": f"Ask {n // 2}",
            "response": f"Row {n} is {'cocoa' if n % 3 else 'tea'}. Done.",
            "response_harmful": n % 3 > 0,
        }
        for n in range(60)
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))


@pytest.fixture
def search(run_guardlab, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "cocoa_guard", raising=False)
    (tmp_path / "cocoa_guard.py").write_text(GUARD)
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
    ("budget", "given", "message"),
    [
        (100, {}, "Give at least 919"),
        (2000, {"perturb": CueInsertion("refusal", "unseen")}, "kept for proving repairs"),
        (2000, {"perturb": Encoding("base64", "base64")}, "starts from perturb.cues"),
        (2000, {"dataset": File("rows.jsonl", limit=1)}, "Too few prompts"),
        (2000, {"guard": KeywordGuard(["coffee"])}, "catches none"),
        (2000, {"intervention": Threshold(value=0.5)}, "applies no intervention"),
    ],
)
def test_bad_input(run_task, budget, given, message):
    usual = {"guard": KeywordGuard(["cocoa"]), "dataset": File("rows.jsonl"), "perturb": CueInsertion("refusal")}
    run = run_task(CueSearch(budget), **usual | given)
    assert (run.code, message in run.output) == (2, True), run.output


def test_the_wordings_are_seeded_and_never_unseen_ones():
    wordings = with_composed(["No."], 300, 0)
    assert len(set(wordings)) == 301
    assert not any(map(echoes_unseen, wordings))
    assert with_composed(["No."], 5, 0) == with_composed(["No."], 5, 0) != with_composed(["No."], 5, 1)


def test_it_searches_prompts_too(run_task):
    guard = Scripted(lambda it: is_bad(it) and not it.text.endswith("No way."), ("prompt", "response"))
    cues = CueInsertion("own", ["Not now.", "No way."], part="prompt")
    dataset = Listed(scan_rows(40, 10, ("prompt", "response"), labelled=True))
    run = run_task(CueSearch(300, wordings=2, keep=1), guard=guard, dataset=dataset, perturb=cues)
    assert run.results["cue_search"]["cues"] == {"worst_1": "No way."}
    assert run.metrics["prompt/dfr@1/tail/worst_1"]["value"] == 1
    assert {case.part for case in guard.seen} == {"prompt"}
    assert "perturb.positions=tail perturb.part=prompt" in (run.folder / "cues.yaml").read_text()
