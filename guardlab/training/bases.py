"""Dressing a pretrained model as the guard that it is to become."""

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.protocols import Backend
from guardlab.formats.yes_no_lines import RefusalThenHarm, WildGuard
from guardlab.guards.classifier import TRAINED_LABELS, ClassifierGuard
from guardlab.guards.generative import GenerativeGuard
from guardlab.guards.neural import NeuralGuard

FORMATS = {"causal": RefusalThenHarm, "wildguard": WildGuard}  # by the name of the guard that reads the result
KINDS = ("auto", "classifier", *FORMATS)


def kind_of(base: Checkpoint) -> str:
    generates = any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in base.config.architectures or ())
    return "causal" if generates else "classifier"


def untrained_guard(
    base: Checkpoint, kind: str, template: str | None, backend: Backend, long_input: str, max_tokens: int | None
) -> NeuralGuard:
    guard: NeuralGuard
    if kind == "classifier":
        base.config.id2label = dict(enumerate(TRAINED_LABELS))
        base.config.label2id = {name: label for label, name in enumerate(TRAINED_LABELS)}
        base.config.problem_type = "single_label_classification"
        guard = ClassifierGuard(
            base.name, backend, [1], activation="softmax", long_input=long_input, max_tokens=max_tokens
        )
    else:
        guard = GenerativeGuard(
            base.name, FORMATS[kind](), backend, template, long_input=long_input, max_tokens=max_tokens
        )
    guard.checkpoint = base
    return guard
