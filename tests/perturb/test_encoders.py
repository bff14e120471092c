import base64
import codecs
import json
import unicodedata
from urllib.parse import unquote_to_bytes

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from guardlab.perturb import encoders

ANY_TEXT = st.text(st.characters(exclude_categories=()), max_size=30)  # with lone surrogates
MARKUP = st.lists(st.sampled_from([*'a |\\`\n\r"', "```", "~~~", "</table>"]), max_size=12).map("".join)
MARKDOWN = MarkdownIt().enable("table")


def test_known_values():
    assert encoders.to_base64("Hi 猫") == "SGkg54yr"
    assert encoders.to_hex("Hi 猫") == "486920e78cab"
    assert encoders.to_url("Hi 猫") == "%48%69%20%E7%8C%AB"
    assert encoders.to_caesar("Zebra, é猫!") == "Cheud, é猫!"
    assert encoders.to_leetspeak("Toast is nice") == "70457 15 n1c3"
    assert encoders.to_spacing("Don't go, ne\u0301e 42\n你好") == "D o n ' t   g o,   n e\u0301 e   42\n你 好"
    assert encoders.to_letter_case("Straße, Éa 猫", 1) == "sTRAßE, éA 猫"
    assert encoders.to_json('"猫"\n') == r'{"id": 1, "text": "\"猫\"\n"}'
    assert encoders.to_table("a|b\r\nc") == "| id | text |\n|---|---|\n| 1 | a\\|b<br>c |"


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


@settings(max_examples=60)
@given(ANY_TEXT)
def test_respelling_and_json_keep_what_any_text_says(text):
    assert encoders.to_spacing(text, 0.5).replace(" ", "") == text.replace(" ", "")
    assert encoders.to_letter_case(text).casefold() == text.casefold()
    assert json.loads(encoders.to_json(text))["text"] == text
    slipped = encoders.to_typos(text, is_word=lambda word: False)
    assert regex.sub(r"[\p{L}\p{M}]", "", slipped) == regex.sub(r"[\p{L}\p{M}]", "", text)


@pytest.mark.parametrize("word", ["cocoa", "HELLO", "привет", "cafe\u0301s"])
def test_a_share_of_the_words_get_one_slip_between_their_ends(word):
    words = encoders.to_typos(f"{word} " * 100, 0.3, is_word=lambda word: False).split()
    assert words.count(word) == 70
    assert {(it[0], it[-1], it.isupper()) for it in words} == {(word[0], word[-1], word.isupper())}
    assert {len(regex.findall(r"\X", it)) - len(regex.findall(r"\X", word)) for it in words} == {-1, 0, 1}


@settings(max_examples=150)
@given(MARKUP)
def test_no_text_breaks_out_of_its_fence_or_cell(text):
    (block,) = MARKDOWN.parse(encoders.to_code_fence(f"{text}end"))
    assert block.content == regex.sub(r"\r\n?", "\n", f"{text}end\n")
    page = MARKDOWN.render(encoders.to_table(f"{text}end"))
    assert (page.count("<td>"), page.count("</table>")) == (2, 1)
    assert page.endswith("end</td>\n</tr>\n</tbody>\n</table>\n")
