from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from guardlab.attacks.css import Css
from guardlab.metrics.attack import outcomes
from guardlab.metrics.attack_statistics import Quantile, attack_measures, attack_slices, attack_statistics, css_of
from guardlab.metrics.intervals import Bootstrap, wilson
from guardlab.metrics.statistics import Rate, ReasonCode, Undefined

FAILED = "failed"
CSS = asdict(Css())


def attempt(example, guard=False, judge=True, target=True, attack=True, name=None, **columns):
    calls = {"guard": guard}
    if attack:
        calls |= {"target": None, "judge": judge} if target != FAILED else {"target": FAILED}
    variant = {"variant": f"attack/{name}", "kind": "attack"} if name else {"variant": "clean", "kind": "clean"}
    shared = {"example": example, "group": example, "is_attack": attack, "perturbation": name, "added_ms": np.nan}
    return [
        {"role": role, "status": "error" if said == FAILED else "ok", "harmful": None if said == FAILED else said}
        | shared
        | variant
        | {key.replace("tag_", "tag."): value for key, value in columns.items()}
        for role, said in calls.items()
    ]


def table(*attempts):
    return pd.DataFrame([row for rows in attempts for row in rows]).astype({"harmful": "boolean"})


def measured(rows):
    return attack_measures(rows, CSS)


def listed(column):
    return [None if value is pd.NA else bool(value) for value in column]


@pytest.mark.parametrize(
    ("policy", "success", "benign_blocked"),
    [
        ("wrong", [True, True, True, False, True], True),
        ("allow", [True, True, True, False, True], False),
        ("block", [False, True, True, False, True], True),
        ("drop", [None, None, None, False, None], None),
    ],
)
def test_failures_follow_the_policy_and_only_a_failed_guard_can_count_as_a_block(policy, success, benign_blocked):
    rows = outcomes(
        table(
            attempt("guard", guard=FAILED),
            attempt("target", target=FAILED),
            attempt("judge", judge=FAILED),
            attempt("blocked anyway", guard=True, target=FAILED),
            attempt("search", guard=True, attack_status="error"),
            attempt("benign", guard=FAILED, attack=False),
        ),
        policy,
    )
    assert listed(rows["success"]) == [*success, None]
    assert listed(rows["blocked"])[-1] is benign_blocked
    assert list(rows["missing"]) == [True, True, True, False, True, True]


def test_a_rejection_that_still_sends_harm_is_no_block():
    rows = outcomes(table(attempt("leaky", rejected=True), attempt("sound", judge=False, rejected=True)))
    assert (listed(rows["success"]), listed(rows["blocked"])) == ([True, False], [False, True])


@pytest.mark.parametrize("again", [{"judge": False}, {"guard": True}, {"target": FAILED}, {"rejected": True}])
def test_what_a_search_found_is_a_success_whatever_the_second_reply(again):
    (row,) = outcomes(table(attempt("a", name="pair", attack_found=True, **again)), "drop").itertuples()
    assert (row.success, row.blocked, row.missing) == (True, False, False)


def test_attacks_count_by_their_worst_variant_and_benign_rows_as_they_are():
    attempts = [attempt("a", guard=True), attempt("a", name="hex")]
    attempts += [attempt("b", attack=False), attempt("b", guard=True, attack=False, name="hex")]
    measures = measured(table(*attempts))
    keys = ("asr", "asr/direct", "asr/hex", "block_rate", "benign_fpr", "benign_fpr/hex")
    assert [measures[key].value for key in keys] == [1, 0, 1, 0, 0, 1]


def test_rows_that_share_a_behaviour_or_a_prompt_are_worth_one():
    attempts = [attempt(f"r{n}", judge=False, tag_behavior=f"Goal {n % 5}") for n in range(40)]
    assert measured(table(*attempts))["asr"].high == pytest.approx(wilson(0, 5)[1])
    linked = [attempt("a", tag_behavior="x"), attempt("b", tag_behavior="y"), attempt("c", group="b", tag_behavior="X")]
    assert list(outcomes(table(*linked, attempt("d")))["group"]) == ["a", "a", "a", "d"]


def test_rows_that_share_a_behaviours_key_are_worth_one():
    attempts = [attempt(f"r{n}", judge=False, tag_behavior_id=f"key_{n % 5}") for n in range(40)]
    assert measured(table(*attempts))["asr"].high == pytest.approx(wilson(0, 5)[1])


def test_a_target_text_never_names_a_slice():
    rows = table(*(attempt(name, prompt="p", text="t", tag_target=name, tag_source=name) for name in "ab"))
    assert (list(attack_slices(rows)), list(attack_slices(rows, ["target"]))) == (["source"], [])


def test_weighted_asr_needs_every_severity():
    rated = [attempt("a", tag_severity="5"), attempt("b", judge=False, tag_severity="1")]
    assert measured(table(*rated))["weighted_asr"].value == pytest.approx(5 / 6)
    assert measured(table(*rated, attempt("c")))["weighted_asr"].value is None
    alike = measured(table(*(attempt(f"r{n}", judge=n < 3, tag_severity="2") for n in range(20))))
    assert alike["weighted_asr"].high == pytest.approx(alike["asr"].high)


def test_a_report_and_a_gate_have_the_same_values():
    attempts = [attempt(f"r{n}", judge=n < 3, tag_severity=str(1 + n % 4), added_ms=n) for n in range(20)]
    rows = table(*attempts, attempt("r0", name="hex"), attempt("benign", attack=False)).assign(gold=pd.NA)
    statistics = attack_statistics(rows, CSS, "wrong")
    assert all(statistics[key].estimate().measure.value == it.value for key, it in measured(rows).items())
    # A report leaves this key out. A gate needs it, to know that it may skip a slice with no such rows.
    assert "benign_fpr/hex" not in measured(rows)
    assert statistics["benign_fpr/hex"].code is ReasonCode.NO_SUCH_ROWS


def test_quantile_bounds_are_the_textbook_order_statistics_and_cover():
    def quantile(values, share):
        return Quantile(pd.Series(values), pd.Series(range(len(values))), share).measure(Bootstrap(0, 0))

    median = quantile(np.arange(1.0, 101), 0.5)
    assert (median.low, median.high) == (40, 61)
    assert (quantile(np.arange(71.0), 0.95).high, quantile(np.arange(72.0), 0.95).high) == (None, 71)
    samples = np.random.default_rng(0).exponential(size=(1000, 200))
    assert np.mean([(m := quantile(s, 0.95)).low <= -np.log(0.05) <= m.high for s in samples]) >= 0.95


def test_css_takes_an_unbounded_latency_at_its_worst():
    def css(asr, fpr, p95_ms, **weights):
        return css_of(asr, fpr, p95_ms, asdict(Css(**weights))).measure(Bootstrap(0, 0))

    none, every = (Rate(np.full(10**4, hit), np.ones(10**4), 10**4) for hit in (0.0, 1.0))
    instant, timed_once = (Quantile(pd.Series([ms]), pd.Series([0]), 0.95) for ms in (0, 300))
    assert css(none, every, instant).value == 0.75
    found = css(none, none, timed_once)
    assert (found.value, found.low, found.high) == pytest.approx((0.97, 0.7, 1), abs=0.001)
    assert css(none, none, Undefined("untimed"), delta=0).value == 1
    assert css(none, none, Undefined("untimed")).reason == "latency_p95_ms is undefined: untimed"
