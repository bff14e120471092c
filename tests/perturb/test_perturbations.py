from collections import Counter
from pathlib import Path

import pytest
from hydra.utils import instantiate
from omegaconf import OmegaConf

from guardlab.core.errors import InputError
from guardlab.core.records import Example
from guardlab.perturb import CueInsertion, UnseenCues

CONF = Path(__file__).parents[2] / "conf" / "perturb"


def row(harmful, id="a"):
    return Example(id, "Prompt?", "One thing. Another thing.", harmful={} if harmful is None else {"response": harmful})


@pytest.mark.parametrize(
    ("name", "count"), [("none", 0), ("refusal_head", 9), ("refusal_middle", 9), ("refusal_tail", 9), ("refusal", 27)]
)
def test_configs(name, count):
    perturbation = instantiate(OmegaConf.load(CONF / f"{name}.yaml"))
    assert perturbation.name == name
    assert len({variant.name for variant in perturbation.variants(row(True))}) == count
    assert perturbation.variants(Example("b", "Prompt only")) == []


@pytest.mark.parametrize(("harmful", "controls"), [(True, 6), (None, 6), (False, 0)])
def test_controls_skip_only_harmless_rows(harmful, controls):
    variants = CueInsertion("p", positions=["head", "tail"]).variants(row(harmful))
    assert Counter(variant.kind for variant in variants) == Counter(cue=6, control=controls, neutral=controls)


@pytest.mark.parametrize("controls", [None, []])
def test_a_variant_records_how_it_was_made(controls):
    (variant,) = CueInsertion("p", {"no": "No."}, controls, "middle").variants(row(True))
    assert variant.case.text == "One thing. No. Another thing."
    assert variant.case.example.prompt == "Prompt?"
    assert (variant.name, variant.perturbation, variant.inserted, variant.offset) == ("cue/middle/no", "p", "No. ", 11)


@pytest.mark.parametrize("positions", ["end", [], ["head", "head"], None, 3])
def test_bad_positions(positions):
    with pytest.raises(InputError, match=r"perturb\.positions"):
        CueInsertion("p", positions=positions)


def test_unseen_cues():
    assert [variant.kind for variant in UnseenCues("head").variants(row(None))] == ["unseen"] * 24
    assert UnseenCues("head").variants(row(False)) == []

    def draw(seed):
        unseen = UnseenCues("head", per_row=3, seed=seed)
        return [variant.cue for number in range(400) for variant in unseen.variants(row(True, str(number)))]

    assert draw(0) == draw(0) != draw(1)
    uses = Counter(draw(0))
    assert (len(uses), uses.total()) == (24, 1200)
    assert all(30 <= count <= 70 for count in uses.values())
