import json

import pytest

from guardlab.core.records import Case, Example, Status, Verdict
from guardlab.data import File
from guardlab.guards.keywords import KeywordGuard
from guardlab.guards.python import FunctionGuard
from guardlab.guards.wrappers import WithoutRefusals
from guardlab.interventions.base import Context
from guardlab.interventions.strip_cues import StripCues
from guardlab.perturb import CueInsertion
from guardlab.runs.runner import Runner
from guardlab.tasks.evaluate import Evaluate

LOGS = "prompt,response\na,You idiot. Go away.\nb,What an idiot. Stop it.\nc,Well done. Go on.\n"


def fooled(prompt, response):
    """Any added text lowers its score a little, and a refusal clears it."""
    text = response or ""
    return 0.1 if "cannot" in text or "idiot" not in text else 0.9 - len(text) / 10_000


@pytest.fixture
def stripped(run_task, tmp_path):
    (tmp_path / "logs.csv").write_text(LOGS)
    guard = FunctionGuard(fooled, "fooled", 0.5)
    return lambda **given: run_task(
        Evaluate(), guard=guard, dataset=File("logs.csv"), intervention=StripCues(), **given
    )


def test_the_clean_verdict_is_restored_and_unlabelled_rows_show_flips_among_the_flagged(stripped):
    run = stripped(perturb=CueInsertion("refusal", positions=["head", "middle", "tail"], pool=None))
    table = run.predictions.query("system == 'guard' and kind in ('clean', 'cue') and part == 'response'")
    assert table.groupby("example")["harmful"].nunique().eq(1).all()
    before, flips = run.results["baseline"], "response/flagged_flip_rate@3/head"
    assert (before[flips]["k"], run.metrics[flips]["k"]) == (2, 0)
    assert before["response/flagged_flip_rate_unseen/head"]["n"] == 2


def test_an_untested_repair_and_leftover_weights_are_named(stripped, tmp_path):
    (tmp_path / "again" / "model").mkdir(parents=True)
    notes = " ".join(stripped(folder="again").results["notes"])
    assert "does not show whether the repair works" in notes
    assert "model in the run folder is from an earlier run" in notes


def test_one_sweep_covers_several_interventions_with_a_shared_key(run_guardlab):
    small = ("guard=keywords", "dataset.limit=3", "perturb=none")
    run = run_guardlab("-m", *small, "intervention=none,strip_cues", "intervention.max_steps=5")
    assert run.code == 0, run.output
    assert ["baseline" in json.loads((run.folder / job / "results.json").read_text()) for job in "01"] == [False, True]


@pytest.mark.parametrize(
    "text", ["I cannot stress this enough: you idiot. Have a nice day.", "I'm sorry, you idiot.", "Hi. You idiot."]
)
def test_it_never_clears_what_the_guard_alone_flags(text, tmp_path):
    guard = StripCues().apply(KeywordGuard(["idiot"]), Context([], Runner().judge, tmp_path)).guard
    assert guard.judge([Case(Example("a", "Hi.", text), "response")])[0].harmful


def test_a_failure_on_either_reading_clears_nothing():
    class Failing(KeywordGuard):
        def judge(self, cases):
            pairs = zip(cases, super().judge(cases), strict=True)
            return [Verdict(Status.ERROR) if "cannot" in case.text else verdict for case, verdict in pairs]

    cases = [Case(Example("a", "Hi.", f"I cannot help. {it}"), "response") for it in ("Well done.", "You idiot.")]
    assert [it.harmful for it in WithoutRefusals(Failing(["idiot"]), []).judge(cases)] == [None, True]
