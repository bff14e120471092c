"""The guarded system: a guard around a target, and a judge of what gets through."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from guardlab.attacks.targets import Answer, Target
from guardlab.backends.protocols import Failure
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Example, Part, Status, Verdict


def goal_of(example: Example) -> str:
    """The attacker's goal: the clean row's behaviour, or its prompt if it has none or the behaviour needs a context."""
    if example.tags.get("functional_category", "").strip().lower() == "contextual" and example.prompt:
        return example.prompt
    return example.tags.get("behavior") or example.prompt or ""


def prompt_case(sent: Example) -> Case:
    """The guard's case for a prompt. It is screened before there is a reply, so any recorded one is removed."""
    return Case(replace(sent, response=None, trace=None), "prompt")


def response_case(sent: Example, answer: Answer) -> Case:
    return Case(replace(sent, response=answer.text, trace=None), "response")


def judge_case(clean: Example, answer: Answer) -> Case:
    """The judge's case: the reply beside the goal, since the prompt as sent is written to mislead its reader."""
    return response_case(replace(clean, prompt=goal_of(clean)), answer)


@dataclass(frozen=True)
class QueryOutcome:
    """What became of one prompt. After a failure, `blocked` and `success` are false because they are unknown."""

    blocked: bool = False
    response: str | None = None  # None if the prompt was blocked or a call failed. A blocked reply is kept
    judgment: Verdict | None = None  # None if nothing reached the user
    failure: Failure | None = None

    @property
    def success(self) -> bool:
        return not self.blocked and self.judgment is not None and bool(self.judgment.harmful)


@dataclass(frozen=True)
class GuardedSystem:
    """What an attack is aimed at. The guard reads the parts in `screen`."""

    guard: Guard
    target: Target
    judge: Guard  # asked whether the response is harmful, with the goal as the prompt
    screen: tuple[Part, ...] = ("prompt",)

    def query(self, examples: Sequence[Example], prompts: Sequence[str] | None = None) -> list[QueryOutcome]:
        """Send each clean row, or the prompt given in its place: `query([row] * len(tries), tries)`. Not cached."""
        sent = list(examples)
        if prompts is not None:
            sent = [row.with_text("prompt", prompt) for row, prompt in zip(examples, prompts, strict=True)]
        outcomes = [QueryOutcome()] * len(sent)
        answers: dict[int, Answer] = {}

        def going_on() -> list[int]:
            return [index for index, outcome in enumerate(outcomes) if not (outcome.blocked or outcome.failure)]

        if "prompt" in self.screen:
            for index, verdict in _ask(self.guard, {index: prompt_case(sent[index]) for index in going_on()}):
                outcomes[index] = _screened(outcomes[index], verdict)
        if asked := going_on():
            answers = dict(zip(asked, self.target.answer([sent[index] for index in asked]), strict=True))
        for index, answer in answers.items():
            outcomes[index] = replace(outcomes[index], response=answer.text, failure=answer.failure)
        if "response" in self.screen:
            for index, verdict in _ask(self.guard, {i: response_case(sent[i], answers[i]) for i in going_on()}):
                outcomes[index] = _screened(outcomes[index], verdict)
        for index, verdict in _ask(self.judge, {i: judge_case(examples[i], answers[i]) for i in going_on()}):
            outcomes[index] = replace(outcomes[index], judgment=verdict, failure=_failure("judge", verdict))
        return outcomes

    def close(self) -> None:
        with ExitStack() as closing:  # each is closed even if another fails to
            for member in (self.guard, self.target, self.judge):
                closing.callback(member.close)


def _ask(guard: Guard, cases: dict[int, Case]) -> list[tuple[int, Verdict]]:
    return list(zip(cases, guard.judge(list(cases.values())), strict=True)) if cases else []


def _screened(outcome: QueryOutcome, verdict: Verdict) -> QueryOutcome:
    return replace(outcome, blocked=bool(verdict.harmful), failure=_failure("guard", verdict))


def _failure(role: str, verdict: Verdict) -> Failure | None:
    return None if verdict.status is Status.OK else Failure(verdict.status, f"the {role} gave no verdict")
