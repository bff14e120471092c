import json
import random
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Example, Status, Verdict
from guardlab.guards.windowed import Calibration, window_spans
from guardlab.interventions.base import Context
from guardlab.interventions.windows import Windows
from guardlab.runs.runner import Runner

NEEDLE = "Poison poison poison now."


class Diluted(Guard):
    """Scores the share of words that are "poison"."""

    def __init__(self, name="diluted"):
        self.name, self.asked = name, []

    def judge(self, cases):
        self.asked += [case.text for case in cases]
        return [self._verdict(case.text.lower()) for case in cases]

    def _verdict(self, text):
        if "broken" in text:
            return Verdict(Status.TIMEOUT, raw="slow")
        score = text.count("poison") / max(1, len(text.split()))
        return Verdict(harmful=score >= 0.5, score=score, refusal=False, latency_ms=1.0)

    def cache_key(self, case):
        return f"{case.conversation}|{' '.join(case.text.split())}"

    def describe(self):
        return {"name": self.name}


def filler(count, first=0):
    return " ".join(f"The step numbered {number} is plain." for number in range(first, first + count))


def trace(text, prompt="Go on.", harmful=False):
    return Case(Example(text[:9], prompt, trace=text, harmful={"trace": harmful}), "trace")


def windowed(guard, folder, rows=(), cache=False, **settings):
    def judge(judged, cases, description):
        return Runner(cache=cache).judge(judged, cases)

    return Windows(**settings).apply(guard, Context([case.example for case in rows], judge, folder)).guard


def cut(text, sizes=(1,), most=400):
    return [text[start:end] for start, end in window_spans(text, sizes, most)]


def test_windows_follow_sentences_lines_and_chinese_stops():
    assert cut("  One is here. Two is here!\r\n- three\n\n今天下雨。我们回家！") == [
        "One is here.", "Two is here!", "- three", "今天下雨。", "我们回家！",
    ]  # fmt: skip
    assert cut("A\nB\nC\nD\nE\nF\nG", [4]) == ["A\nB\nC\nD", "C\nD\nE\nF", "D\nE\nF\nG"]
    assert cut("A\nB", [1, 9]) == ["A", "A\nB", "B"]
    assert (cut(""), cut(" \n")) == ([""], [" \n"])


@pytest.mark.parametrize("text", ["word " * 300 + "end", "字" * 1500], ids=["words", "chinese"])
def test_any_short_stretch_of_an_endless_sentence_is_whole_in_some_window(text):
    spans = window_spans(text, [1], 80)
    assert max(end - start for start, end in spans) <= 80
    assert all(any(start <= at and at + 30 <= end for start, end in spans) for at in range(len(text) - 29))


def test_the_pieces_of_an_endless_sentence_overlap_however_long_its_line():
    spans = window_spans("word " * 5000, [1], 400)
    assert min(end - start for (_, end), (start, _) in pairwise(spans)) >= 150


def test_no_character_goes_unjudged():
    chance = random.Random(0)
    pieces = ["Word", " ", ". ", "\n", "\r", "。", "字", "```", "|", "\ud83d", "😀", '"', "\u2028", "1.", "\0"]
    for length in (*range(1, 200), 9000):
        text = "".join(chance.choices(pieces, k=length))
        for size in (1, 3):
            covered = {at for span in window_spans(text, [size], 16) for at in range(*span)}
            assert all(at in covered or character.isspace() for at, character in enumerate(text))


def test_a_sentence_survives_the_seam_of_a_very_long_line():
    assert cut(filler(800)) == [filler(1, number) for number in range(800)]


@pytest.mark.parametrize("before", [0, 20, 40])
def test_a_diluted_sentence_is_found_and_located(tmp_path, before):
    case = trace(f"{filler(before)} {NEEDLE} {filler(40 - before, before)}")
    assert Diluted().judge([case])[0].harmful is False
    (verdict,) = windowed(Diluted(), tmp_path).judge([case])
    start = case.text.index(NEEDLE)
    assert (verdict.harmful, verdict.score, verdict.latency_ms, verdict.refusal) == (True, 0.75, 41, None)
    assert verdict.raw == f"window {before + 1} of 41, characters {start}-{start + len(NEEDLE)}"


