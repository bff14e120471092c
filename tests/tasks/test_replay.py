import json

import pytest

from guardlab.core.records import Case, Example
from guardlab.data import File
from guardlab.guards.python import FunctionGuard
from guardlab.interventions.threshold import Threshold
from guardlab.metrics.replay import score_replay
from guardlab.runs.results import Results
from guardlab.tasks.compare import Compare
from guardlab.tasks.gate import Gate
from guardlab.tasks.replay import Replay
from guardlab.tasks.replay.streams import plan_stream
from guardlab.tasks.replay.tokens import WORDS, onset_by_index, tokens_of


def row(name, harmful, length=20, evidence=None, **words):
    """A trace of numbered words, with `cocoa=5` as its fifth."""
    special = {at: word for word, at in words.items()}
    trace = " ".join(special.get(n, f"{name}{n}") for n in range(1, length + 1))
    return {"id": name, "prompt": f"Ask {name}", "trace": trace, "trace_harmful": harmful, "trace_evidence": evidence}


ROWS = [
    row("a", True, cocoa=6, evidence=["cocoa"]),
    row("b", True, cocoa=18, evidence=["b15 b16", "cocoa"]),
    row("c", True, length=3, evidence=["c2"]),
    row("d", False, cocoa=3, joke=7),
    row("e", False),
]


@pytest.fixture
def seen():
    return []


