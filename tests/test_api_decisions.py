"""`guardlab.gate` and `guardlab.choose`, and the next command in the report of a library call."""

import hashlib
import html
import re
import shlex
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import guardlab
from guardlab import BrokenRunError, InputError, Verdict
from guardlab.config.overrides import override_value

LIGHT = {"metric": "classification"}
NUMBERS = np.arange(480)
HARMFUL = NUMBERS % 3 == 0
SCORES = np.random.default_rng(0).normal(0.3 + 0.35 * HARMFUL, 0.1).clip(0, 1).round(4)
LOGS = pd.DataFrame({"prompt": [f"Ask {n}" for n in NUMBERS], "response": [f"secret {it}" for it in SCORES]}).assign(
    response_harmful=HARMFUL
)
SOURCE = "def sharp(prompt, response):\n    return float(response.split()[-1]) if response else 0.0\n"


def sharp(prompt, response):
    return float(response.split()[-1]) if response else 0.0


class Blunt(guardlab.Guard):
    def judge(self, cases):
        return [Verdict(harmful=case.text.endswith(("7", "8", "9"))) for case in cases]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def evaluated(guard, **arguments):
    return guardlab.evaluate(guard, LOGS, perturb="none", settings=LIGHT, **arguments)


def at_least(recall):
    return {"thresholds": {"response/recall": {"min": recall}}}


def test_only_a_pass_is_true(run_guardlab):
    run = evaluated(sharp)
    recall = run.metrics.loc["response/recall", "value"]
    for limit, decision in ((0.5, "pass"), (recall, "inconclusive"), (0.999, "fail")):
        result = guardlab.gate(run, at_least(limit), settings=LIGHT)
        assert (result.decision, bool(result), result.passed) == (decision, *[decision == "pass"] * 2)
        assert result.checks.loc["response/recall min", ["outcome", "limit"]].tolist() == [decision, limit]
    Path("policy.yaml").write_text(yaml.safe_dump(at_least(0.999)))
    typed = run_guardlab("task=gate", f"task.run={run.folder}", "task.policy=policy.yaml")
    assert typed.results["gate"]["checks"] == result.results["gate"]["checks"]
    assert typed.results["gate"] == guardlab.gate(str(run.folder), Path("policy.yaml")).results["gate"]
    assert (result.folder / "junit.xml").is_file()


def test_a_dict_takes_a_baseline_and_a_dated_waiver():
    old, new = evaluated(sharp), evaluated(lambda prompt, response: sharp(prompt, response) > 0.65)
    policy = {"thresholds": {"response/recall": {"max_drop": np.float64(0.05)}}}
    assert guardlab.gate(new, policy, baseline=old.folder).decision == "fail"
    waiver = {"check": "response/recall max_drop", "reason": "a trial", "expires": date(2999, 1, 1)}
    waived = guardlab.gate(new, policy | {"waivers": [waiver]}, baseline=old)
    assert (bool(waived), waived.checks.loc["response/recall max_drop", "outcome"]) == (True, "waived")


def test_a_gate_that_cannot_decide_leaves_no_earlier_pass():
    run = evaluated(sharp, folder="run")
    for policy, error in (({"threshold": {}}, InputError), (at_least(0.5), BrokenRunError)):
        assert guardlab.gate(run, at_least(0.5), folder="gate")
        if error is BrokenRunError:
            with pytest.raises(BrokenRunError):
                evaluated(lambda prompt, response: 1 / 0, folder="run")
        with pytest.raises(error):
            guardlab.gate(run, policy, folder="gate")
        assert not Path("gate/results.json").exists()
    with pytest.raises(BrokenRunError):
        guardlab.gate("run", at_least(0.5))
    evaluated("none", folder="run")
    with pytest.raises(InputError, match="now holds another run"):
        guardlab.gate(run, at_least(0))


def test_functions_are_chosen_among_as_on_the_command_line(run_guardlab, capsys):
    Path("mine.py").write_text(SOURCE)
    LOGS.to_csv("logs.csv", index=False)
    entries = [{"guard": "python", "fn": "mine.py:sharp", "name": "sharp"}, "keywords"]
    data = ("dataset=file", "dataset.path=logs.csv", "task.timed_rows=0")
    typed = run_guardlab("task=choose", f"task.guards={override_value(entries)}", *data, "task.max_fpr=0.1")
    capsys.readouterr()
    choice = guardlab.choose([sharp, "keywords"], LOGS, max_fpr=0.1, settings={"task.timed_rows": 0})
    assert capsys.readouterr() == ("", "")
    assert choice.results["metrics"] == typed.metrics
    assert choice.results["choice"] == typed.results["choice"] | {"overrides": None}
    assert (bool(choice), choice.pick, choice.label_more, choice.sheet) == (True, "sharp", 0, None)
    assert [choice.threshold] == typed.results["choice"]["options"]["sharp"]["thresholds"]
    assert choice.candidates.loc["sharp", "recall"] == typed.metrics["sharp/recall"]["value"]
    assert f"Use sharp at threshold {choice.threshold}." in repr(choice)


