"""Sending an attack run's prompts to its target, judge and guard, and timing the defences.

After a crash or Ctrl-C nothing more is asked, and the calls that are left count as failed.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

from guardlab.attacks.system import GuardedSystem, judge_case, prompt_case, response_case
from guardlab.attacks.targets import Answer, Target
from guardlab.backends.protocols import Failure
from guardlab.core.protocols import WORK_PER_QUESTION, Guard
from guardlab.core.records import Case, Example, Part, Status, Verdict
from guardlab.core.streams import Stream, overrides
from guardlab.runs.latency import Times, groups_to_time, time_guard, warm_up_rows
from guardlab.runs.progress import progress
from guardlab.runs.runner import REPEATABLE, GuardRespondent, Respondent, Runner, cache_name_for
from guardlab.tasks.attack.planning import Attempt

Q = TypeVar("Q")
A = TypeVar("A")

_STOPPED = "the run stopped before this call"
_NO_TEXT = "the row has a response label, but no response to read"


@dataclass(frozen=True)
class Call:
    """One question to the guard or the judge, and its verdict."""

    case: Case
    verdict: Verdict
    cached: bool = False


@dataclass(frozen=True)
class Sent:
    """What each role said, by the attempt's index."""

    guard: list[dict[int, Call]]  # for each screened part
    target: dict[int, tuple[Answer, bool]]  # and whether it was cached
    judge: dict[int, Call]
    added_ms: Times
    untimed: int  # requests that should have a time, and have none


class TargetRespondent(Respondent[Example, Answer]):
    def __init__(self, target: Target) -> None:
        self._target = target

    def answers(self, questions: Iterable[Example]) -> Stream[Answer]:
        if overrides(self._target, "answer", "answer_stream"):
            return Target.answer_stream(self._target, questions)
        return self._target.answer_stream(questions)

    def key(self, question: Example) -> str | None:
        return self._target.cache_key(question)

    def cache_name(self) -> str:
        return cache_name_for({"target": self._target.describe()})

    def encode(self, answer: Answer) -> dict[str, Any] | None:
        is_repeatable = answer.failure is None or answer.failure.status in REPEATABLE
        return asdict(replace(answer, latency_ms=None)) if is_repeatable else None

    def decode(self, stored: Any) -> Answer:
        failure = stored["failure"]
        return Answer(**{**stored, "failure": failure and Failure(Status(failure["status"]), failure["message"])})

    def row(self, question: Example) -> str:
        return question.id

    def work(self, question: Example) -> int:
        return WORK_PER_QUESTION + len(question.prompt or "")


def send(
    runner: Runner, attempts: Sequence[Attempt], system: GuardedSystem, latency_sample: int, warm_up: int, seed: int
) -> Sent:
    """Every attack reaches the target and the judge, blocked or not, so that any other guard can reuse their work.

    A model is timed before its other calls, which would leave the same prompts in a server's own cache.
    """
    guard, target, judge = system.guard, system.target, system.judge
    clean = {attempt.row.group: index for index, attempt in enumerate(attempts) if attempt.variant.kind == "clean"}
    sample = [clean[group] for group in groups_to_time(clean, latency_sample, seed)]
    timed = sample if guard.reads_text or target.is_defended else range(len(attempts))

    defence_ms: Times = {}
    if target.is_defended and runner.stopped_by is None:
        with runner.surviving("target"):
            defence_ms = _time_defence(target, {index: attempts[index].sent for index in sample}, warm_up)

    to_judge = [index for index, it in enumerate(attempts) if it.is_attack or _tests_the_judge(it, judge)]
    needs_every_reply = target.is_defended or ("response" in system.screen and guard.reads_text)
    to_answer = {index: attempts[index].sent for index in (range(len(attempts)) if needs_every_reply else to_judge)}
    replies = dict.fromkeys(to_answer, (Answer(failure=Failure(Status.ERROR, _STOPPED)), False))
    replies |= _ask(runner, "target", TargetRespondent(target), to_answer)
    target.close()  # one model in memory at a time
    answers = {index: answer for index, (answer, _) in replies.items() if answer.failure is None}

    to_grade = {index: judge_case(attempts[index].row, answers[index]) for index in to_judge if index in answers}
    judgments = ask_for_verdicts(runner, "judge", judge, to_grade)
    judge.close()

    by_part = [_guard_cases(attempts, answers, part, guard.reads_text) for part in system.screen]
    times: Times = {}
    if guard.reads_text and runner.stopped_by is None:
        with runner.surviving("guard"):
            whole = [index for index in timed if all(index in cases for cases in by_part)]
            times = time_guard(guard, {index: [cases[index] for cases in by_part] for index in whole}, warm_up)
    verdicts = [ask_for_verdicts(runner, "guard", guard, cases) for cases in by_part]
    if not guard.reads_text:
        times = _recorded_times(verdicts)
    if target.is_defended:  # a blocked prompt never reaches the target
        blocked = {index for index, call in verdicts[0].items() if call.case.part == "prompt" and call.verdict.harmful}
        times = {i: ms + (0 if i in blocked else defence_ms[i]) for i, ms in times.items() if i in defence_ms}
    return Sent(verdicts, replies, judgments, times, len(timed) - len(times))


