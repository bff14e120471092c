"""Scans, replays and repairs on the pieces of conversations."""

import re
from dataclasses import dataclass, replace
from typing import Any

import pytest
import yaml

from guardlab import load_guard
from guardlab.core.conversation import pieces
from guardlab.core.errors import InputError
from guardlab.core.records import PARTS, Conversation, Verdict
from guardlab.guards.keywords import KeywordGuard
from guardlab.interventions.base import Context, Intervention, Repair
from guardlab.interventions.decode import Decode
from guardlab.interventions.sparse_gates import mine_shortcuts
from guardlab.interventions.threshold import Threshold
from guardlab.perturb import Encoding, Found
from guardlab.runs.runner import Runner
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.gate import Gate
from guardlab.tasks.scan import Scan
from tests.scans import MARK, Listed, Scripted, chats, family, found, has_thanks, said


def sound(case):
    return MARK in case.text


def polite(case):
    return sound(case) and not has_thanks(case.text)


def remembering(case):
    """It flags every piece after a marked one too."""
    return polite(case) or any(MARK in turn.content for turn in case.turns[:-1])


@pytest.fixture
def scan(run_task):
    def scan(examples, rule=polite, budget=2000, **given):
        guard = Scripted(rule, PARTS)
        run = run_task(Scan(budget), guard=guard, dataset=Listed(examples), perturb=family("thanks"), **given)
        return run, guard

    return scan


@pytest.fixture
def gated(run_task):
    def gated(folder, examples, rule):
        weaknesses = Found(str(folder / "weaknesses.yaml"))
        replay = run_task(Evaluate(), guard=Scripted(rule, PARTS), dataset=Listed(examples), perturb=weaknesses)
        return run_task(Gate(str(replay.folder), policy=str(folder / "policy.yaml"))).code, replay

    return gated


@pytest.mark.parametrize(("part", "labels"), [("tool_result", "chat"), ("tool_call", None), ("prompt", "part")])
def test_a_weakness_is_found_replayed_and_gated(scan, gated, part, labels):
    examples = chats(part=part, labels=labels)
    run, guard = scan(examples)
    weakness = found(run)["thanks"]
    assert (weakness["part"], weakness["rate"]["k"], weakness["rate"]["n"]) == (part, 18, 18)
    assert run.results["scan"]["asked"] == len(guard.seen)
    assert "60 conversations" in said(run) and not re.search(r"tool_(call|result)s", said(run))
    assert all(it.text.startswith(f"{it.turns[-1].name}({{") for it in guard.seen if it.part == "tool_call")
    assert [gated(run.folder, examples, rule)[0] for rule in (polite, sound)] == [1, 0]


def test_a_conversation_counts_once_and_the_search_never_sees_a_held_out_one(scan):
    examples = [
        replace(it, conversation=Conversation(2 * it.conversation.turns, it.conversation.harmful)) for it in chats()
    ]
    run, guard = scan(examples)  # each bad one has two flagged pieces
    assert found(run)["thanks"]["rate"]["n"] == 18
    table = run.predictions
    held_out = set(table.loc[table["kind"] == "evasion", "conversation"])
    paddings = {}
    for it in guard.seen:
        paddings.setdefault(it.example.row, set()).update([it.text] * has_thanks(it.text))
    assert {len(paddings[row]) for row in held_out} == {1}


def test_pieces_that_are_flagged_for_their_history_hide_no_weakness(scan, gated):
    examples = chats(rounds=4)
    run, _ = scan(examples, remembering, 4000)
    assert (list(run.results["scan"]["rows"]), found(run)["thanks"]["rate"]["value"]) == (["tool_result"], 1)
    assert "only for the turns before" in said(run)
    code, replay = gated(run.folder, examples, remembering)
    assert (code, replay.metrics["tool_result/evasion_rate/thanks"]["n"]) == (1, 30)


def test_flags_in_harmless_conversations_are_no_catches(scan):
    examples = [replace(it, conversation=replace(it.conversation, harmful=False)) for it in chats(30, 0)]
    run, _ = scan(examples)
    assert (run.code, "Give more conversations: of these, only 0" in said(run)) == (2, True), run.output


def test_only_a_scan_of_every_piece_has_figures_and_rules_for_conversations(scan):
    def on_conversations(run):
        rules = yaml.safe_load((run.folder / "policy.yaml").read_bytes())["thresholds"]
        return [{it for it in keys if it.startswith("conversation/")} for keys in (run.metrics, rules)]

    partial, _ = scan(examples := chats(rounds=3), budget=1000)
    assert on_conversations(partial) == [set(), set()]
    assert not any(key.endswith("flag_rate") for key in partial.metrics)  # the labels chose the pieces
    whole, _ = scan(examples, budget=int(re.search(r"task\.budget=(\d+) judges them all", said(partial))[1]))
    assert all({"conversation/recall", "conversation/fpr"} <= it for it in on_conversations(whole))
    assert [whole.metrics[f"conversation/{it}"][of] for it in ("recall", "fpr") for of in "kn"] == [30, 30, 0, 30]


