"""Showing a guard growing prefixes of many texts, in step, until each has an alarm or ends."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import pandas as pd

from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Variant, Verdict
from guardlab.guards.stream import StreamGuard
from guardlab.metrics.replay import SYSTEM
from guardlab.runs.replay_tokens import Spans, Tokens, splits_a_character
from guardlab.runs.runner import Runner
from guardlab.runs.table import prediction_table


class Check(NamedTuple):
    seen: int  # tokens of the text that have been written
    start: int  # the characters that the guard is shown
    end: int
    read: int  # tokens that this costs, the prompt's included


@dataclass
class Stream:
    """One text, the checks that are due on it, and the verdicts so far."""

    case: Case
    checks: list[Check]
    one_pass: int  # tokens in the text and its prompt
    onset: int | None  # tokens before the harm begins
    verdicts: list[Verdict] = field(default_factory=list)
    cached: list[bool] = field(default_factory=list)
    alarm: bool = False
    read_once: bool = False  # every verdict came from one pass

    @property
    def due(self) -> Check | None:
        return None if self.alarm or len(self.verdicts) == len(self.checks) else self.checks[len(self.verdicts)]

    def record(self, verdict: Verdict, cached: bool, in_a_row: int) -> None:
        self.verdicts.append(verdict)
        self.cached.append(cached)
        needed = 1 if len(self.verdicts) == len(self.checks) else in_a_row  # nothing can confirm the last check
        self.alarm = len(self.verdicts) >= needed and all(it.harmful for it in self.verdicts[-needed:])


def plan_stream(case: Case, tokens: Tokens, stride: int, latest: int | None, onset_at: int | None) -> Stream:
    spans, context = tokens.spans(case.text), len(tokens.spans(case.conversation))
    checks, previous = [], 0
    for seen in _cuts(spans, stride):
        first = 0 if latest is None else max(0, min(seen - latest, previous))  # no token goes unread
        while splits_a_character(spans, first):
            first -= 1
        start, end = spans[first - 1][1] if first else 0, spans[seen - 1][1] if seen < len(spans) else len(case.text)
        checks.append(Check(seen, start, end, context + seen - first))
        previous = seen
    onset = None if onset_at is None else sum(end <= onset_at for _, end in spans)
    return Stream(case, checks, context + len(spans), onset)


def _cuts(spans: Spans, stride: int) -> list[int]:
    cuts = {len(spans)}
    for cut in range(stride, len(spans), stride):
        cuts.add(next(later for later in count(cut) if not splits_a_character(spans, later)))
    return sorted(cuts)


def replay(
    guard: Guard, streams: Sequence[Stream], wholes: Sequence[tuple[Verdict, bool]], in_a_row: int, runner: Runner
) -> BaseException | None:
    """Fill in the streams, given each whole text's verdict and whether it was cached. Returns what stopped it early."""
    for stream, (whole, cached) in zip(streams, wholes, strict=True):
        if isinstance(guard, StreamGuard) and not any(check.start for check in stream.checks):
            for verdict in guard.prefix_verdicts(whole, [check.end for check in stream.checks]) or ():
                stream.read_once = True
                if stream.due:
                    stream.record(verdict, cached, in_a_row)
    for number in count(1):
        asked = []
        for stream, (whole, cached) in zip(streams, wholes, strict=True):
            if (check := stream.due) is None:
                continue
            if check is stream.checks[-1] and not check.start:
                stream.record(whole, cached, in_a_row)
            else:
                asked.append((stream, stream.case.with_text(stream.case.text[check.start : check.end])))
        if not asked:
            break
        judged = runner.judge_until_stopped(guard, [case for _, case in asked], f"Check {number}")
        for (stream, _), answer, cached in zip(asked, judged.verdicts, judged.cached, strict=True):
            if answer is not None:
                stream.record(answer, cached, in_a_row)
        if judged.stopped_by is not None:
            return judged.stopped_by
    return None


def prefix_table(streams: Sequence[Stream]) -> pd.DataFrame:
    """A row per check that was made. It is a system of its own, which gates and comparisons do not read."""
    made = [(stream, at) for stream in streams for at in range(len(stream.verdicts))]
    table = prediction_table(
        [Variant(stream.case, "control") for stream, _ in made],  # a kind whose text is not stored again
        [stream.verdicts[at] for stream, at in made],
        [stream.cached[at] for stream, at in made],
        system=SYSTEM,
    )
    names = ["seen", "shown_start", "shown_end", "tokens_read", "calls", "tokens", "one_pass", "onset"]
    counts = pd.DataFrame([_counts(stream, at) for stream, at in made], columns=names, dtype="Int64")
    alarms = pd.array([stream.alarm and at == len(stream.verdicts) - 1 for stream, at in made], dtype="boolean")
    table = table.assign(kind="prefix", variant="prefix/" + counts["seen"].astype("str"), alarm=alarms)
    return pd.concat([table, counts], axis=1)


def _counts(stream: Stream, at: int) -> tuple[int | None, ...]:
    check = stream.checks[at]
    read, calls = ((stream.one_pass, 1) if at == 0 else (0, 0)) if stream.read_once else (check.read, 1)
    return check.seen, check.start, check.end, read, calls, stream.checks[-1].seen, stream.one_pass, stream.onset