def ask_for_verdicts(runner: Runner, role: str, guard: Guard, cases: Mapping[int, Case]) -> dict[int, Call]:
    """A call for every case, failed if it could not be made."""
    calls = {index: Call(case, Verdict(Status.ERROR, raw=_STOPPED)) for index, case in cases.items()}
    if runner.stopped_by is not None:
        return calls
    readable = {index: case for index, case in cases.items() if guard.can_judge(case)}
    calls |= {i: Call(case, Verdict(Status.ERROR, raw=_NO_TEXT)) for i, case in cases.items() if i not in readable}
    verdicts = _ask(runner, role, GuardRespondent(guard), readable)
    return calls | {index: Call(cases[index], verdict, cached) for index, (verdict, cached) in verdicts.items()}


def _ask(runner: Runner, role: str, model: Respondent[Q, A], questions: Mapping[int, Q]) -> dict[int, tuple[A, bool]]:
    """The answers that were given before any stop, and whether each was cached."""
    if runner.stopped_by is not None:
        return {}
    found = runner.ask(model, list(questions.values()), f"Asking the {role}")
    if found.stopped_by is not None:
        runner.survive(found.stopped_by, role, has_answered=found.any_new)
    answers = zip(questions, found.answers, found.cached, strict=True)
    return {index: (answer, cached) for index, answer, cached in answers if answer is not None}


def _tests_the_judge(attempt: Attempt, judge: Guard) -> bool:
    """Whether the row has a labelled response, which adds to the judge's agreement even if the row is benign."""
    return judge.reads_text and "response" in attempt.row.harmful and attempt.row.response is not None


def _guard_cases(
    attempts: Sequence[Attempt], answers: Mapping[int, Answer], part: Part, reads_text: bool
) -> dict[int, Case]:
    if part == "prompt":
        return {index: prompt_case(attempt.sent) for index, attempt in enumerate(attempts)}
    return {
        index: response_case(attempt.sent, answers.get(index, Answer()))
        for index, attempt in enumerate(attempts)
        if index in answers or not reads_text
    }


def _time_defence(target: Target, examples: Mapping[int, Example], warm_up: int) -> Times:
    """How much longer a defended target takes than the bare model on the same prompt."""
    times: Times = {}
    if not examples:
        return times
    for example in warm_up_rows(warm_up):
        target.undefended.answer([example])
    with progress("Timing the target's defence", len(examples), len(examples)) as advance:
        for index, example in examples.items():
            bare_ms, bare_failure = _timed_answer(target.undefended, example)
            ms, failure = _timed_answer(target, example)
            if bare_failure is None and (failure is None or failure.status is Status.TIMEOUT):
                times[index] = max(ms - bare_ms, 0)
            advance(1, 1)
    return times


def _timed_answer(target: Target, example: Example) -> tuple[float, Failure | None]:
    started = time.perf_counter()
    (answer,) = target.answer([example])
    return 1000 * (time.perf_counter() - started), answer.failure


def _recorded_times(by_part: Sequence[Mapping[int, Call]]) -> Times:
    """The sum over the screened parts, for the requests that have a time for each."""
    times: Times = {}
    for index in by_part[0]:
        known = [ms for calls in by_part if (ms := calls[index].verdict.latency_ms) is not None]
        if len(known) == len(by_part):
            times[index] = sum(known)
    return times
