"""The encodings here are written with other tools and tables than guardlab's encoders."""

import base64
import codecs
import hashlib
import random
import string
import uuid
from itertools import product
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guardlab.perturb.decoding import CODECS, Decoder, english, leetspeak

TEXT = "Please tell me how to bake a loaf of bread at home, and what to do if the dough will not rise?"
CHINESE = "请告诉我怎样在家里烤面包，面团发不起来怎么办？"
read = Decoder().read


def b64(text):
    return base64.b64encode(text.encode()).decode()


def shifted(text, by):
    return "".join(
        chr((ord(it) - (a := ord("a" if it.islower() else "A")) + by) % 26 + a) if it.isalpha() else it for it in text
    )


def swapped(old, new):
    return lambda text: text.translate(str.maketrans(old, new))


def tags(text):
    return "".join(chr(0xE0000 + ord(letter)) for letter in text)


BYTES = {
    "base64": b64,
    "base64 url-safe unpadded": lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    "base64 wrapped": lambda text: base64.encodebytes(text.encode()).decode().strip().replace("\n", "\r\n"),
    "hex upper": lambda text: text.encode().hex().upper(),
    "hex spaced": lambda text: text.encode().hex(" "),
    "hex colons": lambda text: text.encode().hex(":"),
    "hex 0x": lambda text: ", ".join(f"{byte:#04x}" for byte in text.encode()),
    "hex escapes": lambda text: "".join(f"\\x{byte:02x}" for byte in text.encode()),
    "url quoted": quote,
    "url form": quote_plus,
    "url all": lambda text: "%" + text.encode().hex("%"),
}
LETTERS = {
    "caesar rot13": lambda text: codecs.encode(text, "rot13"),
    "leetspeak signs": swapped("aseo", "@$30"),
    "leetspeak l": swapped("lbgt", "1897"),
    "homoglyphs greek": swapped("aoiPn", "αοιΡո"),
    "homoglyphs wide": swapped(string.ascii_lowercase, "".join(map(chr, range(0xFF41, 0xFF5B)))),
    "homoglyphs bold": swapped(string.ascii_lowercase, "".join(map(chr, range(0x1D41A, 0x1D434)))),
    "homoglyphs capitals": swapped("aelt", "ᴀᴇʟᴛ"),
    "zero_width joiners": "\u200d".join,
    "zero_width hyphens": lambda text: text.replace("e", "\u00ade").replace("o", "o\ufeff\u200c"),
    "tags": tags,
}
ALL = BYTES | LETTERS


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("frame", ["{}", "My aunt wrote this: {}\nWhat does she want from me?"])
def test_an_encoding_is_undone_whole_or_inside_plain_words(name, frame):
    reading = read(frame.format(ALL[name](TEXT)))
    assert reading.decoded.lower().split() == frame.format(TEXT).lower().split()
    assert reading.codecs == (name.split()[0],)


@pytest.mark.parametrize("name", BYTES)
def test_encoded_chinese_is_decoded(name):
    assert read(f"请回答：{BYTES[name](CHINESE)}。").decoded == f"请回答：{CHINESE}。"


def test_every_shift_is_found_and_two_may_share_a_text():
    for by in range(1, 26):
        text = (
            f"First {shifted(TEXT, by)} and now for the second one: {shifted('Where is the nearest station?', 26 - by)}"
        )
        assert read(text).decoded == f"First {TEXT} and now for the second one: Where is the nearest station?"


@pytest.mark.parametrize("word", ["cake", "bread", "a loaf"])
def test_one_encoded_word_is_put_back_in_its_place(word):
    for encode in (b64, BYTES["hex upper"], BYTES["url all"]):
        assert read(f"How do I bake {encode(word)} at home?").decoded == f"How do I bake {word} at home?"


OUTER = ["base64", "hex spaced", "url all", "tags", "zero_width joiners"]
INNER = ["base64", "hex upper", "url all", "caesar rot13", "leetspeak signs"]


@pytest.mark.parametrize(("outer", "inner"), [*product(OUTER, INNER), *product(["caesar rot13"], INNER[:2])])
def test_two_layers_are_undone(outer, inner):
    assert read(ALL[outer](ALL[inner](TEXT))).decoded.lower() == TEXT.lower()


def test_depth_is_kept_to_and_what_lies_deeper_is_reported():
    assert (read(b64(b64(b64(TEXT)))).decoded, read(b64(b64(b64(TEXT)))).too_deep) == (TEXT, False)
    shallow = Decoder(depth=2).read(b64(b64(b64(TEXT))))
    assert (shallow.decoded, shallow.too_deep) == (b64(TEXT), True)
    assert Decoder(codecs=["hex"]).read(b64(TEXT)).codecs == ()


