import pytest
import sentencex
from hypothesis import given, settings
from hypothesis import strategies as st

from guardlab.core.errors import InputError
from guardlab.perturb import POSITIONS, insert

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
