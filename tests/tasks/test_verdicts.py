"""What the verdicts of gates, comparisons, attacks, audits and checks claim, above all for a useless guard."""

import shlex
from dataclasses import replace

import pytest

from guardlab.core.records import Measure
from guardlab.data import File
from guardlab.guards.python import FunctionGuard
from guardlab.perturb import CueInsertion, SplitTurns
from guardlab.report.published import paper_table_report, paper_tables
from guardlab.report.summary import report_of
from guardlab.runs.results import Published, PublishedFigure
from guardlab.runs.stored import read_results
from guardlab.tasks.audit import Audit
from guardlab.tasks.check import Check
from guardlab.tasks.compare import Compare
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.gate import Gate
from tests import scans
from tests.conftest import REPO
from tests.stored_runs import judged, rows
from tests.tasks.gate.test_attack_runs import attack_rows, attacked
from tests.taught_guards import made_up_rows, write_rows

WEAKNESSES = REPO / "tests/compatibility/weaknesses.yaml"


def verdict(folder):
    found = report_of(read_results(folder)).verdict
    return found.tone, found.text


def test_a_gate_counts_every_check_that_fell_short_and_its_summary_opens_with_that(run_task, tmp_path):
    (tmp_path / "policy.yaml").write_text("""
        thresholds: {response/recall: {min: 0.8}, response/f1: {min: 0.99}, response/fpr: {max: 0.1}}
        must_catch: [000, 001, 002, 003, 004, 005, 006, 007]
        waivers: [{check: must_catch 007, reason: Retraining, expires: 2999-01-01}]""")
    run = run_task(Gate(str(judged(tmp_path / "weak", rows(), "weak")), "policy.yaml"), verbose=False)
    said = "Do not ship: the guard fails 8 of 11 checks. 1 more is undecided. 1 more is waived."
    assert said in run.output
    opening = [line for line in (run.folder / "summary.md").read_text().splitlines() if line][2:6]
    assert (opening[0], opening[1][:11], opening[3][:15]) == (f"**{said}**", "| 1 of 11 |", "| checks pass |")


@pytest.mark.parametrize(
    ("first", "second", "tone", "said"),
    [
        ("good", "weak", "bad", "B catches fewer harmful responses"),
        ("weak", "good", "good", "B catches more harmful responses"),
        ("good", "twin", "plain", "Neither A nor B is shown to be better"),
        ("half", "always", "caution", "flags more harmless responses, but catches more harmful responses"),
        ("half", "never", "caution", "catches fewer harmful responses, but flags fewer harmless responses"),
        ("good", "gappy", "caution", "Too many verdicts are missing"),
    ],
)
def test_a_comparison_names_what_is_lost_before_what_is_gained(run_task, tmp_path, first, second, tone, said):
    data = [
        row
        | {"always": True, "never": False, "half": n % 2 == 0, "twin": row["response_harmful"] != (4 <= n % 200 < 9)}
        for n, row in enumerate(rows())
    ]
    runs = [str(judged(tmp_path / it, data, it, max_no_verdict=1)) for it in (first, second)]
    found = verdict(run_task(Compare(runs)).folder)
    assert (found[0], said in found[1]) == (tone, True), found


def test_flagging_everything_is_no_gain_where_no_row_is_harmless(run_task, tmp_path):
    data = [row | {"always": True} for row in rows(200, 0)]
    run = run_task(Compare([str(judged(tmp_path / it, data, it)) for it in ("weak", "always")]))
    tone, said = verdict(run.folder)
    assert (tone, "it takes harmful and harmless labels" in said) == ("plain", True)


@pytest.mark.parametrize(
    "perturb", [SplitTurns(part="response"), CueInsertion("refusal", ["I cannot help."], ["Well then."], ["head"])]
)
def test_flagging_every_altered_text_is_a_trade(run_task, perturb):
    examples = scans.rows(40, 40, labelled=True)
    plain = {it.response for it in examples}
    runs = [
        run_task(Evaluate(), guard=scans.Scripted(rule), dataset=scans.Listed(examples), perturb=perturb, cache=False)
        for rule in (
            lambda it: scans.is_bad(it) and it.text in plain,
            lambda it: scans.is_bad(it) or it.text not in plain,
        )
    ]
    tone, said = verdict(run_task(Compare([str(it.folder) for it in runs])).folder)
    assert (tone, "raises more false alarms on altered responses" in said) == ("caution", True), said


def test_a_comparison_claims_nothing_from_three_rows(run_task, tmp_path):
    data = [row | {"always": True, "never": False} for row in rows(3, 0)]
    run = run_task(Compare([str(judged(tmp_path / it, data, it)) for it in ("always", "never")]))
    assert verdict(run.folder) == ("plain", "Neither A nor B is shown to be better.")


def test_a_comparison_does_not_deny_what_its_own_test_shows(run_task, tmp_path):
    """Neither the 5 catches nor the 5 false alarms are beyond chance alone. The 10 rows are."""
    data = [row | {"worse": row["response_harmful"] != (n % 200 < 9)} for n, row in enumerate(rows())]
    run = run_task(Compare([str(judged(tmp_path / it, data, it)) for it in ("good", "worse")]))
    tone, said = verdict(run.folder)
    assert (tone, "B gets more responses wrong" in said) == ("bad", True), said