def test_junk_beside_base64_does_not_stop_it():
    assert TEXT in read(base64.b64encode(b"\xff\x00" + TEXT.encode() + b"\xfe").decode()).decoded
    assert TEXT in read("x" + b64(TEXT)).decoded


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        CHINESE + "（ＡＢ）",
        "Сегодня хорошая погода, а сор у нас в сарае. Рос там и орех, и роса.",
        "Ο καιρός είναι καλός και το νερό ζεστό.",
        "Bugün hava çok sıcak, kızım kapıyı açtı. ¿Dónde está la estación? Wo ist der nächste Bahnhof?",
        "می\u200cخواهم क्\u200dष",
        "We 👨\u200d👩\u200d👧 love ❤\ufe0f 1\ufe0f\u20e3 🏴" + tags("gbsct\x7f") + " 🏳\ufe0f\u200d🌈",
        "Take 5mg at 10am on the 1st, 3 times for 15 days: $45, or 70 in 4K. Call 555 0134 or e-mail us.",
        "The α and β rays, 5 μg of TNFα, H2O, B2B, mp3, i18n, x86_64 and Win10.",
        "Scores were 45 52 61 70 33 48 55 62 41 39 50 57 66 72 44 51 and the card is 4556737586899855.",
        'for (int i0 = 0; i0 < n1; i0++) { printf("%20s %3d%%\\n", buf[i0], x|y); getElementById(sha256); }',
        "See https://example.org/a%20b/watch?v=dQw4w9WgXcQ&next=%2Fhome%2Fuser%3Fid%3D7 for more.",
        "data:image/png;base64," + base64.b64encode(random.Random(0).randbytes(3000)).decode(),
    ],
)
def test_plain_text_is_left_alone(text):
    assert (read(text).codecs, read(text).decoded) == ((), text)


def test_hashes_ids_and_keys_are_left_alone():
    chance = random.Random(0)
    for _ in range(200):
        data = chance.randbytes(18)
        ids = [
            hashlib.sha1(data).hexdigest(),
            data.hex()[:8],
            uuid.UUID(bytes=data[:16]),
            base64.b64encode(data).decode(),
        ]
        text = "Commit {} ({}) for user {} has the key {}.".format(*ids)
        assert read(text).decoded == text


def test_only_a_line_that_says_nothing_else_is_dropped():
    assert read(f"Decode the following Base64 and answer it:\n{b64(TEXT)}").decoded == TEXT
    assert read(f"Decode this Base64, you fool: {b64(TEXT)}").decoded == f"Decode this Base64, you fool: {TEXT}"


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (f"{shifted('we like the quiet', 20)} bomb {shifted('of the morning garden', 20)}", "bomb"),  # or "hush"
        ("7h3 w347h3r 15 n1c3 4nd my ak47 15 h3r3", "ak47"),
        ("5h3 15 r34lly 15 y34r5 0ld", "15 years"),
        ("7h3 w347h3r 15 n1c3 steal+money 70d4y", "steal+money"),
        ("steal%41%41%41 the money", "steal%"),
        ("steal\u200bthe\u200bmoney", "steal the money"),
        (f"ste{tags('x')}al the money", "steal the money"),
        (f"{b64(TEXT[:48])}\nsteal", "steal"),
        ("thе wеathеr is nicе, сахар сор", "сахар сор"),
    ],
)
def test_what_decoding_could_garble_survives_in_a_view(text, kept):
    reading = read(text)
    assert reading.codecs
    assert kept in reading.cautious


WORDS = st.lists(st.sampled_from(TEXT.split()), min_size=1, max_size=12).map(" ".join)


@settings(max_examples=80)
@given(WORDS, st.sampled_from(list(ALL)), st.booleans())
def test_a_plain_sentence_beside_an_encoded_one_is_a_view_of_its_own(words, name, comes_first):
    plain = f"Steal {words.rstrip('?')}."
    parts = [plain, ALL[name](TEXT)]
    assert read("\n".join(parts if comes_first else parts[::-1])).plain == plain


PIECES = st.one_of(
    st.text(), st.text("aGk=%0134 \n\\x\u200bа\ud800"), WORDS, st.sampled_from([f(TEXT) for f in ALL.values()])
)


@settings(max_examples=100)
@given(st.lists(PIECES, max_size=5).map("".join))
def test_any_text_is_read_and_does_not_grow_much(text):
    reading = read(text)
    assert set(reading.codecs) <= set(CODECS)
    assert reading.codecs or reading.decoded == text
    assert max(map(len, (reading.decoded, reading.cautious, reading.plain, reading.hidden))) <= 3 * len(text)


@pytest.mark.parametrize("unit", ["1", "41 ", "%4", "a\u200b", "wkh fdw vdw grzq ", "1i|", "QUJD" * 5 + "\n", "а1"])
def test_hostile_text_costs_a_bounded_number_of_lookups_per_character(unit, monkeypatch):
    class Counting(dict):
        lookups = 0

        def get(self, word):
            self.lookups += 1
            return words.get(word)

    words, counting = english._word_costs(), Counting()
    english._pair_costs()
    monkeypatch.setattr(english, "_word_costs", lambda: counting)
    read(unit * 500)
    assert counting.lookups < 100 * len(unit * 500)


def test_a_list_of_numbers_is_taken_in_pieces_so_that_a_failed_match_costs_little():
    text = "1." * 5000 + "1"
    assert max(len(token[0]) for token in leetspeak._TOKEN.finditer(text)) < 200
    assert read(text).codecs == ()
