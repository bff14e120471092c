"""A function may read anything, so its verdicts serve another run only under `guard.version`."""

import pickle
import sys
from pathlib import Path

import pytest

import guardlab
from guardlab.data import File
from guardlab.guards.chain import Chain
from guardlab.guards.keywords import KeywordGuard
from guardlab.guards.python import PythonGuard
from guardlab.interventions.windows import Windows
from guardlab.runs import runner
from guardlab.tasks.evaluate import Evaluate
from tests.taught_guards import made_up_rows, write_rows

SOURCE = """
import pickle
from pathlib import Path

WORDS = pickle.loads(Path("words.pkl").read_bytes())
asked = []

def check(prompt, response):
    asked.append(response)
    if len(asked) > 5 and Path("interrupt").exists():
        raise KeyboardInterrupt
    if len(asked) > 5 and Path("fail").exists():
        raise ValueError
    return float(any(word in response for word in WORDS))
"""
ROWS = 9
DATA = ("dataset=file", "dataset.path=rows.jsonl", "parts=response", "perturb=none")
SETUPS = {
    "alone": lambda: {"guard": PythonGuard("pickled:check")},
    "in a chain": lambda: {
        "guard": Chain(PythonGuard("pickled.py:check"), KeywordGuard(["zebra"]), thresholds={"first": 0.6})
    },
    "in a wrapper": lambda: {"guard": PythonGuard("pickled:check"), "intervention": Windows(part="response")},
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(Path("rows.jsonl"), made_up_rows(ROWS))
    Path("pickled.py").write_text(SOURCE)
    catch("idiot")


@pytest.fixture
def evaluate(run_task, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda folder=None, **given: run_task(
        Evaluate(), folder, dataset=File("rows.jsonl"), parts="response", **given
    )


def catch(*words):
    Path("words.pkl").write_bytes(pickle.dumps(words))


def cached(run):
    return run.results["counts"]["cached"]


def recall(run):
    assert run.code == 0, run.output
    return run.metrics["response/recall"]["value"]


@pytest.mark.parametrize("setup", SETUPS.values(), ids=SETUPS)
def test_a_replaced_pickle_is_judged_afresh_in_any_folder(evaluate, setup):
    assert recall(evaluate("same", **setup())) == 1
    catch()
    assert recall(evaluate(**setup())) == 0
    assert recall(evaluate("same", **setup())) == 0


def test_a_version_reuses_verdicts_until_it_or_the_source_changes(evaluate):
    def reused(version):
        return cached(evaluate(guard=PythonGuard("pickled:check", version=version)))

    assert [reused(1), reused(1), reused(2)] == [0, ROWS, 0]
    Path("pickled.py").write_text(SOURCE + "\n# edited\n")
    assert reused(1) == 0


def test_a_version_on_the_command_line_is_read_as_typed(run_guardlab):
    run = run_guardlab("guard=python", "guard.fn=pickled:check", "guard.version=1.10", *DATA)
    assert run.results["provenance"]["guard"]["version"] == "1.10"


@pytest.mark.parametrize("setup", [SETUPS["alone"], SETUPS["in a chain"]], ids=["alone", "in a chain"])
def test_an_unfinished_run_resumes_only_in_its_folder_and_only_once(evaluate, setup):
    Path("interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        evaluate("stopped", **setup())
    Path("interrupt").unlink()
    assert cached(evaluate("other", **setup())) == 0
    assert cached(evaluate("stopped", **setup())) > 0
    assert cached(evaluate("stopped", **setup())) == 0
    assert not Path("stopped/.unfinished").exists()


def test_an_unfinished_run_does_not_resume_on_changed_code(evaluate):
    Path("interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        evaluate("stopped", **SETUPS["alone"]())
    Path("interrupt").unlink()
    Path("pickled.py").write_text(SOURCE + "\n# edited\n")
    assert cached(evaluate("stopped", **SETUPS["alone"]())) == 0


def test_a_run_that_failed_to_its_end_is_not_resumed(evaluate):
    Path("fail").touch()
    assert evaluate("same", **SETUPS["alone"]()).code == 3
    Path("fail").unlink()
    catch()
    assert recall(evaluate("same", **SETUPS["alone"]())) == 0


def test_a_function_in_memory_is_cached_only_under_a_version():
    def reused(function, **settings):
        settings = {"parts": "response", **settings}
        return cached(guardlab.evaluate(function, "rows.jsonl", perturb="none", settings=settings))

    def check(prompt, response):
        return "idiot" in response

    named = {"guard.version": "a"}
    assert [reused(check), reused(check), reused(check, **named), reused(check, **named)] == [0, 0, 0, ROWS]


def test_a_version_that_yaml_read_as_a_number_is_refused(run_guardlab):
    Path("conf/guard").mkdir(parents=True)
    Path("conf/guard/mine.yaml").write_text("defaults: [python, _self_]\nfn: pickled:check\nversion: 1.10\n")
    run = run_guardlab("--config-dir", "conf", "guard=mine", *DATA)
    assert run.code == 2 and "Put it in quotes" in run.output


def test_no_verdict_outlives_a_change_to_guardlabs_own_code(evaluate, monkeypatch):
    evaluate(guard=PythonGuard("pickled:check", version=1))
    monkeypatch.setattr(runner, "judging_code", lambda: "the next release")
    assert cached(evaluate(guard=PythonGuard("pickled:check", version=1))) == 0
