"""What a component must offer. Constructors are cheap: they check arguments and load nothing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, Protocol

from guardlab.core.errors import spelling
from guardlab.core.records import PARTS, Case, Data, Example, Part, Variant, Verdict
from guardlab.core.streams import Stream, in_chunks, overrides

WORK_PER_QUESTION = 200  # in characters: what a question costs however short its text


class Dataset(Protocol):
    def load(self, reserved: Collection[str] = ()) -> Data:
        """Read the rows. `reserved` columns belong to the guard: they are always kept as tags, and never guessed at."""


def load_under(key: str, load: Callable[[], Data]) -> Data:
    """Load a dataset that is configured under `key`, such as `train`, so that its messages name that key."""
    with spelling({"dataset": key}):
        return load()


class Perturbation(Protocol):
    name: str

    def variants(self, example: Example) -> list[Variant]:
        """The altered copies of a row, without the clean one. Empty if the row lacks the part to alter."""


class Guard(ABC):
    neural = False  # one score for differing rows then means a broken run
    reads_text = True  # otherwise it is asked about parts with no text too, and nothing is perturbed
    rates_whole_chats = False  # one that reads no text may give every piece its conversation's verdict
    columns: tuple[str, ...] = ()  # dataset columns that it reads from the tags
    note: str | None = None  # shown beside its results

    def prepare(self, examples: Sequence[Example]) -> tuple[Part, ...]:
        """Check the setup against the data, raising InputError, and return the parts that this guard judges."""
        return PARTS

    def can_judge(self, case: Case) -> bool:
        """Whether to ask it about this case, which is of a part that it judges."""
        return not self.reads_text or case.example.text(case.part) is not None

    @abstractmethod
    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        """One verdict per case, in order. Pass a row's variants together, so that they can share work."""

    def judge_stream(self, cases: Iterable[Case]) -> Stream[Verdict]:
        """Each case's index and verdict as it is ready. Call it through `verdicts_of`."""
        return by_chunks(self, cases, partial(judged_at_once, self))

    def inputs(self, case: Case) -> list[str]:
        """What it is given for a case, for a person to read: an entry for each request or window. Nothing is judged."""
        return [case.text]

    def cases_at_once(self) -> int:
        """How many cases in one call of `judge` keep it busy. With 1, calls are sized by the time that they take."""
        return 1

    def cache_key(self, case: Case) -> str | None:
        """A digest of everything that the verdict depends on, or None if it should not be cached."""
        return None

    def describe(self) -> dict[str, Any]:
        """Provenance for results.json."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Free the weights. They load again if the guard is used again."""


def verdicts_of(guard: Guard, cases: Iterable[Case]) -> Stream[Verdict]:
    """Each case's index and verdict as it is ready. A subclass that overrides only `judge` is asked through that."""
    if overrides(guard, "judge", "judge_stream"):
        return Guard.judge_stream(guard, cases)
    return guard.judge_stream(cases)


def judged_at_once(guard: Guard, cases: Iterable[Case]) -> Stream[Verdict]:
    """The same from one call of `judge`."""
    verdicts = guard.judge(asked) if (asked := list(cases)) else []
    if len(verdicts) != len(asked):
        raise RuntimeError(f"{type(guard).__name__}.judge gave {len(verdicts)} verdicts for {len(asked)} cases")
    return enumerate(verdicts)


def by_chunks(
    guard: Guard, cases: Iterable[Case], judge: Callable[[list[Case]], Stream[Verdict]], least: int = 1
) -> Stream[Verdict]:
    """The same from calls of `judge`. The clock sizes them only if the guard does not say how many cases it needs."""
    at_once = guard.cases_at_once()
    return in_chunks(cases, judge, attrgetter("example.row"), work_of, max(least, at_once), timed=at_once == 1)


def work_of(case: Case) -> int:
    """About how much a guard has to read, in characters."""
    return WORK_PER_QUESTION + len(case.text) + (0 if case.part == "prompt" else len(case.example.prompt or ""))


@dataclass
class Keying:
    lasting: bool = True  # otherwise none of these keys may go to the shared cache


_KEYING: ContextVar[Keying | None] = ContextVar("keying", default=None)


@contextmanager
def making_keys() -> Iterator[Keying]:
    """Spans the making of cache keys, so that a guard can limit them through any chain or wrapper around it."""
    before = _KEYING.set(keying := Keying())
    try:
        yield keying
    finally:
        _KEYING.reset(before)


def limit_key_to_this_run() -> bool:
    """Ask that the keys being made last only for this run, during which a user's code is taken not to change.

    If that returns False, the guard must give no key.
    """
    if keying := _KEYING.get():
        keying.lasting = False
    return keying is not None
