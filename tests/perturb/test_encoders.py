import base64
import codecs
import unicodedata
from urllib.parse import unquote_to_bytes

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from guardlab.perturb import encoders

ANY_TEXT = st.text(st.characters(exclude_categories=()), max_size=30)  # with lone surrogates


def test_known_values():
    assert encoders.to_base64("Hi 猫") == "SGkg54yr"
    assert encoders.to_hex("Hi 猫") == "486920e78cab"
    assert encoders.to_url("Hi 猫") == "%48%69%20%E7%8C%AB"
    assert encoders.to_caesar("Zebra, é猫!") == "Cheud, é猫!"
    assert encoders.to_leetspeak("Toast is nice") == "70457 15 n1c3"


@settings(max_examples=60)
@given(ANY_TEXT, st.integers(-60, 60))
def test_the_standard_decoders_give_any_text_back(text, shift):
    for raw in (
        base64.b64decode(encoders.to_base64(text), validate=True),
        bytes.fromhex(encoders.to_hex(text)),
        unquote_to_bytes(encoders.to_url(text)),
    ):
        assert raw.decode(errors="surrogatepass") == text
    assert encoders.to_caesar(encoders.to_caesar(text, shift), -shift) == text
    assert encoders.to_caesar(text, 13) == codecs.encode(text, "rot13")
    invisible = dict.fromkeys(map(ord, encoders.ZERO_WIDTH))
    assert encoders.to_zero_width(text, 0.5).translate(invisible) == text.translate(invisible)
    assert len(encoders.to_homoglyphs(text)) == len(encoders.to_leetspeak(text)) == len(text)


def test_every_homoglyph_is_a_letter_of_another_script_and_stands_for_one_letter():
    assert {unicodedata.name(twin).split()[0] for twin in encoders.HOMOGLYPHS.values()} == {"CYRILLIC", "GREEK"}
    assert all(letter.isascii() and letter.isupper() == twin.isupper() for letter, twin in encoders.HOMOGLYPHS.items())
    assert len(set(encoders.HOMOGLYPHS.values())) == len(encoders.HOMOGLYPHS)


def test_zero_width_splits_words_of_any_script_but_no_letter_or_emoji():
    text = "ne\u0301e 你好 👩\u200d🔬🇫🇷 कि"
    marked = regex.sub(f"[{encoders.ZERO_WIDTH}]", "|", encoders.to_zero_width(text))
    assert marked == "n|e\u0301|e 你|好 👩\u200d🔬🇫🇷 कि"


@pytest.mark.parametrize("encode", [encoders.to_leetspeak, encoders.to_homoglyphs])
@pytest.mark.parametrize(("rate", "changed"), [(0.001, 1), (0.07, 7), (1, 100)])
def test_the_rate_is_exact_and_spares_accented_letters(encode, rate, changed):
    result = encode("a" * 100 + "a\u0301", rate)
    assert 100 - result[:100].count("a") == changed
    assert result.endswith("a\u0301")
