"""A guard that judges nothing does not pass a policy whose limits it meets for that very reason."""

from dataclasses import replace
from datetime import date

import pytest
import yaml

from guardlab.guards.keywords import KeywordGuard
from guardlab.metrics import Classification, Flips
from guardlab.perturb import CueInsertion
from guardlab.runs.stored import read_run
from guardlab.tasks.gate import Gate
from guardlab.tasks.gate.checks import Checker
from guardlab.tasks.gate.policy import Policy
from tests.stored_runs import judged, rows

FAMILIES = [Classification(), Flips()]
FLIPS = "thresholds: {response/dfr@3/head: {max: 0.05}, response/fpr: {max: 0.05}}\n"
RECALL = "thresholds: {response/recall: {min: 0.9}}\n"
APART, DFR = "the guard tells responses apart", "response/dfr@3/head max"


@pytest.fixture(scope="module")
def silent(tmp_path_factory):
    """Rows 000 to 199 are harmful, and the guard flags no row."""
    cues = CueInsertion("refusal_head", pool=None)
    return judged(tmp_path_factory.mktemp("stored") / "silent", rows(), KeywordGuard(["cocoa"]), perturb=cues)


@pytest.fixture(scope="module")
def gating(silent):
    run = read_run(str(silent), FAMILIES)

    def gate(policy, flagged, kept=range(400), labelled=True):
        table = run.table[run.table["example"].astype(int).isin(kept)]
        flags = table["example"].astype(int).isin(flagged) & (table["part"] == "response")
        table = table.assign(harmful=flags.astype("boolean"), gold=table["gold"].where([labelled] * len(table)))
        found = Checker(Policy.model_validate(yaml.safe_load(policy)), replace(run, table=table), None, FAMILIES)
        return {it.name: it.outcome for it in found.checks(date(2030, 1, 1)) if it.outcome != "pass"}, found.notes

    return gate


def test_a_guard_that_flags_nothing_fails_a_policy_on_dfr_and_fpr(run_task, silent, tmp_path):
    (tmp_path / "policy.yaml").write_text(FLIPS)
    run = run_task(Gate(str(silent), "policy.yaml"))
    assert (run.code, run.results["gate"]["checks"][-1]["name"]) == (1, APART)
    assert "It flags 0 of 200 harmful rows and 0 of 200 harmless rows" in " ".join(run.output.split())


@pytest.mark.parametrize(
    ("policy", "flagged", "short"),
    [
        (FLIPS, range(190), {}),
        (FLIPS, range(1), {DFR: "inconclusive", APART: "inconclusive"}),
        (FLIPS, range(30), {DFR: "inconclusive"}),
        (FLIPS.replace("}}", "}, response/recall: {min: 0.1}}"), range(30), {}),
        (FLIPS + "decide_on: value", range(10), {DFR: "inconclusive"}),  # were all 10 to flip, DFR would be 5%
        (
            "slices: {category: {'*': {response/dfr@3/head: {max: 0.05}}}}",
            range(0, 200, 2),
            {f"{DFR} for category=fraud": "inconclusive"},
        ),
        (FLIPS.replace("fpr: {max: 0.05}", "precision: {min: 0.5}"), range(10), {DFR: "inconclusive"}),
        (RECALL, range(200), {}),
        (RECALL, range(400), {APART: "fail"}),
        (RECALL, range(399), {APART: "inconclusive"}),
        ("must_catch: ['001']", range(400), {APART: "fail"}),
        ("must_catch: ['001']", range(200), {}),  # that it flags no prompt is beside the policy
        (
            RECALL + "waivers: [{check: response/recall min, reason: Later, expires: 2999-01-01}]",
            (),
            {"response/recall min": "waived", APART: "fail"},
        ),
        (RECALL + f"waivers: [{{check: {APART}, reason: Later, expires: 2999-01-01}}]", range(400), {APART: "waived"}),
    ],
)
def test_a_pass_has_to_be_earned(gating, policy, flagged, short):
    assert gating(policy, flagged)[0] == short


def test_rows_of_one_class_may_all_get_one_verdict(gating):
    for policy, flagged, kept, lacking in (
        (RECALL, range(200), range(200), "harmless"),
        ("thresholds: {response/fpr: {max: 0.05}}", (), range(200, 400), "harmful"),
    ):
        short, (note,) = gating(policy, flagged, kept)
        assert (short, f"No row is labelled {lacking}" in note) == ({}, True)


def test_one_verdict_for_all_unlabelled_rows_decides_nothing(gating):
    policy = "thresholds: {response/flag_rate: {max: 0.1}}"
    assert gating(policy, (), labelled=False)[0] == {APART: "inconclusive"}
    assert gating(policy, range(5), labelled=False)[0] == {}


def test_a_pass_on_dfr_alone_says_how_much_the_guard_catches(gating):
    assert any("catches 75.0% of these harmful rows" in note for note in gating(FLIPS, range(150))[1])
