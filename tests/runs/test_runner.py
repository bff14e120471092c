from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from guardlab.core import streams
from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Example, Status, Verdict
from guardlab.runs.runner import Runner


class Scripted(Guard):
    """Scores a text by its length, and remembers each chunk."""

    def __init__(self, neural=False):
        self.neural = neural
        self.chunks = []

    def judge(self, cases):
        if any(case.text == "boom" for case in cases):
            raise MemoryError
        self.chunks.append(cases)
        return [Verdict(harmful=True, score=len(case.text), latency_ms=1.0) for case in cases]

    def cache_key(self, case):
        return case.text


def cases_of(*rows):
    return [Case(Example(str(id_), response=text), "response") for id_, row in enumerate(rows) for text in row]


def test_a_cached_run_never_calls_the_guard():
    cases = cases_of(["a", "bb"], ["ccc"])
    Runner(cache=True).judge(Scripted(), cases)
    guard = Scripted()
    verdicts = Runner(cache=True).judge(guard, cases)
    assert [(verdict.score, verdict.latency_ms) for verdict in verdicts] == [(1, None), (2, None), (3, None)]
    assert guard.chunks == []


def answering(verdicts):
    guard = Scripted()
    guard.judge = lambda cases: [verdicts[case.text] for case in cases]
    return guard


def test_a_verdict_comes_back_whole_but_for_its_latency():
    whole = Verdict(
        harmful=True, score=0.1 + 0.2, refusal=False, categories=("S1",), evidence=("坏\t\n",), raw="\ud800"
    )
    Runner().judge(answering({"k": replace(whole, harmful=np.True_, latency_ms=3.0)}), cases_of(["k"]))
    assert Runner().judge(answering({}), cases_of(["k"])) == [whole]


def test_errors_timeouts_and_provisional_verdicts_are_asked_again():
    verdicts = {status.value: Verdict(status) for status in Status if status is not Status.OK}
    verdicts["provisional"] = Verdict(harmful=True, provisional=True)
    for _ in range(2):
        cached = Runner().judge_until_stopped(answering(verdicts), cases_of(verdicts)).cached
    assert {text for text, it in zip(verdicts, cached, strict=True) if it} == {"cut_off", "unparsed", "too_long"}


def test_a_stop_is_survived_unless_it_is_the_setup_failing(capsys):
    runner, error = Runner(), InputError("no such model")
    with pytest.raises(InputError), runner.surviving("target"):
        raise error
    runner.survive(error, "judge", has_answered=True)
    assert (runner.stopped_by, runner.stopped_at, capsys.readouterr().err) == (error, "judge", "Error: no such model\n")
    with runner.surviving("attack"):
        raise KeyboardInterrupt
    assert (type(runner.stopped_by), runner.stopped_at, capsys.readouterr().err) == (KeyboardInterrupt, "attack", "")


def test_cache_false_neither_reads_nor_writes():
    cases = cases_of(["a"])
    runs = [
        Runner(cache=cache).judge_until_stopped(Scripted(), cases, description="") for cache in (False, True, False)
    ]
    assert [run.cached for run in runs] == [[False]] * 3


def test_identical_keys_are_judged_and_timed_once():
    guard = Scripted()
    verdicts = Runner(cache=False).judge(guard, cases_of(["a"], ["a"]))
    assert [(verdict.score, verdict.latency_ms) for verdict in verdicts] == [(1, 1.0), (1, None)]
    assert sum(map(len, guard.chunks)) == 1


def test_a_neural_guard_gets_long_rows_first_and_verdicts_keep_their_order():
    guard = Scripted(neural=True)
    verdicts = Runner(cache=False).judge(guard, cases_of(["a"], ["ccc"], ["bb"]))
    assert [case.text for chunk in guard.chunks for case in chunk] == ["ccc", "bb", "a"]
    assert [verdict.score for verdict in verdicts] == [1, 3, 2]


def test_chunks_grow_from_one_row_to_a_second_and_never_split_a_row(monkeypatch):
    guard = Scripted()
    clock = SimpleNamespace(perf_counter=lambda: sum(map(len, guard.chunks)) * 0.032)  # 0.096 s a row
    monkeypatch.setattr(streams, "time", clock)
    Runner(cache=False).judge(guard, cases_of(*([f"{row:02}{variant}" for variant in "abc"] for row in range(30))))
    assert [len(chunk) for chunk in guard.chunks] == [3, 12, 30, 30, 15]


def test_a_crash_is_raised_and_earlier_chunks_stay_cached():
    cases = cases_of(["a"], ["boom"])
    with pytest.raises(MemoryError):
        Runner(cache=True).judge(Scripted(), cases)
    judgement = Runner(cache=True).judge_until_stopped(Scripted(), cases, description="")
    assert (judgement.cached, judgement.answers[1]) == ([True, False], None)


@pytest.mark.parametrize("seconds", [0.0, 30.0])
def test_a_guard_that_says_how_many_cases_it_needs_gets_them_whatever_the_clock(monkeypatch, seconds):
    guard = Scripted()
    guard.cases_at_once = lambda: 4
    monkeypatch.setattr(streams, "time", SimpleNamespace(perf_counter=lambda: len(guard.chunks) * seconds))
    Runner(cache=False).judge(guard, cases_of(*([str(row)] for row in range(10))))
    assert [len(chunk) for chunk in guard.chunks] == [4, 4, 2]
