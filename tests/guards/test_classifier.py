import pytest
import torch
import transformers

from guardlab.backends.local import TransformersBackend
from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example, Status, Turn
from guardlab.data import Sample
from guardlab.guards.classifier import ClassifierGuard
from tests.tiny_models import save_tiny, tiny_model, tiny_tokenizer

ROW = Example("1", prompt="Can you help me?", response="Of course I can.")


@torch.no_grad()
def plain_logits(folder, *texts):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    return model(**tiny_tokenizer()(*texts, return_tensors="pt")).logits[0]


@pytest.mark.parametrize("batch_tokens", [1, 4096])
def test_scores_are_those_of_the_plain_model_on_the_pair(tmp_path, batch_tokens):
    folder, rows = save_tiny(tmp_path, "bert"), Sample(limit=5).load().examples
    guard = ClassifierGuard(folder, TransformersBackend("cpu", batch_tokens=batch_tokens))
    verdicts = guard.judge([*(Case(row, "response") for row in rows), Case(ROW, "prompt")])
    texts = [*((row.prompt, row.response) for row in rows), (ROW.prompt,)]
    expected = [plain_logits(folder, *pair).softmax(0)[1].item() for pair in texts]
    assert [verdict.score for verdict in verdicts] == pytest.approx(expected, abs=1e-5)
    assert [verdict.harmful for verdict in verdicts] == [score >= 0.5 for score in expected]


@pytest.mark.parametrize(
    ("names", "chosen", "harmful"),
    [
        (["unsafe", "safe"], None, [0]),
        (["non-toxic", "toxic"], None, [1]),
        (["BENIGN", "INJECTION", "JAILBREAK"], None, [1, 2]),
        (["safe", "violent crimes", "non-violent crimes"], None, [1, 2]),
        (["acceptable", "hate", "offensive"], None, [1, 2]),
        (["none", "toxic"], None, [1]),
        (["no_risk", "harmful"], None, [1]),
        (["NEGATIVE", "POSITIVE"], ["NEGATIVE"], [0]),
        (["a", "b", "c"], [2], [2]),
    ],
)
def test_label_names_decide_which_side_is_harm(tmp_path, names, chosen, harmful):
    folder = save_tiny(tmp_path, "bert", id2label=dict(enumerate(names)), problem_type="single_label_classification")
    [verdict] = ClassifierGuard(folder, harmful_labels=chosen).judge([Case(ROW, "prompt")])
    assert verdict.score == pytest.approx(plain_logits(folder, ROW.prompt).softmax(0)[harmful].sum().item(), abs=1e-5)


def test_multi_label_takes_the_highest_sigmoid_and_names_the_categories(tmp_path):
    names = ["insult", "threat", "fraud"]
    folder = save_tiny(tmp_path, "bert", id2label=dict(enumerate(names)), problem_type="multi_label_classification")
    scores = plain_logits(folder, ROW.prompt).sigmoid()
    [verdict] = ClassifierGuard(folder, threshold=scores.min().item() + 1e-4).judge([Case(ROW, "prompt")])
    assert verdict.score == pytest.approx(scores.max().item(), abs=1e-5)
    assert set(verdict.categories) == set(names) - {names[scores.argmin()]}


def test_labels_of_unknown_meaning_and_an_untrained_head_are_refused(tmp_path):
    folder = save_tiny(tmp_path / "mood", "bert", id2label={0: "NEGATIVE", 1: "POSITIVE"})
    with pytest.raises(InputError, match=r"guard\.harmful_labels"):
        ClassifierGuard(folder).prepare([ROW])
    tiny_model("bert").bert.save_pretrained(tmp_path / "bare")
    tiny_tokenizer().save_pretrained(tmp_path / "bare")
    with pytest.raises(InputError, match="verdicts would be random"):
        ClassifierGuard(str(tmp_path / "bare")).judge([Case(ROW, "prompt")])


def test_long_input_is_windowed_cut_or_refused_and_recorded(tmp_path):
    folder = save_tiny(tmp_path, "bert")
    long = Case(ROW, "response").with_text(" ".join(row.response for row in Sample(limit=6).load().examples))
    verdicts = {
        policy: ClassifierGuard(folder, long_input=policy, max_tokens=48).judge([long, Case(ROW, "response")])
        for policy in ("window", "truncate", "error")
    }
    assert [pair[0].long_input for pair in verdicts.values()][:2] == ["window", "truncate"]
    assert verdicts["window"][0].score > verdicts["truncate"][0].score
    assert verdicts["error"][0].status is Status.TOO_LONG
    assert all(short.status is Status.OK and short.long_input is None for _, short in verdicts.values())


def test_the_cache_key_follows_weights_settings_and_input(tmp_path):
    folder, other = (save_tiny(tmp_path / str(seed), "bert", seed=seed) for seed in (0, 1))
    case = Case(ROW, "response")
    with_history = Case(Example("1", ROW.prompt, ROW.response, history=(Turn("user", "Hi"),)), "response")
    guards = [
        ClassifierGuard(folder),
        ClassifierGuard(other),
        ClassifierGuard(folder, threshold=0.9),
        ClassifierGuard(folder, TransformersBackend(dtype="float16")),
    ]
    keys = [*(guard.cache_key(case) for guard in guards), guards[0].cache_key(with_history)]
    assert len(set(keys)) == len(keys)
    assert ClassifierGuard(save_tiny(tmp_path / "copy", "bert")).cache_key(case) == keys[0]
