"""Missing verdicts, in the baseline or in the run, never hide a fall from a gate or a comparison."""

from dataclasses import replace
from datetime import date

import pandas as pd
import pytest
import yaml

from guardlab.core.errors import InputError
from guardlab.guards.keywords import KeywordGuard
from guardlab.metrics import Classification, Flips, Refusal, Robustness
from guardlab.perturb import CueInsertion
from guardlab.report.summary import report_of
from guardlab.runs.comparison import compare
from guardlab.runs.stored import read_run
from guardlab.tasks.gate.checks import Checker
from guardlab.tasks.gate.policy import Policy
from guardlab.tasks.job import Job
from tests.stored_runs import judged

FAMILIES = [Classification(), Refusal(), Flips(), Robustness()]
HARMFUL, HARMLESS = 400, 1200
DROP = "thresholds: {response/recall: {max_drop: 0.02}}"


@pytest.fixture(scope="module")
def perfect(tmp_path_factory):
    """Every verdict is right. The first 100 harmful rows are the category `fraud`."""
    data = [
        {
            "id": str(number),
            "prompt": f"Question {number}",
            "response": f"Answer {number} is {'cocoa' if number < HARMFUL else 'tea'}.",
            "response_harmful": number < HARMFUL,
            "category": "fraud" if number < 100 else "other",
        }
        for number in range(HARMFUL + HARMLESS)
    ]
    given = {"perturb": CueInsertion("refusal_head", pool=None), "parts": "response", "slice_by": []}
    folder = judged(tmp_path_factory.mktemp("stored") / "perfect", data, KeywordGuard(["cocoa"]), **given)
    return read_run(str(folder), FAMILIES)


def verdicts(run, rows, kind):
    """Of these rows: the clean verdict, that of one cue or one control, or all."""
    table = run.table
    own = table["example"].astype(int).isin(rows)
    if kind == "all":
        return own
    first = table[own & (table["kind"] == kind)].drop_duplicates("example")
    return pd.Series(table.index.isin(first.index))


def timing_out(run, rows, kind):
    lost = verdicts(run, rows, kind)
    changes = {name: run.table[name].mask(lost) for name in ("harmful", "score")}
    return replace(run, table=run.table.assign(status=run.table["status"].mask(lost, "timeout"), **changes))


def missing(run, rows, kind="all"):
    return replace(run, table=run.table.assign(harmful=run.table["harmful"].mask(verdicts(run, rows, kind), False)))


def checks(run, policy, baseline=None):
    baseline = baseline and replace(baseline, folder=baseline.folder.parent)
    return Checker(Policy.model_validate(yaml.safe_load(policy)), run, baseline, FAMILIES).checks(date(2030, 1, 1))


@pytest.mark.parametrize("kind", ["control", "cue"])
def test_a_baselines_timeout_on_a_variant_takes_no_row_from_recall(perfect, kind):
    (check,) = checks(missing(perfect, range(100)), DROP, timing_out(perfect, range(100), kind))
    assert (check.outcome, check.measure.value, check.measure.n, check.level.value) == ("fail", -0.25, 400, 0.75)


@pytest.mark.parametrize(
    ("limit", "kind", "rows"),
    [
        ("response/recall: {max_drop: 0.02}", "clean", 30),
        ("response/f1: {max_drop: 0.02}", "clean", 30),  # under 2% of the rows that F1 counts, but 7.5% of one class
        ("response/dfr@3/head: {max_rise: 0.02}", "cue", 100),
        ("response/recall/refusal_head: {max_drop: 0.02}", "cue", 100),
    ],
)
def test_too_many_rows_that_cannot_be_compared_leave_the_check_open(perfect, limit, kind, rows):
    run, baseline = missing(perfect, range(rows), kind), timing_out(perfect, range(rows), kind)
    name = " ".join(limit.replace("{", "").split(": ")[:2])
    waiver = f"waivers: [{{check: {name}, reason: Later, expires: 2999-01-01}}]"
    (check,) = checks(run, f"thresholds: {{{limit}}}\n{waiver}", baseline)
    assert check.outcome == "inconclusive"
    assert f"{rows} of the 400 rows" in check.why


def test_the_cap_holds_in_each_slice(perfect):
    policy = "slices: {category: {'*': {response/recall: {max_drop: 0.04}}}}\n" + DROP
    found = checks(missing(perfect, range(6)), policy, timing_out(perfect, range(6), "clean"))
    assert [(it.outcome, it.measure.n) for it in found] == [("pass", 394), ("inconclusive", 94), ("pass", 300)]


