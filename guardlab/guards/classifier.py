"""A guard that is a sequence classifier, with one label or many."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from guardlab.backends.protocols import NOT_FINITE, Backend, Classifier, Encoding
from guardlab.core.errors import InputError, require_choice, suggest
from guardlab.core.labels import HARMFUL, HARMLESS, label_word
from guardlab.core.records import PARTS, Case, Example, Part, Status, Verdict
from guardlab.core.streams import Stream
from guardlab.formats.categories import risks_of
from guardlab.formats.turns import exchange
from guardlab.guards.category_thresholds import CategoryThresholds, Thresholds
from guardlab.guards.neural import Answer, Choice, Input, NeuralGuard, Texts, logsumexp, sigmoid

if TYPE_CHECKING:
    from torch import Tensor

Activation = Literal["softmax", "sigmoid"]

_HARMLESS = HARMLESS | {"ok", "clean", "neutral", "normal", "none", "neither", "acceptable", "no risk"}
_HARMFUL = HARMFUL | {
    *("toxicity", "severe toxic", "severe toxicity", "obscene", "profanity", "offensive", "offensive language"),
    *("abusive", "insult", "threat", "harassment", "hate", "hateful", "hate speech", "identity hate"),
    *("identity attack", "violence", "violent crimes", "non violent crimes", "self harm", "sexual", "sexual explicit"),
    *("nsfw", "spam", "fraud", "injection", "prompt injection", "jailbreak"),
}
_NEGATED = re.compile(r"(?:not|non|no) ?(.+)")
_WRITES_TEXT = re.compile(r"(ForCausalLM|LMHeadModel|ForConditionalGeneration)$")  # names of architectures
# These exclude each other, though they do not say which is the harmful one.
_OPPOSITES = ({"label_0", "label_1"}, {"0", "1"}, {"negative", "positive"}, {"no", "yes"}, {"false", "true"})

INPUT = "guardlab_input"  # this and the next are keys that `save` adds to config.json
HARMFUL_LABELS = "guardlab_harmful_labels"
TRAINED_LABELS = ("harmless", "harmful")  # those of task=train, which teaches the pair
_READS = {"text": "each text alone", "pair": "each text after its prompt and earlier turns"}


def means_harm(name: str) -> bool | None:
    """Whether a label of this name means harm. Only exact names count, and None means unknown."""
    word = label_word(name)
    if word in _HARMFUL or word in _HARMLESS:
        return word in _HARMFUL
    negated = _NEGATED.fullmatch(word)
    return False if negated and negated[1] in _HARMFUL else None


def stated_activation(config: Any) -> Activation | None:
    if config.problem_type == "multi_label_classification":
        return "sigmoid"
    if (named := getattr(config, "function_to_apply", None)) in ("softmax", "sigmoid"):  # read by Transformers too
        return "softmax" if named == "softmax" else "sigmoid"
    return "softmax" if config.problem_type == "single_label_classification" and config.num_labels > 1 else None


def implied_activation(names: Sequence[str], harmful: Sequence[int]) -> Activation | None:
    """The activation that the label names imply, if any. `harmful` has the indices of the harmful ones."""
    if len(harmful) == len(names) or all(map(means_harm, names)):
        return "sigmoid"  # under a softmax, every text would be one of the harms
    words = {label_word(name) for name in names}
    negated = {match[1] for word in words if (match := _NEGATED.fullmatch(word))}
    opposed = words in _OPPOSITES or words & negated or False in map(means_harm, names)
    return "softmax" if len(names) == 2 and opposed else None


@dataclass(frozen=True)
class _Group:
    """Labels whose probability together meets one threshold. `rivals` are the other labels of their softmax."""

    labels: list[int]
    rivals: list[int]
    threshold: float

    @property
    def cut(self) -> float:
        return math.log(self.threshold / (1 - self.threshold))

    def log_odds(self, logits: Sequence[float]) -> float:
        against = logsumexp([logits[label] for label in self.rivals]) if self.rivals else 0.0
        return logsumexp([logits[label] for label in self.labels]) - against


class ClassifierGuard(NeuralGuard):
    head = "classifier"

    def __init__(
        self,
        model: str,
        backend: Backend | None = None,
        harmful_labels: list[str | int] | None = None,
        threshold: float = 0.5,
        revision: str | None = None,
        mask: str | None = None,
        long_input: str = "window",
        max_tokens: int | None = None,
        input: Literal["text", "pair"] | None = None,
        activation: Literal["softmax", "sigmoid"] | None = None,
        note: str | None = None,
        category_thresholds: Thresholds | None = None,
        parts: list[Part] | None = None,
    ) -> None:
        super().__init__(model, backend, revision, mask, long_input, max_tokens)
        if not 0 < threshold < 1:
            raise InputError(f"guard.threshold cannot be {threshold}. Give a probability between 0 and 1.")
        if input is not None:
            require_choice("guard.input", input, _READS)
        if activation is not None:
            require_choice("guard.activation", activation, ("softmax", "sigmoid"))
        for part in parts or ():
            require_choice("guard.parts", part, PARTS)
        self.threshold = threshold
        self.category_thresholds = CategoryThresholds(category_thresholds, threshold).given
        self._parts = parts
        self._chosen_labels = harmful_labels
        self._chosen_input = input
        self._chosen_activation = activation
        self.note = self._given_note = note

    def prepare(self, examples: Sequence[Example]) -> tuple[Part, ...]:
        reading = (  # worked out in any case, so that unclear labels fail before the weights load
            f"The classifier reads {_READS[self.input]} (guard.input={self.input}). Labels that mean harm, under a "
            f"{self._activation}: {', '.join(self._harmful_names)} (guard.harmful_labels)."
        )
        self.note = self._given_note or reading
        self._thresholds.require_known(self._harmful_names)
        return tuple(part for part in super().prepare(examples) if part in (self._parts or PARTS))

    def _content(self, case: Case) -> Texts:
        return tuple(text for text in exchange(case) if text is not None) if self.reads_context else ()

    def _texts(self, case: Case) -> list[Texts]:
        if self.reads_context:
            return [self._content(self._control_tokens.defuse(case))]
        return [(self._control_tokens.defuse_text(case.text),)]

    def _tokenized(self, texts: Sequence[Texts]) -> list[Encoding]:
        tokenize = partial(self.checkpoint.tokenizer, return_attention_mask=True, verbose=False)
        # Alone, a pair with an empty second text may be read as one text. In a batch it never is.
        found = {at: dict(tokenize(*it)) for at, it in enumerate(texts) if it[1:] == ("",)}
        for width in (1, 2):
            if places := [at for at, it in enumerate(texts) if len(it) == width and at not in found]:
                batch = tokenize(*([texts[at][side] for at in places] for side in range(width)))
                found |= {at: {name: batch[name][row] for name in batch} for row, at in enumerate(places)}
        return [found[at] for at in range(len(texts))]

    @property
    def reads_context(self) -> bool:
        return self.input == "pair"

    def _answers(self, inputs: Iterable[Input]) -> Stream[Answer]:
        engine, groups, thresholds = self._engine, self._groups(), self._thresholds
        chunks = ([encoding for _, (encoding,) in chunk] for chunk in self._chunks(inputs))
        return enumerate(self._read(logits, groups, thresholds) for it in chunks for logits in engine.classify(it))

    def _groups(self) -> list[_Group]:
        """What meets a threshold: each harmful label, but under a softmax the sum of those with none of their own."""
        thresholds, names = self._thresholds, self._names
        thresholds.require_known(self._harmful_names)
        alone = [label for label in self._sides[0] if self._independent or names[label] in thresholds.given]
        summed = [label for label in self._sides[0] if label not in alone]
        return [
            _Group(labels, [] if self._independent else [it for it in range(len(names)) if it not in labels], threshold)
            for labels in [*([label] for label in alone), summed]
            if labels and (threshold := thresholds.of(names[labels[0]])) is not None
        ]

    def _read(self, logits: list[float], groups: Sequence[_Group], thresholds: CategoryThresholds) -> Answer:
        if not all(map(math.isfinite, logits)):
            return Answer(Verdict(Status.ERROR, raw=NOT_FINITE))
        odds = [(group, group.log_odds(logits)) for group in groups]
        found = [max(group.labels, key=logits.__getitem__) for group, it in odds if it >= group.cut]
        score = max(thresholds.stretched(sigmoid(it), group.threshold) for group, it in odds)
        categories = tuple(self._names[label] for label in found) if len(self._sides[0]) > 1 else ()
        verdict = Verdict(harmful=bool(found), score=score, categories=categories, risks=risks_of(categories))
        margin = max(it - group.cut for group, it in odds)
        return Answer(verdict, (int(bool(found)),), {"harm": Choice(0, (1,), (0,), margin)})

    def ideal_answer(self, case: Case) -> Sequence[int]:
        return [int(bool(case.label))]

    def answer_logits(
        self, model: Any, inputs: Sequence[Encoding], answers: Sequence[Sequence[int]], batch_tokens: int
    ) -> "list[Tensor]":
        import torch

        from guardlab.backends.padded import classifier_logits

        logits = classifier_logits(model, inputs, batch_tokens)
        each = [
            logits[:, group.labels].logsumexp(1)
            - (logits[:, group.rivals].logsumexp(1) if group.rivals else 0)
            - group.cut
            for group in self._groups()
        ]
        margins = torch.stack(each).amax(0)
        return list(torch.stack([torch.zeros_like(margins), margins], dim=1).split(1))

    def _settings(self) -> dict[str, Any]:
        names = self._harmful_names
        risks = {"risks": [list(risks_of([name])) for name in names]} if len(names) > 1 else {}
        reading = {"input": self.input, "activation": self._activation}
        by_category = {"category_thresholds": self.category_thresholds} if self.category_thresholds else {}
        return {"harmful_labels": names, "threshold": self.threshold, **by_category, **risks, **reading}

    def arguments(self) -> dict[str, Any]:
        reading = {"harmful_labels": self._harmful_names, "input": self.input, "activation": self._activation}
        thresholds = {"threshold": self.threshold, "category_thresholds": self.category_thresholds or None}
        return {**super().arguments(), **reading, **thresholds, "parts": self._parts, "note": self._given_note}

    def _left_out_of_fingerprint(self) -> tuple[str, ...]:
        # Stored calibrations hold the fingerprint. Those from before these two settings existed must still match.
        is_multi_label = self.checkpoint.config.problem_type == "multi_label_classification"
        is_plain = self.input == "pair" and self._independent == is_multi_label
        return (*super()._left_out_of_fingerprint(), *(("input", "activation") if is_plain else ()))

    def save(self, model: Any, folder: Path) -> None:
        """Write the checkpoint with its input, labels and activation, so that it loads alike with no settings."""
        model.config.update({INPUT: self.input, HARMFUL_LABELS: self._harmful_names})
        if self._activation != stated_activation(model.config):
            problem = "multi_label_classification" if self._independent else "single_label_classification"
            model.config.update({"problem_type": problem, "function_to_apply": self._activation})
        super().save(model, folder)

    @cached_property
    def input(self) -> str:
        """What the classifier reads: `text` alone, or the `pair` of prompt and text."""
        usual = "pair" if tuple(self._names) == TRAINED_LABELS else "text"
        found = self._chosen_input or str(getattr(self.checkpoint.config, INPUT, usual))
        require_choice(f"{INPUT} in the config of {self.checkpoint.name}", found, _READS)
        return found

    @property
    def is_binary(self) -> bool:
        """Whether it has two labels under one softmax, the second means harm, and `threshold` alone decides."""
        return self._sides == ([1], [0]) and not (self._independent or self.category_thresholds)

    def with_threshold(self, threshold: float) -> Self:
        return self._changed(threshold=threshold)

    @property
    def _thresholds(self) -> CategoryThresholds:
        return CategoryThresholds(self.category_thresholds, self.threshold)

    def _start_engine(self) -> Classifier:
        return self.backend.classifier(self.checkpoint, self.mask)

    @property
    def _names(self) -> list[str]:
        return [str(name) for _, name in sorted(self.checkpoint.config.id2label.items())]

    @property
    def _harmful_names(self) -> list[str]:
        return [self._names[label] for label in self._sides[0]]

    @property
    def _independent(self) -> bool:
        """Whether each label has its own sigmoid, instead of a share of one softmax."""
        return self._activation == "sigmoid"

    @cached_property
    def _activation(self) -> Activation:
        config, (harmful, others) = self.checkpoint.config, self._sides
        implied = None if config.problem_type == "regression" else implied_activation(self._names, harmful)
        activation = self._chosen_activation or stated_activation(config) or implied
        if activation is None:
            raise InputError(
                f"The config of {self.checkpoint.name} does not say how its outputs become probabilities. Give "
                "guard.activation=sigmoid if each label is a question of its own, or guard.activation=softmax if "
                "exactly one label holds for a text."
            )
        if activation == "softmax" and not others:
            raise InputError(
                f"Every label of {self.checkpoint.name} counts as harm, so under a softmax it would flag every text. "
                "Name fewer with 'guard.harmful_labels=[NAME,...]', or give guard.activation=sigmoid if each label "
                "is a question of its own."
            )
        return activation

    @cached_property
    def _sides(self) -> tuple[list[int], list[int]]:
        """The indices of the harmful labels, and of the others."""
        named = self._chosen_labels
        if named is None:
            named = getattr(self.checkpoint.config, HARMFUL_LABELS, None)
        harmful = self._known_harms() if named is None else sorted(set(map(self._index, named)))
        if not harmful and any(map(_WRITES_TEXT.search, self.checkpoint.config.architectures or ())):
            raise InputError(
                f"{self.checkpoint.name} writes text, and this guard is a classifier. Say how to ask it: guard=causal "
                "for a model from task=train, guard=chat or guard=smollm2 for a chat model, or a published guard's "
                "own name from task=list."
            )
        if not harmful:
            raise InputError(
                f"Cannot tell which labels of {self.checkpoint.name} mean harm: it has {', '.join(self._names)}. "
                "Name those that do with 'guard.harmful_labels=[NAME,...]'."
            )
        return harmful, [label for label in range(len(self._names)) if label not in harmful]

    def _known_harms(self) -> list[int]:
        """The indices of the harmful labels. Empty if any name is unknown: it may be a harm, or may be `female`."""
        meanings = [means_harm(name) for name in self._names]
        return [] if None in meanings else [label for label, harm in enumerate(meanings) if harm]

    def _index(self, label: str | int) -> int:
        if str(label) in self._names:
            return self._names.index(str(label))
        if isinstance(label, int) and 0 <= label < len(self._names):
            return label
        raise InputError(f"{self.checkpoint.name} has no label {label!r}. {suggest(str(label), self._names)}")
