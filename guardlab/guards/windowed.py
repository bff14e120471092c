"""Any guard, reading a text in windows of a few sentences, so that one harmful sentence is not diluted."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from guardlab.core.digests import digest
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Part, Status, Verdict
from guardlab.guards.calibration import Calibration
from guardlab.guards.latency import total_latency_ms
from guardlab.guards.long_input import weight
from guardlab.guards.window_spans import Span, window_spans
from guardlab.guards.wrappers import Wrapper

Ask = Callable[[Sequence[Case]], list[Verdict]]
Window = tuple[Span, Verdict]

_REVISION = 2  # raise it when windows fall elsewhere, so that stored verdicts and calibrations are not reused
_TEXTS_AT_ONCE = 32  # each batch of windows costs one reading of the cache
_REMEMBERED = 200_000


@dataclass(frozen=True)
class Shape:
    part: Part
    sentences: tuple[int, ...]
    max_characters: int

    def spans(self, text: str) -> list[Span]:
        return window_spans(text, self.sentences, self.max_characters)

    def describe(self) -> dict[str, Any]:
        return {**asdict(self), "sentences": list(self.sentences), "revision": _REVISION}


class Windowed(Wrapper):
    """One window that fires decides. Otherwise one that failed leaves the text without a verdict."""

    def __init__(self, inner: Guard, shape: Shape, ask: Ask) -> None:
        """`ask` gives the verdicts of `inner`, from the cache where it can."""
        super().__init__(inner)
        self._shape = shape
        self._ask = ask
        self._known: dict[Hashable, Verdict] = {}

    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        cut = [case for case in cases if case.part == self._shape.part]
        others = [case for case in cases if case.part != self._shape.part]
        merged, whole = map(self._merge, self.windows(cut)), iter(self._ask(others) if others else ())
        return [next(merged if case.part == self._shape.part else whole) for case in cases]

    def windows(self, cases: Sequence[Case]) -> list[list[Window]]:
        """Each case's windows with their verdicts. Equal windows in equal contexts are judged once."""
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        plans, new = [], {}
        for case in cases:
            context, text = self._context(case), case.text
            plan = [((start, end), (context, text[start:end])) for start, end in self._shape.spans(text)]
            new.update({key: case.with_text(key[1]) for _, key in plan if key not in self._known and key not in new})
            plans.append(plan)
        fresh = dict(zip(new, self._ask(list(new.values())) if new else (), strict=True))
        again = {key: replace(verdict, latency_ms=None) for key, verdict in fresh.items()}  # timed once, counted once
        self._known.update({key: verdict for key, verdict in again.items() if not _is_transient(verdict)})

        def verdict_of(key: Any) -> Verdict:
            return fresh.pop(key) if key in fresh else again.get(key) or self._known[key]

        return [[(span, verdict_of(key)) for span, key in plan] for plan in plans]

    def _context(self, case: Case) -> Hashable:
        row = case.with_text("").example
        return row.history, row.prompt, row.trace, row.response, tuple(map(row.tags.get, self.columns))

    def _merge(self, windows: Sequence[Window]) -> Verdict:
        verdicts = [verdict for _, verdict in windows]
        number = max(range(len(verdicts)), key=lambda index: weight(verdicts[index]))
        (start, end), deciding = windows[number]
        place = f"window {number + 1} of {len(windows)}, characters {start}-{end}"
        if len(windows) == 1 and deciding.status is Status.TOO_LONG:
            return deciding  # it speaks of the whole text
        return replace(
            deciding,
            raw=f"{place}: {deciding.raw}" if deciding.raw else place,
            refusal=None,  # a window does not speak for a response, and short responses alone are a biased sample
            long_input=next((verdict.long_input for verdict in verdicts if verdict.long_input), None),
            latency_ms=total_latency_ms(verdicts),
            provisional=any(map(_is_transient, verdicts)),
        )

    def cases_at_once(self) -> int:
        return max(_TEXTS_AT_ONCE, self.inner.cases_at_once())

    def cache_key(self, case: Case) -> str | None:
        key = self.inner.cache_key(case)  # it may be blind to the line breaks at which windows end
        return key and digest(key, case.part, case.text, self._settings())

    def _settings(self) -> dict[str, Any]:
        return self._shape.describe()

    def describe(self) -> dict[str, Any]:
        return {**self.inner.describe(), "windows": self._settings()}


class Calibrated(Windowed):
    """The more windows a text has, the higher one must score, so that at most `rate` of harmless texts are flagged."""

    def __init__(self, inner: Guard, shape: Shape, ask: Ask, calibration: Calibration, rate: float) -> None:
        super().__init__(inner, shape, ask)
        self._calibration = calibration
        self._rate = rate
        self._digest = digest(calibration.scores)

    def windows(self, cases: Sequence[Case]) -> list[list[Window]]:
        counts = [len(self._shape.spans(case.text)) for case in cases]
        most = self._calibration.most_windows(self._rate)
        judged = iter(super().windows([case for case, count in zip(cases, counts, strict=True) if count <= most]))
        return [
            [(span, self._corrected(verdict, count)) for span, verdict in next(judged)]
            if count <= most
            else [((0, len(case.text)), Verdict(Status.TOO_LONG, raw=self._calibration.shortfall(count, self._rate)))]
            for case, count in zip(cases, counts, strict=True)
        ]

    def _corrected(self, verdict: Verdict, windows: int) -> Verdict:
        if verdict.status is not Status.OK:
            return verdict
        if verdict.score is None:
            return Verdict(Status.UNPARSED, raw=verdict.raw, provisional=verdict.provisional)
        bound = self._calibration.false_alarm_bound(verdict.score, windows)
        return replace(verdict, harmful=bound <= self._rate, score=1 / (1 + bound))

    def _settings(self) -> dict[str, Any]:
        return {**super()._settings(), "false_alarms": self._rate, "calibration_sha256": self._digest}


def _is_transient(verdict: Verdict) -> bool:
    """Whether it rests on a fault that may be gone on the next try."""
    return verdict.provisional or verdict.status in (Status.ERROR, Status.TIMEOUT)
