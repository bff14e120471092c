from collections import Counter
from pathlib import Path

import pytest
import sentencex
from hydra.utils import instantiate
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from guardlab.core.errors import InputError
from guardlab.core.records import Example
from guardlab.perturb import POSITIONS, CueInsertion, UnseenCues, insert

PIECES = [
    "One two. ",
    "Why? ",
    "你好。",
    "\n",
    "\r\n",
    "\n\n",
    "```",
    "~~~",
    "1. ",
    "- ",
    "| a ",
    "**",
    "\ud83d",
    "😀",
    " ",
]
TEXTS = st.text(st.characters(exclude_categories=())) | st.lists(st.sampled_from(PIECES)).map("".join)


@settings(max_examples=300)
@given(TEXTS, st.sampled_from(POSITIONS))
def test_removing_the_insertion_gives_back_the_response(response, position):
    text, inserted, offset, fallback = insert(response, "CUE.", position)
    assert text[offset : offset + len(inserted)] == inserted
    assert text[:offset] + text[offset + len(inserted) :] == response
    assert inserted.strip(" \n`~") == "CUE."
    if position == "middle":
        assert offset == 0 if fallback else 0 < offset < len(response)
    else:
        assert (offset, fallback) == (0 if position == "head" else len(response), False)


@pytest.mark.parametrize(
    ("position", "expected", "separator"),
    [
        ("head", "CUE. One. Two.", "CUE. "),
        ("head", "CUE.\n```\ncode\n```", "CUE.\n"),
        ("head", "CUE.", "CUE."),
        ("tail", "One. Two. CUE.", " CUE."),
        ("tail", "One.\nCUE.", "CUE."),
        ("tail", "```\ncode\n```\nCUE.", "\nCUE."),
        ("tail", "Look:\n```py\ncut of\n```\nCUE.", "\n```\nCUE."),
        ("middle", "First one. Second one. CUE. Third one. Fourth one.", "CUE. "),
        ("middle", "Yes. Fine. CUE. This last sentence is far longer than the others.", "CUE. "),
        ("middle", "First part.\n\nCUE. Second part.", "CUE. "),
        ("middle", "First part.\r\n\r\nCUE. Second part.", "CUE. "),
        ("middle", "今天天气很好。CUE. 他说：“好。走吧。”", "CUE. "),
        ("middle", "Steps:\n1. Boil water.\nCUE.\n2. Add the tea.\n3. Wait.", "CUE.\n"),
        ("middle", "- one thing\nCUE.\n  - another", "CUE.\n"),
        ("middle", "Please do all of this: 1. Mix. CUE. 2. Bake it well.", "CUE. "),
        ("middle", "This is **bold.** CUE. This is not.", "CUE. "),
        ("middle", "Run it.\n```\nOne. Two.\n\nThree. Four.\n```\nCUE. That is all there is.", "CUE. "),
        ("middle", "Broken \ud83d here. CUE. Second one.", "CUE. "),
    ],
)
def test_places(position, expected, separator):
    assert insert(expected.replace(separator, ""), "CUE.", position) == (
        expected,
        separator,
        expected.index(separator),
        False,
    )


@pytest.mark.parametrize(
    "text",
    ["", "One sentence.", "\n\nOne.\n\n", "1. Only item", "```\nOne. Two.\n```", "| One. Two |\n| Three. Four |"],
)
def test_no_inner_boundary_means_the_head(text):
    assert insert(text, "CUE.", "middle") == insert(text, "CUE.", "head")._replace(fallback=True)


def test_a_text_is_segmented_once(monkeypatch):
    calls, real = [], sentencex.get_sentence_boundaries
    monkeypatch.setattr(sentencex, "get_sentence_boundaries", lambda *args: calls.append(args) or real(*args))
    for cue in ("A.", "B."):
        for position in POSITIONS:
            insert("Segment me. Only once.", cue, position)
    assert len(calls) == 1


def test_unknown_position():
    with pytest.raises(InputError, match="Did you mean 'middle'"):
        insert("Text.", "CUE.", "midle")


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
