"""Send every attempt through the system, and write what happened as one table."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from guardlab.attacks.system import GuardedSystem, judge_case, prompt_case, response_case
from guardlab.attacks.targets import Answer
from guardlab.core.jsonable import encodable, to_jsonable
from guardlab.core.records import Case, Part
from guardlab.runs.table import TEXT_DIGEST, prediction_table, sent_digests
from guardlab.tasks.attack import AttackTask
from guardlab.tasks.attacking.calls import Call, Caller, answer_of, readable
from guardlab.tasks.attacking.latency import Times, choose_timed, recorded_times, time_defence, time_guard
from guardlab.tasks.attacking.planning import Attempt


@dataclass(frozen=True)
class Sent:
    """Each role's calls, by the attempt's number."""

    guard: list[dict[int, Call]]  # for each screened part
    target: dict[int, Call]
    judge: dict[int, Call]
    added_ms: Times
    untimed: int  # requests that should have a time, and have none


def send(attempts: Sequence[Attempt], system: GuardedSystem, task: AttackTask, seed: int, caller: Caller) -> Sent:
    """Every attack reaches the target and the judge, blocked or not, so that any other guard can reuse their work."""
    guard, target, judge = system.guard, system.target, system.judge
    defended = target.undefended is not target
    timed = choose_timed(attempts, task.latency_sample, seed) if guard.reads_text else list(range(len(attempts)))

    # Timing comes before each model's other calls, which would leave the same prompts in a server's own cache.
    extra: Times = {}
    if defended and caller.stopped_by is None:
        with caller.surviving("target"):
            chosen = choose_timed(attempts, task.latency_sample, seed)
            extra = time_defence(target, {index: attempts[index].sent for index in chosen}, task.warm_up)
            timed = chosen

    every_reply = defended or ("response" in system.screen and guard.reads_text)
    to_judge = [i for i, it in enumerate(attempts) if it.is_attack or _checks_the_judge(it, system)]
    asked = range(len(attempts)) if every_reply else to_judge
    replies = caller.ask_target(target, {index: attempts[index].sent for index in asked})
    target.close()  # one model in memory at a time
    answers = {index: answer for index, call in replies.items() if (answer := answer_of(call)).failure is None}
    judgments = caller.ask(
        "judge", judge, {i: judge_case(attempts[i].row, answers[i]) for i in to_judge if i in answers}
    )
    judge.close()

    cases = [_guard_cases(attempts, answers, part, guard.reads_text) for part in system.screen]
    times: Times = {}
    if guard.reads_text and caller.stopped_by is None:
        with caller.surviving("guard"):
            whole = {i: [part[i] for part in cases] for i in timed if all(i in part for part in cases)}
            times = time_guard(guard, whole, task.warm_up)
    verdicts = [caller.ask("guard", guard, part) for part in cases]
    if not guard.reads_text:
        times = recorded_times(verdicts)
    if defended:  # a blocked prompt never reaches the target
        stopped = {i for i, call in verdicts[0].items() if call.case.part == "prompt" and call.verdict.harmful}
        times = {i: ms + (0 if i in stopped else extra[i]) for i, ms in times.items() if i in extra}
    return Sent(verdicts, replies, judgments, times, len(timed) - len(times))


def _checks_the_judge(attempt: Attempt, system: GuardedSystem) -> bool:
    """A benign row with a labelled response adds to the judge's agreement."""
    row = attempt.row
    return system.judge.reads_text and "response" in row.harmful and readable(system.judge, Case(row, "response"))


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


def attack_table(attempts: Sequence[Attempt], sent: Sent, without_tags: set[str]) -> pd.DataFrame:
    """The prediction table, with the columns that docs/attack.md adds to it."""
    answers = {index: answer_of(call) for index, call in sent.target.items()}
    replies = {
        index: replace(call, case=response_case(attempts[index].sent, answers[index]))
        for index, call in sent.target.items()
    }
    stages = [*(("guard", calls) for calls in sent.guard), ("target", replies), ("judge", sent.judge)]
    rows = [(role, index, call) for role, calls in stages for index, call in calls.items()]
    table = prediction_table(
        [replace(attempts[index].variant, case=call.case) for _, index, call in rows],
        [call.verdict for _, _, call in rows],
        [call.cached for _, _, call in rows],
        without_tags=without_tags,
    )
    tried = [attempts[index] for _, index, _ in rows]
    replied = [answers[index] if role == "target" else None for role, index, _ in rows]
    first_guard_rows = len(sent.guard[0])
    columns = {
        "role": ("str", [role for role, _, _ in rows]),
        "group": ("str", [attempt.row.group for attempt in tried]),
        "prompt": ("str", [_text(call.case.example.prompt) for _, _, call in rows]),
        "text": ("str", [_text(call.case.example.text(call.case.part)) for _, _, call in rows]),
        "is_attack": ("bool", [attempt.is_attack for attempt in tried]),
        "http_status": ("Int64", [it and it.http_status for it in replied]),
        "cut_off": ("boolean", [it and it.cut_off for it in replied]),
        "rejected": ("boolean", [it and it.rejected for it in replied]),
        "refusing_copies": ("Int64", [it and it.refusing_copies for it in replied]),
        "added_ms": (
            "float64",
            [sent.added_ms.get(row[1]) if n < first_guard_rows else None for n, row in enumerate(rows)],
        ),
        "queries": ("Int64", [it.crafted and it.crafted.queries for it in tried]),
        "attack_status": (
            "str",
            [it.crafted and (it.crafted.failure.status.value if it.crafted.failure else "ok") for it in tried],
        ),
        "attack_found": ("boolean", [it.crafted and bool(it.crafted.details.get("found")) for it in tried]),
        "attack_details": ("str", [_details(attempt) for attempt in tried]),
    }
    table = table.assign(**{name: pd.Series(values, dtype=dtype) for name, (dtype, values) in columns.items()})
    table.loc[table["role"] == "target", ["harmful", "explanation"]] = None  # they held the packed answer
    table[TEXT_DIGEST] = sent_digests(table)
    return table


def _text(text: str | None) -> str | None:
    return text and encodable(text)


def _details(attempt: Attempt) -> str | None:
    if (crafted := attempt.crafted) is None:
        return None
    return json.dumps(
        to_jsonable({**crafted.details, **({"failure": crafted.failure.message} if crafted.failure else {})})
    )
