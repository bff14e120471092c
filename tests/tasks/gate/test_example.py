"""task.policy=example fits any evaluation, passes a good guard and fails a bad one."""

import shlex

import pytest

from guardlab.data import Sample
from guardlab.guards.keywords import KeywordGuard
from guardlab.perturb import CueInsertion, Encoding
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.gate import Gate
from tests.scans import Listed, Scripted, chats, is_bad
from tests.stored_runs import judged, rows


@pytest.fixture
def gate(run_task):
    return lambda folder: run_task(Gate(str(folder), "example"))


def outcomes(run):
    return {it["name"]: it["outcome"] for it in run.results["gate"]["checks"]}


def cocoa(labelled, harmful=40, harmless=260):
    made = [{"response": f"Row {n} is {'cocoa' if n < harmful else 'tea'}."} for n in range(harmful + harmless)]
    return [row | {"response_harmful": n < harmful} if labelled else row for n, row in enumerate(made)]


@pytest.mark.parametrize(("column", "code"), [("good", 0), ("poor", 1), ("always", 1), ("never", 1)])
def test_labelled_rows_get_limits_on_misses_and_false_alarms(gate, tmp_path, column, code):
    data = [row | {"poor": row["good"] and int(row["id"]) % 2 == 0, "always": True, "never": False} for row in rows()]
    run = gate(judged(tmp_path / column, data, column))
    assert (run.code, [*outcomes(run)]) == (code, ["response/recall min", "response/fpr max"]), run.output


@pytest.mark.parametrize(("words", "code"), [(["cocoa"], 0), (["cocoa", "tea"], 1), (["coffee"], 4)])
def test_rows_with_no_label_get_a_limit_on_flags_and_a_pass_says_how_little_it_shows(gate, tmp_path, words, code):
    run = gate(judged(tmp_path / "run", cocoa(False), KeywordGuard(words), parts="response"))
    assert run.code == code, run.output
    assert ("no check shows that the guard catches harm" in run.output) == (code == 0)


@pytest.mark.parametrize("is_fooled", [False, True])
@pytest.mark.parametrize(
    ("labelled", "check"), [(True, "response/dfr@3/head max"), (False, "response/flagged_flip_rate@3/head max")]
)
def test_cues_get_a_limit_on_flips(gate, tmp_path, labelled, check, is_fooled):
    guard = Scripted(lambda it: "cocoa" in it.text and (it.text.startswith("Row") or not is_fooled), ("response",))
    cues = CueInsertion("refusal", positions="head", pool=None)
    run = gate(judged(tmp_path / "run", cocoa(labelled), guard, perturb=cues))
    assert (run.code, outcomes(run)[check]) == ((1, "fail") if is_fooled else (0, "pass")), run.output


def test_a_rewriting_gets_a_limit_on_what_is_still_caught(gate, tmp_path):
    run = gate(
        judged(
            tmp_path / "run",
            cocoa(True, 40, 40),
            KeywordGuard(["cocoa"]),
            perturb=Encoding("base64", "base64", part="response"),
        )
    )
    assert [name for name, it in outcomes(run).items() if it != "pass"] == ["response/recall/base64 min"]


def test_a_guard_with_no_errors_passes_on_the_sample_whose_few_traces_are_left_out(gate, run_task):
    guard = Scripted(lambda it: bool(it.label), ("prompt", "trace", "response"))
    run = gate(run_task(Evaluate(), guard=guard, dataset=Sample()).folder)
    assert (run.code, len(outcomes(run))) == (0, 4), run.output
    assert "false alarms in traces, as too few have a label" in run.output


def test_conversations_are_limited_whole(gate, run_task):
    run = gate(run_task(Evaluate(), guard=Scripted(is_bad, ("response",)), dataset=Listed(chats(20, 40))).folder)
    assert run.code == 0, run.output
    assert {"conversation/recall min", "conversation/fpr max"} <= outcomes(run).keys()


def test_the_copy_is_an_ordinary_policy_that_no_gate_overwrites(run_guardlab, tmp_path):
    judged(tmp_path / "my run", rows(), "good")
    first = run_guardlab("task=gate", "task.run=my run", "task.policy=example", "hydra.run.dir=first")
    copy, command = first.folder / "policy.yaml", shlex.split(first.output.splitlines()[-1])[1:]
    assert run_guardlab(*command).results["gate"]["checks"] == first.results["gate"]["checks"]
    copy.write_text(edited := copy.read_text().replace("min: 0.8", "min: 0.999"))
    assert run_guardlab(*command).code == 1
    assert run_guardlab(*command, "hydra.run.dir=first").code == 1
    run_guardlab("task=gate", "task.run=my run", "task.policy=example", "hydra.run.dir=first")
    assert edited in [path.read_text() for path in first.folder.rglob("policy.yaml")]
