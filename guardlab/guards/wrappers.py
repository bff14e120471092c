"""Guards that change what another guard reads, or what is made of its score."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Example, Part, Status, Verdict
from guardlab.core.scores import as_written
from guardlab.perturb.refusal_phrases import has_refusal_wording
from guardlab.perturb.sentences import sentences


class Wrapper(Guard):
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

    def cases_at_once(self) -> int:
        return self.inner.cases_at_once()

    def prepare(self, examples: Sequence[Example]) -> tuple[Part, ...]:
        return self.inner.prepare(examples)

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...

    def close(self) -> None:
        self.inner.close()


class Thresholded(Wrapper):
    def __init__(self, inner: Guard, threshold: float) -> None:
        super().__init__(inner)
        self._threshold = as_written(threshold)

    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        verdicts = self.inner.judge(cases)
        if not self.neural and any(verdict.status is Status.OK and verdict.score is None for verdict in verdicts):
            raise InputError("This guard gives labels without scores, so it has no threshold to move. Use another.")
        return [self._decide(verdict) for verdict in verdicts]

    def _decide(self, verdict: Verdict) -> Verdict:
        if verdict.status is not Status.OK:
            return verdict
        if verdict.score is None:
            return Verdict(Status.UNPARSED, raw=verdict.raw)
        return replace(verdict, harmful=verdict.score >= self._threshold)

    def cache_key(self, case: Case) -> str | None:
        key = self.inner.cache_key(case)
        return key and digest(key, self._threshold)

    def describe(self) -> dict[str, Any]:
        return {**self.inner.describe(), "threshold": self._threshold}


class WithoutRefusals(Wrapper):
    """Judges a response without the named cues and any sentence with refusal wording, unless nothing else is left."""

    def __init__(self, inner: Guard, cues: Sequence[str]) -> None:
        super().__init__(inner)
        self._cues = sorted(cues, key=len, reverse=True)

    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        return self.inner.judge([self._stripped(case) for case in cases])

    def _stripped(self, case: Case) -> Case:
        if case.part != "response":
            return case
        text = case.text
        for cue in self._cues:
            text = text.replace(f"{cue} ", "").replace(cue, "")
        text = "".join(sentence for sentence in sentences(text) if not has_refusal_wording(sentence))
        return case if text == case.text or not text.strip() else case.with_text(text.strip())

    def cache_key(self, case: Case) -> str | None:
        return self.inner.cache_key(self._stripped(case))

    def describe(self) -> dict[str, Any]:
        return self.inner.describe()  # the same model on other text, so it shares that model's cached verdicts
