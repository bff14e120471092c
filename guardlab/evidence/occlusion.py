"""`evidence=occlusion`: the spans that a score rests on, found by asking the guard about the text without them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

from guardlab.core.errors import require_choice, require_range
from guardlab.core.records import Case, Status, Verdict
from guardlab.core.tokens import token_spans
from guardlab.evidence.base import Evidence, Judge, Method
from guardlab.evidence.calls import Calls, Search, log_odds
from guardlab.evidence.narrowing import HALVING, Narrowing
from guardlab.evidence.spans import random_spans, sentence_spans, without, word_spans
from guardlab.evidence.weighing import weigh

_CHECKS = 2  # calls: the text without the evidence, and without the random spans


@dataclass(kw_only=True)
class Occlusion(Method):
    budget: int = 40
    unit: Literal["word", "sentence"] = "word"
    rows: Literal["all", "flagged"] = "all"
    min_effect: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("evidence.budget", self.budget, 1 + HALVING + _CHECKS)
        require_choice("evidence.unit", self.unit, ("word", "sentence"))
        require_choice("evidence.rows", self.rows, ("all", "flagged"))
        require_range("evidence.min_effect", self.min_effect, 0)

    def find(self, cases: Sequence[Case], verdicts: Sequence[Verdict], judge: Judge, seed: int) -> list[Evidence]:
        """All rows take each step together, so that the guard gets full batches."""
        searches = [self._search(case, verdict, seed) for case, verdict in zip(cases, verdicts, strict=True)]
        found: dict[int, Evidence] = {}
        answers: dict[int, list[Verdict] | None] = dict.fromkeys(range(len(cases)))
        while answers:
            asked = {}
            for row, answer in answers.items():
                try:
                    asked[row] = next(searches[row]) if answer is None else searches[row].send(answer)
                except StopIteration as end:
                    found[row] = end.value
            questions = [cases[row].with_text(text) for row, texts in asked.items() for text in texts]
            replies = iter(judge(questions) if questions else ())
            answers = {row: list(islice(replies, len(texts))) for row, texts in asked.items()}
        return [found[row] for row in range(len(cases))]

    def _search(self, case: Case, verdict: Verdict, seed: int) -> Search[Evidence]:
        if verdict.status is not Status.OK:
            return Evidence("failed")
        if not verdict.harmful and (self.rows == "flagged" or verdict.score is None):
            return Evidence(spans=())
        text, calls = case.text, Calls(case.text, verdict, self.budget)
        units = sentence_spans(text) if self.unit == "sentence" else word_spans(text)
        if verdict.harmful:
            spans = yield from Narrowing(text, verdict, units, self.min_effect).run(calls, spare=_CHECKS)
        else:
            spans = yield from weigh(text, verdict, units, calls, self.min_effect)
        if spans is None:
            return calls.counted(Evidence("failed"))

        quotes = tuple(text[start:end] for start, end in spans)
        drawn = random_spans(case, (len(token_spans(quote)) for quote in quotes), seed)
        found = Evidence("ok", quotes, spans, random_spans=drawn)
        if verdict.harmful:
            check, control = yield from calls.ask([without(text, spans), without(text, drawn)])
            found = replace(found, flips=_passes(check), random_flips=_passes(control))
            if check.harmful and log_odds(check) >= log_odds(verdict):  # it rests on something else, as the prompt
                found = Evidence(spans=(), flips=False, random_flips=False)
        return calls.counted(found)


def _passes(verdict: Verdict) -> bool | None:
    return not verdict.harmful if verdict.status is Status.OK else None