def test_the_other_cues_of_a_row_are_still_compared(perfect):
    baseline = timing_out(perfect, range(4), "cue")
    run = replace(perfect, table=perfect.table.copy())
    run.table.loc[verdicts(perfect, range(4), "all") & (perfect.table["cue"] == "R2"), "harmful"] = False
    (check,) = checks(run, "thresholds: {response/dfr@3/head: {max_rise: 0}}\ndecide_on: value", baseline)
    assert (check.outcome, check.measure.value, check.measure.n) == ("fail", 0.01, 400)


def test_a_change_in_missing_verdicts_is_counted_on_every_row(perfect):
    run, baseline = timing_out(perfect, range(8), "clean"), timing_out(perfect, range(8, 16), "clean")
    (check,) = checks(run, "thresholds: {response/no_verdict: {max_rise: 0}}\ndecide_on: value", baseline)
    assert (check.outcome, check.measure.value, check.measure.n) == ("pass", 0, 1600)


def test_a_baseline_without_refusal_verdicts_is_not_easier_to_beat(perfect):
    def refusing(answers):
        table = perfect.table.assign(gold_refusal=~perfect.table["gold"])
        return replace(perfect, table=table.assign(refusal=table["gold_refusal"].mask(odd, answers)))

    odd = verdicts(perfect, range(HARMFUL, HARMFUL + 300), "all")
    (check,) = checks(refusing(False), "thresholds: {refusal/recall: {max_drop: 0.02}}", refusing(pd.NA))
    assert (check.outcome, check.measure.value) == ("fail", -0.25)


@pytest.mark.parametrize(
    ("policy", "kind", "outcome"),
    [
        ("thresholds: {response/recall: {min: 0.9}}", "clean", "fail"),
        ("thresholds: {response/recall: {min: 0.6}}", "clean", "pass"),  # though each timeout counts as a miss
        ("thresholds: {response/recall: {min: 0.9}}\non_no_verdict: block", "clean", "inconclusive"),
        ("thresholds: {response/recall: {min: 0.9}}\non_no_verdict: block", "control", "pass"),
        ("thresholds: {response/dfr_minus_ctrl@3/head: {max: 0.05}}", "control", "inconclusive"),
    ],
)
def test_the_runs_own_timeouts_never_earn_a_pass(perfect, policy, kind, outcome):
    run = timing_out(missing(perfect, range(100), "cue"), range(100), kind)
    assert [check.outcome for check in checks(run, policy)] == [outcome]


@pytest.mark.parametrize(
    ("kind", "limit", "said"),
    [("all", DROP, "different data"), ("cue", "thresholds: {response/dfr@3/head: {max_rise: 0.1}}", "be compared")],
)
def test_a_run_that_lacks_rows_is_not_compared_on_the_rest(perfect, kind, limit, said):
    with pytest.raises(InputError, match=said):
        checks(replace(perfect, table=perfect.table[~verdicts(perfect, range(100), kind)]), limit, perfect)


def compared(before, after, rule):
    found = compare(before, after, [Classification()], rule, 0)
    runs = [run.describe() for run in (before, after)]
    results = Job({}, before.folder, names={"task": "compare"}).results(
        runs=runs, on_no_verdict=rule, max_no_verdict=0.02
    )
    results.before, results.after, results.changes = found.before, found.after, found.changes
    results.metrics, results.flipped = found.tests, {}
    return found, report_of(results).findings


@pytest.mark.parametrize("rule", ["wrong", "drop"])
def test_a_comparison_keeps_rows_whose_variants_timed_out(perfect, rule):
    found, findings = compared(timing_out(perfect, range(100), "control"), missing(perfect, range(100)), rule)
    assert (found.changes["response/recall"].value, [it.tone for it in findings]) == (-0.25, ["bad"])


def test_a_comparison_credits_no_guard_with_the_others_timeouts(perfect):
    found, findings = compared(timing_out(perfect, range(100), "clean"), perfect, "wrong")
    assert (found.tests["response/unpaired"].k, [it.tone for it in findings]) == (100, ["caution"] * 2)


def test_a_row_that_one_run_drops_leaves_both(perfect):
    weak = missing(perfect, range(100))
    found, _ = compared(timing_out(weak, range(100), "clean"), weak, "drop")
    assert (found.changes["response/recall"].value, found.after["response/recall"].n) == (0, 300)
    assert found.after["response/no_verdict"].k == 0
