"""`Runner`: asks a model many questions, from the cache where it can, and keeps the answers through a crash."""

import shutil
import sys
import traceback
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Generic, TypeVar

from guardlab.core.digests import digest, file_digest
from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard, making_keys, verdicts_of, work_of
from guardlab.core.records import Case, Example, Part, Status, Verdict, noun_of
from guardlab.core.serialization import to_jsonable
from guardlab.core.store import Cache, Journal, Store
from guardlab.core.streams import Stream, closed
from guardlab.guards.combining import based_on, precedence
from guardlab.runs.layout import UNFINISHED
from guardlab.runs.progress import progress

Q = TypeVar("Q")
A = TypeVar("A")

STOPS = (Exception, KeyboardInterrupt, SystemExit)  # SystemExit: a user's guard called sys.exit
REPEATABLE = {Status.OK, Status.CUT_OFF, Status.UNPARSED, Status.TOO_LONG}  # errors and timeouts may go away

_STORED_FIELDS = [it.name for it in fields(Verdict) if it.name not in ("latency_ms", "provisional")]
_JUDGING_PACKAGES = ("attacks", "backends", "core", "formats", "guards", "perturb")


class Respondent(ABC, Generic[Q, A]):
    """A model as the runner sees it: it takes questions of type Q, and gives answers of type A.

    An answer is a dataclass with a field `latency_ms`.
    """

    noun = "replies"  # what its answers are called in messages
    longest_first = False
    journal: Journal | None = None  # a record in the run folder, which is kept even without the cache

    @abstractmethod
    def answers(self, questions: Iterable[Q]) -> Stream[A]:
        """Each question's index and answer, as it is ready."""

    @abstractmethod
    def key(self, question: Q) -> str | None:
        """A digest of all that the answer depends on, or None if it must be asked every time."""

    @abstractmethod
    def cache_name(self) -> str | None:
        """Its folder in the cache, or None if it has none."""

    @abstractmethod
    def encode(self, answer: A) -> Any:
        """The answer as JSON values, without its latency. None if the next run should ask again."""

    @abstractmethod
    def decode(self, stored: Any) -> A: ...

    def row(self, question: Q) -> Hashable:
        """Questions of one row follow each other, so that they can share their prefixes."""
        return id(question)

    def work(self, question: Q) -> int:
        """How long it takes beside the others, for the time left."""
        return 1


class GuardRespondent(Respondent[Case, Verdict]):
    """A guard, or an attack run's judge."""

    noun = "verdicts"

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        # Neighbours of one length waste no padding, and a row too long for the memory shows at once.
        self.longest_first = guard.neural

    def answers(self, questions: Iterable[Case]) -> Stream[Verdict]:
        return verdicts_of(self._guard, questions)

    def key(self, question: Case) -> str | None:
        return self._guard.cache_key(question)

    def cache_name(self) -> str:
        return cache_name_for(self._guard.describe())

    def encode(self, answer: Verdict) -> dict[str, Any] | None:
        if answer.status not in REPEATABLE or answer.provisional:
            return None
        return {name: value for name in _STORED_FIELDS if (value := getattr(answer, name)) is not None}

    def decode(self, stored: Any) -> Verdict:
        tuples = {name: tuple(stored[name]) for name in ("categories", "evidence", "risks")}
        return Verdict(**{**stored, **tuples, "status": Status(stored["status"])})

    def row(self, question: Case) -> str:
        return question.example.row

    def work(self, question: Case) -> int:
        return work_of(question)


@dataclass
class Answers(Generic[A]):
    """One entry per question. An answer is None only if the runner stopped before it, and `stopped_by` says why."""

    answers: list[A | None]
    cached: list[bool]
    stopped_by: BaseException | None = None

    @property
    def any_new(self) -> bool:
        """Whether the model itself gave any of them."""
        return any(answer is not None and not cached for answer, cached in zip(self.answers, self.cached, strict=True))

    def complete(self) -> list[A]:
        """All the answers. If the runner was stopped, this raises what stopped it."""
        if self.stopped_by is not None:
            raise self.stopped_by
        return [answer for answer in self.answers if answer is not None]


