"""A perturbation gives figures, or the run says before any work why it would not."""

import json
from pathlib import Path

import pytest

import guardlab
from guardlab.data import File
from guardlab.guards.python import PythonGuard
from guardlab.guards.recorded import RecordedGuard
from guardlab.metrics import Classification, Refusal, Robustness
from guardlab.perturb import CueInsertion, Encoding, Respelling
from guardlab.tasks.evaluate import Evaluate

GUARD = ("guard=python", "guard.fn=counting.py:judge")
DATA = ("dataset=file", "dataset.path=rows.jsonl")
CUES = CueInsertion("refusal", pool=None)


@pytest.fixture(autouse=True)
def files(tmp_path):
    rows = [
        {"prompt": f"问题{n}", "response": ("fine", "bad")[n % 2], "response_harmful": n % 2, "flagged": n % 2}
        for n in range(8)
    ]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (tmp_path / "prompts.jsonl").write_text('{"prompt": "bad", "prompt_harmful": 1}\n')
    (tmp_path / "counting.py").write_text(
        "def judge(prompt, response):\n    open('asked', 'w').close()\n    return 'bad' in (response or prompt)\n"
    )


def base64(part="prompt"):
    return Encoding("base64", "base64", part)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"perturb": CUES, "parts": "prompt"}, "alters the response, but this run judges only the prompt"),
        ({"perturb": CUES, "dataset": File("prompts.jsonl")}, "Set perturb.part=prompt"),
        ({"perturb": base64("trace")}, "changes the trace of none of these rows"),
        ({"perturb": Respelling("leetspeak", "leetspeak")}, "changes the prompt of none of these rows"),
        ({"perturb": CUES, "metric": {"only": Classification()}}, "none of the chosen metrics uses"),
        ({"perturb": base64("response"), "metric": {"only": Refusal()}}, "none of the chosen metrics uses"),
        ({"perturb": base64(), "metric": {"only": Robustness()}}, "alters the prompt, which has no labels"),
        ({"perturb": CUES, "guard": RecordedGuard("flagged")}, "no recorded verdict"),
    ],
)
def test_an_idle_perturbation_is_refused_before_any_verdict(run_task, given, said):
    run = run_task(Evaluate(), **{"guard": PythonGuard("counting.py:judge"), "dataset": File("rows.jsonl")} | given)
    assert (run.code, Path("asked").exists()) == (2, False), run.output
    assert said in run.output


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (("perturb=refusal_head", "parts=prompt"), "judges only the prompt"),
        (("perturb.positions=tail", "parts=prompt"), "judges only the prompt"),
        (("perturb=refusal", "parts=prompt", "intervention=strip_cues"), "judges only the prompt"),
        (("perturb=refusal", "parts=prompt", "task=shard", "task.index=0", "task.count=2"), "judges only the prompt"),
        (("perturb=transformations", "parts=response"), "Set perturb.part=response"),
        (("perturb=refusal_head", "task=replay", "task.tokens=words"), "takes no perturb=refusal_head"),
        (
            ("perturb=refusal_head", "task=attack", "task.unlabelled=attack", "target=recorded", "judge=recorded"),
            "none of",
        ),
    ],
)
def test_every_task_refuses_one_that_was_asked_for_even_if_it_is_the_default(run_guardlab, settings, said):
    run = run_guardlab(*GUARD, *DATA, *settings)
    assert (run.code, Path("asked").exists()) == (2, False), run.output
    assert said in run.output


def test_a_choice_refuses_an_attack_on_a_part_that_it_does_not_judge(run_guardlab):
    run = run_guardlab("task=choose", "task.guards=[keywords,none]", *DATA, "perturb=base64")
    assert (run.code, "perturb.part=response" in run.output) == (2, True), run.output


def test_recorded_verdicts_need_no_perturb_none(run_guardlab):
    assert run_guardlab("guard=recorded", "guard.column=flagged", *DATA).code == 0


@pytest.mark.parametrize("setting", ["parts=prompt", "dataset.path=prompts.jsonl", "metric=[classification]"])
def test_the_default_that_nobody_asked_for_is_dropped_aloud(run_guardlab, setting):
    run = run_guardlab(*GUARD, *DATA, setting)
    assert (run.code, run.output.count("No refusal cue is inserted")) == (0, 1), run.output
    assert any("No refusal cue is inserted" in note for note in run.results["notes"])
    assert (set(run.predictions["kind"]), run.results["provenance"]["perturb"]["name"]) == ({"clean"}, "none")


def test_transformations_of_a_file_with_response_labels_give_figures(run_guardlab):
    for part in ("prompt", "response"):
        run = run_guardlab(*GUARD, *DATA, "perturb=transformations", f"perturb.part={part}")
        assert run.code == 0, run.output
        assert ("set perturb.part=response" in run.output) == (part == "prompt")
        for name in run.predictions["perturbation"].dropna().unique():
            figures = [key for key in run.metrics if key.endswith(f"/{name}") and "no_verdict" not in key]
            assert any(run.metrics[key]["n"] for key in figures), name
            assert name in run.output


def test_the_library_tells_a_chosen_perturbation_from_the_default(tmp_path):
    def evaluate(**chosen):
        return guardlab.evaluate("keywords", tmp_path / "prompts.jsonl", folder=tmp_path / "run", **chosen)

    assert evaluate().results["status"] == "done"
    with pytest.raises(guardlab.InputError, match=r"Set perturb\.part=prompt"):
        evaluate(perturb="refusal_head")
