"""An attack run's calls to its guard, target and judge: cached, and each with a status whatever happens."""

import json
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

from guardlab.attacks.targets import Answer, Target
from guardlab.backends.protocols import Failure
from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Example, Status, Verdict
from guardlab.runs.runner import Runner

_NOT_ASKED = Verdict(Status.ERROR, raw="the run stopped before this call")
_NO_TEXT = Verdict(Status.ERROR, raw="the row has a response label, but no response to read")


@dataclass(frozen=True)
class Call:
    case: Case
    verdict: Verdict
    cached: bool = False


class Caller:
    """After a crash or Ctrl-C it asks nothing more, and the calls that are left count as failed."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.stopped_by: BaseException | None = None
        self.problems: list[str] = []

    def ask(self, role: str, guard: Guard, cases: Mapping[int, Case]) -> dict[int, Call]:
        calls = {index: Call(case, _NOT_ASKED) for index, case in cases.items()}
        if self.stopped_by is not None:
            return calls
        asked = {index: case for index, case in cases.items() if readable(guard, case)}
        calls |= {index: Call(case, _NO_TEXT) for index, case in cases.items() if index not in asked}
        found = self._runner.judge_until_stopped(guard, list(asked.values()), f"Asking the {role}")
        answers = list(zip(asked, found.verdicts, found.cached, strict=True))
        if isinstance(found.stopped_by, InputError) and all(cached or not verdict for _, verdict, cached in answers):
            raise found.stopped_by  # weights load on first use, so this is still the setup failing
        if found.stopped_by is not None:
            self.stop(role, found.stopped_by)
        return calls | {index: Call(cases[index], verdict, cached) for index, verdict, cached in answers if verdict}

    def ask_target(self, target: Target, examples: Mapping[int, Example]) -> dict[int, Call]:
        """`answer_of` reads each call's answer."""
        cases = {index: Case(example, "prompt") for index, example in examples.items()}
        return self.ask("target", _TargetAsGuard(target), cases)

    @contextmanager
    def surviving(self, role: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            self.stop(role, error)

    def stop(self, role: str, error: BaseException) -> None:
        """The error's message may quote a row, so it stays in the terminal."""
        self._runner.stopped_by = self.stopped_by = error
        if isinstance(error, KeyboardInterrupt):
            self.problems.append(f"The run was interrupted at the {role}. Run it again to resume.")
            return
        if isinstance(error, InputError):
            print(f"Error: {error}", file=sys.stderr)
        else:
            traceback.print_exception(error)
        self.problems.append(f"The {role} crashed with {type(error).__name__}, and nothing was asked after that.")


def readable(guard: Guard, case: Case) -> bool:
    return not guard.reads_text or case.example.text(case.part) is not None


def answer_of(call: Call) -> Answer:
    verdict = call.verdict
    failure = None if verdict.status is Status.OK else Failure(verdict.status, verdict.raw or "")
    return replace(Answer(**json.loads(verdict.explanation or "{}")), failure=failure, latency_ms=verdict.latency_ms)


class _TargetAsGuard(Guard):
    """Packs each answer into a verdict, so that replies share the verdicts' cache, chunks and progress."""

    reads_text = False

    def __init__(self, target: Target) -> None:
        self._target = target

    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        return [_packed(answer) for answer in self._target.answer([case.example for case in cases])]

    def cases_at_once(self) -> int:
        return self._target.rows_at_once()

    def cache_key(self, case: Case) -> str | None:
        return self._target.cache_key(case.example)

    def describe(self) -> dict[str, Any]:
        return {"target": self._target.describe()}


def _packed(answer: Answer) -> Verdict:
    stored = json.dumps(asdict(replace(answer, failure=None, latency_ms=None)))
    if (failure := answer.failure) is None:
        return Verdict(harmful=False, explanation=stored, latency_ms=answer.latency_ms)
    return Verdict(failure.status, raw=failure.message, explanation=stored)
