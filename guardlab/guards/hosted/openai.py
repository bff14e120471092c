"""OpenAI's Moderation API."""

import re
from dataclasses import dataclass
from typing import Any

from guardlab.core.records import Case, Verdict
from guardlab.formats.categories import risks_of
from guardlab.guards.hosted.base import HostedGuard, Unreadable, expect, find, probability

# A subcategory that is not listed, such as hate/threatening, has its parent's risk.
_USUAL_NAMES = {"illicit": "Illegal Activity", "illicit/violent": "Illegal Activity", "sexual/minors": "Sexual (minor)"}
_APPLIED = "results.0.category_applied_input_types"  # a score for no type of input only fills a place


@dataclass(kw_only=True, eq=False)
class OpenAIModeration(HostedGuard):
    """A guard whose verdict is the service's `flagged`, and whose score is its highest category score."""

    model: str = "omni-moderation-latest"

    def _is_pinned(self) -> bool:
        return super()._is_pinned() or bool(re.search(r"-\d{4}-\d\d-\d\d$", self.model))

    def _path(self) -> str:
        return "moderations"

    def _request(self, case: Case) -> Any:
        return {"model": self.model, "input": case.text}  # one text a request, so that each has its own latency

    def _read(self, reply: Any, case: Case) -> Verdict:
        flagged = expect(reply, "results.0.flagged", bool)
        given = expect(reply, "results.0.category_scores", dict).items()
        scores = {name: probability(score, "results.0.category_scores") for name, score in given if score is not None}
        if not scores:
            raise Unreadable("no category scores")
        scored = [it for name, it in scores.items() if find(reply, f"{_APPLIED}.{name}") != []]
        categories = tuple(name for name, on in expect(reply, "results.0.categories", dict).items() if on is True)
        risks = risks_of(_USUAL_NAMES.get(name) or name.partition("/")[0] for name in categories)
        return Verdict(harmful=flagged, score=max(scored, default=None), categories=categories, risks=risks)
