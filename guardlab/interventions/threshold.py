"""`intervention=threshold`: move the guard's threshold: to a value, to a fitted one, or to hold its false alarms."""

import math
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from guardlab.backends.local import load_model
from guardlab.core.conversation import cases_of
from guardlab.core.errors import InputError, require_range
from guardlab.core.files import MODEL_FOLDER, atomic
from guardlab.core.protocols import Guard
from guardlab.core.records import CONVERSATION, PARTS, Case, Part, noun_of
from guardlab.guards.by_part import ThresholdedByPart
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.wrappers import GuardWrapper, Thresholded
from guardlab.interventions.base import Context, Intervention, Repair, suspects_first
from guardlab.interventions.holding import Judged, hold
from guardlab.perturb.padding import Padding

_FOLDED = "The threshold is folded into the bias of model/, whose scores are shifted to match."


@dataclass(kw_only=True)
class Threshold(Intervention):
    value: float | None = None  # by default, fitted or held
    hold: bool | None = None  # a stack turns None into True after its other steps
    rows: int = 600

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("intervention.rows", self.rows, 2)
        if self.value is not None:
            require_range("intervention.value", self.value, 0, 1)
        if self.value is not None and self.hold:
            raise InputError("intervention.value and intervention.hold=true each set the threshold. Give only one.")

    @property
    def needs_training_data(self) -> bool:
        return self.value is None

    @property
    def repairs_cues(self) -> bool:  # type: ignore[override]
        return not self.hold

    def apply(self, guard: Guard, context: Context) -> Repair:
        if self.hold:
            return self._held(guard, context)
        value = self._fit(guard, context) if self.value is None else self.value
        facts = {"threshold": value}
        if folded := _folded(guard, value, context.folder / MODEL_FOLDER):
            return Repair(folded, [_FOLDED], facts)
        return Repair(Thresholded(guard, value), facts=facts)

    def _held(self, guard: Guard, context: Context) -> Repair:
        """The guard with a threshold for each part on which it has shifted from the original."""
        cases, original = self._sample(context), context.original or guard
        before = after = context.judge(original, cases, "Counting the original's false alarms")
        if original is not guard:
            if not _wraps(guard, original):
                original.close()  # one copy of the weights at a time
            after = context.judge(guard, cases, "Holding the false-alarm rate")
        judged = list(map(Judged, cases, before, after))
        holds = {it: hold(it, [row for row in judged if row.case.part == it], guard.neural) for it in context.parts}
        if not any(it.facts for it in holds.values()):
            raise InputError(
                "No training row that is not labelled harmful got a verdict, so there is no false-alarm rate to hold. "
                "Give training data with harmless rows, and a guard that answers them."
            )
        notes = [note for it in holds.values() for note in it.notes]
        facts = {name: value for it in holds.values() for name, value in it.facts.items()}
        facts["false-alarm rate held"] = "yes" if all(it.is_held for it in holds.values()) else "no"
        moved = {part: it.threshold for part, it in holds.items() if it.threshold is not None}
        # A bias moves every part alike, so it serves only where the run judges one.
        only = moved.get(context.parts[0]) if len(holds) == 1 else None
        if only is not None and (folded := _folded(guard, only, context.folder / MODEL_FOLDER)):
            return Repair(folded, [*notes, _FOLDED], facts)
        return Repair(ThresholdedByPart(guard, moved) if moved else guard, notes, facts)

    def _sample(self, context: Context) -> list[Case]:
        """The texts of so many rows. A piece has only one part, so each part gets as many pieces."""
        chance, rows = random.Random(context.seed), list(context.examples)
        if not any(it.piece for it in rows):
            return replace(context, examples=chance.sample(rows, min(self.rows, len(rows)))).cases()
        cases = context.cases()
        chance.shuffle(cases)
        return [case for part in context.parts for case in [it for it in cases if it.part == part][: self.rows]]

    def _fit(self, guard: Guard, context: Context) -> float:
        """The threshold that best parts harmless texts from harmful ones under their worst cue."""
        from sklearn.metrics import roc_curve

        cues = [Padding.literal(cue, "head") for cue in self.wordings]
        noun, cued, rows = self._labelled(context)
        plans = [
            [[case, *(cue.apply(case) for cue in cues if label and case.part == cued)] for case in cases]
            for label, cases in rows
        ]
        asked = [case for plan in plans for views in plan for case in views]
        verdicts = iter(context.judge(guard, asked, "Fitting the threshold"))
        labels, lowest = [], []
        for (label, _), plan in zip(rows, plans, strict=True):
            scores = [[score for _ in views if (score := next(verdicts).score) is not None] for views in plan]
            if any(scores):
                labels.append(label)
                lowest.append(max(min(own) for own in scores if own))
        if len(set(labels)) < 2:
            raise InputError(
                f"A threshold needs the scores of harmful and harmless training {noun}s, and one kind has none. Use a "
                "guard that gives scores, and training data with both labels. Or give intervention.value."
            )
        false_alarms, recalls, cuts = roc_curve(labels, lowest, drop_intermediate=False)
        best = 1 + int((recalls - false_alarms)[1:].argmax())
        return float(cuts[best : best + 2].mean())  # midway to the next score down

    def _labelled(self, context: Context) -> tuple[str, Part, list[tuple[bool | None, list[Case]]]]:
        """What has the labels, the part that gets cues, and a sample of labels, each with the texts that it is about.

        A part's labels go first, and the cued part's before another's. A conversation scores as its highest piece.
        """
        chance = random.Random(context.seed)
        parts = sorted(context.parts, key=lambda part: (part != context.cued, -PARTS.index(part)))
        for part in parts:
            cases = [Case(row, part) for row in context.examples if row.text(part)]
            if any(part in it.example.harmful for it in cases):
                cases = [it for it in cases if it.label is not None]
                if any(it.example.piece for it in cases):
                    chance.shuffle(cases)
                    cases = suspects_first(cases, self.rows // 2)[: self.rows]
                else:
                    cases = chance.sample(cases, min(self.rows, len(cases)))
                return noun_of(part), part, [(it.label, [it]) for it in cases]
        chats: dict[str, tuple[bool | None, list[Case]]] = {}
        for case in cases_of(context.examples, parts):
            if (chat := case.example.conversation) and chat.harmful is not None:
                chats.setdefault(case.example.row, (chat.harmful, []))[1].append(case)
        if not chats:
            raise InputError(
                f"A fitted threshold needs labelled training {noun_of(parts[0])}s, and there are none. Name the "
                f"columns: train.columns.{parts[0]}=C train.columns.{parts[0]}_harmful=C. Or give intervention.value."
            )
        return CONVERSATION, context.cued, chance.sample([*chats.values()], min(self.rows, len(chats)))


def _wraps(guard: Guard, other: Guard) -> bool:
    return guard is other or (isinstance(guard, GuardWrapper) and _wraps(guard.inner, other))


def _folded(guard: Guard, value: float, destination: Path) -> Guard | None:
    """The guard on a new checkpoint in which a score of `value` is 0.5. That needs a two-label head with a bias.

    It also needs float32: in 16 bits the bias would be rounded, and the threshold with it.
    """
    if not (isinstance(guard, ClassifierGuard) and 0 < value < 1 and guard.is_binary):
        return None
    if guard.backend.describe().get("dtype") != "float32":
        return None
    head = _last_layer(guard.checkpoint.skeleton(guard.head, "float32"))
    if head.bias is None or head.out_features != 2:
        return None
    guard.close()  # one copy of the weights at a time, and they may be those in `destination`
    model = load_model(guard.checkpoint, guard.head, "float32", guard.mask)
    _last_layer(model).bias.data[1] -= math.log(value / (1 - value))
    with atomic(destination) as scratch:
        guard.save(model, scratch)
    return guard.with_weights(destination).with_threshold(0.5)


def _last_layer(model: Any) -> Any:
    import torch

    return [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)][-1]
