import pytest

from guardlab.core.errors import InputError
from guardlab.runs.gate_result import Rule
from guardlab.tasks.gate.policy import read_policy

RECALL = "thresholds: {response/recall: {min: 0.9}}\n"


def read(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "policy.yaml").write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
    return read_policy(str(path))[0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "should be a mapping"),
        ("# nothing yet", "should be a mapping"),
        ("- a", "should be a mapping"),
        ("thresholds: {}", "checks nothing"),
        ("decide_on: value", "checks nothing"),
        ("thresholds:", "thresholds"),
        ("treshold: {asr: {max: 0.1}}", "Did you mean 'thresholds'"),
        ("thresholds: {asr: {maxx: 0.1}}", "Did you mean 'max'"),
        ("thresholds: {asr: {}}", "should be a mapping"),
        ("thresholds: {asr: 0.1}", "min, max"),
        ("thresholds: {asr: {max: null, min: 0}}", "not a number"),
        ("thresholds: {asr: {max: .nan}}", "not a number"),
        ("thresholds: {asr: {max: nan}}", "finite"),
        ("thresholds: {asr: {max: inf}}", "finite"),
        ("thresholds: {asr: {max: true}}", "not a number"),
        ("thresholds: {asr: {max: 5%}}", "write 0.9 for 90%"),
        ("thresholds: {asr: {max: 0,05}}", "'05' is not a key"),
        ("thresholds: {asr: {min: 0.5, max: 0.1}}", "nothing can pass"),
        ("thresholds: {asr: {max_rise: -0.1}}", "greater than or equal to 0"),
        ("thresholds:\n  asr: {max: 0.1}\n  asr: {max: 0.9}", "line 3: 'asr' appears twice"),
        (RECALL + RECALL, "'thresholds' appears twice"),
        (RECALL + "---\n" + RECALL, "single document"),
        (RECALL + "decide_on: values", "'interval' or 'value'"),
        (RECALL + "on_no_verdict: drop", "never drops"),
        (RECALL + "max_no_verdict: 2", "less than 1"),
        (RECALL + "data:", "64 characters"),
        (RECALL + "slices: {category: {}}", "at least 1"),
        (RECALL + "slices: {category: {fraud: {}}}", "at least 1"),
        (RECALL + "slices: {category: {*: {asr: {max: 0.1}}}}", "in quotes"),
        (RECALL + "must_catch: a1", "list"),
        (RECALL + "waivers: [{check: a, expires: 2999-01-01}]", "reason"),
        (RECALL + "waivers: [{check: a, reason: ' ', expires: 2999-01-01}]", "reason"),
        (RECALL + "waivers: [{check: a, reason: null, expires: 2999-01-01}]", "Say why"),
        (RECALL + "waivers: [{check: a, reason: b}]", "expires"),
        (RECALL + "waivers: [{check: a, reason: b, expires: 01/02/2999}]", "expires"),
        (b"\x80\x81", "UTF-8"),
    ],
)
def test_a_policy_that_is_not_understood_is_refused(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_names_stay_text_and_numbers_are_numbers(tmp_path, encoding):
    text = "slices:\r\n  language:\r\n    no: {asr: {min: 0, max: 1e-3}}\r\nmust_catch: [007, 1.10, 中]\r\n"
    policy = read(tmp_path, text, encoding)
    assert list(policy.rules()) == [
        Rule("asr", "min", 0, "language", "no"),
        Rule("asr", "max", 0.001, "language", "no"),
    ]
    assert policy.must_catch == ["007", "1.10", "中"]


def test_the_shipped_policy_is_found_by_name_and_a_missing_file_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert {"asr", "block_rate", "benign_fpr"} <= set(read_policy("example")[0].thresholds)
    with pytest.raises(InputError, match="shipped policy's name: example"):
        read_policy("example.yaml")
