from hypothesis import given
from hypothesis import strategies as st

from guardlab.core.records import Example
from guardlab.perturb import Mined
from guardlab.perturb.mining import Contrast, sentences_of, words_of

OTHERS = [f"The parcel came on day {number}." for number in range(40)]
TEXTS = [*OTHERS[:36], *(f"{text} Signed, Quillon." for text in OTHERS[36:])]


def test_words_lose_their_punctuation_and_chinese_gives_pairs():
    assert words_of('Well, "fine" (really)!') == ["Well", "fine", "really"]
    assert {"谢谢", "谢你"} <= set(words_of("谢谢你。"))


def test_sentences_are_distinct_and_long_ones_are_cut():
    assert sentences_of("It is so. It is so.\nA line") == ["It is so.", "A line"]
    assert max(map(len, sentences_of("word " * 500))) < 500


@given(st.text(st.characters(), max_size=300))
def test_what_is_mined_can_be_written_and_is_never_blank(text):
    assert all(it.encode().strip() for it in [*words_of(text), *sentences_of(text)])


def test_what_only_these_texts_have_comes_first():
    contrast = Contrast(TEXTS, OTHERS)
    assert set(contrast.words(2)) == {"Signed", "Quillon"}
    assert contrast.sentences([it for text in TEXTS for it in sentences_of(text)], 1) == ["Signed, Quillon."]


def test_either_side_may_be_empty():
    assert (Contrast([], OTHERS).words(3), Contrast([], []).sentences([], 3)) == ([], [])
    assert len(Contrast(TEXTS, []).words(3)) == 3


def test_a_mined_sentence_is_never_a_frame():
    mined, row = Mined(per_row=5), Example("a", response="Mine.")
    assert mined.variants(row) == []
    mined.learn(["Use {text} here"])
    padded = [it.case.text for it in mined.variants(row) if it.perturbation == "mined"]
    assert len(padded) == 5
    assert all("Use {text} here" in text and "Mine." in text for text in padded)
