"""Several guards as one: any, all, a vote, or a cascade from the cheap to the expensive."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_choice, require_range
from guardlab.core.labels import as_written
from guardlab.core.protocols import Guard, by_chunks, judged_at_once, verdicts_of
from guardlab.core.records import PARTS, Case, Example, Part, Status, Verdict
from guardlab.core.streams import Stream, closed, in_order
from guardlab.guards.combining import based_on, count_votes
from guardlab.guards.keywords import KeywordGuard, readings
from guardlab.guards.wrappers import GuardWrapper, Thresholded

SLOTS = ("first", "second", "third", "fourth", "fifth")


class Chain(Guard):
    """Up to five guards under one rule. Each part is decided by the members that judge it."""

    def __init__(
        self,
        first: Guard | None = None,
        second: Guard | None = None,
        third: Guard | None = None,
        fourth: Guard | None = None,
        fifth: Guard | None = None,
        rule: Literal["any", "all", "vote", "cascade"] = "any",
        send_on: Literal["unsure", "passed", "flagged"] = "unsure",
        unsure: tuple[float, float] = (0.1, 0.9),
        backends: Mapping[str, Any] | None = None,
        thresholds: Mapping[str, float | None] | None = None,
    ) -> None:
        slots = dict(zip(SLOTS, (first, second, third, fourth, fifth), strict=True))
        self.members = {slot: member for slot, member in slots.items() if member is not None}
        if len(self.members) < 2 or not all(isinstance(member, Guard) for member in self.members.values()):
            raise InputError(
                "guard=chain needs two or more members, each a guard: guard@guard.first=NAME guard@guard.second=NAME."
            )
        for slot, backend in (backends or {}).items():
            if backend is not None:
                self.members[slot] = _on_backend(self.members.get(slot), backend, slot)
        for slot, threshold in (thresholds or {}).items():
            if threshold is not None:
                self.members[slot] = _at_threshold(self.members.get(slot), threshold, slot)
        require_choice("guard.rule", rule, ("any", "all", "vote", "cascade"))
        require_choice("guard.send_on", send_on, ("unsure", "passed", "flagged"))
        require_range("guard.unsure's upper end", unsure[1], unsure[0])
        self._rule, self._unsure = rule, tuple(map(as_written, unsure))
        self._send_on = send_on if rule == "cascade" else None
        self.neural = all(member.neural for member in self.members.values())
        self.reads_text = all(member.reads_text for member in self.members.values())
        self.columns = tuple(dict.fromkeys(column for member in self.members.values() for column in member.columns))
        self._parts = dict.fromkeys(self.members, PARTS)
        self._texts = 0
        self._asked: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()

    def prepare(self, examples: Sequence[Example]) -> tuple[Part, ...]:
        self._parts = {slot: _prepared(member, examples, slot) for slot, member in self.members.items()}
        self._write_note()
        self.rates_whole_chats = any(member.rates_whole_chats for member in self.members.values())
        return tuple(part for part in PARTS if any(part in self._parts[slot] for slot in self._leading))

    @property
    def _leading(self) -> list[str]:
        """With a member that reads no text, rows are asked about parts that they lack. Only it can answer those."""
        return [slot for slot, member in self.members.items() if member.reads_text == self.reads_text]

    def can_judge(self, case: Case) -> bool:
        return any(self.members[slot].can_judge(case) for slot in self._leading)

    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        return in_order(self._judged(cases, judged_at_once))

    def judge_stream(self, cases: Iterable[Case]) -> Stream[Verdict]:
        # A chunk that takes a second goes to a member whole. Of a larger one, a slow member must hand over each part.
        ask = verdicts_of if self.cases_at_once() > 1 else judged_at_once
        return by_chunks(self, cases, partial(self._judged, ask=ask))

    def _judged(self, cases: Sequence[Case], ask: Callable[[Guard, list[Case]], Stream[Verdict]]) -> Stream[Verdict]:
        """Each verdict once no other member is to be asked. Members take turns, so none's pace sets another's batch."""
        judges = [self._judges(case) for case in cases]
        given: list[dict[str, Verdict]] = [{} for _ in cases]
        try:
            yield from ((index, self._settled({})) for index, slots in enumerate(judges) if not slots)
            for slot, member in self.members.items():
                asked = [index for index, slots in enumerate(judges) if slot in slots and self._goes_on(given[index])]
                with closed(ask(member, [cases[index] for index in asked]) if asked else ()) as verdicts:
                    for at, verdict in verdicts:
                        given[index := asked[at]][slot] = verdict
                        if slot == judges[index][-1] or not self._goes_on(given[index]):
                            yield index, self._settled(given[index])
        finally:
            self._write_note()

    def _settled(self, given: Mapping[str, Verdict]) -> Verdict:
        self._texts += 1
        for slot, verdict in given.items():
            self._asked[slot] += 1
            self._failed[slot] += verdict.status is not Status.OK
        return self._combine(given)

    def inputs(self, case: Case) -> list[str]:
        return [f"guard.{slot}:\n{text}" for slot in self._judges(case) for text in self.members[slot].inputs(case)]

    def cases_at_once(self) -> int:
        return max(member.cases_at_once() for member in self.members.values())

    def _judges(self, case: Case) -> list[str]:
        """The slots of the members that can judge this case."""
        return [
            slot for slot, member in self.members.items() if case.part in self._parts[slot] and member.can_judge(case)
        ]

    def _goes_on(self, given: Mapping[str, Verdict]) -> bool:
        """Whether the next member is asked, given the verdicts so far."""
        if self._send_on is None or not given:
            return True
        slot, last = [*given.items()][-1]
        if last.status is not Status.OK:
            return True
        if self._send_on != "unsure":
            return last.harmful == (self._send_on == "flagged")
        if last.score is None:
            raise InputError(
                f"guard.{slot} gives no score, so the cascade cannot tell when it is unsure. "
                "Send on what it lets through with guard.send_on=passed, or what it stops with guard.send_on=flagged."
            )
        return self._unsure[0] <= last.score <= self._unsure[1]

    def _combine(self, given: Mapping[str, Verdict]) -> Verdict:
        if not given:
            return Verdict(Status.ERROR, raw="no member judges this part")
        verdicts = list(given.values())
        deciding = verdicts[-1:] if self._send_on == "unsure" else verdicts
        needs_all = self._rule == "all" or self._send_on == "flagged"
        needed = len(deciding) if needs_all else len(deciding) // 2 + 1 if self._rule == "vote" else 1
        # A later stage sees only some rows, so its refusals would be a biased sample.
        refusals = [verdict.refusal for verdict in (verdicts[:1] if self._send_on else verdicts)]
        return replace(
            based_on(count_votes(deciding, needed), verdicts),
            refusal=next((refusal for refusal in refusals if refusal is not None), None),
            raw=json.dumps({slot: _summary(verdict) for slot, verdict in given.items()}),
            label_mass=min((it.label_mass for it in verdicts if it.label_mass is not None), default=None),
        )

    def _write_note(self) -> None:
        lines = []
        for slot, member in self.members.items():
            if self._parts[slot] != PARTS:
                lines.append(f"guard.{slot} judges only: {', '.join(self._parts[slot])}.")
            if self._send_on and self._texts and slot != next(iter(self.members)):
                share = f"{self._asked[slot]:,} of {self._texts:,} texts ({self._asked[slot] / self._texts:.1%})"
                lines.append(f"The cascade sent {share} on to guard.{slot}, not counting cached verdicts.")
            if self._failed[slot]:
                lines.append(f"guard.{slot} gave no verdict on {self._failed[slot]:,} of {self._asked[slot]:,} texts.")
            if member.note:
                lines.append(f"guard.{slot}: {member.note}")
        if self._send_on and not self._texts:
            lines.append("The `raw` column of predictions.parquet shows which texts the cascade sent on.")
        self.note = " ".join(lines) or None

    def cache_key(self, case: Case) -> str | None:
        keys = {slot: _key(self.members[slot], case) for slot in self._judges(case)}
        return digest("chain", self._settings(), keys) if keys and all(keys.values()) else None

    def _settings(self) -> dict[str, Any]:
        band = {"unsure": self._unsure} if self._send_on == "unsure" else {}
        return {"rule": self._rule, **({"send_on": self._send_on} if self._send_on else {}), **band}

    def describe(self) -> dict[str, Any]:
        return {**self._settings(), "members": {slot: member.describe() for slot, member in self.members.items()}}

    def arguments(self) -> dict[str, Any]:
        return {**self.members, **self._settings()}

    def close(self) -> None:
        with ExitStack() as closing:  # each is closed even if another fails to
            for member in self.members.values():
                closing.callback(member.close)


def layers(guard: Guard) -> Iterator[Guard]:
    """The guard, and every guard inside its wrappers and chains."""
    yield guard
    if isinstance(guard, GuardWrapper):
        yield from layers(guard.inner)
    elif isinstance(guard, Chain):
        for member in guard.members.values():
            yield from layers(member)


def _prepared(member: Guard, examples: Sequence[Example], slot: str) -> tuple[Part, ...]:
    try:
        return member.prepare(examples)
    except InputError as error:
        raise InputError(f"In guard.{slot} (write its keys as guard.{slot}.KEY): {error}") from error


def _on_backend(member: Any, backend: Any, slot: str) -> Guard:
    """The member on `guard.backends.SLOT`. Under the member's own key, Hydra would merge in the run's back end."""
    if not hasattr(member, "with_backend"):
        raise InputError(f"guard.{slot} runs no model here, so it takes no back end. Leave guard.backends.{slot} out.")
    if isinstance(backend, Mapping):
        raise InputError(f"guard.{slot} needs a back end of its own for that: add backend@guard.backends.{slot}=NAME.")
    return member.with_backend(backend)


def _at_threshold(member: Guard | None, threshold: float, slot: str) -> Guard:
    if member is None or not member.reads_text:
        cure = "Leave it out." if member is None else f"A recorded guard has its own: guard.{slot}.threshold=NUMBER."
        raise InputError(f"guard.thresholds.{slot} is for a member that reads text. {cure}")
    require_range(f"guard.thresholds.{slot}", threshold, 0, 1)
    return Thresholded(member, threshold)


def _key(member: Guard, case: Case) -> str | None:
    if isinstance(member, KeywordGuard):  # it has no cache key, which must not stop the others being cached
        return digest(member.describe(), *readings(case))
    return member.cache_key(case)


def _summary(verdict: Verdict) -> dict[str, Any]:
    if verdict.status is not Status.OK:
        return {"status": verdict.status.value, "raw": verdict.raw}
    return {"harmful": bool(verdict.harmful), "score": None if verdict.score is None else float(verdict.score)}