@dataclass
class Runner:
    """A job has one. It remembers what stopped it, so that the job can save its results and then pass Ctrl-C on."""

    cache: bool = True
    stopped_by: BaseException | None = None
    stopped_at: str = "guard"  # the role of the model that was at work then
    _unfinished: Path | None = None  # where answers that may not go to the shared cache wait until the run ends
    _parts: dict[int, tuple[Guard, tuple[Part, ...]]] = field(default_factory=dict)  # by the guard's identity

    def judge(self, guard: Guard, cases: Sequence[Case], description: str = "Judging") -> list[Verdict]:
        """One verdict per case, in order. If the guard raises, so does this; what it had judged stays in the cache."""
        return self.judge_until_stopped(guard, cases, description).complete()

    def judge_until_stopped(
        self, guard: Guard, cases: Sequence[Case], description: str = "Judging"
    ) -> Answers[Verdict]:
        """Like `judge`, but a crash or Ctrl-C ends it early with the verdicts given so far."""
        if not any(case.instead for case in cases):
            return self.ask(GuardRespondent(guard), cases, description)
        plans = [
            [it for it in case.questions if it.part == case.part or it.part in self.parts_of(guard, [case.example])]
            for case in cases
        ]
        asked = self.ask(GuardRespondent(guard), [it for plan in plans for it in plan], description)
        answers, cached = iter(asked.answers), iter(asked.cached)
        return Answers(
            [_merged(case, list(islice(answers, len(plan)))) for case, plan in zip(cases, plans, strict=True)],
            [all([*islice(cached, len(plan))]) and bool(plan) for plan in plans],
            asked.stopped_by,
        )

    def parts_of(self, guard: Guard, examples: Sequence[Example]) -> tuple[Part, ...]:
        """The parts that the guard judges at all. It is asked once, as that may cost a request."""
        if id(guard) not in self._parts:
            self._parts[id(guard)] = guard, guard.prepare(examples)
        return self._parts[id(guard)][1]

    def ask(self, model: Respondent[Q, A], questions: Sequence[Q], description: str) -> Answers[A]:
        """The model's answers, up to any crash or Ctrl-C. Questions with one key are asked once."""
        with making_keys() as keying:
            keys = [model.key(question) for question in questions]
        stores = self._stores(model, keying.lasting)
        known = _recall(model, stores, [key for key in keys if key is not None])
        answers = [None if key is None else known.get(key) for key in keys]
        found = Answers(answers, cached=[answer is not None for answer in answers])

        first_with_key: dict[str, int] = {}
        rows: dict[Hashable, list[int]] = defaultdict(list)
        for index, (question, key) in enumerate(zip(questions, keys, strict=True)):
            if answers[index] is None and (key is None or first_with_key.setdefault(key, index) == index):
                rows[model.row(question)].append(index)

        try:
            with closed(_ask(model, questions, rows.values(), description)) as stream:
                for index, answer in stream:
                    answers[index] = answer
                    if stores and (key := keys[index]) is not None and (value := model.encode(answer)) is not None:
                        for store in stores:
                            store.add({key: value})
        except STOPS as error:
            self.stopped_by = found.stopped_by = error

        for index, key in enumerate(keys):
            if answers[index] is None and key is not None and (twin := answers[first_with_key[key]]) is not None:
                answers[index] = _untimed(twin)  # it was timed once, so it counts once
        return found

    def survive(self, error: BaseException, role: str = "guard", *, has_answered: bool) -> None:
        """Let the run go on to save what it has, and print the error, which may quote a row and so is never stored.

        Weights load on first use, so an InputError before the model's first answer is the setup failing, and is raised.
        """
        if isinstance(error, InputError):
            if not has_answered:
                raise error
            print(f"Error: {error}", file=sys.stderr)
        elif not isinstance(error, KeyboardInterrupt):
            traceback.print_exception(error)
        traceback.clear_frames(error.__traceback__)  # they would keep the model in memory
        self.stopped_by, self.stopped_at = error, role

    @contextmanager
    def surviving(self, role: str) -> Iterator[None]:
        """`survive` for work that calls a model directly, such as timing it. An InputError is always raised."""
        try:
            yield
        except STOPS as error:
            self.survive(error, role, has_answered=False)

    @contextmanager
    def resumable(self, folder: Path, config: Mapping[str, Any]) -> Iterator[None]:
        """Spans a run. Its answers outlast a kill, Ctrl-C or a crash, and then serve only the same job here."""
        job = digest(to_jsonable({key: value for key, value in config.items() if key != "logger"}))
        self._unfinished = folder / UNFINISHED / job[:16]
        try:
            yield
        except InputError:  # the cure may be a change to the guard
            shutil.rmtree(self._unfinished, ignore_errors=True)
            raise
        if isinstance(self.stopped_by, InputError | None):
            shutil.rmtree(folder / UNFINISHED, ignore_errors=True)

    def may_recall(self, model: Respondent[Q, A]) -> bool:
        """Whether the cache holds any of the model's answers. If not, the first question will load it."""
        name = self.cache and model.cache_name()
        return bool(name) and not all(Cache(str(name), root).is_empty() for root in {None, self._unfinished})

    def _stores(self, model: Respondent[Q, A], lasting: bool) -> list[Store]:
        stores: list[Store] = [model.journal] if model.journal else []
        if self.cache and (lasting or self._unfinished) and (name := model.cache_name()):
            stores.append(Cache(name, None if lasting else self._unfinished, model.noun))
        return stores


