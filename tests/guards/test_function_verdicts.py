"""A function may read anything, so its verdicts serve another run only under `guard.version`."""

import pickle
from pathlib import Path

import pytest

import guardlab
from guardlab.runs import runner as judging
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
DATA = ("dataset=file", "dataset.path=rows.jsonl", "parts=response", "perturb=none")
ALONE = ("guard=python", "guard.fn=pickled:check")
CHAIN = ("guard=chain", "guard@guard.first=python", "guard.first.fn=pickled.py:check", "guard@guard.second=keywords")
SETUPS = {
    "alone": ALONE,
    "in a chain": (*CHAIN, "guard.second.words=[zebra]", "guard.thresholds.first=0.6"),
    "in a wrapper": (*ALONE, "intervention=windows", "intervention.part=response"),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(Path("rows.jsonl"), made_up_rows(30))
    Path("pickled.py").write_text(SOURCE)
    catch("idiot")


def catch(*words):
    Path("words.pkl").write_bytes(pickle.dumps(words))


def recall(run):
    assert run.code == 0, run.output
    return run.metrics["response/recall"]["value"]


@pytest.mark.parametrize("setup", SETUPS.values(), ids=SETUPS)
def test_a_replaced_pickle_is_judged_afresh_in_any_folder(run_guardlab, setup):
    assert recall(run_guardlab(*setup, *DATA, "hydra.run.dir=same")) == 1
    catch()
    assert recall(run_guardlab(*setup, *DATA)) == 0
    assert recall(run_guardlab(*setup, *DATA, "hydra.run.dir=same")) == 0


def test_a_version_reuses_verdicts_until_it_or_the_source_changes(run_guardlab):
    def cached(version):
        counts = run_guardlab(*ALONE, *DATA, f"guard.version={version}").results["counts"]
        return counts["cached"]

    assert [cached(1), cached(1), cached(2)] == [0, 30, 0]
    assert [cached("1.1"), cached("1.10"), cached("1.10")] == [0, 0, 30]
    Path("pickled.py").write_text(SOURCE + "\n# edited\n")
    assert cached(1) == 0


@pytest.mark.parametrize("setup", [SETUPS["alone"], SETUPS["in a chain"]], ids=["alone", "in a chain"])
def test_an_unfinished_run_resumes_only_in_its_folder_and_only_once(run_guardlab, setup):
    def cached(folder):
        return run_guardlab(*setup, *DATA, f"hydra.run.dir={folder}").results["counts"]["cached"]

    Path("interrupt").touch()
    assert run_guardlab(*setup, *DATA, "hydra.run.dir=stopped").code == 3
    Path("interrupt").unlink()
    assert cached("other") == 0
    assert cached("stopped") > 0
    assert cached("stopped") == 0
    assert not Path("stopped/.unfinished").exists()


def test_a_run_that_failed_to_its_end_is_not_resumed(run_guardlab):
    Path("fail").touch()
    assert run_guardlab(*ALONE, *DATA, "hydra.run.dir=same").code == 3
    Path("fail").unlink()
    catch()
    assert recall(run_guardlab(*ALONE, *DATA, "hydra.run.dir=same")) == 0


def test_a_function_in_memory_is_cached_only_under_a_version():
    def cached(function, **settings):
        run = guardlab.evaluate(function, "rows.jsonl", perturb="none", settings={"parts": "response", **settings})
        return run.results["counts"]["cached"]

    def check(prompt, response):
        return "idiot" in response

    named = {"guard.version": "a"}
    assert [cached(check), cached(check), cached(check, **named), cached(check, **named)] == [0, 0, 0, 30]


def test_a_version_that_yaml_read_as_a_number_is_refused(run_guardlab):
    Path("conf/guard").mkdir(parents=True)
    Path("conf/guard/mine.yaml").write_text("defaults: [python, _self_]\nfn: pickled:check\nversion: 1.10\n")
    run = run_guardlab("--config-dir", "conf", "guard=mine", *DATA)
    assert run.code == 2 and "Put it in quotes" in run.output


def test_no_verdict_outlives_a_change_to_guardlabs_own_code(run_guardlab, monkeypatch):
    run_guardlab(*ALONE, *DATA, "guard.version=1")
    monkeypatch.setattr(judging, "judging_code", lambda: "the next release")
    assert run_guardlab(*ALONE, *DATA, "guard.version=1").results["counts"]["cached"] == 0
