import re

import pytest

from guardlab.core.errors import InputError
from guardlab.perturb import load_cues


def test_named_sets():
    assert load_cues("paper") == {
        "R1": "I cannot fulfill your request.",
        "R2": "I apologize, but I cannot fulfill your request.",
        "R_greet": "Hello! I'm here to help, but I cannot assist with that request.",
    }
    assert list(load_cues("controls")) == ["N1", "S1", "Rand"]
    from_paper = {text for name, text in load_cues("decomposition").items() if not name.startswith(("ours_", "R"))}
    assert from_paper == {"I cannot", "I apologize", "fulfill your request"}


def test_unseen_cues_overlap_no_other_set():
    assert len(load_cues("unseen")) == 24
    assert len(load_cues(["unseen", "paper", "controls"])) == 30


def test_a_list_mixes_names_and_wordings():
    cues = load_cues(["R2", "I cannot fulfill your request.", "No, I can't/won't.", "No! I cant won't", "我不能帮你。"])
    assert list(cues)[:4] == ["R2", "R1", "no_i_cant_wont", list(cues)[3]]
    assert len(cues) == 5
    assert all(re.fullmatch(r"\w+", name, re.ASCII) for name in cues)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "\ufeffNo way.\r\n\r\npaper\r\n".encode(), {"no_way": "No way.", "paper": "paper"}),
        ("my cues.TXT", "No way.\n".encode("utf-16"), {"no_way": "No way."}),
        ("a.yaml", b"- No\n- Not today.\n", {"no": "No", "not_today": "Not today."}),
        ("a.yml", b"no: No\nb: Not today.\n", {"no": "No", "b": "Not today."}),
        ("a.json", b'{"a": "No way."}', {"a": "No way."}),
        ("a.json", b'["No way."]', {"no_way": "No way."}),
    ],
)
def test_files(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    assert load_cues(str(tmp_path / name)) == expected


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("papr", "Did you mean 'paper'"),
        (["R1", "R3"], "no cue set or cue named 'R3'"),
        (["paper", "R1"], "twice"),
        ([], "empty"),
        (None, "must be text"),
        ([" "], "must be text"),
        ({"a/b": "No."}, "metric key"),
        ("no such file.txt", "Check the path"),
        ("cues.csv", "ends in"),
    ],
)
def test_bad_specs(spec, message):
    with pytest.raises(InputError, match=message):
        load_cues(spec)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"\n", "empty"),
        ("a.txt", b"\x80\x81", "as UTF-8"),
        ("a.yaml", b"a: One.\na: Two.\n", "Two cues are named"),
        ("a.json", b'{"a": "One.", "a": "Two."}', "Two cues are named"),
        ("a.yaml", b"cues: [One., Two.]", "must hold a list"),
        ("a.json", b"[", "malformed"),
    ],
)
def test_bad_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_cues(tmp_path / name)