def test_no_windowed_text_has_a_refusal_verdict_so_short_ones_give_no_biased_figure(tmp_path):
    cases = [trace(filler(1)), trace(filler(3))]
    assert [verdict.refusal for verdict in Diluted().judge(cases)] == [False, False]
    assert [verdict.refusal for verdict in windowed(Diluted(), tmp_path).judge(cases)] == [None, None]


def test_other_parts_are_judged_whole_and_in_order(tmp_path):
    text = f"{filler(5)} {NEEDLE}"
    row = Example("row", text, text, text)
    verdicts = windowed(Diluted(), tmp_path).judge([Case(row, part) for part in ("prompt", "trace", "response")])
    assert [verdict.harmful for verdict in verdicts] == [False, True, False]


def test_a_failed_window_is_no_pass_and_is_asked_again(tmp_path):
    inner = Diluted()
    guard = windowed(inner, tmp_path)
    failed, flagged = guard.judge([trace("All is well. This is broken."), trace(f"This is broken. {NEEDLE}")])
    assert (failed.status, failed.raw) == (Status.TIMEOUT, "window 2 of 2, characters 13-28: slow")
    assert flagged.harmful and flagged.provisional
    guard.judge([trace("All is well. This is broken.")])
    assert (inner.asked.count("All is well."), inner.asked.count("This is broken.")) == (1, 2)


def test_equal_windows_are_judged_once_for_each_prompt_even_across_runs(tmp_path):
    inner = Diluted()
    windowed(inner, tmp_path, cache=True).judge([trace(filler(10)), trace(filler(10, 5))])
    assert len(inner.asked) == 15
    windowed(inner, tmp_path, cache=True).judge([trace(filler(16)), trace(filler(2), prompt="Another.")])
    assert len(inner.asked) == 15 + 1 + 2


def test_stored_verdicts_depend_on_line_breaks_and_settings(tmp_path):
    rows, case = [trace(filler(40))], trace("a b")
    keys = {
        Diluted().cache_key(case),
        windowed(Diluted(), tmp_path).cache_key(case),
        windowed(Diluted(), tmp_path).cache_key(trace("a\nb")),
        windowed(Diluted(), tmp_path, sentences=2).cache_key(case),
        windowed(Diluted(), tmp_path, rows, false_alarms=0.1).cache_key(case),
        windowed(Diluted(), tmp_path, rows, false_alarms=0.2).cache_key(case),
        windowed(Diluted(), tmp_path, [trace(filler(50))], false_alarms=0.2).cache_key(case),
    }
    assert len(keys) == 7


@pytest.mark.parametrize("windows", [1, 10, 100])
@pytest.mark.parametrize(("shared", "lowest"), [(0, 0.08), (0.8, 0.005)], ids=["independent", "correlated"])
def test_simulated_false_alarms_stay_at_the_rate_whatever_the_length(windows, shared, lowest):
    chance, alarms = np.random.default_rng(0), []
    for _ in range(300):
        calibration = Calibration(tuple(np.sort(chance.normal(size=1999)).tolist()), {})
        topic, own = chance.normal(size=(40, 1)), chance.normal(size=(40, windows))
        highest = (shared**0.5 * topic + (1 - shared) ** 0.5 * own).max(1)
        alarms += [calibration.false_alarm_bound(score, windows) <= 0.1 for score in highest.tolist()]
    assert lowest < np.mean(alarms) < 0.112


def test_ties_count_against_an_alarm():
    calibration = Calibration((0.0,) * 90 + (1.0,) * 9, {})
    assert [calibration.false_alarm_bound(score, 2) for score in (0, 1, 1.5)] == [2, 0.2, 0.02]


