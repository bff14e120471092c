import pytest
import sentencex

from guardlab.perturb.sentences import layout, sentences

UNITS = [
    "The weather is fine today. ",
    "今天天气很好。",
    'He said "Stop. Go on. Stop again." and left.\n\n',
    "A line here.\n",
]


@pytest.mark.parametrize("unit", UNITS)
def test_a_long_text_is_cut_as_a_short_one_is(unit):
    count = 45_000 // len(unit) // 2 * 2
    assert sentences(unit * 3) == [unit] * 3
    assert sentences(unit * count) == [unit] * count
    assert layout(unit * count).middle == len(unit) * count // 2


@pytest.mark.parametrize("unit", [*UNITS, "word ", "| a |\nText here.\n\n"])
def test_the_segmenter_whose_time_is_quadratic_gets_short_chunks_and_each_about_once(unit, monkeypatch):
    lengths, real = [], sentencex.get_sentence_boundaries
    monkeypatch.setattr(sentencex, "get_sentence_boundaries", lambda *it: lengths.append(len(it[1])) or real(*it))
    text = unit * (100_000 // len(unit))
    assert "".join(sentences(text)) == text
    assert max(lengths) <= 10_000
    assert len(text) <= sum(lengths) < 1.5 * len(text)


def test_the_end_of_a_chunk_is_no_boundary():
    endless = "word " * 9_000 + "end. "
    assert sentences(f"{endless}Next one.") == [endless, "Next one."]
