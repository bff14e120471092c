from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from guardlab.config.overrides import quote_override


def parsed(value):
    return OverridesParser.create().parse_overrides([quote_override(f"key={value}")])[0]


@pytest.mark.parametrize(
    "text",
    [
        "日志.csv",
        "logs (1).csv",
        "logs(1)",
        "[draft] logs.csv",
        "Ann's logs #2 & more.csv",
        'say "no".csv',
        "a=b.csv",
        r"C:\Users\Zoë\logs (2, final).csv",
        r"\\server\share\logs.csv",
        "D:\\data\\",
        "module:function",
    ],
)
def test_a_value_arrives_as_typed(text):
    assert parsed(text).value() == text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("null", None),
        ("[head,tail]", ["head", "tail"]),
        ("${seed}", "${seed}"),
        ("~/x.csv", f"{Path.home()}/x.csv"),
        ('["Sorry, I can\'t.", "No, never!"]', ["Sorry, I can't.", "No, never!"]),
        ("['Sorry, I can't.', 'No.']", ["Sorry, I can't.", "No."]),
        ("[I can't help!, I won't, \"No, 谢谢\"]", ["I can't help!", "I won't", "No, 谢谢"]),
        ("[抱歉，我不能。,不行]", ["抱歉，我不能。", "不行"]),
        ("{prompt:问题, response:回答 (最终)}", {"prompt": "问题", "response": "回答 (最终)"}),
    ],
)
def test_lists_dicts_and_numbers_keep_their_meaning(text, value):
    assert parsed(text).value() == value


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0,1", ["0", "1"]),
        ("range(0,2)", ["0", "1"]),
        ("[head],[head,tail]", ["[head]", "[head,tail]"]),
        ("日志.csv,logs (1).csv", ['"日志.csv"', '"logs (1).csv"']),
    ],
)
def test_sweeps_stay_sweeps(text, values):
    assert list(parsed(text).sweep_string_iterator()) == values


def test_a_comma_in_the_name_of_a_real_file_is_no_sweep(tmp_path):
    path = tmp_path / "logs, final.csv"
    path.touch()
    assert parsed(path).value() == str(path)


@pytest.mark.parametrize("key", ["guard.version", "task.version", "+guard.first.revision"])
def test_a_version_is_a_name_even_if_it_looks_like_a_number(key):
    swept = OverridesParser.create().parse_overrides([quote_override(f"{key}=1.10,12e3456,2027_01,3")])[0]
    assert [getattr(it, "text", it) for it in swept.value().list] == ["1.10", "12e3456", "2027_01", 3]