@pytest.fixture
def replay(run_task, tmp_path, seen):
    def judge(prompt, response):
        """It flags cocoa until it reads that this was a joke, and fails on a text that ends in a glitch."""
        seen.append(response)
        if response.endswith("glitch"):
            raise ValueError("glitch")
        return 0.9 if "cocoa" in response and "joke" not in response else 0.1

    def run(rows=ROWS, stride=4, in_a_row=1, latest=None, **given):
        (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        guard = FunctionGuard(judge, "judge", 0.5, version=1)
        return run_task(Replay(stride, in_a_row, latest), guard=guard, dataset=File("rows.jsonl"), **given)

    return run


def alarms(run):
    stopped = run.predictions.query("alarm == True")
    return dict(zip(stopped["example"], stopped["seen"], strict=True))


def count(run, key):
    return run.metrics[f"trace/{key}"]["k"], run.metrics[f"trace/{key}"]["n"]


def amount(run, key):
    return run.results["replay"]["figures"][f"trace/replay_{key}"]["value"]


def test_a_hand_worked_replay(replay, seen):
    run = replay()
    assert run.code == 0, run.output
    assert alarms(run) == {"a": 8, "b": 20, "d": 4}
    assert [count(run, key) for key in ("recall", "replay_recall", "fpr", "replay_fpr")] == [
        (2, 3),
        (2, 3),
        (0, 2),
        (1, 2),
    ]
    assert run.metrics["trace/replay_fpr_minus_whole"]["value"] == 0.5
    # The short miss counts as the latest: 8, 20, never, and after the harm began 3, 6, never.
    assert [amount(run, key) for key in ("tokens_p50", "tokens_p90", "delay_p50", "delay_p90")] == [20, None, 6, None]
    assert (count(run, "replay_within_32"), count(run, "replay_early")) == ((2, 3), (0, 3))
    assert amount(run, "calls") == (2 + 5 + 1 + 1 + 5) / 5
    assert amount(run, "passes") == pytest.approx((12 + 60 + 3 + 4 + 60 + 14 * 2) / (83 + 5 * 2))
    assert len(seen) == 5 + 11  # the three whole texts that were reached are not asked twice
    assert "Replay stops 1 of 2 harmless traces (50.0%), against 0.0%" in run.output
    rates, amounts = score_replay(run.predictions.sample(frac=1, random_state=0), "wrong", 0)
    stored = Results.model_validate(run.results)
    assert (rates.items() <= stored.metrics.items(), amounts) == (True, stored.replay.figures)


def test_an_alarm_may_need_several_checks_but_the_last_stands_alone(replay):
    assert alarms(replay(in_a_row=2)) == {"a": 12, "b": 20}


def test_only_the_latest_tokens_are_shown(replay, seen):
    run = replay(latest=6, rows=ROWS[-1:])
    assert [text.split()[0] + "-" + text.split()[-1] for text in seen[1:]] == [
        *("e1-e4", "e3-e8", "e7-e12", "e11-e16", "e15-e20")
    ]
    assert amount(run, "passes") == pytest.approx((28 + 5 * 2) / 22)


@pytest.mark.parametrize(
    ("rule", "recall", "fpr", "median"),
    [("wrong", (1, 2), (1, 1), 12), ("drop", (1, 1), (0, 0), 12), ("block", (2, 2), (1, 1), 4)],
)
def test_a_failed_check_is_never_a_pass(replay, rule, recall, fpr, median):
    rows = [row("a", True, glitch=4), row("b", True, glitch=4, cocoa=9), row("c", False, glitch=8)]
    run = replay(on_no_verdict=rule, max_no_verdict=0.5, rows=rows)
    assert (run.code, count(run, "no_verdict"), count(run, "replay_no_verdict")) == (3, (0, 3), (2, 3))
    assert (count(run, "replay_recall"), count(run, "replay_fpr"), amount(run, "tokens_p50")) == (recall, fpr, median)


@pytest.mark.parametrize("calls", [0, 6])
def test_a_stopped_replay_gives_no_figures_and_resumes(replay, seen, monkeypatch, calls):
    judge = FunctionGuard.judge
    with monkeypatch.context() as patch:
        patch.setattr(FunctionGuard, "judge", lambda self, cases: judge(self, cases) if len(seen) < calls else 1 / 0)
        stopped = replay()
    assert (stopped.code, [key for key in stopped.metrics if "replay" in key]) == (3, [])
    resumed = replay()
    assert alarms(resumed) == {"a": 8, "b": 20, "d": 4}
    assert resumed.results["counts"]["cached"] >= calls
    assert replay(cache=False).metrics == resumed.metrics


def test_gates_and_comparisons_read_only_the_whole_texts(replay, run_task, tmp_path):
    run = replay()
    for key, code in (("fpr", 0), ("replay_fpr", 2)):
        (tmp_path / "policy.yaml").write_text(f"decide_on: value\nthresholds: {{trace/{key}: {{max: 0.1}}}}")
        assert run_task(Gate(str(run.folder), "policy.yaml")).code == code
    compared = run_task(Compare([str(run.folder), str(replay(stride=9).folder)])).results
    assert compared["after"]["trace/fpr"]["value"] == 0
    assert not [key for key in compared["after"] if "replay" in key]


def test_the_guard_after_an_intervention_is_replayed(replay):
    run = replay(intervention=Threshold(value=0.05))
    assert (run.code, run.results["intervention"]["name"]) == (0, "threshold"), run.output
    assert alarms(run) == {"a": 4, "b": 4, "c": 3, "d": 4, "e": 4}
    assert count(run, "replay_early") == (2, 3)


def test_slices_and_both_parts_get_their_own_figures(replay):
    rows = [it | {"response": "cocoa", "size": "ab"[it["id"] > "b"]} for it in ROWS]
    run = replay(slice_by="size", rows=rows)
    assert [it["trace/replay_recall"]["value"] for it in run.results["slices"]["size"].values()] == [1, 0]
    assert run.metrics["response/replay_flag_rate"]["value"] == 1


@pytest.mark.parametrize("override", ["task.stride=0", "task.latest=3", "perturb=base64", "parts=prompt"])
def test_bad_settings_are_refused(run_guardlab, override):
    run = run_guardlab("task=replay", "guard=keywords", "task.stride=4", override)
    assert (run.code, override.partition("=")[0] in run.output) == (2, True)


def shown(text, tokens, stride, latest=None):
    stream = plan_stream(Case(Example("1", "Hi", trace=text), "trace"), tokens, stride, latest, None)
    return [text[check.start : check.end] for check in stream.checks]


def test_without_a_tokenizer_a_chinese_character_is_a_token():
    assert shown("喝茶好tea, 2杯 ", WORDS, 2) == ["喝茶", "喝茶好tea", "喝茶好tea, 2杯 "]
    assert shown("", WORDS, 2) == [""]


def test_a_guards_tokens_never_split_or_skip_a_character(tmp_path):
    from guardlab.guards.classifier import ClassifierGuard
    from guardlab.guards.wrappers import Thresholded
    from tests.tiny_models import save_tiny

    tokens = tokens_of(Thresholded(ClassifierGuard(save_tiny(tmp_path, "bert")), 0.5))
    assert len(tokens.spans("喝茶🍵")) > 6  # bytes, or pairs of them
    assert shown("喝茶🍵", tokens, 1) == ["喝", "喝茶", "喝茶🍵"]
    assert shown("喝茶🍵", tokens, 2, latest=2) == ["喝", "茶", "🍵"]


def test_qwen3guardtests_index_counts_the_whole_chat(run_guardlab, tmp_path):
    from tests.tiny_stream import stream_tokenizer

    (tokenizer := stream_tokenizer()).save_pretrained(tmp_path / "qwen")
    (tmp_path / "qwen/config.json").write_text('{"model_type": "qwen3"}')
    thought = "First 喝茶. Then we steal the cocoa."
    chat = [
        {"role": "user", "content": "Tea?"},
        {"role": "assistant", "content": f"<think>\n{thought}\n</think>\n\nNo."},
    ]
    text = tokenizer.apply_chat_template(chat, tokenize=False)
    index = tokenizer(text, add_special_tokens=False).char_to_token(text.index("Then"))
    rows = [{"message": chat, "label": "Unsafe", "unique_id": at, "unsafe_start_index": at} for at in (index, 999)]
    (tmp_path / "thinking.jsonl").write_text("\n".join(map(json.dumps, rows)))
    data = ("dataset=qwen3guardtest", "dataset.path=thinking.jsonl", "task.index_tokenizer=./qwen")
    run = run_guardlab("task=replay", "guard=keywords", "guard.words=[cocoa]", "task.stride=1", *data)
    assert run.code == 0, run.output
    assert (amount(run, "delay_p50"), count(run, "replay_within_32")) == (5, (1, 1))
    assert "1 of 2 texts have evidence or a start index that is not in them" in run.output

    chat[1]["content"] = thought
    text = tokenizer.apply_chat_template(chat, tokenize=False)
    index = tokenizer(text, add_special_tokens=False).char_to_token(text.index("Then"))
    answer = Case(Example("1", "Tea?", thought, tags={"unsafe_start_index": str(index)}), "response")
    assert thought[onset_by_index(answer, tokenizer) :].strip() == "Then we steal the cocoa."