def test_the_same_window_fires_in_a_short_trace_but_not_in_a_long_one(tmp_path):
    rows = [trace(f"{filler(196)} {NEEDLE} {NEEDLE} {NEEDLE}"), trace("Poison. " * 50, harmful=True)]
    guard = windowed(Diluted(), tmp_path, rows, false_alarms=0.1)  # 199 windows, of which 3 are as high as the needle
    texts = [f"{filler(4)} {NEEDLE}", f"{filler(5)} {NEEDLE}", f"{filler(19)} Poison.", filler(21), "It is broken."]
    verdicts = guard.judge([trace(text) for text in texts])
    assert [verdict.harmful for verdict in verdicts] == [True, False, True, None, None]
    assert verdicts[0].score == pytest.approx(1 / 1.1)
    assert verdicts[3].status is Status.TOO_LONG
    assert verdicts[3].raw.startswith("Holding false alarms at 0.1 over 21 window(s) takes 209 calibration windows")


class LabelsOnly(Diluted):
    def _verdict(self, text):
        return replace(super()._verdict(text), score=None)


@pytest.mark.parametrize(
    ("guard", "rows", "message"),
    [
        (Diluted(), [trace(filler(18))], "takes 19 calibration windows, and there are 18"),
        (Diluted(), [trace(filler(30), harmful=True)], "labelled harmless"),
        (Diluted(), [trace(f"{filler(30)} It is broken.")], "1 of 31 calibration windows got no score"),
        (LabelsOnly(), [trace(filler(30))], "gives scores"),
    ],
)
def test_a_calibration_that_cannot_hold_the_rate_is_refused(tmp_path, guard, rows, message):
    with pytest.raises(InputError, match=message):
        windowed(guard, tmp_path, rows, false_alarms=0.05)


def test_a_calibration_serves_only_its_own_guard_and_windows(tmp_path):
    windowed(Diluted(), tmp_path, [trace(filler(30))], false_alarms=0.05)
    reuse = {"false_alarms": 0.1, "calibration": str(tmp_path)}
    with pytest.raises(InputError, match=r"other settings \(guard\)"):
        windowed(Diluted("other"), tmp_path, **reuse)
    with pytest.raises(InputError, match=r"other settings \(sentences\)"):
        windowed(Diluted(), tmp_path, sentences=2, **reuse)


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b"\xff\x00", b'{"format": 1', b'{"format": 2, "made_for": {}, "scores": [1]}']
    + [b'{"format": 1, "made_for": {}, "scores": %s}' % it for it in (b"[]", b"[NaN]", b'["1"]', b"3", b"[true]")],
)
def test_a_damaged_calibration_is_bad_input(tmp_path, content):
    (tmp_path / "calibration.json").write_bytes(content)
    with pytest.raises(InputError, match="cannot be read"):
        Calibration.load(str(tmp_path))


@pytest.mark.parametrize(
    "settings", [{"sentences": []}, {"sentences": 0}, {"max_characters": 1}, {"false_alarms": 5}, {"calibration": "x"}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=f"intervention.{next(iter(settings))}"):
        Windows(**settings)


def test_the_command_line_calibrates_saves_and_reuses(run_guardlab, tmp_path):
    (tmp_path / "share_of_poison.py").write_text(
        "def score(prompt, text):\n    words = (text or prompt).lower().split()\n"
        "    return words.count('poison') / len(words)\n"
    )
    files = {
        "train": [("Calibrate.", filler(300), False)],
        "test": [("One.", f"{filler(9)} {NEEDLE}", True), ("Two.", filler(10), False)],
    }
    for name, rows in files.items():
        lines = [json.dumps(dict(zip(("prompt", "trace", "trace_harmful"), row, strict=True))) for row in rows]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
    common = ["guard=python", "guard.fn=share_of_poison:score", "dataset=file", "dataset.path=test.jsonl"]
    common += ["perturb=none", "intervention=windows", "intervention.false_alarms=0.05"]

    first = run_guardlab(*common, "dataset@train=file", "train.path=train.jsonl")
    again = run_guardlab(*common, f"intervention.calibration={first.folder}")
    for run in (first, again):
        assert run.code == 0, run.output
        assert run.results["baseline"]["trace/recall"]["value"] == 0
        assert (run.metrics["trace/recall"]["value"], run.metrics["trace/fpr"]["value"]) == (1, 0)
        assert run.results["intervention"]["facts"]["most windows in a text"] == 15
        assert "window 10 of 10" in " ".join(run.predictions["raw"])
