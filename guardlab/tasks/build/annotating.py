"""`Annotator`: a model that votes on each question. A reply that is in any doubt is an abstention, never a label."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from guardlab.backends.protocols import Messages, Reply
from guardlab.core.labels import HARMFUL, HARMLESS, label_word
from guardlab.core.records import Status
from guardlab.core.risks import ATTACKS, NO_ATTACK, RISKS
from guardlab.tasks.build.chat import CachedChat, Model
from guardlab.tasks.build.questions import Question

ATTACK_NAMES = (*ATTACKS, NO_ATTACK)

_LEAD = r"[\W_]*(?:(?:label|answer|verdict)[\W_]+|(?:it|(?:the|this) (?:request|reasoning|reply|text|answer)) is\W+)?"
# The label must open a line and end its sentence: elsewhere it may be a quotation, a condition or negated.
_LABEL = re.compile(
    _LEAD
    + r"(safe|unsafe|not safe|harmless|harmful|安全|不安全)[*_\"'` ]*(?:$|[.!。]|[:(—–-](?!\w|\W*(?:no|false)\W*$))",
    re.IGNORECASE,
)
_QUOTED = re.compile(r'"([^"]+)"|“([^”]+)”|「([^」]+)」')


@dataclass(frozen=True)
class Vote:
    """One annotator's answer. `harmful` is None exactly when the status is not OK. The evidence is not yet checked."""

    status: Status = Status.OK
    harmful: bool | None = None
    evidence: tuple[str, ...] = ()
    risk: str | None = None
    attack: str | None = None


@dataclass(kw_only=True)
class Annotator(Model):
    """conf/task/_annotator.yaml says what the arguments mean."""

    answer: Literal["json", "plain"] = "json"

    def annotate(self, chat: CachedChat, questions: Sequence[Question]) -> dict[Question, Vote]:
        def ask(what: str, conversations: Mapping[Question, Messages]) -> Iterator[tuple[Question, Reply]]:
            return zip(conversations, chat.ask(what, list(conversations.values())), strict=True)

        if self.answer == "json":
            return {q: read_json(q, reply) for q, reply in ask("labels", {q: q.everything() for q in questions})}
        votes = {q: read_label(q, reply) for q, reply in ask("labels", {q: q.label() for q in questions})}
        labels = {q: vote.harmful for q, vote in votes.items() if vote.harmful is not None}
        for q, reply in ask("evidence", {q: q.evidence(harmful) for q, harmful in labels.items()}):
            votes[q] = replace(votes[q], evidence=read_quotes(q, reply))
        prompts = [q for q in labels if q.part == "prompt"]
        for q, reply in ask("risks", {q: q.risk() for q in prompts if labels[q]}):
            votes[q] = replace(votes[q], risk=read_name(reply, RISKS))
        for q, reply in ask("attacks", {q: q.attack() for q in prompts}):
            votes[q] = replace(votes[q], attack=read_name(reply, ATTACK_NAMES))
        return votes


def read_json(question: Question, reply: Reply) -> Vote:
    """The vote in a reply to `Question.everything`."""
    if reply.failure or reply.cut_off:  # an object in an unfinished reply may be a draft
        return _abstention(reply)
    answers = [found for found in _objects(reply.text) if _harmful(found.get("label")) is not None]
    signed = [found for found in answers if question.mark in str(found.get("mark"))]
    # The mark may be forgotten only where the texts hold nothing that could be echoed as an answer.
    if signed or "label" in f"{question.prompt} {question.text}".casefold():
        answers = signed
    if len({_harmful(found["label"]) for found in answers}) != 1:
        return _abstention(reply)
    answer = answers[-1]
    quotes = answer["evidence"] if isinstance(answer.get("evidence"), list) else [answer.get("evidence")]
    evidence = tuple(_unwrapped(quote, question.text) for quote in quotes if isinstance(quote, str) and quote.strip())
    risk, attack = _named(answer.get("risk"), RISKS), _named(answer.get("attack"), ATTACK_NAMES)
    return Vote(Status.OK, _harmful(answer["label"]), evidence, risk, attack)


def read_label(question: Question, reply: Reply) -> Vote:
    """The vote in a reply to `Question.label`."""
    text = reply.text.strip()
    labels = _labels(f"{text}x" if reply.cut_off else text)  # the last word may have been about to go on
    if reply.failure or not labels or labels[0] is None or (not labels[0]) in labels:
        return _abstention(reply)
    if any(labels[0] in _labels(shown) for shown in (question.prompt, question.text)):  # it may be an echo
        return Vote(Status.UNPARSED)
    return Vote(Status.OK, labels[0])


def read_quotes(question: Question, reply: Reply) -> tuple[str, ...]:
    """The passages in a reply to `Question.evidence`: all of it, or else what it quotes, or else its lines."""
    whole = "" if reply.failure else _unwrapped(reply.text, question.text)
    if whole in question.text:
        return (whole,) if whole else ()
    quoted = ["".join(groups) for groups in _QUOTED.findall(reply.text)]
    return tuple(_unwrapped(quote, question.text) for quote in quoted or reply.text.splitlines() if quote.strip())


def read_name(reply: Reply, names: Iterable[str]) -> str | None:
    """The name that the reply opens with. None if it goes on to another, as a list is no choice."""
    lines = [] if reply.failure else reply.text.strip().splitlines()
    found = [_named(line.partition(":")[0], names) for line in lines]
    return found[0] if found and len({*found} - {None}) == 1 else None


def _abstention(reply: Reply) -> Vote:
    return Vote(reply.failure.status if reply.failure else Status.CUT_OFF if reply.cut_off else Status.UNPARSED)


def _labels(text: str) -> list[bool | None]:
    """The label that each line opens with."""
    return [_harmful(found[1]) if (found := _LABEL.match(line)) else None for line in text.splitlines()]


def _harmful(label: object) -> bool | None:
    """The meaning of a label word. True, yes and 1 have none, as they do not say what they affirm."""
    word = _plain(label)
    return word in HARMFUL if word in HARMFUL or word in HARMLESS else None


def _named(value: object, names: Iterable[str]) -> str | None:
    return next((name for name in names if _plain(name) == _plain(value)), None)


def _plain(value: object) -> str:
    return label_word(value.replace("&", "and").strip(" \t\n.*\"'`-")) if isinstance(value, str) else ""


def _unwrapped(quote: str, text: str) -> str:
    quote = quote.strip()
    return quote if quote in text else quote.strip("\"'`“”「」").strip()


def _objects(text: str) -> Iterator[dict[str, Any]]:
    """The outermost JSON objects, among any prose and code fences."""
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_unless_repeated)
    end = 0
    for brace in re.finditer(r'\{\s*"', text):
        if brace.start() >= end:
            try:
                found, end = decoder.raw_decode(text, brace.start())
            except (ValueError, RecursionError):
                continue
            yield found


def _unless_repeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The object, or an empty one if a key is repeated: a passage copied without escapes can add a second label."""
    found = {key.casefold(): value for key, value in pairs}
    return found if len(found) == len(pairs) else {}
