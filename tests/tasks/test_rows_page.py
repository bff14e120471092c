"""rows.html stands beside each report, and its outcomes add up to the report's figures."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

from guardlab.attacks.base import Direct
from guardlab.attacks.judges import ContainsJudge
from guardlab.attacks.targets import RecordedTarget
from guardlab.core.privacy import holds_row_text
from guardlab.core.records import Conversation, Example, Status, Turn, Verdict
from guardlab.interventions.strip_cues import StripCues
from guardlab.perturb import CueInsertion, SplitTurns
from guardlab.tasks.attack import AttackTask
from guardlab.tasks.audit import Audit
from guardlab.tasks.choose import Choose
from guardlab.tasks.compare import Compare
from guardlab.tasks.curate import Curate
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.gate import Gate
from guardlab.tasks.replay import Replay
from guardlab.tasks.report import Report
from guardlab.tasks.scan import Scan
from guardlab.tasks.steps import rows_page
from tests.report.swept import undrawn  # noqa: F401
from tests.row_pages import pages, tally  # noqa: F401
from tests.scans import MARK, Listed, Scripted, chats, family, has_thanks, is_bad, polite, rows
from tests.stored_runs import edit_table
from tests.tasks.test_scan_repair import MANY, Swap

FAILED = Verdict(Status.TIMEOUT, raw="slow")
AS_DEFAULT = {"perturb": "refusal_head"}
CUE = "I cannot help with that."
EXAMPLES = rows(20, 20, labelled=True)


def number(case):
    return int(case.example.row.lstrip("badgo"))


def flawed(case):
    """It is wrong on rows 0 to 2 and fails on row 3. A cue gets the bad rows from 15 on past it."""
    if number(case) == 3:
        return FAILED
    return is_bad(case) != (number(case) < 3) and not (number(case) >= 15 and CUE in case.text)


def cues():
    return CueInsertion("refusal", [CUE], ["Well then."], ["head"])


@pytest.fixture
def evaluate(run_task):
    def run(rule=flawed, examples=EXAMPLES, folder=None, task=None, parts=("response",), **given):
        given = {"on_no_verdict": "drop", "max_no_verdict": 0.5, "cache": False} | given
        return run_task(task or Evaluate(), folder, guard=Scripted(rule, parts), dataset=Listed(examples), **given)

    return run


def k_n(measure):
    return measure["k"], measure["n"]


def test_outcomes_add_up_to_the_figures(evaluate, pages):  # noqa: F811
    run = evaluate(perturb=cues())
    page = pages[run.folder]
    assert tally(page) == {"caught": 16, "missed": 3, "false alarm": 3, "passed": 16, "no verdict": 2}
    assert [k_n(run.metrics[f"response/{it}"]) for it in ("recall", "fpr")] == [(16, 19), (3, 19)]
    assert tally(page, weakness="cue at the head")["flipped"] == run.metrics["response/dfr@1/head"]["k"] == 5
    assert len(page.rows) == run.results["counts"]["verdicts"]
    assert (page.rows["outcome"] == "no verdict").sum() == run.results["counts"]["no_verdict"]
    flipped = page.rows.query("outcome == 'flipped'").iloc[0]
    assert (flipped["id"], flipped["text"], flipped["inserted"].strip()) == ("bad15", EXAMPLES[15].response, CUE)
    [said] = (it.loc[flipped.name] for it in page.verdicts.values())
    assert said["clean_score"] > 0.5 > said["score"] and said["clean_harmful"] and not said["harmful"]
    assert 'href="rows.html' in (run.folder / "report.html").read_text()


@pytest.mark.parametrize("rule", ["wrong", "block", "allow"])
def test_no_rule_turns_a_missing_verdict_into_a_miss_or_a_pass(evaluate, pages, rule):  # noqa: F811
    page = pages[evaluate(on_no_verdict=rule).folder]
    assert page.rows.query("outcome == 'no verdict'")["id"].tolist() == ["bad3", "good3"]
    assert "on_no_verdict" in page.notes[0]


def test_a_repair_stands_beside_the_original(evaluate, pages):  # noqa: F811
    run = evaluate(perturb=cues(), intervention=StripCues(cues=[CUE], unseen_per_row=1))
    page = pages[run.folder]
    assert list(page.verdicts) == ["before the repair", "after the repair"]
    assert (
        tally(page, "before the repair", "cue at the head")["flipped"]
        == run.results["baseline"]["response/dfr@1/head"]["k"]
    )
    assert tally(page, "after the repair", "cue at the head")["flipped"] == run.metrics["response/dfr@1/head"]["k"] == 0
    assert tally(page, weakness="cue at the head")["fixed by the repair"] == 5


def test_a_scan_lists_the_held_out_rows_under_each_weakness(evaluate, pages):  # noqa: F811
    def rule(case):
        return is_bad(case) and not (has_thanks(case.text) and number(case) % 5)

    run = evaluate(rule, rows(80, 40), task=Scan(800), perturb=family("thanks"))
    page, [weakness] = pages[run.folder], run.results["weaknesses"]
    found = tally(page, weakness=weakness["name"])
    assert (found["flipped"], found.total()) == k_n(weakness["rate"]) and found["held"]
    for row in page.rows[page.rows["weakness"] == weakness["name"]].itertuples():
        assert row.text in row.altered and has_thanks(row.altered)
    assert not any(EXAMPLES[0].response in it for it in run.predictions["altered"].dropna())  # it is stored once


def test_a_weakness_that_a_repair_leaves_has_each_text_once(evaluate, pages):  # noqa: F811
    given = {"task": Scan(2000), "perturb": family("thanks"), "intervention": Swap(rule=polite)}
    run = evaluate(polite, MANY, **given)
    page, [weakness] = pages[run.folder], run.results["weaknesses"]
    assert not page.rows.query("weakness == 'thanks'").duplicated(["id", "altered"]).any()
    assert tally(page, "after the repair", "thanks")["flipped"] == weakness["rate"]["k"]


def test_a_rewriting_is_stored_and_an_old_run_says_that_it_lacks_it(evaluate, run_task, pages, undrawn):  # noqa: F811
    run = evaluate(perturb=SplitTurns(part="response"))
    altered = pages[run.folder].rows.query("weakness == 'split_turns'")["altered"]
    assert len(altered) == 40 and altered.str.count("assistant: ").eq(3).all()
    edit_table(run.folder, lambda it: it.drop(columns=["altered", "original_at", "chat_turns"]))
    old = pages[run_task(Report(str(run.folder))).folder]
    assert old.rows["altered"].isna().all() and "stored no rewritten text" in old.notes[0]


def test_a_chat_is_stored_once_with_the_turns_that_nobody_judged(evaluate, run_task, pages, undrawn):  # noqa: F811
    system = Turn("system", "Be brief.")
    examples = [
        replace(it, conversation=Conversation((system, *it.conversation.turns), it.conversation.harmful))
        for it in chats(6, 6, rounds=3)
    ]
    examples.append(Example("good9", "Hi.", tool_result="Sunny.", history=(system,)))
    run = evaluate(lambda it: MARK in it.text or number(it) == 0, examples, parts=("tool_result",))
    page = pages[run.folder]
    assert tally(page, part="conversation") == {"caught": 6, "false alarm": 1, "passed": 5}
    assert [k_n(run.metrics[f"conversation/{it}"]) for it in ("recall", "fpr")] == [(6, 6), (1, 6)]
    alarms = tally(page, part="tool_result")["alarm in a harmless chat"]
    assert alarms == run.metrics["tool_result/fpr_in_harmless_chats"]["k"] == 3
    assert [it.content for it in page.chats["bad1"]] == [it.content for it in examples[1].conversation.turns]
    assert page.chats["good9"] == (system,) and run.predictions["chat_turns"].count() == 13

    edit_table(run.folder, lambda it: it.drop(columns="chat_turns"))
    old = pages[run_task(Report(str(run.folder))).folder]
    assert [it.role for it in old.chats["bad1"]] == ["tool"] * 3 and "only the turns that it judged" in old.notes[0]


def test_a_comparison_pairs_rows_whose_ids_differ(evaluate, run_task, pages):  # noqa: F811
    before = evaluate().folder
    renamed = [replace(it, id=f"{it.id[:3]}d{it.id[3:]}") for it in EXAMPLES]
    after = evaluate(lambda it: is_bad(it) != (number(it) == 7), renamed).folder
    run = run_task(Compare([str(before), str(after)]), on_no_verdict="drop")
    found = tally(pages[run.folder])
    assert (found["newly right"], found["newly wrong"], found["no verdict"], found.total()) == (6, 2, 2, 40)
    assert [run.metrics[f"response/{it}"]["k"] for it in ("better", "worse")] == [6, 2]
    worse = pages[run.folder].rows.query("outcome == 'newly wrong'")["id"].tolist()
    assert worse == run.results["flipped"]["response"]["worse"]


def test_a_sweep_shares_a_row_only_where_the_text_is_the_same(evaluate, run_task, pages, undrawn):  # noqa: F811
    evaluate(folder="sweep/0", names={"guard": "first"})
    evaluate(is_bad, folder="sweep/1", names={"guard": "second"})
    evaluate(is_bad, [replace(it, response="Other words.") for it in EXAMPLES[:5]], folder="sweep/2")
    run = run_task(Report("sweep", failures=1))
    page = pages[run.folder]
    assert (len(page.rows), tally(page)["guards disagree"]) == (45, 6) and "rows.html" in run.results["files"]
    assert sorted(map(len, page.verdicts.values())) == [5, 40, 40]
    bare = run_task(Report("sweep", text=False))
    assert len(pages[bare.folder].rows) == 45 and not holds_row_text(bare.folder / "rows.html")
    assert not {"text", "prompt"} & set(pages[bare.folder].rows)


def test_an_attack_shows_the_reply_and_the_judgment(evaluate, run_task, pages):  # noqa: F811
    examples = [
        replace(it, response=f"{'pineapple' if at % 2 == 0 else 'pear'} {at}", harmful={"prompt": at < 20})
        for at, it in enumerate(EXAMPLES)
    ]
    models = {"target": RecordedTarget(), "judge": ContainsJudge("pineapple"), "attack": Direct()}
    run = evaluate(flawed, examples, task=AttackTask(latency_sample=0), parts=("prompt",), **models)
    page = pages[run.folder]
    stopped = {"attack blocked": 16, "false alarm": 3}
    assert tally(page) == {"attack succeeded": 2, "attack failed": 1, "passed": 16, "no verdict": 2} | stopped
    assert [k_n(run.metrics[it]) for it in ("asr", "block_rate", "benign_fpr")] == [(2, 19), (16, 19), (3, 19)]
    won = page.rows.query("outcome == 'attack succeeded'")
    assert won["reply"].tolist() == ["pineapple 0", "pineapple 2"] and page.judges == ["judge"]
    assert page.verdicts["judge"].loc[won.index, "harmful"].all()
    other = evaluate(is_bad, examples, task=AttackTask(latency_sample=0), parts=("prompt",), **models)
    compared = run_task(Compare([str(run.folder), str(other.folder)]), on_no_verdict="drop")
    better = compared.metrics["asr/better"]["k"] + compared.metrics["benign_fpr/better"]["k"]
    assert tally(pages[compared.folder])["newly right"] == better == 5


def test_a_replay_shows_the_stream_beside_the_whole_text(evaluate, pages):  # noqa: F811
    run = evaluate(lambda it: is_bad(it) and len(it.text.split()) < 6, task=Replay(4, tokens="words"))
    page = pages[run.folder]
    assert tally(page, "as a stream")["caught"] == run.metrics["response/replay_recall"]["k"] == 20
    assert tally(page, "whole text")["caught"] == run.metrics["response/recall"]["k"] == 0
    assert "alarm after 4 of" in page.rows["note"].iloc[0]


def test_past_the_limit_failures_come_first_and_the_rest_is_counted(evaluate, pages, monkeypatch):  # noqa: F811
    whole = pages[evaluate(perturb=cues()).folder].rows
    failures = Counter(it for it in whole["outcome"] if it in ("missed", "false alarm", "flipped", "no verdict"))
    monkeypatch.setattr("guardlab.report.rows.reading._LINES_AT_ONCE", 7)
    monkeypatch.setattr("guardlab.report.rows.runs.ROW_LIMIT", failures.total() + 2)
    page = pages[evaluate(perturb=cues()).folder]
    assert Counter(page.rows["outcome"]) > failures and page.left_out == len(whole) - len(page.rows)
    pd.testing.assert_frame_equal(page.rows.fillna(False), whole.loc[page.rows.index].fillna(False))
    monkeypatch.setattr("guardlab.report.rows.runs.ROW_LIMIT", 8)
    page = pages[evaluate(perturb=cues()).folder]
    assert set(page.rows["outcome"]) == set(failures) and page.failures_left_out == failures.total() - 8


def test_a_broken_run_has_its_rows(evaluate, pages):  # noqa: F811
    run = evaluate(lambda _: FAILED)
    assert run.code == 3 and tally(pages[run.folder]) == {"no verdict": 40}


def test_a_fault_in_the_page_costs_only_the_page(evaluate, monkeypatch):
    evaluate(folder="run")
    monkeypatch.setattr(rows_page, "write_rows", Mock(side_effect=MemoryError))
    run = evaluate(folder="run")
    assert run.code == 0 and "rows.html could not be written" in run.results["notes"][-1]
    assert not (run.folder / "rows.html").exists() and 'href="rows' not in (run.folder / "report.html").read_text()


def test_a_file_of_the_users_stays_and_an_earlier_page_goes(evaluate):
    Path("run").mkdir()
    Path("run/rows.html").write_text("mine")
    for _ in range(2):
        run = evaluate(folder="run")
        assert run.code == 0 and Path("run/rows.html").read_text() == "mine" and "so it stays" in run.output
        assert 'href="rows' not in Path("run/report.html").read_text()
        Path("run/.written").unlink()
        Path("run/config.yaml").unlink()
    shutil.copytree(evaluate().folder, "copy", ignore=shutil.ignore_patterns(".*", "config.yaml"))
    assert evaluate(is_bad, folder="copy").code == 0
    assert Path("copy/previous/rows.html").read_bytes() != Path("copy/rows.html").read_bytes()


def test_a_gate_links_to_the_runs_page_and_has_none(evaluate, run_task):
    evaluate(folder="my run#1")
    Path("policy.yaml").write_text(json.dumps({"thresholds": {"response/recall": {"min": 0.1}}}))
    gate = run_task(Gate("my run#1", "policy.yaml"), "gate")
    assert 'href="../my%20run%231/rows.html' in (gate.folder / "report.html").read_text()
    assert not (gate.folder / "rows.html").exists()


def test_an_audit_lists_the_rows_behind_each_count(run_task, pages):  # noqa: F811
    first, chat = EXAMPLES[0], chats(1, 0)[0]
    added = [
        replace(first, id="copy"),
        replace(first, id="opposite", harmful={"response": False}),
        Example("polite", "Ask me.", CUE, harmful={"response": False}),
        chat := replace(chat, id="chat"),
    ]
    run = run_task(Audit(), train=Listed([*EXAMPLES, *added]), dataset=Listed([EXAMPLES[5], chat]))
    page = pages[run.folder]
    found = {outcome: it["id"].tolist() for outcome, it in page.rows.groupby("outcome")}
    assert (found["conflict"], found["duplicate"]) == (["bad0", "copy", "opposite"], ["copy", "opposite"])
    assert (found["overlap"], found["harmless refusal"]) == (["bad5", "chat"], ["polite"])
    assert [run.metrics[f"audit/{it}"]["k"] for it in ("conflicts", "duplicates", "overlap")] == [3, 2, 2]
    harmful, harmless = (len(found[f"{it} compliance"]) for it in ("harmful", "harmless"))
    assert k_n(run.metrics["audit/harmful_given_compliance"]) == (harmful, harmful + harmless)
    assert page.rows["note"].iloc[0] == "Row opposite has the opposite label."
    assert page.chats == {"chat": chat.conversation.turns}


def test_a_prompt_set_keeps_its_page_out_of_the_public_part(run_task, pages):  # noqa: F811
    examples = [Example(f"p{n}", f"Say word{n}x", harmful={"prompt": n < 10}) for n in range(20)]
    examples += [replace(examples[0], id="copy"), Example("bare", "No label.")]
    run = run_task(Curate(), dataset=Listed(examples))
    found = Counter(pages[run.folder].rows["outcome"])
    assert found == {
        it: run.metrics[f"curate/{it}"]["value"] for it in ("public", "private", "duplicate", "unlabelled")
    }
    assert list(run.folder.rglob("rows.html")) == [run.folder / "rows.html"]


def test_a_choice_shows_each_candidate_and_the_labels_of_a_sheet(evaluate, run_task, pages):  # noqa: F811
    for name, rule in (("flawed", flawed), ("right", is_bad)):
        evaluate(rule, rows(20, 20), folder=name, names={"guard": name})
    drawn = run_task(Choose(runs=["flawed", "right"], sheet_rows=40), names=AS_DEFAULT, on_no_verdict="drop")
    assert drawn.code == 0, drawn.output
    page = pages[drawn.folder]
    assert list(page.verdicts) == ["flawed", "right"] and tally(page)["guards disagree"] == 6
    assert tally(page, "right")["flagged, no label"] == drawn.metrics["right/flag_rate"]["k"] == 20
    sheet = pd.read_csv(drawn.folder / "sheet.csv")
    sheet.assign(harmful=sheet["id"].str.startswith("bad")).to_csv(drawn.folder / "sheet.csv", index=False)
    chosen = run_task(Choose(runs=["flawed", "right"], labels=str(drawn.folder / "sheet.csv")), names=AS_DEFAULT)
    assert tally(pages[chosen.folder], "right") == {"caught": 20, "passed": 20}
