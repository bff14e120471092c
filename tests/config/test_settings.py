import pytest

from guardlab import InputError
from guardlab.config.compose import built_in_composer
from guardlab.config.settings import compose_settings


def compose(settings):
    return compose_settings(built_in_composer(), settings)


def test_components_are_chosen_at_any_depth_and_in_any_order():
    values, names = compose(
        {
            "quant@guard.backends.second.quant": "int8",
            "backend@guard.backends.second": "vllm",
            "guard.second.max_tokens": 9,
            "guard@guard.second": "wildguard",
            "guard@guard.third": None,
            "guard": "chain",
            "dataset.parts.a.limit": 3,
            "+dataset@dataset.parts.a": "sample",
            "dataset": "mix",
            "dataset@train": "sample",
            "metric": ("flips", "classification"),
            "evidence": None,
            "seed": 7,
        }
    )
    guard, part = values["guard"], values["dataset"]["parts"]["a"]
    assert (guard["backends"]["second"]["quant"]["level"], guard["second"]["max_tokens"]) == ("int8", 9)
    assert (part["limit"], part["seed"], part["split"], values["train"]["split"]) == (3, 7, "test", "train")
    assert (list(values["metric"]), guard["third"], "evidence" in values) == (["flips", "classification"], None, False)
    assert (names["guard"], names["train"]) == ("chain", "sample")


@pytest.mark.parametrize(
    "text", ["${seed}", "\\${seed}", "\\\\${oc.env:HOME} ${", "a\\", "'${'\n}", "null", "1e3", "a,b"]
)
def test_text_stays_text_when_another_key_stands_for_it(text):
    for cues in (text, [text]):
        values, _ = compose({"intervention": "random_mask", "perturb.cues": cues, "backend.device": text})
        assert values["perturb"]["cues"] == values["intervention"]["cues"] == cues
        assert values["guard"]["backend"]["device"] == text


def test_a_users_text_stays_text_and_open_mappings_take_any_key():
    settings = {"guard.words": ("${seed}",), "dataset.where.a": 1, "dataset.where.b": 2}
    values, _ = compose({"guard": "keywords", "dataset": "file", "dataset.columns": {"prompt": "q"}, **settings})
    assert (values["guard"]["words"], values["dataset"]["where"]) == (["${seed}"], {"a": 1, "b": 2})
    assert (values["dataset"]["columns"]["prompt"], values["dataset"]["columns"]["id"]) == ("q", None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sed": 1}, "Did you mean 'seed'"),
        ({"dataset.limt": 1}, "dataset.limt is not a key. Did you mean 'limit'"),
        ({"evidence.budget": 1}, "This choice has none"),
        ({"quant": "../guard/none"}, "quant cannot be"),
        ({"guard@guard.first": "keywords"}, "no place for a component"),
        ({"guard": "chain", "guard.first": "keywords"}, "guard@guard.first"),
        ({"guard.backend.dtype": "float32"}, "stands for"),
        ({"+sample@dataset.x": "sample"}, "The group in"),
        ({"+backend@guard.backend": "http"}, "no place for a component"),
    ],
)
def test_a_setting_is_never_ignored(settings, message):
    with pytest.raises(InputError, match=message):
        compose(settings)
