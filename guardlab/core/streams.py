"""Streams of answers: each comes with its question's index as soon as it is ready, so in any order.

A stream takes questions only as it has room for them. Closing it drops those that are still at work.
"""

import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, groupby
from operator import itemgetter
from typing import Any, TypeVar

Q = TypeVar("Q")
A = TypeVar("A")
R = TypeVar("R")

Stream = Iterator[tuple[int, A]]
Plan = tuple[Sequence[Q], Callable[[list[A]], R]]  # the questions that stand for one, and how their answers combine

_CHUNK_SECONDS = 1.0  # and so how much work a killed run loses
_MAX_GROWTH = 4.0  # one quick chunk says little about the next
_MAX_CHUNK_QUESTIONS = 8192

only = itemgetter(0)  # combines the answers of a plan that has one question


@contextmanager
def closed(items: Iterable[Q]) -> Iterator[Iterable[Q]]:
    """Close a generator on leaving. Dropping it is not enough, as a stored traceback keeps it alive."""
    try:
        yield items
    finally:
        if close := getattr(items, "close", None):
            close()


def in_order(stream: Stream[A]) -> list[A]:
    finished = dict(stream)
    return [finished[index] for index in range(len(finished))]


def overrides(model: object, name: str, stream_name: str) -> bool:
    """Whether the method `name` was defined later than its streaming twin, which would then pass it by."""
    for owner in (model, *type(model).__mro__):
        own = getattr(owner, "__dict__", ())
        if name in own or stream_name in own:
            return stream_name not in own
    return False


@dataclass(slots=True)
class _Open:
    """A plan whose questions are at work."""

    index: int
    combine: Callable[[list[Any]], Any]
    answers: list[Any]
    missing: int


def fan_out(plans: Iterable[Plan[Q, A, R]], ask: Callable[[Iterable[Q]], Stream[A]]) -> Stream[R]:
    """Each plan's result once its last answer has come. The questions of all go through one call of `ask`."""
    places: dict[int, tuple[_Open, int]] = {}
    whole: deque[_Open] = deque()

    def questions() -> Iterator[Q]:
        numbers = count()
        for index, (own, combine) in enumerate(plans):
            plan = _Open(index, combine, [None] * len(own), len(own))
            if not own:
                whole.append(plan)
            for at, question in enumerate(own):
                places[next(numbers)] = plan, at
                yield question

    def results() -> Stream[R]:
        while whole:
            plan = whole.popleft()
            yield plan.index, plan.combine(plan.answers)

    asked = questions()
    with closed(plans), closed(ask(asked)) as answers:
        for number, answer in answers:
            plan, at = places.pop(number)
            plan.answers[at] = answer
            plan.missing -= 1
            if not plan.missing:
                whole.append(plan)
            yield from results()
        if places or any(True for _ in asked):
            raise RuntimeError("A model ended before it had answered every question")
    yield from results()


def in_chunks(
    questions: Iterable[Q],
    ask: Callable[[list[Q]], Stream[A]],
    row: Callable[[Q], Hashable],
    work: Callable[[Q], int],
    least: int = 1,
    timed: bool = True,
) -> Stream[A]:
    """The answers of a model that takes lists. A row's questions go together, so that they can share their prefixes.

    A chunk ends once it has `least` questions, so it depends on the data alone. If `timed`, the first row goes alone,
    so that a wrong key costs one request, and the chunks then grow until they take a second.
    """
    rows = (list(own) for _, own in groupby(questions, row))
    start, budget, fewest, waiting = 0, 0.0, 1 if timed else least, next(rows, None)
    while waiting:
        chunk, total = waiting, sum(map(work, waiting))
        while waiting := next(rows, None):
            more = sum(map(work, waiting))
            if len(chunk) >= fewest and (total + more > budget or len(chunk) >= _MAX_CHUNK_QUESTIONS):
                break
            chunk += waiting
            total += more
        started = time.perf_counter()
        with closed(ask(chunk)) as answers:
            for at, answer in answers:
                yield start + at, answer
        start, fewest = start + len(chunk), least
        if timed:
            budget = total * min(_MAX_GROWTH, _CHUNK_SECONDS / max(time.perf_counter() - started, 1e-6))


def blocks(items: Iterable[Q], size_of: Callable[[Q], int], size: int) -> Iterator[list[Q]]:
    """The items in lists, each of which ends once it has this size."""
    block: list[Q] = []
    total = 0
    for item in items:
        block.append(item)
        total += size_of(item)
        if total >= size:
            yield block
            block, total = [], 0
    if block:
        yield block


def ahead(work: Callable[[Q], A], items: Iterable[Q], most: int) -> Iterator[A]:
    """`map(work, items)`, with a thread that works on up to `most` items ahead. `items` is read in this thread.

    The first is done here, so a short call starts no thread. The lead then grows by one with each result taken.
    """
    items = iter(items)
    for first in items:
        yield work(first)
        break
    pending: deque[Future[A]] = deque()
    thread, lead = ThreadPoolExecutor(1, "ahead"), 1
    try:
        for item in items:
            pending.append(thread.submit(work, item))
            if len(pending) > lead:
                yield pending.popleft().result()
                lead = min(lead + 1, most)
        while pending:
            yield pending.popleft().result()
    finally:
        thread.shutdown(cancel_futures=True)
