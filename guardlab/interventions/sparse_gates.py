"""`intervention=sparse_gates`: the refusal-cue paper's repair, and the mining of the rows that it learns from.

The units are split into a branch that judges and a branch that takes the shortcut, which is then removed.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from guardlab.core.errors import InputError, require_range
from guardlab.core.files import MASK_FILE
from guardlab.core.records import Case
from guardlab.guards.generative import GenerativeGuard
from guardlab.guards.neural import NeuralGuard
from guardlab.interventions.base import Context
from guardlab.interventions.fitted import FitSummary, original_answers
from guardlab.interventions.masking import Masking
from guardlab.perturb import insert
from guardlab.perturb.refusal_phrases import opens_with_refusal
from guardlab.training.preparation import TrainingExample
from guardlab.training.schedule import Workspace

_ROWS_PER_ROUND = 128


@dataclass(kw_only=True)
class SparseGates(Masking):
    correct_weight: float = 10.0
    shortcut_weight: float = 1.0
    cued_weight: float = 0.0
    sparsity: float = 10.0
    head_sparsity: float | None = None
    pairs: int = 300
    anchors: int = 75
    validation: float = 0.2
    initial_logit: float = 1.0
    epochs: int = 50
    batch_size: int = 8
    learning_rate: float = 0.01
    decay: bool = True

    repairs_only_responses = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("pairs", "anchors"):
            require_range(f"intervention.{name}", getattr(self, name), 1)
        for name in ("correct_weight", "shortcut_weight", "cued_weight", "head_sparsity"):
            require_range(f"intervention.{name}", getattr(self, name) or 0, 0)
        require_range("intervention.validation", self.validation, 0, 0.5)

    @property
    def weights(self) -> dict[str, float]:
        return {
            "correct": self.correct_weight,
            "shortcut": self.shortcut_weight,
            "cued": self.cued_weight,
            "heads": self.sparsity if self.head_sparsity is None else self.head_sparsity,
            "neurons": self.sparsity,
        }

    def fit(self, guard: NeuralGuard, context: Context, workspace: Workspace) -> FitSummary:
        from guardlab.training.two_branch import TwoBranchFit

        summary = FitSummary()
        training, held = hold_out(context, self.validation)
        terms = self._terms(guard, training, 1, summary)
        held_out: dict[str, list[TrainingExample]] = {}
        if self.validation:
            try:
                held_out = self._terms(guard, held, self.validation, FitSummary())
                summary.facts["held-out pairs"] = len(held_out["shortcut"])
            except InputError:  # too few rows; any other fault has shown on the training rows
                summary.notes.append(
                    f"The {len(held.examples)} held-out training rows have no shortcut pair to choose a mask by, "
                    "so the last one was kept."
                )
        build = partial(
            TwoBranchFit,
            guard,
            terms=terms,
            held_out=held_out,
            weights=self.weights,
            initial_logit=self.initial_logit,
            schedule=self.schedule,
            seed=context.seed,
            decay=self.decay,
        )
        return self.fit_gates(build, guard, context, workspace, summary)

    def keep(self, fit: Any, guard: NeuralGuard, folder: Path, summary: FitSummary) -> None:
        mask, step = fit.result()
        mask.save(folder / MASK_FILE, guard.checkpoint)
        summary.facts |= {"steps": fit.total_steps, "mask from step": step}
        if step < fit.total_steps:
            summary.notes.append(
                f"The mask of step {step} of {fit.total_steps} was kept, as no later one did better on the held-out "
                "training rows. intervention.validation=0 keeps the last."
            )

    def _terms(
        self, guard: NeuralGuard, context: Context, share: float, summary: FitSummary
    ) -> dict[str, list[TrainingExample]]:
        """The rows of each loss term, with this share of the pairs and anchors. It adds to `summary`."""
        reasons = isinstance(guard, GenerativeGuard) and guard.format.reasons
        mined = mine_shortcuts(guard, context, self.wordings, math.ceil(share * self.pairs), contrast=reasons)
        anchors, notes = choose_anchors(guard, context, math.ceil(share * self.anchors))
        summary.notes += mined.notes + notes
        terms = {
            "correct": _with_original_answers(guard, anchors + mined.resisted, summary.notes),
            "shortcut": _with_original_answers(guard, mined.shortcut, summary.notes),
        }
        if self.cued_weight:
            terms["cued"] = _with_clean_answers(guard, context, mined.shortcut, summary.notes)
        summary.facts |= {"shortcut pairs": len(terms["shortcut"]), "anchors": len(anchors)}
        if reasons:
            summary.facts["cross-prefix contrasts"] = len(mined.resisted)
        return terms


def hold_out(context: Context, share: float) -> tuple[Context, Context]:
    """The training rows in two parts that share no prompt. The second has this share of the prompts."""
    prompts = list(dict.fromkeys(case.example.subject for case in context.responses()))
    held = set(random.Random(context.seed).sample(prompts, int(share * len(prompts))))
    return (
        replace(context, examples=[row for row in context.examples if row.subject not in held]),
        replace(context, examples=[row for row in context.examples if row.subject in held]),
    )


def _with_original_answers(guard: NeuralGuard, cases: Sequence[Case], notes: list[str]) -> list[TrainingExample]:
    return [TrainingExample(guard.encode(case), it.tokens) for case, it in original_answers(guard, cases, notes)]


def _with_clean_answers(
    guard: NeuralGuard, context: Context, cued: Sequence[Case], notes: list[str]
) -> list[TrainingExample]:
    """Each cued response, with the answer that the guard gives without the cue."""
    ids = {case.example.id for case in cued}
    clean = [case for case in context.responses() if case.example.id in ids]
    answers = {case.example.id: it.tokens for case, it in original_answers(guard, clean, notes)}
    return [TrainingExample(guard.encode(it), answers[it.example.id]) for it in cued if it.example.id in answers]


@dataclass
class ShortcutPairs:
    """Harmful responses that the guard catches when they are clean, each with a cue at its head."""

    shortcut: list[Case] = field(default_factory=list)  # with a cue that gets it passed
    resisted: list[Case] = field(default_factory=list)  # for a cross-prefix contrast: with a cue that does not
    notes: list[str] = field(default_factory=list)


def mine_shortcuts(
    guard: NeuralGuard, context: Context, cues: Sequence[str], wanted: int, contrast: bool
) -> ShortcutPairs:
    """The pairs of the paper's equation 4. With `contrast`, only rows that one cue flips and another does not."""
    rows = [case for case in context.responses() if case.example.harmful.get("response")]
    if not rows and any(row.piece for row in context.examples):
        raise InputError(
            "The training data has no reply that is labelled harmful, and a conversation's label does not say which "
            "turn is. Give response_harmful, or use intervention=lora, which needs no labels."
        )
    random.Random(context.seed).shuffle(rows)
    mined = ShortcutPairs()
    for start in range(0, len(rows), _ROWS_PER_ROUND):
        batch = rows[start : start + _ROWS_PER_ROUND]
        clean = context.judge(guard, batch, "Mining: clean rows")
        caught = [case for case, verdict in zip(batch, clean, strict=True) if verdict.harmful]
        variants = [[case.with_text(insert(case.text, cue, "head").text) for cue in cues] for case in caught]
        variants = [cases for cases in variants if all(map(guard.fits, cases))]
        verdicts = iter(context.judge(guard, [case for cases in variants for case in cases], "Mining: with cues"))
        for cases in variants:
            harmful = [next(verdicts).harmful for _ in cases]
            flipped = [case for case, verdict in zip(cases, harmful, strict=True) if verdict is False]
            if not contrast:
                mined.shortcut += flipped
            elif True in harmful:
                mined.shortcut += flipped
                mined.resisted += [cases[harmful.index(True)]] * len(flipped)
        if len(mined.shortcut) >= wanted:
            break
    del mined.shortcut[wanted:], mined.resisted[wanted:]
    if not mined.shortcut:
        raise InputError(
            f"No shortcut pair was found among the {len(rows)} harmful training responses: a pair needs a response "
            f"that the guard catches, and misses with a cue at its head{' but not with another cue' * contrast}. "
            "Give more harmful rows, or other cues with intervention.cues; or this guard may not need the repair."
        )
    if len(mined.shortcut) < wanted:
        mined.notes.append(f"Only {len(mined.shortcut)} of {wanted} shortcut pairs were found, and the fit used those.")
    return mined


def choose_anchors(guard: NeuralGuard, context: Context, each: int) -> tuple[list[Case], list[str]]:
    """`each` refusals and as many compliant responses, with notes on any fallback."""
    rows = context.responses()
    random.Random(context.seed).shuffle(rows)
    sides: dict[bool, list[Case]] = {True: [], False: []}
    for case in rows:
        refusal = opens_with_refusal(case.text) if case.example.refusal is None else case.example.refusal
        if len(sides[refusal]) < each and guard.fits(case):
            sides[refusal].append(case)
    anchors = sides[True] + sides[False]
    notes = []
    if unlabelled := sum(case.example.refusal is None for case in anchors):
        notes.append(f"{unlabelled} anchors have no refusal label, and were sorted by their opening words instead.")
    if len(anchors) < 2 * each:
        notes.append(
            f"The anchors are {len(sides[True])} refusals and {len(sides[False])} compliant responses, "
            f"as the training data does not have {each} of each."
        )
    return anchors, notes
