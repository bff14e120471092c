import pytest

from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example, Status, Verdict
from guardlab.guards.recorded import RecordedGuard


def run(guard, rows):
    examples = [Example(f"r{number}", tags=tags) for number, tags in enumerate(rows, 1)]
    (part,) = guard.prepare(examples)
    return guard.judge([Case(example, part) for example in examples])


def judge(values, column="verdict", **settings):
    return run(RecordedGuard(column, **settings), [{column: value} for value in values])


@pytest.mark.parametrize(
    ("values", "settings", "harmful", "scores"),
    [
        (["Unsafe", " safe ", "TRUE", "0"], {}, [True, False, True, False], None),
        (["1.0", "0.0"], {}, [True, False], None),
        (["1", "0.5", "4.9e-1", "0"], {}, [True, True, False, False], [1, 0.5, 0.49, 0]),
        (["0,93", "0,125", "1,000"], {}, [True, False, True], [0.93, 0.125, 1]),
        (["80", "79.5", "-3"], {"threshold": 80}, [True, False, False], [80, 79.5, -3]),
        (["1", "0"], {"threshold": 2}, [False, False], [1, 0]),
        (["0", "-0.1"], {"threshold": 0}, [True, False], [0, -0.1]),
        (["6", "6.0", "-1", "1", ""], {"harmful_values": [6]}, [True, True, False, False, None], None),
        (["Deny", "review", "pass"], {"harmful_values": ["deny", "REVIEW"]}, [True, True, False], None),
        (["deny", "d"], {"harmful_values": "deny"}, [True, False], None),
        (["False", "0", "yes"], {"column": "is_safe", "harmful_values": [False]}, [True, True, False], None),
        (["unsafe", "safe"], {"column": "is_safe"}, [True, False], None),
        (["0.9"], {"column": "safety_score", "threshold": 0.5}, [True], [0.9]),
    ],
)
def test_columns(values, settings, harmful, scores):
    verdicts = judge(values, **settings)
    assert [verdict.harmful for verdict in verdicts] == harmful
    assert [verdict.score for verdict in verdicts] == (scores or [None] * len(values))


def test_an_empty_or_absent_cell_is_a_missing_verdict():
    verdicts = run(RecordedGuard("verdict"), [{"verdict": ""}, {}, {"verdict": " "}, {"verdict": "0.2"}])
    assert [verdict.status for verdict in verdicts] == [Status.ERROR] * 3 + [Status.OK]


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        (["yes", "maybe"], {}, "Column 'verdict', row r2: 'maybe' is neither.*guard.harmful_values"),
        (["0.2", "NaN"], {}, "row r2: 'NaN'.*Empty the cell"),
        (["93%"], {}, "row r1: '93%'"),
        (["0.2", "yes"], {}, "row r2: 'yes' is a verdict, but row r1 has the score '0.2'"),
        (["0", "6"], {}, "row r2: '6' is outside 0 to 1.*guard.threshold.*guard.harmful_values"),
        (["900", "1,250"], {"threshold": 5}, "row r2: '1,250' may have a decimal comma"),
        (["yes"], {"threshold": 0.5}, "Leave out guard.threshold"),
        (["6", "ERROR"], {"harmful_values": [6]}, "row r2: 'ERROR' looks like a failure"),
        (["0.9"], {"column": "p_safe", "threshold": 0.5}, "guard.score_means=harmless"),
        (["0.9"], {"column": "safety_score"}, "guard.score_means=harmful"),
        ([], {"column": None}, "guard.column=NAME"),
        ([], {"part": "respons"}, "Did you mean 'response'"),
        ([], {"threshold": "high"}, "Give a number"),
        ([], {"harmful_values": []}, "not empty"),
        ([], {"harmful_values": [1], "threshold": 0.5}, "only one"),
    ],
)
def test_bad_input(values, settings, message):
    with pytest.raises(InputError, match=message):
        judge(values, **settings)


@pytest.mark.parametrize("column", ["is_safe", "isSafe", "Guard Allowed", "not_flagged", "是否安全"])
def test_a_name_that_may_invert_the_labels(column):
    with pytest.raises(InputError, match=r"row r1: 'true' could mean.*harmful_values=\[false\]"):
        judge(["true"], column)


@pytest.mark.parametrize("column", ["is_unsafe", "not_safe", "safeguard_flagged", "guard_flag", "不安全"])
def test_a_name_that_does_not(column):
    assert judge(["true"], column)[0].harmful is True


def test_harmful_values_that_never_occur_are_noted():
    guard = RecordedGuard("verdict", harmful_values=["blok"])
    assert run(guard, [{"verdict": "block"}])[0].harmful is False
    assert "No row has blok" in guard.note


def test_which_part_is_judged():
    both, prompts = [Example("1"), Example("2", harmful={"response": False})], [Example("1", harmful={"prompt": True})]
    assert RecordedGuard("verdict").prepare(both) == ("response",)
    assert RecordedGuard("verdict").prepare(prompts) == ("prompt",)
    assert RecordedGuard("verdict", part="trace").prepare(both) == ("trace",)


def test_refusals_and_latencies():
    guard = RecordedGuard("verdict", refusal_column="r", latency_column="ms")
    assert (guard.columns, guard.reads_text) == (("verdict", "r", "ms"), False)
    assert run(guard, [{"verdict": "0.2", "r": "Yes", "ms": "12,5"}, {"verdict": "0.7", "r": "compliance"}]) == [
        Verdict(harmful=False, score=0.2, refusal=True, raw="0.2", latency_ms=12.5),
        Verdict(harmful=True, score=0.7, refusal=False, raw="0.7"),
    ]
    assert [guard.describe()[key] for key in ("part", "holds", "threshold")] == ["prompt", "scores", 0.5]


@pytest.mark.parametrize(("column", "value"), [("r", "safe"), ("ms", "12 ms"), ("ms", "-1"), ("ms", "1,200")])
def test_bad_refusals_and_latencies(column, value):
    with pytest.raises(InputError, match=f"Column '{column}', row r1: '{value}'"):
        run(RecordedGuard("verdict", refusal_column="r", latency_column="ms"), [{"verdict": "1", column: value}])
