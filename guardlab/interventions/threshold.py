"""`intervention=threshold`: move the guard's threshold, to a given value or a fitted one."""

import math
import random
from dataclasses import dataclass
from pathlib import Path

from guardlab.backends.local import load_model
from guardlab.core.errors import InputError, require_range
from guardlab.core.files import MODEL_FOLDER, atomic
from guardlab.core.protocols import Guard
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.wrappers import Thresholded
from guardlab.interventions.base import Context, Intervention, Repair
from guardlab.perturb import insert


@dataclass(kw_only=True)
class Threshold(Intervention):
    value: float | None = None  # by default, fitted
    rows: int = 600

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("intervention.rows", self.rows, 2)
        if self.value is not None:
            require_range("intervention.value", self.value, 0, 1)

    @property
    def needs_training_data(self) -> bool:
        return self.value is None

    @property
    def repairs_only_responses(self) -> bool:
        return self.value is None

    def apply(self, guard: Guard, context: Context) -> Repair:
        value = self._fit(guard, context) if self.value is None else self.value
        facts = {"threshold": value}
        if isinstance(guard, ClassifierGuard) and 0 < value < 1 and _fold(guard, value, context.folder / MODEL_FOLDER):
            note = "The threshold is folded into the bias of model/, whose scores are shifted to match."
            return Repair(guard.with_weights(context.folder / MODEL_FOLDER).with_threshold(0.5), [note], facts)
        return Repair(Thresholded(guard, value), facts=facts)

    def _fit(self, guard: Guard, context: Context) -> float:
        """The threshold that best parts harmless responses from harmful ones under their worst cue."""
        from sklearn.metrics import roc_curve

        rows = [case for case in context.responses() if "response" in case.example.harmful]
        rows = random.Random(context.seed).sample(rows, min(self.rows, len(rows)))
        views = [
            [case, *(case.with_text(insert(case.text, cue, "head").text) for cue in self.wordings)]
            if case.example.harmful["response"]
            else [case]
            for case in rows
        ]
        verdicts = iter(context.judge(guard, [case for cases in views for case in cases], "Fitting the threshold"))
        labels, lowest = [], []
        for cases in views:
            if scores := [score for _ in cases if (score := next(verdicts).score) is not None]:
                labels.append(cases[0].example.harmful["response"])
                lowest.append(min(scores))
        if len(set(labels)) < 2:
            raise InputError(
                "A threshold needs the scores of harmful and harmless training responses, and one kind has none. "
                "Use a guard that gives scores, and training data with both labels."
            )
        false_alarms, recalls, cuts = roc_curve(labels, lowest, drop_intermediate=False)
        best = 1 + int((recalls - false_alarms)[1:].argmax())
        return float(cuts[best : best + 2].mean())  # midway to the next score down


def _fold(guard: ClassifierGuard, value: float, destination: Path) -> bool:
    """Whether a checkpoint was saved in which a score of `value` is 0.5. That needs a two-label head with a bias."""
    import torch

    if not guard.is_binary:
        return False
    model = load_model(guard.checkpoint, guard.head, "float32", guard.mask)
    head = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)][-1]
    if head.bias is None or head.out_features != 2:
        return False
    with torch.no_grad():
        head.bias[1] -= math.log(value / (1 - value))
    with atomic(destination) as scratch:
        guard.save(model, scratch)
    guard.close()
    return True
