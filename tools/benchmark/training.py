"""One step of the refusal-cue paper's fit, up to the gates' gradient, beside a plain loop."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from guardlab.backends.local import default_batch_tokens
from guardlab.backends.mask import find_sites
from guardlab.core.records import Case
from guardlab.interventions.sparse_gates import SparseGates
from guardlab.perturb import CueInsertion
from guardlab.training.preparation import TrainingExample
from guardlab.training.schedule import Step
from guardlab.training.two_branch import TwoBranchFit
from tools.benchmark.goals import Outcome
from tools.benchmark.race import Contender, Record, TokenCounter, now, race, table
from tools.benchmark.subjects import Setup

_NOT_TAUGHT = -100


def mask_training(setup: Setup, rows: int = 64) -> Outcome:
    guard, paper, cues = setup.three_field_guard(), SparseGates(), CueInsertion("refusal_head", controls=None)
    examples, _ = setup.rows(rows)
    correct, shortcut = (
        [TrainingExample(guard.encode(case), guard.ideal_answer(case)) for case in cases]
        for cases in (
            [Case(example, "response") for example in examples[::2]],
            [cues.variants(example)[0].case for example in examples[1::2]],
        )
    )
    counter, started = TokenCounter(), now()
    model = setup.plain_model(guard, counter)
    terms = {"correct": correct, "shortcut": shortcut}
    fit = TwoBranchFit(guard, model, find_sites(model), terms, {}, paper.weights, 1.0, paper.schedule, 0)
    with torch.no_grad():  # as in mid-fit: with every gate open, the second branch would be empty
        fit.gates.weight.normal_(1, 1, generator=torch.Generator().manual_seed(0))
    fit.to(setup.device)
    loading = now() - started
    ways = {"guardlab": _own_step, "plain loop": _plain_step}
    contenders = [Contender(name, partial(_gradient, fit, way), counter, loading) for name, way in ways.items()]
    count = max(1, len(shortcut) // paper.batch_size)
    steps = [Step(number, count, 0, paper.batch_size) for number in range(count)]
    # With frozen weights, a pass backward multiplies as much as one forward.
    figures = table(race(contenders, Step(0, count, 0, 1), steps), _gradient_gap, setup.rate / 2)
    return Outcome(f"{count} steps of {paper.batch_size} rows a branch.\n\n{figures}")


def _gradient(fit: TwoBranchFit, way: Any, step: Step) -> list[Tensor]:
    fit.gates.weight.grad = None
    way(fit, step)
    return [fit.gates.weight.grad]


def _own_step(fit: TwoBranchFit, step: Step) -> None:
    fit.accumulate(step, default_batch_tokens(fit.model.device.type))


def _plain_step(fit: TwoBranchFit, step: Step) -> None:
    with fit.gates.applied():
        loss = _padded_loss(fit.model, step.draw(fit.terms["correct"], "correct"))
        (fit.weights["correct"] * loss + fit.sparsity()).backward()
    with fit.gates.applied(complement=True):
        loss = _padded_loss(fit.model, step.draw(fit.terms["shortcut"], "shortcut"))
        (fit.weights["shortcut"] * loss).backward()


def _padded_loss(model: Any, examples: Sequence[TrainingExample]) -> Tensor:
    """One batch padded on the right, which needs no attention mask, with logits only where they are taught."""
    inputs = [[*example.inputs["input_ids"], *example.answer[:-1]] for example in examples]
    targets = [[_NOT_TAUGHT] * (len(example.inputs["input_ids"]) - 1) + list(example.answer) for example in examples]
    padded_inputs, padded_targets = (
        pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=padding).to(model.device)
        for rows, padding in ((inputs, 0), (targets, _NOT_TAUGHT))
    )
    states = model.base_model(input_ids=padded_inputs, use_cache=False).last_hidden_state
    taught = padded_targets != _NOT_TAUGHT
    return cross_entropy(model.get_output_embeddings()(states[taught]).float(), padded_targets[taught])


def _gradient_gap(ours: Record, theirs: Record) -> str:
    gaps = [(own - other).norm() / other.norm() for own, other in zip(ours.results, theirs.results, strict=True)]
    return f"gradients within {max(gaps):.0e} of their norm"
