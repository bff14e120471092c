"""The worker that judges whatever is waiting. The guard is held at work, so that no test depends on timing."""

from contextlib import closing

import pytest

from guardlab import Case, Example
from guardlab.server import batching
from guardlab.server.batching import Batcher
from guardlab.server.messages import ApiError
from tests.server.guarded import ByWord


def cases(*texts):
    return [Case(Example(text, prompt=text), "prompt") for text in texts]


def labels(request):
    return [getattr(outcome, "harmful", type(outcome)) for outcome in request.result(60)]


@pytest.fixture
def held():
    """A batcher with room for five more texts, whose guard is busy with a first."""
    with closing(batcher := Batcher(guard := ByWord(), capacity=6)):
        first = batcher.submit(cases("hold"))
        assert guard.holding.wait(60)
        yield batcher, guard, first
        guard.go.set()
    batcher.join()


def test_a_lone_request_goes_at_once_and_those_behind_it_together(held):
    batcher, guard, first = held
    requests = [batcher.submit(cases(*texts)) for texts in (["a"], ["bad b", "c"], ["bad d"])]
    guard.go.set()
    assert list(map(labels, [first, *requests])) == [[False], [False], [True, False], [True]]
    assert guard.calls == [["hold"], ["a", "bad b", "c", "bad d"]]


def test_a_short_request_does_not_wait_for_all_of_a_long_one(held, monkeypatch):
    batcher, guard, _ = held
    monkeypatch.setattr(batcher, "_share", 2)
    requests = [batcher.submit(cases(*texts)) for texts in (["a", "bad b", "bad c", "d"], ["e"])]
    guard.go.set()
    assert list(map(labels, requests)) == [[False, True, True, False], [False]]
    assert guard.calls[1:] == [["a", "bad b", "e"], ["bad c", "d"]]


def test_a_guard_that_wants_large_chunks_in_a_run_is_still_served_in_small_shares():
    (guard := ByWord()).cases_at_once = lambda: 1024
    with closing(batcher := Batcher(guard, capacity=100)):
        assert labels(batcher.submit(cases(*map(str, range(70))))) == [False] * 70
    assert list(map(len, guard.calls)) == [32, 32, 6]


@pytest.mark.parametrize(("word", "raised"), [("crash", ValueError), ("exit", SystemExit)])
def test_a_crash_costs_only_its_own_text(held, word, raised):
    batcher, guard, _ = held
    requests = [batcher.submit(cases(*texts)) for texts in (["a"], [word, "bad b"], ["bad c"])]
    guard.go.set()
    assert list(map(labels, requests)) == [[False], [raised, True], [True]]
    assert labels(batcher.submit(cases(word))) == [raised]
    assert labels(batcher.submit(cases("bad"))) == [True]


def test_verdicts_that_are_too_few_never_go_to_the_wrong_text(held):
    batcher, guard, _ = held
    judge = guard.judge
    guard.judge = lambda cases: judge([case for case in cases if case.text != "lost"])
    requests = [batcher.submit(cases(text)) for text in ("lost", "bad")]
    guard.go.set()
    assert list(map(labels, requests)) == [[RuntimeError], [True]]


def test_a_full_queue_refuses_and_a_cancelled_request_frees_its_place(held):
    batcher, guard, _ = held
    left, kept = batcher.submit(cases("a", "b", "c")), batcher.submit(cases("bad d", "e"))
    for texts, status in (("f", 429), ("1234567", 413)):
        with pytest.raises(ApiError) as raised:
            batcher.submit(cases(*texts))
        assert raised.value.status == status
    left.cancel()
    late = batcher.submit(cases("f"))
    guard.go.set()
    assert (labels(kept), labels(late)) == ([True, False], [False])
    assert guard.calls[1:] == [["bad d", "e", "f"]]


def test_a_stop_answers_every_request_even_if_the_guard_hangs(held, monkeypatch):
    batcher, _, first = held
    monkeypatch.setattr(batching, "_DRAIN_SECONDS", 0)
    waiting = batcher.submit(cases("a"))
    batcher.close()
    assert [request.exception(0).status for request in (first, waiting)] == [503, 503]
    with pytest.raises(ApiError, match="stopping"):
        batcher.submit(cases("b"))
