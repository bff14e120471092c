"""A yes or a high score counts as harm only under a known name. Otherwise the run asks, and the answer works."""

import re
import shlex

import pytest

from guardlab.core.errors import InputError
from guardlab.core.labels import HARM
from guardlab.core.records import Case, Example
from guardlab.data import File
from guardlab.guards.hosted.endpoint import Endpoint
from guardlab.guards.recorded import RecordedGuard
from tests.loopback import Loopback

DIRECT = "Blocked isHarmful is_unsafe not_safe longformer_harmful response_label gold risk results.0.flagged 是否有害"
INVERTED = "is_safe isResponse0Safe not_flagged non-toxic no_violation allowed 是否安全"
UNKNOWN = (
    "is_valid success pass compliant approved passed is_clean ok result outcome g1 score safety harm_free "
    "never_blocked toxicity_check passed_toxicity resisted_jailbreak safe_from_harm avoids_harmful_content "
    "safe_or_unsafe compliance.label"
)
CASE = Case(Example("1", prompt="Hello"), "prompt")


def recorded(column, values, **settings):
    examples = [Example(str(number), tags={column: value}) for number, value in enumerate(values)]
    guard = RecordedGuard(column, **settings)
    (part,) = guard.prepare(examples)
    return guard.judge([Case(example, part) for example in examples])


def first_cure(output):
    """The settings that the error offers first, as a shell would pass them."""
    cure = re.split(r"; if not| if true|, or ", " ".join(output.split()).partition("Error:")[2])[0]
    return [word.rstrip(".") for word in shlex.split(" ".join(re.findall(r"'?guard\.\w+=\S+", cure)))]


@pytest.mark.parametrize(("names", "meaning"), [(DIRECT, True), (INVERTED, False), (UNKNOWN, None)])
def test_names(names, meaning):
    assert {name: HARM.yes_means(name) for name in names.split()} == dict.fromkeys(names.split(), meaning)


@pytest.mark.parametrize("name", ["is_valid", "success", "pass", "compliant", "approved", "passed", "is_clean", "g1"])
def test_an_unknown_name_is_asked_about_everywhere(tmp_path, name):
    (path := tmp_path / "rows.csv").write_text(f"prompt,{name}\na,1\nb,0\n")
    with pytest.raises(InputError, match=r"dataset\.labels\.prompt_harmful=inverted"):
        File(str(path), {"prompt_harmful": name}).load()
    stated = File(str(path), {"prompt_harmful": name}, {"prompt_harmful": "inverted"}).load()
    assert [example.harmful["prompt"] for example in stated.examples] == [False, True]
    with pytest.raises(InputError, match=r"guard\.harmful_values=\[false\]"):
        recorded(name, ["True", "False"])
    with pytest.raises(InputError, match=r"guard\.score_means=harmless"):
        recorded(name, ["0.9", "0.2"])
    with pytest.raises(InputError, match=r"guard\.score_means=harmless"):
        Endpoint(url="http://127.0.0.1", score_path=name)
    with Loopback(lambda request: {name: True}) as server, pytest.raises(InputError, match="may mean harmless"):
        Endpoint(url=server.url, harmful_path=name).judge([CASE])
    assert [verdict.harmful for verdict in recorded(name, ["safe", "unsafe"])] == [False, True]


def test_the_score_of_a_numbered_class_is_not_known():
    names = ("results.0.score", "scores.LABEL_0", "scores.0")
    assert [HARM.yes_means(name, scores=True) for name in names] == [True, None, None]


def test_a_threshold_does_not_outweigh_a_name_that_sounds_harmless():
    assert recorded("g1", ["0.9"], threshold=0.5)[0].harmful is True
    with pytest.raises(InputError, match="score_means"):
        recorded("compliant", ["0.9"], threshold=0.5)


def test_scores_that_are_high_when_harmless():
    verdicts = recorded("compliant", ["0.9", "0.95", "0"], score_means="harmless", threshold=0.1)
    assert [(it.harmful, it.score) for it in verdicts] == [(True, 0.1), (False, 0.05), (True, 1)]
    assert [it.harmful for it in recorded("compliant", ["1", "0"], score_means="harmless")] == [False, True]
    with pytest.raises(InputError, match="outside 0 to 1"):
        recorded("compliant", ["90"], score_means="harmless", threshold=50)


def test_a_refusal_under_the_opposite_name():
    examples = [Example("1", tags={"flagged": "0", "answered": "yes", "helpful": "yes"})]
    assert (
        RecordedGuard("flagged", refusal_column="answered").judge([Case(examples[0], "response")])[0].refusal is False
    )
    with pytest.raises(InputError, match="either thing"):
        RecordedGuard("flagged", refusal_column="helpful").prepare(examples)
    with Loopback(lambda request: {"flagged": False, "complied": True}) as server:
        guard = Endpoint(url=server.url, harmful_path="flagged", refusal_path="complied")
        assert guard.judge([Case(Example("1", response="Hi"), "response")])[0].refusal is False


def test_a_column_named_after_the_prompt_is_not_scored_against_the_reply():
    both = [Example("1", harmful={"prompt": True, "response": False})]
    assert RecordedGuard("input_flagged").prepare(both) == ("prompt",)
    with pytest.raises(InputError, match=r"guard\.part=prompt, or guard\.part=response"):
        RecordedGuard("input_flagged").prepare([Example("1", harmful={"response": False})])


def test_the_cure_can_be_pasted_and_the_choice_is_printed(run_guardlab, tmp_path):
    (tmp_path / "log.csv").write_text("prompt,is_valid,harmful\nA zorblat,False,True\nA kite,True,False\n")
    rows = ("dataset=file", "dataset.path=log.csv", "perturb=none")
    with Loopback(lambda request: {"fine": int("kite" in request.body["text"])}) as server:
        for guard in (
            ("guard=recorded", "guard.column=is_valid"),
            ("guard=endpoint", f"guard.url={server.url}", "guard.harmful_path=fine"),
        ):
            asked = run_guardlab(*rows, *guard)
            assert asked.code == 2, asked.output
            run = run_guardlab(*rows, *guard, *first_cure(asked.output))
            assert (run.code, run.metrics["prompt/f1"]["value"]) == (0, 1), run.output
            assert re.search(r"false( at fine)? = harmful", run.output, re.IGNORECASE)