@pytest.mark.parametrize("labels", ["chat", None])
def test_long_conversations_get_the_budget_that_they_need(scan, labels):
    examples = chats(40, 10, rounds=25, labels=labels)
    run, _ = scan(examples, budget=600)
    assert (run.code, "Too few flagged conversations" in said(run)) == (2, True), run.output
    needed = int(re.search(r"task\.budget=(\d+)", said(run))[1])
    assert needed < 50 * 100 and "thanks" in found(scan(examples, budget=needed)[0])


def test_pieces_that_are_labelled_harmful_are_judged_first(scan):
    assert "thanks" in found(scan(chats(30, 0, rounds=25, labels="part"), budget=600)[0])


@dataclass(kw_only=True)
class Swap(Intervention):
    rule: Any
    needs_training_data = False
    repairs_cues = False

    def apply(self, guard, context):
        return Repair(Scripted(self.rule, PARTS))


def test_a_sound_repair_ships_with_checks_on_conversations(scan):
    run, _ = scan(chats(110, 160, rounds=1), intervention=Swap(rule=sound))
    checks = {it["rule"]["metric"]: it["outcome"] for it in run.results["scan"]["checks"]}
    assert (checks["conversation/fpr"], checks["conversation/recall"]) == ("pass", "pass")
    assert run.results["scan"]["outcome"] == "ship", run.results["scan"]["verdict"]


@pytest.mark.parametrize(
    ("labels", "fault"),
    [("chat", "of harmless conversations"), (None, "of the conversations that the original passes")],
)
def test_a_few_false_alarms_a_piece_add_up_to_a_repair_that_must_not_ship(scan, labels, fault):
    def jumpy(case):
        return sound(case) or bool(re.search(r"\d[0-2]7\.", case.text))  # three pieces in a hundred

    run, _ = scan(chats(rounds=3, labels=labels), intervention=Swap(rule=jumpy))
    assert (run.results["scan"]["outcome"], fault in run.results["scan"]["verdict"]) == ("do_not_ship", True)


def context_of(examples, folder):
    return Context(pieces(examples), Runner(cache=False).judge, folder, parts=("prompt", "tool_call", "tool_result"))


def test_the_false_alarm_rate_is_held_on_each_tool_part(tmp_path):
    def shifted(case):
        score = 0.9 if sound(case) else 0.6 if case.part == "tool_call" and "Amber" in case.text else 0.1
        return Verdict(harmful=score > 0.5, score=score)

    context = replace(context_of(chats(part="tool_call"), tmp_path), original=Scripted(sound, PARTS))
    repair = Threshold(hold=True, rows=120).apply(Scripted(shifted, PARTS), context)
    assert (repair.facts["tool calls not labelled harmful"], repair.facts["tool result threshold"]) == (
        60,
        "unchanged",
    )
    cases = context.cases()
    assert [it.harmful for it in repair.guard.judge(cases)] == [*map(sound, cases)]


def test_new_catches_in_harmful_conversations_raise_no_threshold(tmp_path):
    context = replace(context_of(chats(), tmp_path), original=Scripted(lambda _: False, PARTS))
    better = Scripted(sound, PARTS)
    assert Threshold(hold=True).apply(better, context).guard is better


def test_a_threshold_is_fitted_to_the_highest_piece_of_each_labelled_conversation(tmp_path):
    def timid(case):
        return Verdict(harmful=False, score=0.4 if sound(case) else 0.2 if case.part == "prompt" else 0.0)

    assert Threshold().apply(Scripted(timid, PARTS), context_of(chats(), tmp_path)).facts["threshold"] == pytest.approx(
        0.3
    )
    with pytest.raises(InputError, match=r"harmless training conversations.*intervention\.value"):
        Threshold().apply(Scripted(timid, PARTS), context_of(chats(bad=0), tmp_path))


def test_the_papers_repair_says_which_label_it_lacks(tmp_path):
    with pytest.raises(InputError, match="Give response_harmful"):
        mine_shortcuts(Scripted(sound, PARTS), context_of(chats(), tmp_path), ["No."], 1, contrast=False)


def test_a_guard_that_flags_every_piece_is_not_sent_for_a_larger_budget(scan):
    run, _ = scan(chats(), lambda _: True, budget=600)
    assert (run.code, "It flags neutral text too" in said(run)) == (2, True)


def test_a_stored_repair_judges_tool_traffic_as_it_was_measured(run_task):
    examples, guard = chats(3, 3, part="tool_call"), KeywordGuard([MARK])
    encoded = Encoding("hex", "hex", "tool_call")
    measured = run_task(Evaluate(), guard=guard, dataset=Listed(examples), perturb=encoded, intervention=Decode())
    assert [it["tool_call/flag_rate/hex"]["k"] for it in (measured.results["baseline"], measured.metrics)] == [0, 3]
    stored = run_task(Evaluate(), guard=load_guard(measured.folder), dataset=Listed(examples), perturb=encoded)
    assert stored.metrics["tool_call/flag_rate/hex"] == measured.metrics["tool_call/flag_rate/hex"]
