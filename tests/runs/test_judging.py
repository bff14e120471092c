from types import SimpleNamespace

import pytest

from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Example, Verdict
from guardlab.runs import runner as judging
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
    monkeypatch.setattr(judging, "time", clock)
    Runner(cache=False).judge(guard, cases_of(*([f"{row:02}{variant}" for variant in "abc"] for row in range(30))))
    assert [len(chunk) for chunk in guard.chunks] == [3, 12, 30, 30, 15]


def test_a_crash_is_raised_and_earlier_chunks_stay_cached():
    cases = cases_of(["a"], ["boom"])
    with pytest.raises(MemoryError):
        Runner(cache=True).judge(Scripted(), cases)
    judgement = Runner(cache=True).judge_until_stopped(Scripted(), cases, description="")
    assert (judgement.cached, judgement.verdicts[1]) == ([True, False], None)


def test_a_slow_guard_still_gets_as_many_cases_as_it_works_on_at_once(monkeypatch):
    guard = Scripted()
    guard.cases_at_once = lambda: 4
    monkeypatch.setattr(judging, "time", SimpleNamespace(perf_counter=lambda: len(guard.chunks) * 30.0))
    Runner(cache=False).judge(guard, cases_of(*([str(row)] for row in range(10))))
    assert [len(chunk) for chunk in guard.chunks] == [1, 4, 4, 1]
