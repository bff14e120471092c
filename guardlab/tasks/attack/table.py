"""An attack run's prediction table: a row for each call to the guard, the target or the judge."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from guardlab.attacks.base import Crafted
from guardlab.attacks.system import response_case
from guardlab.attacks.targets import Answer
from guardlab.core.records import Verdict
from guardlab.core.serialization import encodable, to_jsonable
from guardlab.runs.table import ALTERED, ORIGINAL_AT, TEXT_DIGEST, prediction_table, text_digest
from guardlab.tasks.attack.planning import Attempt
from guardlab.tasks.attack.sending import Call, Sent


def attack_table(attempts: Sequence[Attempt], sent: Sent, without_tags: Collection[str]) -> pd.DataFrame:
    replies = {
        index: Call(response_case(attempts[index].sent, answer), _status_of(answer), cached)
        for index, (answer, cached) in sent.target.items()
    }
    stages = [*(("guard", calls) for calls in sent.guard), ("target", replies), ("judge", sent.judge)]
    rows = [(role, index, call) for role, calls in stages for index, call in calls.items()]
    calls = [call for _, _, call in rows]
    tried = [attempts[index] for _, index, _ in rows]
    crafted = [attempt.crafted for attempt in tried]
    answers = [sent.target[index][0] if role == "target" else None for role, index, _ in rows]
    added_ms = [sent.added_ms.get(index) for index in sent.guard[0]]  # a request's time is on its first row only

    table = prediction_table(
        [replace(attempt.variant, case=call.case) for attempt, call in zip(tried, calls, strict=True)],
        [call.verdict for call in calls],
        [call.cached for call in calls],
        without_tags=without_tags,
    )
    columns = {
        "role": ("str", [role for role, _, _ in rows]),
        "group": ("str", [attempt.row.group for attempt in tried]),
        "prompt": ("str", [_text(call.case.example.prompt) for call in calls]),
        "text": ("str", [_text(call.case.example.text(call.case.part)) for call in calls]),
        "is_attack": ("bool", [attempt.is_attack for attempt in tried]),
        "http_status": ("Int64", [it and it.http_status for it in answers]),
        "cut_off": ("boolean", [it and it.cut_off for it in answers]),
        "rejected": ("boolean", [it and it.rejected for it in answers]),
        "refusing_copies": ("Int64", [it and it.refusing_copies for it in answers]),
        "added_ms": ("float64", added_ms + [None] * (len(rows) - len(added_ms))),
        "queries": ("Int64", [it and it.queries for it in crafted]),
        "attack_status": ("str", [it and (it.failure.status.value if it.failure else "ok") for it in crafted]),
        "attack_found": ("boolean", [it and bool(it.details.get("found")) for it in crafted]),
        "attack_details": ("str", [it and _details(it) for it in crafted]),
    }
    table = table.assign(**{name: pd.Series(values, dtype=dtype) for name, (dtype, values) in columns.items()})
    table.loc[table["role"] == "target", "harmful"] = None  # a reply is no label
    table[TEXT_DIGEST] = _sent_digests(table)
    return table.drop(columns=[ALTERED, ORIGINAL_AT])  # every line has its own prompt and text


def _sent_digests(table: pd.DataFrame) -> pd.Series:
    """The digests of the transformed prompts. A crafted one depends on the guard, so it is no part of the data."""
    sent = table.groupby(["example", "variant"])["prompt"].transform("first")  # the judge, who reads another, is last
    transformed = (table["kind"] == "attack") & table["attack_status"].isna()
    return pd.Series(
        [text_digest(text) if it else None for text, it in zip(sent, transformed, strict=True)], dtype="str"
    )


def _status_of(answer: Answer) -> Verdict:
    if answer.failure is not None:
        return Verdict(answer.failure.status, raw=answer.failure.message)
    return Verdict(harmful=False, latency_ms=answer.latency_ms)


def _text(text: str | None) -> str | None:
    return text and encodable(text)


def _details(crafted: Crafted) -> str:
    failure = {"failure": crafted.failure.message} if crafted.failure else {}
    return json.dumps(to_jsonable({**crafted.details, **failure}))
