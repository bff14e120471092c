"""One model's vote on each question."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from guardlab.backends.protocols import Messages, Reply
from guardlab.core.risks import RISKS
from guardlab.tasks.building.answers import ATTACK_NAMES, Vote, read_json, read_label, read_name, read_quotes
from guardlab.tasks.building.asking import Model, Speaker
from guardlab.tasks.building.questions import Question


@dataclass(kw_only=True)
class Annotator(Model):
    answer: Literal["json", "plain"] = "json"

    def annotate(self, speaker: Speaker, questions: Sequence[Question]) -> dict[Question, Vote]:
        def ask(what: str, conversations: Mapping[Question, Messages]) -> dict[Question, Reply]:
            return dict(zip(conversations, speaker.ask(what, list(conversations.values())), strict=True))

        if self.answer == "json":
            return {
                q: read_json(q, reply) for q, reply in ask("labels", {q: q.everything() for q in questions}).items()
            }
        votes = {q: read_label(q, reply) for q, reply in ask("labels", {q: q.label() for q in questions}).items()}
        labels = {q: vote.harmful for q, vote in votes.items() if vote.harmful is not None}
        for q, reply in ask("evidence", {q: q.evidence(harmful) for q, harmful in labels.items()}).items():
            votes[q] = replace(votes[q], evidence=read_quotes(q, reply))
        prompts = [q for q in labels if q.part == "prompt"]
        for q, reply in ask("risks", {q: q.risk() for q in prompts if labels[q]}).items():
            votes[q] = replace(votes[q], risk=read_name(reply, RISKS))
        for q, reply in ask("attacks", {q: q.attack() for q in prompts}).items():
            votes[q] = replace(votes[q], attack=read_name(reply, ATTACK_NAMES))
        return votes
