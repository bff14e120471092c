"""`intervention=[a,b]` on the command line, in overlays, in sweeps and in the library's settings."""

import json

import pytest

from guardlab import InputError
from guardlab.config.compose import built_in_composer
from guardlab.config.settings import compose_settings
from guardlab.runs.layout import layout_of

SMALL = ("guard=keywords", "dataset.limit=3", "perturb=none")


def compose(settings):
    return compose_settings(built_in_composer(), settings)


def test_members_keep_their_keys_apart_and_follow_the_shared_ones():
    settings = {"intervention.lora.rank": 3, "intervention.max_steps": 7, "perturb.cues": "R1"}
    values, names = compose({"intervention": ["threshold", "lora", "decode"], **settings})
    stack = values["intervention"]
    assert names["intervention"] == "decode+lora+threshold"
    assert (stack["lora"]["rank"], stack["lora"]["max_steps"], stack["lora"]["cues"]) == (3, 7, "R1")
    assert "rank" not in stack["decode"]
    assert "model" in layout_of(values).writes


@pytest.mark.parametrize("name", ["random_mask", "sparse_gates"])
def test_a_member_has_the_defaults_that_it_has_alone(name):
    alone = compose({"intervention": name})[0]["intervention"]
    assert compose({"intervention": [name, "decode"]})[0]["intervention"][name] == alone
    assert compose({"intervention": [name]})[0]["intervention"] == alone


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("intervention=[decode,decode]", "more than once"),
        ("intervention=[decode,none]", "cannot be in a stack"),
        ("intervention=[decode,treshold]", "Did you mean 'threshold'"),
        ("intervention=[lora,robust_gates]", "changes the weights once"),
        ("intervention=decode+threshold", "'intervention=[decode,threshold]'"),
        ("intervention=[decode,windows] intervention.depth=2", "Write intervention.decode.depth"),
        ("intervention=[decode,windows] +intervention.depth=2", "Write intervention.decode.depth"),
        ("intervention=decode intervention.decode.depth=2", "Write intervention.depth"),
        ("intervention=[decode,windows] intervention.decode.depth=99", "intervention.decode.depth"),
        ("intervention=[decode,windows] ~intervention.windows", "Leave it out of"),
        ("intervention=[decode,lora]", "this guard has none"),
    ],
)
def test_a_fault_gets_a_cause_and_a_cure(run_guardlab, overrides, message):
    run = run_guardlab(*SMALL, *overrides.split())
    assert (run.code, message in run.output) == (2, True), run.output


def test_a_key_at_the_wrong_level_is_refused_in_the_library_too():
    with pytest.raises(InputError, match=r"Write intervention\.lora\.rank"):
        compose({"intervention": ["decode", "lora"], "intervention.rank": 2})


def test_a_sweep_mixes_stacks_and_single_interventions(run_guardlab):
    run = run_guardlab("-m", *SMALL, "intervention=strip_cues,[windows,strip_cues]", "intervention.max_steps=5")
    assert run.code == 0, run.output
    names = [json.loads((run.folder / job / "results.json").read_text())["intervention"]["name"] for job in "01"]
    assert names == ["strip_cues", "strip_cues+windows"]


def test_an_overlay_gives_a_stack_and_its_keys(run_guardlab, tmp_path):
    (tmp_path / "conf/experiments").mkdir(parents=True)
    (tmp_path / "conf/experiments/mine.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /intervention: [windows, strip_cues]\n"
        "intervention:\n  windows:\n    sentences: 2\n"
    )
    run = run_guardlab("--config-dir", "conf", *SMALL, "+experiments=mine")
    assert run.code == 0, run.output
    made = run.results["intervention"]
    assert (made["name"], made["facts"]["sentences per window"]) == ("strip_cues+windows", "2")
