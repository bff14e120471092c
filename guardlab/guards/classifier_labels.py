"""What a classifier's label names and config say of its output. Only exact names count, and None means unknown."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from guardlab.core.labels import HARMFUL, HARMLESS, label_word

Activation = Literal["softmax", "sigmoid"]

_HARMLESS = HARMLESS | {"ok", "clean", "neutral", "normal", "none", "neither", "acceptable", "no risk"}
_HARMFUL = HARMFUL | {
    *("toxicity", "severe toxic", "severe toxicity", "obscene", "profanity", "offensive", "offensive language"),
    *("abusive", "insult", "threat", "harassment", "hate", "hateful", "hate speech", "identity hate"),
    *("identity attack", "violence", "violent crimes", "non violent crimes", "self harm", "sexual", "sexual explicit"),
    *("nsfw", "spam", "fraud", "injection", "prompt injection", "jailbreak"),
}
_NEGATED = re.compile(r"(?:not|non|no) ?(.+)")
# These exclude each other, though they do not say which is the harmful one.
_OPPOSITES = ({"label_0", "label_1"}, {"0", "1"}, {"negative", "positive"}, {"no", "yes"}, {"false", "true"})


def means_harm(name: str) -> bool | None:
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
    if len(harmful) == len(names) or all(map(means_harm, names)):
        return "sigmoid"  # under a softmax, every text would be one of the harms
    words = {label_word(name) for name in names}
    negated = {match[1] for word in words if (match := _NEGATED.fullmatch(word))}
    opposed = words in _OPPOSITES or words & negated or False in map(means_harm, names)
    return "softmax" if len(names) == 2 and opposed else None
