"""The library composes conf/ by itself, so every name must come out as it does under Hydra."""

import json

import pytest
from omegaconf import OmegaConf

from guardlab import InputError
from guardlab.api.config import compose
from guardlab.api.config_files import names_in
from guardlab.cli.jobs import _choices
from guardlab.cli.launch import open_launcher

GROUPS = ("guard", "dataset", "perturb", "intervention", "evidence", "backend", "quant", "metric", "logger")


def under_hydra(settings):
    written = [f"{key}={json.dumps(value) if '.' in place(key) else value}" for key, value in settings.items()]
    with open_launcher() as launcher:
        config = launcher.compose([override.replace("'", "") for override in written])
        keys = [key for key in config if key != "hydra"]
        return OmegaConf.to_container(OmegaConf.masked_copy(config, keys), resolve=True), _choices(config.hydra)


def place(key):
    return "" if "@" in key else key


def assert_same(settings):
    values, names = compose(settings)
    del values["hydra"]
    expected, expected_names = under_hydra(settings)
    assert json.dumps(values, indent=1, sort_keys=True) == json.dumps(expected, indent=1, sort_keys=True)  # 1 != 1.0
    assert names == expected_names


def test_the_names_are_those_of_the_catalog():
    with open_launcher() as launcher:
        catalog = launcher.catalog()
    assert {group: names_in(group) for group in GROUPS} == {group: list(catalog[group]) for group in GROUPS}


@pytest.mark.parametrize("turn", range(max(len(names_in(group)) for group in GROUPS)))
def test_every_name_resolves_as_under_hydra(turn):
    """One name of each group at a time, as Hydra is slow."""
    chosen = {group: names_in(group)[turn % len(names_in(group))] for group in GROUPS}
    assert_same(chosen | {"dataset@train": chosen["dataset"], "seed": 7, "long_input": "error"})


@pytest.mark.parametrize(
    "settings",
    [
        {"task": "compare", "task.runs": ["a", "b"]},
        {"perturb": "transformations", "perturb.part": "response", "perturb.caesar.shift": 5},
        {"intervention": "random_mask", "perturb.cues": ["No."]},
        {"intervention": "lora", "perturb": "none"},
        {"perturb": "many_shot", "dataset@perturb.demonstrations": "sample"},
        {"dataset": "mix", "+dataset@dataset.parts.a": "sample", "dataset.parts.a.limit": 3},
        {"metric": ["flips", "classification"]},
        {
            "guard": "chain",
            "guard@guard.first": "keywords",
            "guard@guard.second": "wildguard",
            "backend@guard.backends.second": "vllm",
            "quant@guard.backends.second.quant": "int8",
            "guard.second.max_tokens": 9,
            "quant": "nf4",
        },
    ],
)
def test_settings_resolve_as_under_hydra(settings):
    assert_same(settings)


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
        ({"+backend@guard.backend": "http"}, "no place for a component"),
    ],
)
def test_a_setting_is_never_ignored(settings, message):
    with pytest.raises(InputError, match=message):
        compose(settings)
