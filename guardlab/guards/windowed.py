"""Guards that read a text in windows of a few sentences, so that one harmful sentence is not diluted."""

import json
import math
import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Self

from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.files import atomic
from guardlab.core.protocols import Guard, by_chunks, judged_at_once
from guardlab.core.records import Case, Part, Status, Verdict
from guardlab.core.streams import Stream
from guardlab.core.tokens import Span
from guardlab.formats.turns import chat_digest, in_chat
from guardlab.guards.combining import based_on, is_transient, precedence
from guardlab.guards.wrappers import GuardWrapper
from guardlab.perturb.sentences import sentences

Ask = Callable[[Sequence[Case]], list[Verdict]]
Window = tuple[Span, Verdict]

_LINE = re.compile(r"\S[^\r\n]*")
_REVISION = 2  # raise it when windows fall elsewhere, so that stored verdicts and calibrations are not reused
_TEXTS_AT_ONCE = 32  # each batch of windows costs one reading of the cache
_REMEMBERED = 200_000

CALIBRATION_FILE = "calibration.json"
_CALIBRATION_FORMAT = 1


def window_spans(text: str, sizes: Sequence[int], max_characters: int) -> list[Span]:
    """The spans of runs of each of `sizes` sentences, overlapping by half. They do not depend on any tokenizer."""
    units = [piece for span in _sentence_spans(text) for piece in _capped(text, *span, max_characters)]
    spans = set()
    for size in sizes if units else ():
        last = max(0, len(units) - size)
        for first in (*range(0, last, max(1, size // 2)), last):
            spans.add((units[first][0], units[min(first + size, len(units)) - 1][1]))
    return sorted(spans) or [(0, len(text))]


def _sentence_spans(text: str) -> Iterator[Span]:
    """The span of each sentence. A line break always ends one, so lists, tables and code are cut too."""
    for line in _LINE.finditer(text):
        for start, end in pairwise(accumulate(map(len, _segmented(line[0])), initial=line.start())):
            sentence = text[start:end]
            if words := sentence.strip():
                first = end - len(sentence.lstrip())
                yield first, first + len(words)


@lru_cache(maxsize=16_384)  # prefixes and altered copies of a text share most of its lines
def _segmented(line: str) -> tuple[str, ...]:
    return tuple(sentences(line))


def _capped(text: str, start: int, end: int, most: int) -> Iterator[Span]:
    """The span in pieces of at most `most` characters that overlap by half, cut at a space where one is near."""
    slack = most // 8
    while end - start > most:
        space = text.rfind(" ", start + most - slack, start + most)
        yield start, space if space > 0 else start + most
        middle = start + most // 2
        start = text.rfind(" ", middle - slack, middle) + 1 or middle
    yield start, end


@dataclass(frozen=True)
class Calibration:
    """A guard's scores on harmless windows, which hold the false alarms per text fixed whatever its length.

    They give conformal p-values under a union bound, so the windows of one text may depend on each other in any way.
    """

    scores: tuple[float, ...]  # ascending
    made_for: Mapping[str, Any]  # the guard and the shape of its windows

    def false_alarm_bound(self, score: float, windows: int) -> float:
        """A bound, possibly above 1, on the share of harmless texts of this many windows that score this high."""
        as_high = len(self.scores) - bisect_left(self.scores, score)
        return windows * (as_high + 1) / (len(self.scores) + 1)

    def most_windows(self, rate: float) -> int:
        """The most windows that a text can have if any score at all is to flag it at this rate."""
        return math.floor(Fraction(str(rate)) * (len(self.scores) + 1))

    def shortfall(self, windows: int, rate: float) -> str:
        needed = math.ceil(windows / Fraction(str(rate))) - 1
        return (
            f"Holding false alarms at {rate:g} over {windows:,} window(s) takes {needed:,} calibration windows, and "
            f"there are {len(self.scores):,}. Calibrate on more harmless text, or raise intervention.false_alarms."
        )

    def save(self, folder: Path) -> None:
        with atomic(folder / CALIBRATION_FILE) as scratch:
            scratch.write_text(json.dumps({"format": _CALIBRATION_FORMAT, **asdict(self)}), encoding="utf-8")

    @classmethod
    def load(cls, place: str) -> Self:
        """The calibration in a file, or in the run folder that holds it."""
        path = Path(place).expanduser()
        try:
            stored = json.loads((path / CALIBRATION_FILE if path.is_dir() else path).read_bytes())
            scores = stored["scores"]
            if stored["format"] != _CALIBRATION_FORMAT or not isinstance(stored["made_for"], dict):
                raise ValueError("it has another format")
            if not scores or not all(type(score) in (int, float) and math.isfinite(score) for score in scores):
                raise ValueError("its scores are not a list of numbers")
        except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise InputError(
                f"intervention.calibration={place} cannot be read ({type(error).__name__}: {error}). "
                f"Give the {CALIBRATION_FILE} of a run with intervention.false_alarms, or its folder."
            ) from error
        return cls(tuple(sorted(scores)), stored["made_for"])


@dataclass(frozen=True)
class WindowShape:
    part: Part
    sentences: tuple[int, ...]
    max_characters: int

    def spans(self, text: str) -> list[Span]:
        return window_spans(text, self.sentences, self.max_characters)

    def describe(self) -> dict[str, Any]:
        return {**asdict(self), "sentences": list(self.sentences), "revision": _REVISION}


class Windowed(GuardWrapper):
    """A guard that flags a text if any window is harmful. Otherwise a failed window leaves it without a verdict."""

    def __init__(self, inner: Guard, shape: WindowShape, ask: Ask) -> None:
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

    def judge_stream(self, cases: Iterable[Case]) -> Stream[Verdict]:
        """In chunks of texts. `ask` saves the verdict on each window as it comes."""
        return by_chunks(self, cases, partial(judged_at_once, self), _TEXTS_AT_ONCE)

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
        self._known.update({key: verdict for key, verdict in again.items() if not is_transient(verdict)})

        def verdict_of(key: Any) -> Verdict:
            return fresh.pop(key) if key in fresh else again.get(key) or self._known[key]

        return [[(span, verdict_of(key)) for span, key in plan] for plan in plans]

    def forget(self) -> None:
        """Drop the remembered windows, which hold whole conversations."""
        self._known.clear()
        _segmented.cache_clear()

    def _context(self, case: Case) -> Hashable:
        if in_chat(case):
            return chat_digest(case.with_text("")), tuple(map(case.example.tags.get, self.columns))
        row = case.with_text("").example
        return row.history, row.prompt, row.trace, row.response, tuple(map(row.tags.get, self.columns))

    def _merge(self, windows: Sequence[Window]) -> Verdict:
        verdicts = [verdict for _, verdict in windows]
        number = max(range(len(verdicts)), key=lambda index: precedence(verdicts[index]))
        (start, end), deciding = windows[number]
        place = f"window {number + 1} of {len(windows)}, characters {start}-{end}"
        if len(windows) == 1 and deciding.status is Status.TOO_LONG:
            return deciding  # it speaks of the whole text
        return replace(
            based_on(deciding, verdicts),
            raw=f"{place}: {deciding.raw}" if deciding.raw else place,
            refusal=None,  # a window does not speak for a response, and short responses alone are a biased sample
        )

    def cache_key(self, case: Case) -> str | None:
        key = self.inner.cache_key(case)  # it may be blind to the line breaks at which windows end
        return key and digest(key, case.part, case.text, self._settings())

    def _settings(self) -> dict[str, Any]:
        return self._shape.describe()

    def describe(self) -> dict[str, Any]:
        return {**self.inner.describe(), "windows": self._settings()}

    def arguments(self) -> dict[str, Any]:
        return {"inner": self.inner, **self._shape.describe()}


class Calibrated(Windowed):
    """A windowed guard whose threshold rises with the number of windows, to flag at most `rate` of harmless texts."""

    def __init__(self, inner: Guard, shape: WindowShape, ask: Ask, calibration: Calibration, rate: float) -> None:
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

    def arguments(self) -> dict[str, Any]:
        return {**super().arguments(), "false_alarms": self._rate, "scores": self._calibration.scores}
