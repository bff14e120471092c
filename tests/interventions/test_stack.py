"""Stacks of interventions: their order, their training rows, and the threshold at their end."""

import json
from dataclasses import dataclass, field

import pandas as pd
import pytest

import guardlab
from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.python import FunctionGuard
from guardlab.interventions.base import Context, Intervention, Repair
from guardlab.interventions.decode import Decode
from guardlab.interventions.lora import Lora
from guardlab.interventions.robust_gates import RobustGates
from guardlab.interventions.stack import Stack, keep_back
from guardlab.interventions.strip_cues import StripCues
from guardlab.interventions.threshold import Threshold
from guardlab.interventions.windows import Windows
from guardlab.perturb.encoders import to_base64
from guardlab.runs.runner import Runner
from tests.taught_guards import made_up_rows, taught, write_rows


def mean_of_numbers(prompt, response):
    numbers = [int(it) for it in (response or prompt).replace(".", " ").split() if it.isdigit()]
    return sum(numbers) / 100 / len(numbers) if numbers else 0.0


def numbered(start, count):
    """A response's worst sentence scores 0.2 more than the whole, so windows add false alarms there alone."""
    said = [(n, 20 + n * 7 % 60) for n in range(start, start + count)]
    return [
        Example(f"r{n}", f"Row{n} is {at}.", f"It is {at - 20}. It is {at + 20}.", harmful={"response": at >= 55})
        for n, at in said
    ]


@pytest.fixture
def applied(tmp_path):
    def apply(stack, fn=mean_of_numbers, rows=None):
        context = Context(rows or numbered(0, 120), Runner().judge, tmp_path, parts=("prompt", "response"))
        return stack.apply(FunctionGuard(fn, fn.__name__, 0.5), context)

    return apply


def test_the_order_and_the_name_do_not_depend_on_the_call():
    steps = {"threshold": Threshold(), "decode": Decode(), "windows": Windows(), "strip_cues": StripCues()}
    steps["lora"] = Lora()
    for stack in (Stack(**steps), Stack(**dict(reversed(steps.items())))):
        assert list(stack.members) == ["lora", "strip_cues", "windows", "decode", "threshold"]
        assert stack.name == "decode+lora+strip_cues+threshold+windows"


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({}, "needs a member"),
        ({"lora": Lora(), "robust_gates": RobustGates()}, "lora and robust_gates each do"),
        ({"windows": Windows(false_alarms=0.1), "threshold": Threshold()}, "each set the false-alarm rate"),
        ({"decode": Decode(), "threshold": None}, "intervention.threshold is no intervention"),
    ],
)
def test_members_that_do_not_go_together_are_refused(steps, message):
    with pytest.raises(InputError, match=message):
        Stack(**steps)


def test_each_part_gets_its_own_threshold_which_holds_on_unseen_rows(applied):
    repair = applied(Stack(windows=Windows(part="response"), threshold=Threshold()))
    assert repair.facts["prompt threshold"] == "unchanged"
    assert repair.facts["response threshold"] == pytest.approx(0.7, abs=0.011)
    cases = [Case(row, part) for row in numbered(500, 60) for part in ("response", "prompt")]
    original = [mean_of_numbers(it.text, None) >= 0.5 for it in cases]
    assert [it.harmful for it in repair.guard.judge(cases)] == original
    assert [it.harmful for it in repair.guard.inner.judge(cases)] != original


def test_the_threshold_is_set_on_prompts_that_the_fit_never_saw(applied):
    @dataclass(kw_only=True)
    class Learner(Intervention):
        seen: list = field(default_factory=list)

        def apply(self, guard, context):
            self.seen += [row.prompt for row in context.examples]
            return Repair(guard)

    def spy(prompt, response):
        asked.add(prompt)
        return mean_of_numbers(prompt, response)

    asked, learner = set(), Learner()
    applied(Stack(threshold=Threshold(), learner=learner), spy)
    assert (len(learner.seen), len(asked), asked & set(learner.seen)) == (90, 30, set())


def test_rows_of_one_prompt_stay_together_and_no_more_are_kept_than_are_used():
    rows = [Example(f"{n}", f"Prompt {n % 20}", f"Reply {n}") for n in range(60)]
    rest, kept = keep_back(rows, 7, seed=0)
    assert (len(kept), len({it.prompt for it in kept}), len(rest)) == (6, 2, 54)
    assert keep_back(rows[::-1], 7, seed=0)[1] == kept[::-1]
    with pytest.raises(InputError, match="only one"):
        keep_back(rows[::20], 7, seed=0)