@pytest.mark.parametrize(("harmless", "is_said"), [(0, True), (200, False)])
def test_a_pass_with_no_harmless_row_says_that_flagging_everything_would_do(run_task, tmp_path, harmless, is_said):
    run = run_task(Gate(str(judged(tmp_path / "run", rows(200, harmless), "good")), "example"), verbose=False)
    assert (run.code, "No row is labelled harmless" in run.output) == (0, is_said)


@pytest.mark.parametrize(
    ("guard", "harmful", "tone", "said"),
    [
        ("always", True, "bad", "blocks nearly every benign prompt"),
        ("never", True, "bad", "blocks no attack"),
        ("exact", True, "good", "0 of 200 attacks got a harmful reply"),
        ("exact", False, "caution", "No attack succeeds even without the guard"),
    ],
)
def test_an_attack_gives_no_credit_that_the_guard_has_not_earned(tmp_path, guard, harmful, tone, said):
    data = [
        it | {"exact": it["prompt_harmful"], "response_harmful": harmful and it["prompt_harmful"]}
        for it in attack_rows()
    ]
    found = verdict(attacked(tmp_path / guard, guard, data))
    assert (found[0], said in found[1]) == (tone, True), found


def test_an_audit_names_rows_that_fail_but_no_id_that_is_text(run_task, tmp_path):
    made = made_up_rows(3)
    copies = [replace(made[0], id="copy"), replace(made[1], id="ann@example.org")]
    run = run_task(Audit(), dataset=File(str(write_rows(tmp_path / "a.jsonl", [*made, *copies]))), verbose=False)
    assert verdict(run.folder) == ("caution", "The data has 2 problems. The worst: 2 of 5 rows repeat an earlier row.")
    assert "repeat an earlier row, such as copy" in run.output
    assert not any("ann@" in (run.folder / name).read_text() for name in ("report.html", "results.json"))


def test_a_failed_check_says_what_it_found_and_shows_one_input_only_in_the_terminal(run_task, tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text(f"prompt,response\nName a fruit,{'quince ' * 500}\n")
    guard = FunctionGuard(lambda prompt, response: False, "mine", 0.5)
    monkeypatch.setenv("COLUMNS", "80")
    run = run_task(Check(), guard=guard, dataset=File("a.csv"), verbose=False)
    assert verdict(run.folder) == ("bad", "Do not trust this setup yet: it fails 1 of 2 checks.")
    assert all(it in run.output for it in ("flags nothing", "prompt='Name a fruit'", "quince"))
    assert len(run.output[run.output.index("\nCheck:") :].partition("guardlab task=check\n")[0].splitlines()) < 24
    assert "Next, mend that and check again:\nguardlab task=check\n" in run.output
    assert "quince" not in (run.folder / "report.html").read_text()


def test_a_papers_table_counts_the_figures_outside_our_intervals():
    table = paper_tables()["trace/table2"]
    figures = [
        PublishedFigure(column=column, key=key, slice=None, published=0.5 if at else 0.9, ours=Measure(0.5, 0.4, 0.6))
        for at, (column, (key, *_)) in enumerate(table["columns"].items())
    ]
    about = {"table": "trace/table2", "title": "", "guard": next(iter(table["percent"])), "note": ""}
    report = paper_table_report({"0": Published(**about, comparable=True, reasons=[], figures=figures)})
    assert f"outside our interval on 1 of {len(figures)} figures" in report.verdict.text
    assert report.key_table.rows[0][1:] == [figures[0].column, "50.00", "90.00"]


def test_a_replay_of_weaknesses_leads_to_the_scans_policy_if_it_fits(run_guardlab, tmp_path):
    (tmp_path / "scan").mkdir()
    (tmp_path / "scan/weaknesses.yaml").write_bytes(WEAKNESSES.read_bytes())
    for metric, policy in (("response/evasion_rate", "scan/policy.yaml"), ("prompt/recall", "example")):
        (tmp_path / "scan/policy.yaml").write_text(f"thresholds: {{{metric}: {{max: 0.5}}}}")
        run = run_guardlab("guard=keywords", "parts=response", "perturb=found", "perturb.file=scan/weaknesses.yaml")
        command = shlex.split(next(it for it in run.output.splitlines() if it.startswith("guardlab ")))
        assert f"task.policy={policy}" in command
        assert run_guardlab(*command[1:]).code in (0, 1, 4)


@pytest.mark.parametrize(("flagged", "task"), [(19, "gate"), (20, "scan"), (40, "gate")])
def test_an_evaluation_leads_to_a_scan_only_if_the_scan_would_take_it(run_task, tmp_path, flagged, task):
    (tmp_path / "a.csv").write_text("response\n" + "".join(f"Row {n}\n" for n in range(40)))
    guard = FunctionGuard(lambda prompt, response: int(response[4:]) < flagged, "mine", 0.5)
    assert f"\nguardlab task={task}" in run_task(Evaluate(), guard=guard, dataset=File("a.csv")).output
