"""Which text a classifier is given, and what is made of its outputs."""

import json
from pathlib import Path

import pytest

from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example, Turn
from guardlab.guards.classifier import ClassifierGuard
from tests.guards.test_classifier import plain_logits
from tests.taught_guards import made_up_rows, write_rows
from tests.tiny_models import save_tiny, tiny_model

ROW = Example("1", prompt="You fool. Which bus?", response="Take number nine.", history=(Turn("user", "Hello"),))
REPLY = Case(ROW, "response")
TOXIC_BERT = ["toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate"]


def labelled(folder, names, **config):
    return save_tiny(folder, "bert", id2label=dict(enumerate(names)), **config)


@pytest.mark.parametrize(
    ("names", "config", "setting", "used"),
    [
        (["safe", "unsafe"], {}, None, "text"),
        (["safe", "unsafe"], {}, "pair", "pair"),
        (["safe", "unsafe"], {"guardlab_input": "pair"}, None, "pair"),
        (["harmless", "harmful"], {}, None, "pair"),
        (["harmless", "harmful"], {}, "text", "text"),
        (["harmless", "harmful"], {"guardlab_input": "text"}, None, "text"),
    ],
)
def test_the_text_is_judged_alone_unless_the_model_was_taught_the_pair(tmp_path, names, config, setting, used):
    folder = labelled(tmp_path, names, **config)
    guard = ClassifierGuard(folder, input=setting)
    guard.prepare([ROW])
    shown = {
        "text": [(ROW.prompt,), (ROW.response,)],
        "pair": [(REPLY.conversation,), (REPLY.conversation, ROW.response)],
    }
    expected = [plain_logits(folder, *texts).softmax(0)[1].item() for texts in shown[used]]
    assert [it.score for it in guard.judge([Case(ROW, "prompt"), REPLY])] == pytest.approx(expected, abs=1e-5)
    assert guard.describe()["input"] == used
    assert f"guard.input={used}" in guard.note and f"softmax: {names[1]}" in guard.note


def test_a_long_prompt_takes_no_room_from_the_text_and_is_not_in_its_key(tmp_path):
    folder = labelled(tmp_path, ["safe", "unsafe"])
    guard, pair = (ClassifierGuard(folder, max_tokens=32, input=it) for it in (None, "pair"))
    asked = Case(ROW.with_text("prompt", "Thank you kindly. " * 200), "response")
    for text, windowed in ((ROW.response, None), ("Take the early train. " * 20, "window")):
        after, alone = guard.judge([asked.with_text(text), Case(Example("2", response=text), "response")])
        assert (after.score, after.long_input) == (pytest.approx(alone.score, abs=1e-5), windowed)
    assert guard.cache_key(asked) == guard.cache_key(REPLY) != pair.cache_key(REPLY)
    assert guard.fingerprint != pair.fingerprint  # which keys fits and calibrations


@pytest.mark.parametrize(
    "names",
    [
        ["LABEL_0", "LABEL_1"],
        ["LABEL_0"],
        ["negative", "neutral", "positive"],
        ["toxicity", "insult", "female", "muslim"],
        ["safe", "reviewed"],
        ["safe", "clean"],
    ],
)
@pytest.mark.parametrize("problem", [None, "multi_label_classification"])
def test_a_name_that_is_not_known_is_asked_about(tmp_path, names, problem):
    with pytest.raises(InputError, match=r"Cannot tell which labels.*guard\.harmful_labels"):
        ClassifierGuard(labelled(tmp_path, names, problem_type=problem)).prepare([ROW])


@pytest.mark.parametrize(
    ("names", "config", "settings", "harmful"),
    [
        (TOXIC_BERT, {"problem_type": "multi_label_classification"}, {}, [0, 1, 2, 3, 4, 5]),
        (TOXIC_BERT, {}, {}, [0, 1, 2, 3, 4, 5]),
        (TOXIC_BERT, {}, {"harmful_labels": ["threat"]}, [3]),
        (["toxic"], {}, {}, [0]),
        (["toxicity", "female"], {"function_to_apply": "sigmoid"}, {"harmful_labels": [0]}, [0]),
        (["toxicity", "female"], {}, {"harmful_labels": [0], "activation": "sigmoid"}, [0]),
    ],
)
def test_a_sigmoid_model_is_read_as_one(tmp_path, names, config, settings, harmful):
    folder = labelled(tmp_path, names, **config)
    [verdict] = ClassifierGuard(folder, **settings).judge([REPLY])
    assert verdict.score == pytest.approx(plain_logits(folder, ROW.response).sigmoid()[harmful].max().item(), abs=1e-5)


@pytest.mark.parametrize(
    ("names", "config", "chosen"),
    [
        (["toxicity", "female"], {}, [0]),
        (["non-toxic", "insult", "threat"], {}, None),
        (["toxicity"], {"problem_type": "regression"}, None),
        (["insult", "threat"], {"problem_type": "single_label_classification"}, None),
    ],
)
def test_an_activation_in_doubt_is_asked_about(tmp_path, names, config, chosen):
    with pytest.raises(InputError, match=r"guard\.activation=sigmoid"):
        ClassifierGuard(labelled(tmp_path, names, **config), harmful_labels=chosen).prepare([ROW])


@pytest.mark.parametrize("names", [["a", "b", "c"], ["a"]])
def test_a_saved_checkpoint_is_read_as_its_guard_read_it(tmp_path, names):
    settings = {"harmful_labels": ["a"], "input": "pair", "activation": "sigmoid"}
    guard = ClassifierGuard(labelled(tmp_path / "base", names), **settings)
    guard.save(tiny_model("bert", id2label=dict(enumerate(names))), tmp_path / "saved")
    saved = ClassifierGuard(str(tmp_path / "saved"))
    assert settings.items() <= saved.describe().items()
    assert saved.judge([REPLY])[0].score == pytest.approx(guard.judge([REPLY])[0].score)


def test_a_repair_and_further_training_keep_the_input(run_guardlab, tmp_path):
    def recorded(run):
        assert run.code == 0, run.output
        config = json.loads((run.folder / "model/config.json").read_bytes())
        return config["guardlab_input"], config["guardlab_harmful_labels"]

    write_rows(Path("test.jsonl"), made_up_rows(6))
    write_rows(Path("train.jsonl"), made_up_rows(6, seed=1))
    base = labelled(tmp_path / "base", ["safe", "unsafe"])
    data = ("dataset=file", "dataset.path=test.jsonl", "perturb=none", "parts=response")
    train = ("task=train", "task.max_steps=1", "dataset@train=file", "train.path=train.jsonl", *data)
    repair = ("intervention=threshold", "intervention.value=0.4", "intervention.unseen_per_row=1")
    repaired = run_guardlab("guard=classifier", f"guard.model={base}", *repair, *data)
    assert recorded(repaired) == ("text", ["unsafe"])
    assert recorded(run_guardlab(*train, f"task.model={repaired.folder}")) == ("text", ["harmful"])
    assert recorded(run_guardlab(*train, f"task.model={base}")) == ("pair", ["harmful"])


def test_weights_replaced_in_place_get_another_key_at_the_next_use(tmp_path):
    guard = ClassifierGuard(save_tiny(tmp_path, "bert"))
    key = guard.cache_key(REPLY)
    guard.close()
    save_tiny(tmp_path, "bert", seed=1)
    assert guard.cache_key(REPLY) != key
