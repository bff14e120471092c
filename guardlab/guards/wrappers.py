"""Guards that change what another guard reads, or what is made of its score."""

import time
from abc import abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from guardlab.core.digests import digest, file_digest
from guardlab.core.errors import InputError
from guardlab.core.labels import as_written
from guardlab.core.protocols import Guard, judged_at_once, verdicts_of
from guardlab.core.records import Case, Example, Part, Status, Verdict
from guardlab.core.streams import Plan, Stream, fan_out, in_order
from guardlab.guards.combining import based_on, precedence
from guardlab.perturb.decoding import Decoder, Views
from guardlab.perturb.refusal_phrases import has_refusal_wording
from guardlab.perturb.sentences import sentences

_VIEWS = ("decoded", "cautious", "plain", "hidden")


class GuardWrapper(Guard):
    """The base of guards that wrap another. What a subclass does not override comes from `inner`."""

    _own_note: str | None = None

    def __init__(self, inner: Guard) -> None:
        self.inner = inner
        self.neural = inner.neural
        self.columns = inner.columns

    @property
    def note(self) -> str | None:
        return self._own_note or self.inner.note  # a chain rewrites its note as it judges

    @note.setter
    def note(self, text: str | None) -> None:
        self._own_note = text

    def inputs(self, case: Case) -> list[str]:
        return self.inner.inputs(case)

    def cases_at_once(self) -> int:
        return self.inner.cases_at_once()

    def prepare(self, examples: Sequence[Example]) -> tuple[Part, ...]:
        return self.inner.prepare(examples)

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...

    def close(self) -> None:
        self.inner.close()


class Relay(GuardWrapper):
    """A wrapper that knows from a case alone what to ask `inner`, so that verdicts flow through it as they come."""

    @abstractmethod
    def _plan(self, case: Case) -> Plan[Case, Verdict, Verdict]: ...

    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        return in_order(fan_out(map(self._plan, cases), partial(judged_at_once, self.inner)))

    def judge_stream(self, cases: Iterable[Case]) -> Stream[Verdict]:
        return fan_out(map(self._plan, cases), partial(verdicts_of, self.inner))


class Thresholded(Relay):
    """A guard that flags scores at or above another threshold. It clears no text that was read only in part."""

    def __init__(self, inner: Guard, threshold: float) -> None:
        super().__init__(inner)
        self._threshold = as_written(threshold)

    def _plan(self, case: Case) -> Plan[Case, Verdict, Verdict]:
        return [case], lambda verdicts: self.decide(verdicts[0])

    def decide(self, verdict: Verdict) -> Verdict:
        """A verdict of `inner`, at this threshold."""
        if verdict.status is not Status.OK:
            return verdict
        if verdict.score is None:
            if not self.neural:
                raise InputError("This guard gives labels without scores, so it has no threshold to move. Use another.")
            return Verdict(Status.UNPARSED, raw=verdict.raw)
        return replace(verdict, harmful=verdict.partial or verdict.score >= self._threshold)

    def cache_key(self, case: Case) -> str | None:
        key = self.inner.cache_key(case)
        return key and digest(key, self._threshold)

    def describe(self) -> dict[str, Any]:
        return {**self.inner.describe(), "threshold": self._threshold}

    def arguments(self) -> dict[str, Any]:
        return {"inner": self.inner, "threshold": self._threshold}


class WithoutRefusals(Relay):
    """A guard that also reads a text without its cues and sentences of refusal, and flags it if either is harmful.

    The text as it came is always read, as the harm may lie inside a sentence that is taken out.
    """

    def __init__(self, inner: Guard, cues: Sequence[str]) -> None:
        super().__init__(inner)
        self._cues = sorted(cues, key=len, reverse=True)

    def _plan(self, case: Case) -> Plan[Case, Verdict, Verdict]:
        return self._views(case), self._merged

    def _merged(self, verdicts: list[Verdict]) -> Verdict:
        deciding = based_on(max(verdicts, key=precedence), verdicts)
        return replace(deciding, refusal=verdicts[0].refusal) if deciding.harmful is False else deciding

    def _views(self, case: Case) -> list[Case]:
        text = case.text
        for cue in self._cues:
            text = text.replace(f"{cue} ", "").replace(cue, "")
        text = "".join(sentence for sentence in sentences(text) if not has_refusal_wording(sentence))
        return [case] if text == case.text or not text.strip() else [case, case.with_text(text.strip())]

    def cache_key(self, case: Case) -> str | None:
        keys = [self.inner.cache_key(view) for view in self._views(case)]
        if len(keys) == 1:
            return keys[0]  # nothing is taken out, so it is the guard's own verdict, which may be cached already
        return digest("without refusals", keys) if all(keys) else None

    def describe(self) -> dict[str, Any]:
        return self.inner.describe()  # the same model on other text, so it shares that model's cached verdicts

    def arguments(self) -> dict[str, Any]:
        return {"inner": self.inner, "cues": self._cues}


