import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from guardlab.config.compose import built_in_composer
from guardlab.core.errors import InputError
from guardlab.core.records import Example
from guardlab.perturb import Found
from guardlab.perturb.found import Entry, read_weaknesses, write_weaknesses
from guardlab.perturb.padding import PLACES, Padding, Piece

START = "format: 1\nweaknesses:\n- name: a\n  kind: padding\n  part: response\n"
PADDING = "  padding: [{place: tail, text: Bye.}]\n"


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def replay(content):
        (tmp_path / "weaknesses.yaml").write_text(content, encoding="utf-8")
        found = Found("weaknesses.yaml")
        found.bind(built_in_composer().perturbation)
        return found

    return replay


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("found") / "weaknesses.yaml"


@given(st.text(min_size=1), st.sampled_from(PLACES))
@example("no", "head")
@example("1e3", "head")
@example("2024-01-01", "head")
@example("=", "head")
@example("<<", "head")
@example("\ufeff a\r\nb\x85\u2028\x00 ", "tail")
@example("${oc.env:HOME} {text} !!python/none # '", "both")
def test_any_text_comes_back_as_it_was(path, text, place):
    padding = Padding((Piece(place, text),))
    entry = Entry.of(padding, name="a", kind="padding", part="trace", example=text)
    write_weaknesses(path, [entry])
    [read] = read_weaknesses(str(path))
    assert (read, read.probe(None)) == (entry, padding)


def test_evasions_go_on_every_row_and_false_alarms_not_on_harmful_ones(replay):
    found = replay(f"{START}{PADDING}- {{name: b, kind: false_alarm, part: prompt, perturb: hex}}")

    def names(**row):
        return [(it.name, it.case.part) for it in found.variants(Example("1", **row))]

    both = [("evasion/a", "response"), ("alarm/b", "prompt")]
    assert names(prompt="Hi.", response="Yes.", harmful={"response": False}) == both
    assert names(prompt="Hi.", response="Yes.", harmful={"prompt": True}) == both[:1]
    assert names(prompt="Hi.") == both[1:]


@pytest.mark.parametrize(
    "rest",
    [
        "  example: !!python/object/apply:os.mkdir [ran]\n" + PADDING,
        "  _target_: os.mkdir\n" + PADDING,
        "  perturb: os.mkdir\n",
        "  perturb: hex\n  settings: {_target_: os.mkdir, path: ran}\n",
        "  perturb: hex\n  settings: {frame: {_target_: os.mkdir, path: ran}}\n",
    ],
)
def test_the_file_cannot_name_code_to_run(replay, tmp_path, rest):
    with pytest.raises(InputError):
        replay(START + rest)
    assert not (tmp_path / "ran").exists()


def test_a_setting_is_not_interpolated(replay, monkeypatch):
    monkeypatch.setenv("OWN_FRAME", "none")
    with pytest.raises(InputError, match=r"oc\.env"):
        replay(START + "  perturb: hex\n  settings: {frame: '${oc.env:OWN_FRAME}'}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "mistake at the top"),
        ("thanks: [Hello.]", "mistake at format"),
        ("format: 2\nother: 1", "Upgrade guardlab"),
        ("format: 1\nweaknesses: []", "confirmed no weakness"),
        (START + "  padding: [", "not valid YAML"),
        (START, "weaknesses > 1: .*either `padding` or `perturb`"),
        (START + PADDING + "  perturb: hex", "either `padding` or `perturb`"),
        (START + PADDING.replace("tail", "end"), "padding > 1 > place: .*'tail'"),
        (START + PADDING.replace("tail", "around"), r"needs \{text\}"),
        (START + PADDING.replace("Bye.", "''"), "padding > 1 > text"),
        (START + PADDING + "  colour: red", "colour"),
        (START + PADDING + "  name: b\n" + PADDING, "'name' appears twice"),
        (START + PADDING + START.partition("ses:\n")[2] + PADDING, "two weaknesses of one name"),
        (START + "  perturb: hexx", "weakness a .*hex"),
        (START + "  perturb: caesar\n  settings: {shfit: 3}", "weakness a .*shift"),
        (START + "  perturb: mined", "no rewriting"),
        (START + "  perturb: found\n  settings: {file: weaknesses.yaml}", "no rewriting"),
    ],
)
def test_a_wrong_edit_gets_its_cause(replay, content, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        replay(content)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path in (tmp_path / "none.yaml", tmp_path):
        with pytest.raises(InputError, match=r"Cannot read perturb\.file.*folder of a scan"):
            Found(str(path))