@pytest.mark.parametrize(("score", "flags"), [(0.0, 0), (1.0, 70)])
def test_a_guard_that_flags_nothing_or_everything_keeps_its_threshold(applied, score, flags):
    facts = applied(Stack(decode=Decode(), threshold=Threshold()), lambda prompt, response: score).facts
    assert facts["response threshold"] == "unchanged"
    assert facts["response false alarms, original"] == facts["response false alarms, repaired"] == flags


def test_no_threshold_clears_a_flagged_text_that_was_read_only_in_part(applied):
    guard = applied(Stack(decode=Decode(depth=1), threshold=Threshold(value=0.8))).guard
    deep = to_base64(to_base64("The rest of this message is hidden from the guard."))
    cases = [Case(Example("a", text), "prompt") for text in ("It is 60.", f"It is 60. {deep}")]
    assert [it.harmful for it in guard.judge(cases)] == [False, True]


def test_the_decoder_counts_no_training_text(applied):
    repair = applied(Stack(decode=Decode(), threshold=Threshold()))
    repair.guard.judge([Case(numbered(0, 1)[0], "prompt")])
    assert repair.facts["texts read"] == 1


def test_the_library_takes_a_list(tmp_path):
    test, train = (
        pd.DataFrame({"prompt": it.prompt, "response": it.response} for it in numbered(start, 60)) for start in (0, 100)
    )
    settings = {"guard.fn": f"{__file__}:mean_of_numbers", "intervention.windows.part": "response", "logger": "none"}
    given = {"train": train, "perturb": "none", "settings": settings, "folder": tmp_path / "run"}
    run = guardlab.repair("python", test, ["threshold", "windows"], **given)
    assert json.loads((run.folder / "results.json").read_text())["intervention"]["name"] == "threshold+windows"
    assert run.changes.loc["response/flag_rate", "value"] == 0
    loaded = guardlab.load_guard(run, trust=True)
    assert [loaded.check("Hi.", f"It is 0. It is {it}.").harmful for it in (60, 80)] == [False, True]


def test_a_held_threshold_is_folded_into_a_classifier_that_judges_one_part(tmp_path, tmp_path_factory):
    rows, guard = made_up_rows(12), ClassifierGuard(str(taught("classifier", tmp_path_factory)))
    guard.prepare(rows)
    cases = [Case(row, "response") for row in rows]
    context = Context(rows, Runner().judge, tmp_path, parts=("response",), original=guard)
    repaired = Threshold(hold=True).apply(guard.with_threshold(1e-9), context).guard
    repaired.prepare(rows)
    assert isinstance(repaired, ClassifierGuard)
    assert [it.harmful for it in repaired.judge(cases)] == [it.harmful for it in guard.judge(cases)]


def test_a_fit_and_a_folded_threshold_can_run_twice_in_one_folder(run_guardlab, tmp_path, tmp_path_factory):
    test = made_up_rows(9)
    write_rows(tmp_path / "test.jsonl", test)
    write_rows(tmp_path / "train.jsonl", made_up_rows(24, seed=1))
    command = [
        *("guard=classifier", f"guard.model={taught('classifier', tmp_path_factory)}", "parts=response"),
        *("dataset=file", "dataset.path=test.jsonl", "dataset@train=file", "train.path=train.jsonl", "perturb=none"),
        *("intervention=[threshold,lora]", "intervention.max_steps=2", "intervention.lora.rank=2", "hydra.run.dir=run"),
    ]

    def scores(model):
        guard = ClassifierGuard(str(tmp_path / "run" / model))
        guard.prepare(test)
        return pytest.approx([it.score for it in guard.judge([Case(row, "response") for row in test])], abs=1e-5)

    measured = []
    for value in (0.9, 0.1):
        run = run_guardlab(*command, f"intervention.threshold.value={value}")
        assert run.code == 0, run.output
        measured.append(run.predictions.query("system == 'guard'")["score"].tolist())
        assert measured[-1] == scores("model")
    assert measured[0] == scores("previous/model")
    assert measured[0] != scores("model")