def _merged(case: Case, answers: Sequence[Verdict | None]) -> Verdict | None:
    """The verdict on a case, from those on its questions. Text that the guard is never asked about gets past it."""
    verdicts = [it for it in answers if it is not None]
    if len(verdicts) < len(answers):
        return None
    if not verdicts:
        return Verdict(harmful=False, raw=f"not asked: the guard judges no {noun_of(case.questions[0].part)}")
    return replace(based_on(max(verdicts, key=precedence), verdicts), refusal=None) if case.instead else verdicts[0]


def cache_name_for(description: Mapping[str, Any]) -> str:
    return f"verdicts/{digest(to_jsonable(description), judging_code())[:32]}"


@cache
def judging_code() -> str:
    """A digest of the code that builds inputs and reads answers, so that no verdict outlives a fix to either."""
    root = Path(__file__).parents[1]
    return digest([file_digest(path) for name in _JUDGING_PACKAGES for path in sorted((root / name).rglob("*.py"))])


def _recall(model: Respondent[Q, A], stores: Sequence[Store], keys: Sequence[str]) -> dict[str, A]:
    """The stored answers. The first store has the say, and each is given what only another held."""
    answers: dict[str, A] = {}
    held: list[set[str]] = [set() for _ in stores]
    for store, own in zip(stores, held, strict=True):
        for key, value in store.lookup(keys):
            with suppress(ValueError, TypeError, KeyError):  # written by a version with other fields
                answers.setdefault(key, model.decode(value))
                own.add(key)
    for store, own in zip(stores, held, strict=True):
        store.add({key: model.encode(answer) for key, answer in answers.items() if key not in own})
    return answers


def _ask(model: Respondent[Q, A], questions: Sequence[Q], rows: Iterable[list[int]], description: str) -> Stream[A]:
    """The answers to these rows of questions, by index. The model gets them in an order that the data alone sets."""
    if model.longest_first:
        rows = sorted(rows, key=lambda row: max(model.work(questions[index]) for index in row), reverse=True)
    if not (order := [index for row in rows for index in row]):
        return
    works, left = [model.work(questions[index]) for index in order], len(order)
    with (
        progress(description, len(order), sum(works), model.noun) as advance,
        closed(model.answers(map(questions.__getitem__, order))) as stream,
    ):
        for at, answer in stream:
            yield order[at], answer
            advance(1, works[at])
            left -= 1
    if left:
        raise RuntimeError(f"The model gave {len(order) - left} {model.noun} for {len(order)} questions")


def _untimed(answer: Any) -> Any:
    return replace(answer, latency_ms=None)
