import threading
from itertools import count, islice

import pytest

from guardlab.core.streams import ahead, blocks, fan_out, in_order


def backwards(questions):
    return reversed([(index, it.upper()) for index, it in enumerate(questions)])


def test_a_plans_answers_are_combined_in_its_own_order_and_one_without_questions_asks_nothing():
    plans = [(word, "".join) for word in ("", "abc", "", "de", "")]
    assert in_order(fan_out(plans, backwards)) == ["", "ABC", "", "DE", ""]


@pytest.mark.parametrize("ask", [lambda it: islice(enumerate(it), 1), lambda it: islice(backwards(it), 1)])
def test_a_model_that_leaves_a_question_out_is_a_crash(ask):
    with pytest.raises(RuntimeError, match="before it had answered"):
        in_order(fan_out([("a", "".join), ("b", "".join)], ask))


def test_plans_are_read_as_the_model_asks_and_both_are_closed_on_an_error():
    events = []

    def plans():
        try:
            for number in count():
                events.append(number)
                yield [number], lambda answers: 1 / (2 - answers[0])
        finally:
            events.append("plans closed")

    def model(questions):
        try:
            yield from enumerate(questions)
        finally:
            events.append("model closed")

    with pytest.raises(ZeroDivisionError) as kept:
        in_order(fan_out(plans(), model))
    assert kept.traceback and events == [0, 1, 2, "model closed", "plans closed"]


def test_blocks_end_once_they_have_their_size():
    assert list(blocks(["abcd", "a", "b", "cd", "e"], len, 3)) == [["abcd"], ["a", "b", "cd"], ["e"]]


def test_work_ahead_goes_on_beside_the_caller_keeps_its_order_and_is_bounded():
    done, read = [threading.Event() for _ in range(100)], []

    def work(number):
        done[number].set()
        return number

    results = ahead(work, (read.append(it) or it for it in range(100)), 4)
    assert [*islice(results, 20)] == [*range(20)]
    assert done[23].wait(30) and len(read) == 24
    results.close()
    assert not [it for it in threading.enumerate() if it.name.startswith("ahead")]


def test_an_error_of_work_ahead_comes_in_its_turn():
    results = ahead(lambda it: 6 // it, [1, 2, 3, 0, 6], 4)
    assert [*islice(results, 3)] == [6, 3, 2]
    with pytest.raises(ZeroDivisionError):
        next(results)