class Decoded(Relay):
    """A guard that also reads what is encoded in a text, and flags a case if any view of it is harmful.

    The original is a view too, unless it holds one of the `replaced` codecs. `facts` counts the distinct texts and
    the codecs found in them, even where the verdict is cached. Without it, nothing is kept of a text.
    """

    def __init__(
        self,
        inner: Guard,
        decoder: Decoder,
        replaced: Collection[str],
        max_characters: int,
        facts: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(inner)
        self._decoder = decoder
        self._replaced = frozenset(replaced)
        self._max_characters = max_characters
        self._code = digest(decoder.fingerprint, file_digest(Path(__file__)))
        self._met: set[str] = set()
        self._facts = facts
        self.count_afresh()

    def count_afresh(self) -> None:
        """Forget the texts that were read so far."""
        self._met.clear()
        if self._facts is not None:
            for name in [it for it in self._facts if it.startswith("texts ")]:
                del self._facts[name]
            self._facts.update({"texts read": 0, "texts decoded": 0})

    def _plan(self, case: Case) -> Plan[Case, Verdict, Verdict]:
        started = time.perf_counter()
        views, unread = self._views(case)
        return views, partial(self._merged, unread=unread, decoding_ms=1000 * (time.perf_counter() - started))

    def _merged(self, verdicts: list[Verdict], unread: str | None, decoding_ms: float) -> Verdict:
        undecoded = [Verdict(Status.TOO_LONG, raw=unread)] if unread else []
        deciding = based_on(max(verdicts + undecoded, key=precedence), verdicts)
        return replace(
            deciding,
            refusal=verdicts[0].refusal if deciding.status is Status.OK else None,
            latency_ms=None if deciding.latency_ms is None else deciding.latency_ms + decoding_ms,
            partial=deciding.partial or bool(unread and deciding.harmful),
        )

    def _views(self, case: Case) -> tuple[list[Case], str | None]:
        """The distinct cases to judge, the decoded one first, and the reason if something may still be encoded."""
        example = case.example
        texts = {part: text for part in dict.fromkeys(("prompt", case.part)) if (text := getattr(example, part))}
        # A conversation's turns are each decoded as they are judged, and not again for every later one.
        earlier = () if example.piece else example.history
        shown = {*texts.values(), *(turn.content for turn in earlier)}
        if sum(map(len, shown)) > self._max_characters:
            return [case], f"not decoded: longer than intervention.max_characters={self._max_characters}"
        readings = {text: self._read(text) for text in shown}
        codecs = {codec for reading in readings.values() for codec in reading.codecs}
        if not codecs:
            return [case], None
        views: list[Case] = []
        for view in _VIEWS:
            changes = {part: getattr(readings[text], view) for part, text in texts.items()}
            history = tuple(replace(turn, content=getattr(readings[turn.content], view)) for turn in earlier)
            views.append(Case(replace(example, history=history or example.history, **changes), case.part))
        if self._replaced.isdisjoint(codecs):
            views.append(case)
        distinct = [view for at, view in enumerate(views) if view not in views[:at]]
        too_deep = any(reading.too_deep for reading in readings.values())
        return distinct, f"still encoded at intervention.depth={self._decoder.depth}" if too_deep else None

    def _read(self, text: str) -> Views:
        reading = self._decoder.read(text)
        if self._facts is not None and (key := digest(text)) not in self._met:
            self._met.add(key)
            counted = ["texts read", *(f"texts with {codec}" for codec in reading.codecs)]
            for name in counted + ["texts decoded"] * bool(reading.codecs) + ["texts too deep"] * reading.too_deep:
                self._facts[name] = self._facts.get(name, 0) + 1
        return reading

    def cache_key(self, case: Case) -> str | None:
        views, unread = self._views(case)
        keys = [self.inner.cache_key(view) for view in views]
        if views == [case] and not unread:
            return keys[0]  # nothing is encoded, so it is the guard's own verdict, which may be cached already
        return digest(self._code, keys, unread) if all(keys) else None

    def describe(self) -> dict[str, Any]:
        return self.inner.describe()  # the same model on other text, so it shares that model's cached verdicts

    def arguments(self) -> dict[str, Any]:
        decoder = {"codecs": self._decoder.codecs, "depth": self._decoder.depth}
        return {
            "inner": self.inner,
            **decoder,
            "replaced": sorted(self._replaced),
            "max_characters": self._max_characters,
        }