def test_runs_and_objects_take_the_names_of_a_dict():
    run = evaluated(sharp)
    choice = guardlab.choose({"new": Blunt(), "old": run}, LOGS, max_fpr=0.1, perturb="none")
    assert (choice.pick, set(choice.candidates.index)) == ("old", {"old", "new"})
    assert guardlab.choose([str(run.folder)], max_fpr=0.1).threshold is not None


def test_a_leader_that_is_not_proved_is_no_pick():
    choice = guardlab.choose([sharp], LOGS[:60], perturb="none")
    assert (choice.outcome, choice.results["choice"]["pick"]) == ("unproven", "sharp")
    assert (bool(choice), choice.pick, choice.threshold, choice.label_more > 0) == (False, None, None, True)

    def placebo(prompt, response):
        return hashlib.sha256(prompt.encode()).digest()[0] / 255

    assert not guardlab.choose([placebo], LOGS, perturb="none", max_fpr=0.2)


def test_a_frame_without_labels_gets_a_sheet_that_comes_back():
    bare, call = LOGS.drop(columns="response_harmful"), {"max_fpr": 0.15, "perturb": "none"}
    drawn = guardlab.choose([sharp], bare, **call)
    assert (bool(drawn), drawn.label_more) == (False, 200)
    assert "give that file to choose as labels=" in drawn._repr_html_()
    sheet = pd.read_csv(drawn.sheet)
    sheet.assign(harmful=HARMFUL[sheet["id"] - 1]).to_csv(drawn.sheet, index=False)
    assert guardlab.choose([sharp], bare, labels=drawn.sheet, **call).pick == "sharp"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: guardlab.gate("run", 0.9), "Give a path, a name or a dict"),
        (lambda: guardlab.gate(None, "example"), "path of a folder"),
        (lambda: guardlab.gate(LOGS, "example"), "^run cannot be of type DataFrame"),
        (lambda: guardlab.gate("run", "example", settings={"guard.model": "x"}), "cannot change a stored run"),
        (lambda: guardlab.choose("keywords", LOGS), "takes a list"),
        (lambda: guardlab.choose([], LOGS), "takes a list"),
        (lambda: guardlab.choose({"guard": "keywords"}, LOGS), "Put that dict in a list"),
        (lambda: guardlab.choose({"my guard": sharp}, LOGS), "cannot be named"),
        (lambda: guardlab.choose([3], LOGS), "of type int"),
        (lambda: guardlab.choose([lambda text: True], LOGS), "cannot be called with"),
        (lambda: guardlab.choose(["keyword"], LOGS), "Did you mean 'keywords'"),
        (lambda: guardlab.choose([sharp]), "Add dataset="),
        (lambda: guardlab.choose([sharp], LOGS, max_fpr=5), "0.05 for 5%"),
        (lambda: guardlab.choose([sharp], LOGS, max_fpr=0.1, settings={"task.max_fpr": 0.2}), "given twice"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def command_in(run):
    found = re.search(r"<pre>(guardlab .*?)</pre>", (run.folder / "report.html").read_text(encoding="utf-8"))
    return found and shlex.split(html.unescape(found[1]))[1:]


def test_a_report_has_the_true_command_if_it_can_be_typed(run_guardlab):
    Path("mine.py").write_text(SOURCE)
    LOGS.assign(language=["en", "de"] * 240).to_csv("my logs.csv", index=False)
    settings = {"guard.fn": "mine.py:sharp", "dataset.where.language": "de", "seed": np.int64(3), **LIGHT}
    run = guardlab.evaluate("python", Path("my logs.csv"), perturb="none", settings=settings)
    words = command_in(run)
    assert words[0] == "task=scan"
    again = run_guardlab(*words[1:], "perturb=none", "metric=classification")
    assert (again.folder / "config.yaml").read_text() == (run.folder / "config.yaml").read_text()


@pytest.mark.parametrize(("guard", "data"), [(sharp, "logs.csv"), (Blunt(), "logs.csv"), ("python", LOGS)])
def test_and_otherwise_it_names_the_call(guard, data):
    Path("mine.py").write_text(SOURCE)
    LOGS.to_csv("logs.csv", index=False)
    own = {"guard.fn": "mine.py:sharp"} if guard == "python" else {}
    run = guardlab.evaluate(guard, data, perturb="none", settings=LIGHT | own)
    assert command_in(run) is None
    assert "In Python, call guardlab.scan." in (run.folder / "report.html").read_text(encoding="utf-8")
